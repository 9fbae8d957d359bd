"""Writes part of a graph as a function that any thread may run, without the GIL."""

from __future__ import annotations

from collections.abc import Callable

from ....ir.graph import Value
from ....ir.types import DType
from ....machine import LINE
from ....ops.vec import Vec
from ...native.abi import OUT_OF_MEMORY
from ...native.arrays import Descriptor, dense_strides
from ...native.emitter import Writers
from ..emitter import FunctionEmitter
from ..functions import Effort
from ..instructions.code import POINTER, Variable
from ..outline import Outlined


class _Values(dict[Value, Vec | Descriptor]):
    def __init__(self, fetch: Callable[[Value], Vec | Descriptor]) -> None:
        self.fetch = fetch

    def __missing__(self, value: Value) -> Vec | Descriptor:
        return self.setdefault(value, self.fetch(value))


class Worker(FunctionEmitter):
    """What it needs from outside arrives as words, in its first parameter."""

    may_launch = False

    def __init__(self, caller: FunctionEmitter, writers: Writers, **parameters: DType) -> None:
        self.caller, self.outlined = caller, Outlined(caller, **parameters)
        self.take, function = self.outlined.take, self.outlined.function
        words, null = function.vec(POINTER, 1, "%words"), function.constant(None, POINTER)
        pointers = self.take(caller.run), words, null, null
        super().__init__(caller.graph, caller.settings, function, writers, *pointers, caller)
        self.values = _Values(self.fetch)
        self.buffers: list[Variable] = []

    def fetch(self, value: Value) -> Vec | Descriptor:
        if not value.is_array:
            return self.take(self.caller.scalar(value))
        array = self.caller.array(value)
        return self.borrowed(value, self.take(array.data), list(map(self.take, array.strides)))

    def borrowed(self, array: Value, data: Vec, strides: list[Vec]) -> Descriptor:
        owner, whole = self.function.constant(None, POINTER), self.function.constant(1)
        return Descriptor(owner, whole, data, self.shape(array), strides)

    def size_of(self, array: Value) -> Vec:
        return self.product(array.shape, array.dtype.itemsize)

    def allocate(self, array: Value, on_stack: bool, zeroed: bool = False) -> Descriptor:
        """No array outlives the iteration of the loop that makes it, so each keeps one buffer."""
        if on_stack:
            return super().allocate(array, on_stack, zeroed)
        function, size = self.function, self.size_of(array)
        with function.at_entry():
            buffer = function.variable(function.constant(None, POINTER))
            capacity = function.variable(function.constant(-1))
        self.buffers.append(buffer)
        with function.when(size > capacity.get(), rarely=True):
            function.call("free", buffer.get())
            capacity.set(size + (size >> 1) + LINE & -LINE)
            alignment = function.constant(LINE)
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
        return self.outlined.leave_with(outcome)

    def define(self, effort: Effort) -> Vec:
        """End the function, and give its address."""

        def free_buffers() -> None:
            for buffer in self.buffers:
                self.function.call("free", buffer.get())

        with self.function.at_entry():
            self.function.do(f"%words = alloca [{self.calls.word_count} x i64]")
        return self.outlined.define(effort, free_buffers)
