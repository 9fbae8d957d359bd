"""Writes part of a graph as a function that any thread may run, without the GIL."""

from __future__ import annotations

import math
from collections.abc import Callable

from ....ir.graph import Value
from ....ir.types import DType
from ....ops.lanes import Lane
from ...native.abi import OUT_OF_MEMORY, word_count
from ...native.arrays import Descriptor, dense_strides
from ..driver import Driver
from ..functions import Effort
from ..instructions.code import POINTER, Variable
from ..instructions.function import Function

_LINE = 64  # bytes


class _Values(dict[Value, Lane | Descriptor]):
    def __init__(self, fetch: Callable[[Value], Lane | Descriptor]) -> None:
        self.fetch = fetch

    def __missing__(self, value: Value) -> Lane | Descriptor:
        return self.setdefault(value, self.fetch(value))


class Worker(Driver):
    """What it needs from outside arrives as words, in its first parameter."""

    may_launch = False

    def __init__(self, outer: Driver, **parameters: DType) -> None:
        vars(self).update(vars(outer))
        function = Function(self.module, self.settings.exact, arguments=POINTER, **parameters)
        self.begin(function, function.lane(POINTER, 1, "%words"), function.constant(None, POINTER))
        self.outer, self.values = outer, _Values(self.fetch)
        self.arguments: list[Lane] = []
        self.buffers: list[Variable] = []
        self.outcomes: dict[int, str] = {}  # the results other than zero, each with its label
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

    def size_of(self, array: Value) -> Lane:
        return math.prod(self.shape(array), start=self.function.constant(array.dtype.itemsize))

    def allocate(self, array: Value, on_stack: bool, zeroed: bool = False) -> Descriptor:
        """No array outlives the pass of the loop that makes it, so each keeps one buffer."""
        if on_stack:
            return super().allocate(array, on_stack, zeroed)
        function, size = self.function, self.size_of(array)
        with function.at_entry():
            buffer = function.variable(function.constant(None, POINTER))
            capacity = function.variable(function.constant(-1))
        self.buffers.append(buffer)
        with function.when(size > capacity.get(), rarely=True):
            function.call("free", buffer.get())
            capacity.set(size + (size >> 1) + _LINE & -_LINE)
            alignment = function.constant(_LINE)
            buffer.set(function.call("aligned_alloc", alignment, capacity.get(), result=POINTER))
            function.jump_if(buffer.get().eq(None), self.abandon(OUT_OF_MEMORY), rarely=True)
        if zeroed:
            self.clear(buffer.get(), size)
        strides = dense_strides(function, array.array, self.shape(array))
        self.values[array] = self.borrowed(array, buffer.get(), strides)
        return self.array(array)

    def release(self, array: Value) -> None:
        pass

    def warn(self) -> None:
        """Notes wait for the thread that has the GIL."""

    def abandon(self, outcome: int) -> str:
        return self.outcomes.setdefault(int(outcome), f"outcome{len(self.outcomes)}")

    def define(self, effort: Effort) -> str:
        """End the function, and give its name."""
        function = self.function
        for outcome, label in [(0, ""), *self.outcomes.items()]:
            if label:
                function.start(label)
            for buffer in self.buffers:
                function.call("free", buffer.get())
            function.do(f"ret i64 {outcome}")
        with function.at_entry():
            function.do(f"%words = alloca [{self.calls.word_count} x i64]")
        return self.module.define(function, effort=effort)
