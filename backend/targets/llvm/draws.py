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

from ...distributions import DISTRIBUTIONS, routine_of
from ...exits import Cause
from ...ir.graph import Node, Value
from ...ir.types import FLOAT64, INT64
from ...ops.lanes import Lane
from ...runtime import generators
from . import engine, hosts
from .code import POINTER

if TYPE_CHECKING:
    from .driver import Driver

_WORTH_RELEASING = 4096  # numbers; other threads run while more are drawn
_BINOMIAL_SETUP_BYTES = 256  # room for NumPy's `binomial_t`, whose first word says if it is filled


class _Draw:
    def __init__(self, driver: Driver, node: Node, generator: Lane) -> None:
        self.driver, self.code, self.generator = driver, driver.function, generator
        self.name, self.is_legacy = node.attrs["distribution"], "legacy" in node.attrs
        self.result = node.result
        self.routine = routine_of(self.name, self.is_legacy, self.result.dtype)
        address, offset = (
            generators.routine_address(self.routine),
            generators.state_offset(self.is_legacy),
        )
        assert address and offset
        engine.link(self.routine, address)
        self.state = self.code.offset(generator, offset)

    def require(self, condition: Lane) -> None:
        self.code.jump_unless(condition, self.driver.failure(Cause.FAILED), rarely=True)

    def sample(self, *arguments: Lane) -> Lane:
        return self.code.call(self.routine, self.state, *arguments, result=self.result.dtype)

    def hold_generator(self) -> None:
        held = self.code.call("pijit_hold_generator", self.driver.run, self.generator, result=INT64)
        self.code.jump_if(held.eq(0), self.driver.failure(Cause.RAISED), rarely=True)

    @contextlib.contextmanager
    def filling(self) -> Iterator[tuple[Lane, Lane]]:
        """Gives the address of the result's elements, and their number."""
        driver, code, result = self.driver, self.code, self.result
        if not result.is_array:
            self.hold_generator()
            yield (data := code.reserve_bytes(8)), code.constant(1)
            driver.values[result] = code.load(data, result.dtype)
            return
        array = driver.allocate(result, on_stack=False)
        count = functools.reduce(operator.mul, array.shape)
        self.hold_generator()
        thread = code.variable(code.constant(None, POINTER))
        with code.when(count >= _WORTH_RELEASING):
            thread.set(code.call("PyEval_SaveThread", result=POINTER))
        yield array.data, count
        with code.when(count >= _WORTH_RELEASING):
            code.call("PyEval_RestoreThread", thread.get())

    def fill_by_samples(self, *arguments: Lane) -> None:
        code, size = self.code, self.result.dtype.itemsize
        with self.filling() as (data, count), code.loop(code.constant(0), count) as index:
            code.store(code.offset(data, index, size), self.sample(*arguments))


def _from_table(draw: _Draw, parameters: Sequence[Value]) -> None:
    entry, lanes = DISTRIBUTIONS[draw.name], [*map(draw.driver.scalar, parameters)]
    if entry.accepts:
        draw.require(entry.accepts(*lanes))
    draw.fill_by_samples(*entry.arguments(*lanes))


def _integers(draw: _Draw, parameters: Sequence[Value]) -> None:
    """From `low` to just under `high`. RandomState rejects by masking, and Generator by Lemire's
    method."""
    low, high = map(draw.driver.scalar, parameters)
    limits = np.iinfo(draw.result.dtype)
    draw.require((low < high) & (low >= limits.min) & (high - 1 <= min(limits.max, 2**63 - 1)))
    width = -1 if limits.bits == 64 else 2**limits.bits - 1
    with draw.filling() as (data, count):
        masks = count.like(int(draw.is_legacy))
        draw.code.call(draw.routine, draw.state, low & width, high - 1 - low, count, masks, data)


def _binomial(draw: _Draw, parameters: Sequence[Value]) -> None:
    trials, chance = map(draw.driver.scalar, parameters)
    draw.require((trials >= 0) & (chance >= 0) & (chance <= 1))
    setup = draw.code.reserve_bytes(_BINOMIAL_SETUP_BYTES)
    draw.code.store(setup, trials.like(0))
    draw.fill_by_samples(chance, trials, setup)


def _choice(draw: _Draw, parameters: Sequence[Value]) -> None:
    count, weights = draw.driver.scalar(parameters[0]), draw.driver.array(parameters[1])
    assert parameters[1].dtype == FLOAT64
    draw.require(count.eq(weights.shape[0]))
    draw.hold_generator()
    index = draw.driver.values[draw.result] = draw.sample(weights.data, count, *weights.strides)
    draw.require(index >= 0)


_WRITERS: dict[str, Callable[[_Draw, Sequence[Value]], None]] = {
    "integers": _integers,
    "binomial": _binomial,
    "choice": _choice,
}


def write_draw(driver: Driver, node: Node) -> None:
    """The operands are the parameters, and then the result's sizes."""
    generator, operands = hosts.subject(driver, node, node.attrs["generator"])
    draw = _Draw(driver, node, generator)
    _WRITERS.get(draw.name, _from_table)(draw, operands[: len(operands) - len(node.result.shape)])
