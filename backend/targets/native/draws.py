"""Draws random numbers through a generator's `bitgen_t`. `runtime/draws.c` is the other side.

A draw has a checkpoint just before it. So one that doubts its parameters fails, with the stream
untouched, and NumPy raises its own error.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...distributions import DISTRIBUTIONS, FILLS, routine_of
from ...exits import Cause
from ...ir.graph import Node, Value
from ...ir.types import FLOAT64, INT64
from ...ops.vec import Vec
from ...runtime import generators
from . import POINTER, hosts

if TYPE_CHECKING:
    from .emitter import FunctionEmitter

_WORTH_RELEASING = 4096  # numbers; other threads run while more are drawn
_WORTH_A_FILL = 8  # numbers
_BINOMIAL_SETUP_BYTES = 256  # room for NumPy's `binomial_t`, whose first word says if it is filled


class _Draw:
    def __init__(self, emitter: FunctionEmitter, node: Node, generator: Vec) -> None:
        self.emitter, self.code, self.generator = emitter, emitter.function, generator
        self.name, self.is_legacy = node.attrs["distribution"], "legacy" in node.attrs
        self.result = node.result if node.results else node.args[-1]  # a shuffle works in place
        sizes = emitter.shape(self.result)
        self.count = functools.reduce(operator.mul, sizes, self.code.constant(1))
        self.routine = routine_of(self.name, self.is_legacy, self.result.dtype)
        offset = generators.state_offset(self.is_legacy)
        assert offset
        self.state = self.code.offset(generator, offset)

    def require(self, condition: Vec) -> None:
        self.code.jump_unless(condition, self.emitter.failure(Cause.FAILED), rarely=True)

    def sample(self, *arguments: Vec) -> Vec:
        return self.code.call(self.routine, self.state, *arguments, result=self.result.dtype)

    @contextlib.contextmanager
    def drawing(self) -> Iterator[None]:
        """Hold the generator's lock, and for many numbers give up the GIL."""
        code = self.code
        held = code.call("pijit_hold_generator", self.emitter.run, self.generator, result=INT64)
        code.jump_if(held.eq(0), self.emitter.failure(Cause.RAISED), rarely=True)
        if self.count.known is not None and self.count.known < _WORTH_RELEASING:
            yield
            return
        thread = code.variable(code.constant(None, POINTER))
        with code.when(self.count >= _WORTH_RELEASING):
            thread.set(code.call("PyEval_SaveThread", result=POINTER))
        yield
        with code.when(self.count >= _WORTH_RELEASING):
            code.call("PyEval_RestoreThread", thread.get())

    @contextlib.contextmanager
    def filling(self) -> Iterator[Vec]:
        """Gives the address of the result's elements."""
        emitter, code, result = self.emitter, self.code, self.result
        data = emitter.allocate(result, False).data if result.is_array else code.reserve_bytes(8)
        with self.drawing():
            yield data
        if not result.is_array:
            emitter.values[result] = code.load(data, result.dtype)

    def fill_by_samples(
        self,
        parameters: Sequence[Value],
        accepts: Callable[..., Vec] | None,
        arguments: Callable[..., Sequence[Vec]],
    ) -> None:
        """A parameter is a scalar, or an array that is laid out as the result is."""
        code, emitter, zero = self.code, self.emitter, self.code.constant(0)

        def at(index: Vec) -> Iterator[Vec]:
            for value in parameters:
                if value.is_array:
                    address = code.offset(emitter.array(value).data, index, value.dtype.itemsize)
                    yield code.load(address, value.dtype)
                else:
                    yield emitter.scalar(value)

        varies = any(value.is_array for value in parameters)
        if accepts and varies:
            # NumPy checks a parameter even where broadcasting leaves it no element.
            self.require(self.count > 0)
            with code.loop(zero, self.count) as index:
                self.require(accepts(*at(index)))
        elif accepts:
            self.require(accepts(*at(zero)))
        is_few = self.count.known is not None and self.count.known < _WORTH_A_FILL
        with self.filling() as data:
            if self.routine in FILLS and not (varies or is_few):
                fill, numbers = FILLS[self.routine]
                rest = [code.constant(number, FLOAT64) for number in numbers]
                code.call(fill, self.state, data, self.count, *arguments(*at(zero)), *rest)
                return
            with code.loop(zero, self.count) as index:
                address = code.offset(data, index, self.result.dtype.itemsize)
                code.store(address, self.sample(*arguments(*at(index))))


def _from_table(draw: _Draw, parameters: Sequence[Value]) -> None:
    entry = DISTRIBUTIONS[draw.name]
    draw.fill_by_samples(parameters, entry.accepts, entry.arguments)


def _integers(draw: _Draw, parameters: Sequence[Value]) -> None:
    """From `low` to just under `high`. RandomState rejects by masking, and Generator by Lemire's
    method."""
    low, high = map(draw.emitter.scalar, parameters)
    limits = np.iinfo(draw.result.dtype)
    draw.require((low < high) & (low >= limits.min) & (high - 1 <= min(limits.max, 2**63 - 1)))
    width = -1 if limits.bits == 64 else 2**limits.bits - 1
    with draw.filling() as data:
        arguments = low & width, high - 1 - low, draw.count, low.like(int(draw.is_legacy)), data
        draw.code.call(draw.routine, draw.state, *arguments)


def _binomial(draw: _Draw, parameters: Sequence[Value]) -> None:
    setup = draw.code.reserve_bytes(_BINOMIAL_SETUP_BYTES)
    draw.code.store(setup, draw.code.constant(0))
    draw.fill_by_samples(
        parameters, lambda n, p: (n >= 0) & (p >= 0) & (p <= 1), lambda n, p: (p, n, setup)
    )


def _choice(draw: _Draw, parameters: Sequence[Value]) -> None:
    count, weights = draw.emitter.scalar(parameters[0]), draw.emitter.array(parameters[1])
    assert parameters[1].dtype == FLOAT64
    draw.require(count.eq(weights.shape[0]))
    with draw.drawing():
        index = draw.emitter.values[draw.result] = draw.sample(
            weights.data, count, *weights.strides
        )
    draw.require(index >= 0)


def _shuffle(draw: _Draw, parameters: Sequence[Value]) -> None:
    """Fisher and Yates's, from the end of a vector."""
    code, vector, dtype = draw.code, draw.emitter.array(draw.result), draw.result.dtype
    with draw.drawing(), code.loop(code.constant(1), draw.count) as done:
        last = draw.count - done
        other = code.call(draw.routine, draw.state, last, result=INT64)
        places = [vector.address(code, [index]) for index in (last, other)]
        elements = [code.load(place, dtype) for place in places]
        for place, element in zip(places, reversed(elements), strict=True):
            code.store(place, element)


_WRITERS: dict[str, Callable[[_Draw, Sequence[Value]], None]] = {
    "integers": _integers,
    "binomial": _binomial,
    "choice": _choice,
    "shuffle": _shuffle,
}


def write_draw(emitter: FunctionEmitter, node: Node) -> None:
    """The operands are the parameters, and then the result's sizes."""
    generator, operands = hosts.subject(emitter, node, node.attrs["generator"])
    draw = _Draw(emitter, node, generator)
    _WRITERS.get(draw.name, _from_table)(draw, operands[: len(operands) - len(draw.result.shape)])


def write_twister(emitter: FunctionEmitter, node: Node) -> None:
    """A draw from one of Python's own generators, which have no lock and cannot fail."""
    code, offset = emitter.function, generators.twister_offset()
    assert offset
    generator, *arguments = map(emitter.scalar, node.args)
    routine = f"pijit_twister_{node.attrs['method'].lstrip('_')}"
    state = code.offset(generator, offset)
    emitter.values[node.result] = code.call(routine, state, *arguments, result=node.result.dtype)
