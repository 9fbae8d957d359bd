"""The part of writing a graph's function that does not depend on the language."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...exits import Cause, Settings
from ...ir.aliases import Aliases, base_of, is_on_stack
from ...ir.graph import ABSENT, Graph, Node, Value
from ...ir.types import INT64, DType, ScalarType
from ...nest.replay import Replay
from ...ops.vec import Vec
from . import POINTER, Code
from .abi import OUT_OF_MEMORY, Calls
from .arrays import Descriptor, dense_strides, implied_strides
from .fuel import Fuel

Writer = Callable[[Any, Node], None]  # takes the target's own emitter


class Writers(dict[str, Writer]):
    """By the name of the operation. An instance is also the decorator that adds to it."""

    def __call__(self, *names: str) -> Callable[[Writer], Writer]:
        def register(writer: Writer) -> Writer:
            self.update(dict.fromkeys(names, writer))
            return writer

        return register


writes = Writers()


def handed_back(way_out: Node) -> list[Value]:
    """A view of the stack is one that no later code reads, and is left out."""
    return [ABSENT if base_of(a) is not a and is_on_stack(a) else a for a in way_out.args]


def words_of(value: Value) -> list[tuple[DType, str]]:
    """The dtype of each word, and what to call it."""
    if not value.is_array:
        return [(value.dtype if isinstance(value.type, ScalarType) else POINTER, "x")]
    layout = [(INT64, stem) for stem in ("n", "stride") for _ in value.shape]
    return [(POINTER, "owner"), (INT64, "whole"), (POINTER, "data"), *layout]


class FunctionEmitter:
    """A target adds control flow, kernels and exits."""

    may_launch = True  # its code holds the GIL, and no other thread of the pool is at work for it
    function: Code
    calls: Calls
    fuel: Fuel
    run: Vec
    slot_memory: Vec
    values: dict[Value, Vec | Descriptor]
    slots: dict[Value, int]
    has_notes: bool

    def __init__(
        self, graph: Graph, settings: Settings, caller: FunctionEmitter | None = None
    ) -> None:
        self.graph, self.settings = graph, settings
        self.aliases: Aliases = caller.aliases if caller else Aliases(graph)
        self.replay: Replay = caller.replay if caller else Replay(settings)
        self.nonfinite_expected = Cause.FINITE in settings.refuted

    def failure(self, cause: Cause) -> str:
        """The place that leaves by the current checkpoint."""
        raise NotImplementedError

    def abandon(self, outcome: int) -> str:
        """The place that leaves with an outcome that is no exit."""
        raise NotImplementedError

    def lack_of_memory(self, node: Node) -> str:
        """The place to go to if a node does not get the memory that it asks for."""
        if node.can_fail or "allocates" in node.attrs:
            return self.failure(Cause.FAILED)
        return self.abandon(OUT_OF_MEMORY)

    def reserve(self, array: Value, zeroed: bool) -> Vec:
        """The address of room for a small array."""
        raise NotImplementedError

    def scalar(self, value: Value) -> Vec:
        if value.known is not None:
            return self.function.constant(value.known, value.dtype)
        vec = self.values[value]
        assert isinstance(vec, Vec)
        return vec

    def array(self, value: Value) -> Descriptor:
        descriptor = self.values[value]
        assert isinstance(descriptor, Descriptor)
        return descriptor

    def shape(self, value: Value) -> list[Vec]:
        return [self.scalar(size) for size in value.shape]

    def product(self, sizes: Sequence[Value], factor: int = 1) -> Vec:
        return math.prod(map(self.scalar, sizes), start=self.function.constant(factor))

    def words(self, values: Sequence[Value]) -> list[Vec]:
        return [
            w for v in values for w in (self.array(v).words() if v.is_array else [self.scalar(v)])
        ]

    def are_disjoint(self, *arrays: Value) -> Vec:
        (low, high), (other_low, other_high) = (
            self.array(array).extent(self.function, array.dtype.itemsize) for array in arrays
        )
        return (high <= other_low) | (other_high <= low)

    def bind(self, array: Value, descriptor: Descriptor) -> None:
        self.values[array] = descriptor

    def adopt(self, value: Value, words: Sequence[Vec]) -> list[Vec]:
        """Give a value these words. Gives the conditions for an array to be of its type."""
        if not value.is_array:
            (self.values[value],) = words
            return []
        owner, whole, data, *layout = words
        sizes, strides = layout[: len(value.shape)], layout[len(value.shape) :]
        self.values.update(
            (s, n) for s, n in zip(value.shape, sizes, strict=True) if s.binder is value
        )
        shape = self.shape(value)
        implied = implied_strides(self.function, value.array, shape)
        conditions = [found.eq(size) for found, size in zip(sizes, shape, strict=True)]
        conditions += [strides[axis].eq(s) | (shape[axis] < 2) for axis, s in implied.items()]
        strides = [implied.get(axis, stride) for axis, stride in enumerate(strides)]
        self.bind(value, Descriptor(owner, whole, data, shape, strides))
        return conditions

    def receive(self, value: Value) -> list[Vec]:
        """Adopt the words that the runtime has written."""
        words = [self.calls.read(dtype) for dtype, _ in words_of(value)]
        if value.is_array:
            words[1] = self.function.constant(1)
        return self.adopt(value, words)

    def allocate(self, array: Value, on_stack: bool, zeroed: bool = False) -> Descriptor:
        function, shape = self.function, self.shape(array)
        strides = dense_strides(function, array.array, shape)
        if on_stack:
            owner, data = function.constant(None, POINTER), self.reserve(array, zeroed)
        else:
            slot = self.slots[array] = self.calls.new_slots()
            self.calls.write([*shape, *strides])
            numbers = map(function.constant, (slot, array.dtype.num, len(shape)))
            operands = self.run, *numbers, self.calls.words, function.constant(int(zeroed))
            data = function.call("pijit_allocate", *operands, result=POINTER)
            assert array.node
            function.jump_if(data.eq(None), self.lack_of_memory(array.node), rarely=True)
            owner = function.load(function.offset(self.slot_memory, slot, 8), POINTER)
        self.bind(array, Descriptor(owner, function.constant(1), data, shape, strides))
        return self.array(array)

    def release(self, array: Value) -> None:
        self.function.call("pijit_release", self.run, self.function.constant(self.slots[array]))

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        """Around code that may leave notes for the next `warn`."""
        sites = len(self.replay.error_sites)
        yield
        self.has_notes |= len(self.replay.error_sites) > sites

    def settle(self) -> None:
        """Give the warnings and count the work so far: no failure will undo them now."""
        self.warn()
        self.fuel.pay()

    @contextlib.contextmanager
    def running(self, loop: Node) -> Iterator[None]:
        """Settle before a loop, but hold the warnings if it may fail to the last checkpoint."""
        is_owed = self.has_notes and "defers_errors" in loop.attrs
        self.has_notes &= not is_owed
        self.settle()
        yield
        self.has_notes |= is_owed

    def warn(self) -> None:
        if self.has_notes:
            self.function.call("pijit_warn", self.run)
            self.has_notes = False


@writes("view")
def _view(emitter: FunctionEmitter, node: Node) -> None:
    base, starts = emitter.array(node.args[0]), [emitter.scalar(s) for s in node.args[1:]]
    shape = emitter.shape(node.result)
    emitter.bind(node.result, base.view(emitter.function, starts, node.attrs["axes"], shape))


@writes("reshape")
def _reshape(emitter: FunctionEmitter, node: Node) -> None:
    base, shape = emitter.array(node.args[0]), emitter.shape(node.result)
    strides = dense_strides(emitter.function, node.result.array, shape)
    emitter.bind(node.result, Descriptor(base.owner, base.whole_of_view, base.data, shape, strides))


@writes("restride")
def _restride(emitter: FunctionEmitter, node: Node) -> None:
    base, steps = emitter.array(node.args[0]), [emitter.scalar(s) for s in node.args[1:]]
    layout = steps, node.attrs["axes"], emitter.shape(node.result)
    emitter.bind(node.result, base.restrided(emitter.function, *layout, "read_only" in node.attrs))


@writes("part")
def _part(emitter: FunctionEmitter, node: Node) -> None:
    offset = node.result.dtype.itemsize * (node.attrs["which"] == "imag")
    emitter.bind(node.result, emitter.array(node.args[0]).part(emitter.function, offset))


@writes("empty")
def _empty(emitter: FunctionEmitter, node: Node) -> None:
    emitter.allocate(node.result, "stack" in node.attrs, node.attrs.get("zeroed", False))


@writes("release")
def _release(emitter: FunctionEmitter, node: Node) -> None:
    emitter.release(node.args[0])


@writes("disjoint")
def _disjoint(emitter: FunctionEmitter, node: Node) -> None:
    emitter.values[node.result] = emitter.are_disjoint(*node.args)


@writes("check")
def _check(emitter: FunctionEmitter, node: Node) -> None:
    target = emitter.failure(Cause[node.attrs.get("speculation", "FAILED")])
    emitter.function.jump_unless(emitter.scalar(node.args[0]), target, rarely=True)
