"""Has threads run some passes of a loop, as a short cut past its body. See `passes.c` too.

The loop is written a second time, as a function of a range of passes. That has no checkpoints:
whatever goes wrong in it, the runtime undoes the range and the ordinary loop does it again.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...ir.graph import ABSENT, MAX_SIZE, Node, Value
from ...ir.types import BOOL, INT64
from ...loops.sharing import SharedPasses, Slab
from ...ops.lanes import Lane
from ...runtime import thread_count
from .abi import word_count
from .arrays import Descriptor, dense_strides
from .code import POINTER, Code, Variable
from .driver import Driver
from .for_loops import Passes
from .functions import Effort
from .machine import Function

if TYPE_CHECKING:
    from collections.abc import Callable

_PACE_WORDS = 4
_LARGEST_TEMPORARY = 2**18  # bytes; each thread has its own, so larger ones would raise the peak


def write_round(passes: Passes, found: SharedPasses) -> None:
    driver, function, first = passes.driver, passes.driver.function, passes.counter.get()
    worker = _Worker(driver, found)
    name = function.lane(POINTER, 1, f"@{worker.write_passes(passes.loop)}")
    pace = function.reserve_bytes(8 * _PACE_WORDS)
    with function.at_entry():
        function.store(pace, function.constant(0, INT64, _PACE_WORDS))
        rest = function.variable(function.constant(0))
    rest.set(rest.get() - 1)
    with function.when(rest.get() < 0, rarely=True):
        driver.wait()
        is_safe = function.constant(True, BOOL)
        for pair in found.apart:
            is_safe &= driver.are_disjoint(*pair)
        slabs = [_describe(driver, slab) for slab in found.slabs]
        for _, is_within in slabs:
            is_safe &= is_within
        carried = [variable for (variable,) in passes.carried.variables]
        record = function.reserve_bytes(8 + 24 * len(carried))
        driver.calls.write([word for words, _ in slabs for word in words] + worker.arguments)
        left = is_safe.select(passes.count - first, 0)
        numbers = map(function.constant, (thread_count(), len(slabs), len(carried)))
        operands = driver.run, pace, name, first, left, *numbers, record
        function.store(pace, function.constant(0))
        done = function.call("pijit_share_passes", *operands, result=INT64)
        rest.set(function.load(pace, INT64))
        with function.when(done > 0):
            driver.fuel.spend(function.load(record, INT64))
            for number, variable in enumerate(carried):
                is_set, value = _entry(function, record, number)
                latest = function.load(value, variable.dtype)
                variable.set(function.load(is_set, INT64).ne(0).select(latest, variable.get()))
            passes.counter.set(first + done)
            passes.start_again()


def _entry(code: Code, record: Lane, number: int) -> tuple[Lane, Lane]:
    """The addresses of whether a carried value has been set, and of the value."""
    return code.offset(record, 1 + 3 * number, 8), code.offset(record, 2 + 3 * number, 8)


def _describe(driver: Driver, slab: Slab) -> tuple[list[Lane], Lane]:
    """The runtime's words for a slab, and whether it may trust them."""
    function, array, start = driver.function, driver.array(slab.array), driver.evaluate(slab.start)
    data, runs, gap = array.data, function.constant(1), function.constant(0)
    is_within = (start + MAX_SIZE).astype(np.uint64) < 2 * MAX_SIZE
    for axis, form in slab.fixed.items():
        index = driver.evaluate(form)
        is_within &= index.astype(np.uint64) < array.shape[axis].astype(np.uint64)
        data = function.offset(data, index * array.strides[axis])
    for axis in slab.spanned:
        runs, gap = runs * array.shape[axis], array.strides[axis]
    along = array.shape[slab.axis], array.strides[slab.axis]
    return [data, start, function.constant(slab.step), *along, runs, gap], is_within


class _Values(dict[Value, Lane | Descriptor]):
    def __init__(self, fetch: Callable[[Value], Lane | Descriptor]) -> None:
        self.fetch = fetch

    def __missing__(self, value: Value) -> Lane | Descriptor:
        return self.setdefault(value, self.fetch(value))


class _Worker(Driver):
    """Writes the function. What it needs from before the loop arrives as words."""

    may_launch = False

    def __init__(self, outer: Driver, found: SharedPasses) -> None:
        vars(self).update(vars(outer))
        parameters = {"first": INT64, "stop": INT64, "record": POINTER, "deadline": INT64}
        function = Function(self.module, self.settings.exact, arguments=POINTER, **parameters)
        self.begin(function, function.lane(POINTER, 1, "%words"), function.constant(None, POINTER))
        self.outer, self.values, self.unread = outer, _Values(self.fetch), found.unread
        self.arguments: list[Lane] = []
        self.buffers: list[Variable] = []
        self.way_out = function.label()
        self.run = self.take(outer.run)

    def take(self, lane: Lane) -> Lane:
        function = self.function
        if lane.known is not None:
            return function.constant(lane.known, lane.dtype)
        position = sum(word_count(argument.dtype) for argument in self.arguments)
        self.arguments.append(lane)
        with function.at_entry():
            return function.load(function.offset(function.parameters[0], position, 8), lane.dtype)

    def fetch(self, value: Value) -> Lane | Descriptor:
        if not value.is_array:
            return self.take(self.outer.scalar(value))
        array = self.outer.array(value)
        return self.borrowed(value, self.take(array.data), list(map(self.take, array.strides)))

    def borrowed(self, array: Value, data: Lane, strides: list[Lane]) -> Descriptor:
        owner, whole = self.function.constant(None, POINTER), self.function.constant(1)
        return Descriptor(owner, whole, data, self.shape(array), strides)

    def write_passes(self, loop: Node) -> str:
        function, (_, first, stop, record, _) = self.function, self.function.parameters
        function.is_hot = True
        passes = Passes(self, loop)
        passes.write(first, stop, [ABSENT] * len(loop.results))
        function.store(record, self.fuel.used())
        for number, result in enumerate(loop.results):
            is_set, value = _entry(function, record, number)
            function.store(is_set, self.is_set(result).astype(INT64))
            function.store(value, self.scalar(result))
        self.finish(0)
        assert self.way_out
        function.start(self.way_out)
        self.finish(1)
        with function.at_entry():
            function.do(f"%words = alloca [{self.calls.word_count} x i64]")
        assert loop.body
        has_scalar_loops = any(n.name in ("for", "while") for n in loop.body.walk())
        effort = Effort.LOOPS if has_scalar_loops else Effort.VECTORS
        return self.module.define(function, effort=effort)

    def finish(self, result: int) -> None:
        for buffer in self.buffers:
            self.function.call("free", buffer.get())
        self.function.do(f"ret i64 {result}")

    def compute(self, node: Node) -> None:
        super().compute(node)
        if node.name == "where" and node.result in self.unread:
            condition, *arms = node.args
            self.marks[node.result] = self.scalar(condition).select(*map(self.is_set, arms))

    def allocate(self, array: Value, on_stack: bool, zeroed: bool = False) -> Descriptor:
        """No array outlives the pass of the loop that makes it, so each keeps one buffer."""
        if on_stack:
            return super().allocate(array, on_stack, zeroed)
        function, shape = self.function, self.shape(array)
        size = function.constant(array.dtype.itemsize)
        for length in shape:
            size *= length
            is_too_large = (length > _LARGEST_TEMPORARY) | (size > _LARGEST_TEMPORARY)
            function.jump_if(is_too_large, self.abandon(0), rarely=True)
        with function.at_entry():
            buffer = function.variable(function.constant(None, POINTER))
            capacity = function.variable(function.constant(-1))
        self.buffers.append(buffer)
        with function.when(size > capacity.get(), rarely=True):
            function.call("free", buffer.get())
            capacity.set(size + (size >> 1))
            buffer.set(function.call("malloc", capacity.get() + 1, result=POINTER))
            function.jump_if(buffer.get().eq(None), self.abandon(0), rarely=True)
        if zeroed:
            self.clear(buffer.get(), size)
        strides = dense_strides(function, array.array, shape)
        self.values[array] = self.borrowed(array, buffer.get(), strides)
        return self.array(array)

    def release(self, array: Value) -> None:
        pass

    def warn(self) -> None:
        """The runtime looks for notes after the round."""

    def poll(self, node: Node) -> None:
        function = self.function
        with self.fuel.when_empty():
            is_late = function.call("pijit_is_late", function.parameters[-1], result=INT64)
            function.jump_if(is_late.ne(0), self.abandon(0))

    def abandon(self, outcome: int) -> str:
        assert self.way_out
        return self.way_out

    def leave(self, node: Node, cause: Lane) -> None:
        self.function.jump(self.abandon(0))
