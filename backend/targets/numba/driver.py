"""Writes a graph as one function: its scalars, control flow, host calls and exits.

The function is called as the `llvm` target's is, by the same runtime.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, cast

from ...exits import ARRAY_WORK, CAUSES, Cause, Settings
from ...ir.aliases import Aliases, base_of
from ...ir.graph import ABSENT, Graph, Node, Region, Value
from ...ir.types import BOOL, INT64, ScalarType
from ...loops.errors import Watch
from ...loops.replay import Replay
from ...ops import Kind
from ...ops.lanes import Lane
from ...passes.memory import most_bytes
from ..llvm import abi, draws, hosts, inner_loops
from ..llvm.arrays import Descriptor, dense_strides, implied_strides
from ..llvm.blueprint import Poll
from ..llvm.code import POINTER
from ..llvm.fuel import _TANK, Fuel
from .code import Function, Module, element, tupled
from .control import Control
from .kernels import write_kernel
from .probes import NOTE_SIZE, Prober

Writer = Callable[["Driver", Node], None]
_WRITERS: dict[str, Writer] = {}
_HOST_WRITERS: dict[str | None, Callable[[Any, Node], None]] = {
    None: hosts.write_python_call,
    "direct": hosts.write_direct_call,
    "loop": inner_loops.write_call,
    "draw": draws.write_draw,
    "twister": draws.write_twister,
}
_LEAVES_ERRORS_PENDING = ("view", "reshape", "restride", "part", "load", "check", "disjoint")
_STACK = "STACK"  # a constant of the module: where small arrays start, after the words


def writes(*names: str) -> Callable[[Writer], Writer]:
    def register(writer: Writer) -> Writer:
        _WRITERS.update(dict.fromkeys(names, writer))
        return writer

    return register


class _Calls(abi.Calls):
    code: Any

    def write(self, lanes: Sequence[Lane], skipping: Sequence[bool] = ()) -> None:
        """In one statement."""
        self.make_room(lanes)
        self.code.store_words(self.words, lanes)

    def make_room(self, lanes: Sequence[Lane]) -> None:
        self.word_count = max(self.word_count, abi.word_total(lanes))


class _Fuel(Fuel):
    def __init__(self, code: Any) -> None:
        left, given = (code.variable(code.constant(_TANK), stem) for stem in ("fuel", "given"))
        self.code, self.left, self.given, self.owed = code, left, given, code.constant(0)
        self._brought = {}
        self.spent = f"{given.name} - {left.name}"


class Driver:
    may_launch = True

    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.graph, self.settings = graph, settings
        self.aliases = Aliases(graph)
        self.careful = Cause.FINITE in settings.refuted
        self.module, self.replay = Module(), Replay(settings.refute)
        parameters = dict.fromkeys(("run", "words", "slots", "objects"), POINTER)
        function = self.function = Function(self.module, settings.exact, **parameters)
        self.run, words, self.slot_memory, objects = function.parameters
        self.calls = _Calls(cast(Any, function), words, objects, graph.inputs)
        self.control = Control(function, graph)
        self.fuel = _Fuel(function)
        self.values: dict[Value, Lane | Descriptor] = {ABSENT: function.constant(None, POINTER)}
        self.names: dict[Value, str] = {}  # of the arrays
        self.slots: dict[Value, int] = {}
        self.carried: dict[Region, _Carried] = {}
        self.watch, self.has_notes = Watch(), False
        self.checkpoint = 0, "()"  # its first outcome, and what it hands back
        self.stack_bytes = 0

    def write(self) -> str:
        for value in self.graph.inputs:
            self.receive(value)
        self.region(self.graph.body)
        self.module.define(self.function, "entry")
        if self.replay.probes:
            self.module.constants[NOTE_SIZE] = self.replay.note_size
        if self.stack_bytes:
            self.module.constants[_STACK] = 8 * self.calls.word_count
            self.calls.word_count += self.stack_bytes // 8
        return self.module.text()

    def region(self, region: Region) -> None:
        outer = self.checkpoint, self.has_notes, self.fuel.owed
        with contextlib.ExitStack() as branches:
            for node in region.nodes:
                if node.op.kind is Kind.ELEMENTWISE:
                    self.compute(node)
                else:
                    if node.name not in _LEAVES_ERRORS_PENDING:
                        self.test_for_errors()
                    _WRITERS[node.name](self, node)
                if node.name == "if" and node.body and self.control.needs_else(node.body):
                    branches.enter_context(self.function.under("else"))
                self.fuel.count(node)
        self.checkpoint, self.has_notes, self.fuel.owed = outer

    def test_for_errors(self) -> None:
        watch, self.watch = self.watch, Watch()
        if watch:
            Prober(self, self.replay, self.careful, fails=True).test(watch)

    # Values

    def scalar(self, value: Value) -> Lane:
        if value.known is not None:
            return self.function.constant(value.known, value.dtype)
        lane = self.values[value]
        assert isinstance(lane, Lane)
        return lane

    def array(self, value: Value) -> Descriptor:
        descriptor = self.values[value]
        assert isinstance(descriptor, Descriptor)
        return descriptor

    def shape(self, value: Value) -> list[Lane]:
        return [self.scalar(size) for size in value.shape]

    def words(self, values: Sequence[Value]) -> list[Lane]:
        return [
            w for v in values for w in (self.array(v).words() if v.is_array else [self.scalar(v)])
        ]

    def element(self, array: Value, indices: Sequence[Lane]) -> str:
        return element(self.names[array], indices)

    def bind(self, array: Value, descriptor: Descriptor) -> None:
        self.values[array] = descriptor
        self.names[array] = self.function.array(array, descriptor.data, descriptor.strides)

    def take(self, value: Value, words: Sequence[Lane]) -> list[Lane]:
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

    def receive(self, value: Value) -> list[Lane]:
        """Read a value from the words."""
        words = [self.calls.read(dtype) for dtype, _ in _words_of(value)]
        if value.is_array:
            words[1] = self.function.constant(1)
        return self.take(value, words)

    def allocate(self, array: Value, on_stack: bool, zeroed: bool = False) -> Descriptor:
        """A small array follows the words, which are still there when an exit's are boxed."""
        function, shape, words = self.function, self.shape(array), self.calls.words
        strides = dense_strides(function, array.array, shape)
        if on_stack:
            size, owner = most_bytes(array), function.constant(None, POINTER)
            data = function.emit(POINTER, f"{words.text} + {_STACK} + {self.stack_bytes}", "data")
            self.stack_bytes += size + 8 & -8
            if zeroed:
                function.call("memset", data, function.constant(0), function.constant(size))
        else:
            slot = self.slots[array] = self.calls.new_slots()
            self.calls.write([*shape, *strides])
            numbers = map(function.constant, (slot, array.dtype.num, len(shape)))
            operands = self.run, *numbers, words, function.constant(int(zeroed))
            data = function.call("pijit_allocate", *operands, result=POINTER, stem="data")
            function.jump_if(data.eq(None), self.abandon(abi.OUT_OF_MEMORY))
            owner = function.load(function.offset(self.slot_memory, slot, 8), POINTER, "owner")
        self.bind(array, Descriptor(owner, function.constant(1), data, shape, strides))
        return self.array(array)

    def compute(self, node: Node) -> None:
        operands = [self.scalar(arg) for arg in node.args]
        result = self.function.apply(node, operands, lambda: self.failure(Cause.FAILED))
        self.values[node.result] = result
        self.watch.record(node, operands, result)

    # Leaving

    def failure(self, cause: Cause) -> str:
        """The statement that leaves by the current checkpoint."""
        outcome, values = self.checkpoint
        return (
            f"return leave({outcome + cause}, {self.calls.words.text}, {self.fuel.spent}, {values})"
        )

    def abandon(self, outcome: int) -> str:
        return f"return {outcome}"

    def prepare_exit(self, node: Node) -> None:
        # A view of a small array is one that no later code reads, and need not be handed back.
        args = [ABSENT if base_of(a) is not a and _is_on_stack(a) else a for a in node.args]
        number, words = node.attrs["number"], self.words(args)
        self.calls.exits[number] = abi.formats(args)
        self.calls.make_room([self.run, *words])
        values = self.function.define(tupled([word.text for word in words]), "checkpoint")
        self.checkpoint = number * CAUSES, values

    def settle(self) -> None:
        """Give the warnings and count the work so far: no failure will undo them now."""
        self.warn()
        self.fuel.pay()

    def warn(self) -> None:
        if self.has_notes:
            self.function.call("pijit_warn", self.run)
            self.has_notes = False


def _is_on_stack(value: Value) -> bool:
    node = base_of(value).node
    return node is not None and "stack" in node.attrs


def _words_of(value: Value) -> list[tuple[Any, str]]:
    """The dtype of each word, and what to call it."""
    if not value.is_array:
        return [(value.dtype if isinstance(value.type, ScalarType) else POINTER, "x")]
    layout = [(INT64, stem) for stem in ("n", "stride") for _ in value.shape]
    return [(POINTER, "owner"), (INT64, "whole"), (POINTER, "data"), *layout]


class _Carried:
    """The variables by which jumps pass values on. An array or an object also has a slot."""

    def __init__(self, driver: Driver, receivers: Sequence[Value]) -> None:
        self.driver, self.receivers, function = driver, receivers, driver.function
        self.words = [
            [function.lane(dtype, 1, function.name(stem)) for dtype, stem in _words_of(receiver)]
            for receiver in receivers
        ]
        self.first_slot = driver.calls.new_slots(sum(map(abi.is_reference, receivers)))

    def give(self, values: Sequence[Value]) -> None:
        driver, function = self.driver, self.driver.function
        given = [
            [function.constant(0, word.dtype) for word in words]
            if value is ABSENT
            else driver.words([value])
            for value, words in zip(values, self.words, strict=True)
        ]
        kept = [i for i, receiver in enumerate(self.receivers) if abi.is_reference(receiver)]
        if any(values[i] is not self.receivers[i] for i in kept):
            driver.calls.write([given[i][0] for i in kept])
            numbers = map(function.constant, (self.first_slot, len(kept)))
            function.call("pijit_keep", driver.run, *numbers, driver.calls.words)
        function.assign([w for ws in self.words for w in ws], [w for ws in given for w in ws])

    def take(self, receivers: Sequence[Value]) -> None:
        owning = filter(abi.is_reference, receivers)
        self.driver.slots.update((value, self.first_slot + i) for i, value in enumerate(owning))
        for value, words in zip(receivers, self.words, strict=True):
            self.driver.take(value, words)


@writes("view")
def _view(driver: Driver, node: Node) -> None:
    base, starts = driver.array(node.args[0]), [driver.scalar(s) for s in node.args[1:]]
    shape = driver.shape(node.result)
    driver.bind(node.result, base.view(driver.function, starts, node.attrs["axes"], shape))


@writes("reshape")
def _reshape(driver: Driver, node: Node) -> None:
    base, shape = driver.array(node.args[0]), driver.shape(node.result)
    strides = dense_strides(driver.function, node.result.array, shape)
    driver.bind(node.result, Descriptor(base.owner, base.whole_of_view, base.data, shape, strides))


@writes("restride")
def _restride(driver: Driver, node: Node) -> None:
    base, steps = driver.array(node.args[0]), [driver.scalar(s) for s in node.args[1:]]
    layout = steps, node.attrs["axes"], driver.shape(node.result)
    driver.bind(node.result, base.restrided(driver.function, *layout, "read_only" in node.attrs))


@writes("part")
def _part(driver: Driver, node: Node) -> None:
    offset = node.result.dtype.itemsize * (node.attrs["which"] == "imag")
    driver.bind(node.result, driver.array(node.args[0]).part(driver.function, offset))


@writes("empty")
def _empty(driver: Driver, node: Node) -> None:
    driver.allocate(node.result, "stack" in node.attrs, node.attrs.get("zeroed", False))


@writes("release")
def _release(driver: Driver, node: Node) -> None:
    slot = driver.function.constant(driver.slots[node.args[0]])
    driver.function.call("pijit_release", driver.run, slot)


@writes("load")
def _load(driver: Driver, node: Node) -> None:
    array, *indices = node.args
    place = driver.element(array, [driver.scalar(index) for index in indices])
    driver.values[node.result] = driver.function.emit(array.dtype, place)


@writes("store")
def _store(driver: Driver, node: Node) -> None:
    array, value, *indices = node.args
    place = driver.element(array, [driver.scalar(index) for index in indices])
    driver.function.do(f"{place} = {driver.scalar(value).text}")


@writes("disjoint")
def _disjoint(driver: Driver, node: Node) -> None:
    (low, high), (other_low, other_high) = (
        driver.array(array).extent(driver.function, array.dtype.itemsize) for array in node.args
    )
    driver.values[node.result] = (high <= other_low) | (other_high <= low)


@writes("kernel")
def _kernel(driver: Driver, node: Node) -> None:
    probes = len(driver.replay.probes)
    driver.fuel.count_kernel(node, write_kernel(driver, node))
    driver.has_notes |= len(driver.replay.probes) > probes


@writes("host")
def _host(driver: Driver, node: Node) -> None:
    driver.warn()
    native = node.attrs.get("native")
    with driver.function.wrapping(native == "draw"):  # it computes with the user's integers
        _HOST_WRITERS[native](driver, node)


@writes("observe")
def _observe(driver: Driver, node: Node) -> None:
    hosts.start(driver, node.attrs["function"], node.args)


@writes("checkpoint")
def _checkpoint(driver: Driver, node: Node) -> None:
    driver.warn()
    driver.fuel.pay(at_least=ARRAY_WORK)
    driver.prepare_exit(node)


@writes("check")
def _check(driver: Driver, node: Node) -> None:
    target = driver.failure(Cause[node.attrs.get("speculation", "FAILED")])
    driver.function.jump_unless(driver.scalar(node.args[0]), target)


@writes("poll")
def _poll(driver: Driver, node: Node) -> None:
    with driver.fuel.when_due(driver.run):
        answer = Value(ScalarType(BOOL, python=True))
        hosts.call(driver, Poll(), node.args, [answer], replayable=False)
        driver.function.jump_unless(driver.calls.read(BOOL), driver.failure(Cause.FAILED))


@writes("exit")
def _exit(driver: Driver, node: Node) -> None:
    driver.settle()
    driver.prepare_exit(node)
    driver.function.do(driver.failure(Cause.REACHED))


@writes("jump")
def _jump(driver: Driver, node: Node) -> None:
    assert node.target
    if node.target in driver.control.blocks:
        driver.warn()
        driver.fuel.bring_to(node.target)
    else:
        driver.settle()
    driver.carried[node.target].give(node.args)
    driver.control.jump(node.target, ends_pass=node is node.target.nodes[-1])


@writes("if")
def _if(driver: Driver, node: Node) -> None:
    assert node.body
    with driver.function.when(driver.scalar(node.args[0])):
        driver.region(node.body)


@writes("block")
def _block(driver: Driver, node: Node) -> None:
    assert node.body
    driver.warn()
    results = driver.carried[node.body] = _Carried(driver, node.results)
    with driver.control.block(node.body):
        driver.region(node.body)
    driver.fuel.join(node.body)
    results.take(node.results)


@writes("for", "while")
def _loop(driver: Driver, node: Node) -> None:
    assert node.body
    function, params, initial, header = driver.function, node.body.params, node.args, "while True"
    if node.name == "for":
        (index, *params), (count, *initial) = params, initial
        driver.values[index] = function.lane(INT64, 1, function.name("j"))
        header = f"for {driver.scalar(index).text} in range({driver.scalar(count).text})"
    carried = driver.carried[node.body] = _Carried(driver, params)
    driver.settle()
    carried.give(initial)
    with driver.control.loop(node.body, header):
        carried.take(params)
        driver.region(node.body)
    if node.name == "for":
        carried.take(node.results)
