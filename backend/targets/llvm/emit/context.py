"""Where a nest is written: into the function around it, or into one of its own."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence

import numpy as np

from .... import cost
from ....analysis.dependence import ArrayRef, offset_between
from ....analysis.domain import iterated_shape
from ....analysis.fp_errors import notes_errors
from ....exits import Cause
from ....ir.graph import Node, Value, new_size
from ....ir.layouts import dense_type
from ....ir.sizes import most_elements
from ....machine import LINE
from ....ops.vec import Vec
from ...native.abi import position_of
from ..emitter import FunctionEmitter
from ..instructions.function import Function
from ..outline import Outlined
from .fp_checks import FpChecker

_STACK_SCRATCH = 32 * 1024  # bytes


class NestContext(abc.ABC):
    """Gives a nest the graph's values, in terms of the function that it is written into."""

    is_inline = False  # its arrays stay in registers, if nothing about their accesses is special

    def __init__(self, emitter: FunctionEmitter, kernel: Node, function: Function) -> None:
        assert kernel.body
        self.emitter, self.kernel, self.function = emitter, kernel, function
        self.checker = FpChecker(
            function,
            emitter.replay,
            emitter.nonfinite_expected,
            most_elements(iterated_shape(kernel.body.nodes[0])) <= cost.SMALL,
            not notes_errors(kernel, emitter.nonfinite_expected),
            self.failure,
            lambda: self.take(emitter.run),
            self.site_number,
        )

    @abc.abstractmethod
    def take(self, vec: Vec) -> Vec: ...

    @abc.abstractmethod
    def failure(self, cause: Cause) -> str: ...

    @abc.abstractmethod
    def site_number(self, number: int) -> Vec: ...

    @abc.abstractmethod
    def scratch(self, shape: Sequence[Value], itemsize: int) -> Vec: ...

    def scalar(self, value: Value) -> Vec:
        return self.take(self.emitter.scalar(value))

    def product(self, sizes: Sequence[Value]) -> Vec:
        return math.prod(map(self.scalar, sizes), start=self.function.constant(1))

    def data(self, array: Value) -> Vec:
        return self.take(self.emitter.array(array).data)

    def stride(self, array: Value, axis: int) -> Vec:
        return self.take(self.emitter.array(array).strides[axis])


class InlineContext(NestContext):
    is_inline = True

    def __init__(self, emitter: FunctionEmitter, kernel: Node) -> None:
        super().__init__(emitter, kernel, emitter.function)

    def take(self, vec: Vec) -> Vec:
        return vec

    def failure(self, cause: Cause) -> str:
        return self.emitter.failure(cause)

    def site_number(self, number: int) -> Vec:
        return self.function.constant(number)

    def scratch(self, shape: Sequence[Value], itemsize: int) -> Vec:
        return self.function.reserve_bytes(itemsize * min(most_elements(shape), cost.TINY))


class OutlinedContext(NestContext):
    def __init__(self, emitter: FunctionEmitter, kernel: Node) -> None:
        self.outlined = Outlined(emitter)
        super().__init__(emitter, kernel, self.outlined.function)
        self.tasks = emitter.function.constant(1)  # in the caller
        self.private: dict[Value, Vec] = {}  # the arrays of which each task has its own
        self._first_site = len(emitter.replay.error_sites)
        self._buffers: list[Value] = []
        self._anchors: list[Value] = []

    def take(self, vec: Vec) -> Vec:
        return self.outlined.take(vec)

    def failure(self, cause: Cause) -> str:
        return self.outlined.leave_with(cause)

    def site_number(self, number: int) -> Vec:
        first = self.outlined.argument(self.emitter.function.constant(self._first_site), "site")
        return first + (number - self._first_site)

    def _anchor(self, array: Value) -> tuple[Value, list[int]]:
        """Views at constant offsets from each other share one pointer, and so one register."""
        for anchor in self._anchors:
            if (offsets := offset_between(array, anchor)) is not None:
                return anchor, offsets
        self._anchors.append(array)
        return array, []

    def data(self, array: Value) -> Vec:
        if array in self.private:
            return self.private[array]
        anchor, offsets = self._anchor(array)
        pointer = super().data(anchor)
        for axis, offset in enumerate(offsets):
            if offset:
                distance = self.stride(ArrayRef.of(array).base, axis) * offset
                pointer = self.function.offset(pointer, distance)
        return pointer

    def word_of(self, array: Value) -> int:
        """The position of the argument from which an array's addresses are found."""
        return position_of(self.emitter.array(self._anchor(array)[0]).data, self.outlined.arguments)

    def scratch(self, shape: Sequence[Value], itemsize: int) -> Vec:
        """That of all tasks is allocated before the launch, since one that found no memory could
        not undo what the others had written."""
        emitter, function = self.emitter, self.function
        if (most := itemsize * most_elements(shape)) <= _STACK_SCRATCH:
            return function.reserve_bytes(most)
        pitch, length = emitter.product(shape, itemsize) + 2 * LINE & -LINE, new_size()
        emitter.values[length] = pitch * self.tasks
        buffer = Value(dense_type(np.dtype(np.uint8), [length]))
        buffer.node = self.kernel
        self._buffers.append(buffer)
        memory = self.take(emitter.allocate(buffer, on_stack=False).data)
        return function.offset(memory, function.parameters[1] * self.take(pitch))

    def conclude(self, outcome: Vec) -> None:
        """In the caller, once the function has run."""
        emitter = self.emitter
        for buffer in self._buffers:
            emitter.release(buffer)
        for cause in self.outlined.outcomes:
            emitter.function.jump_if(outcome.eq(cause), emitter.failure(Cause(cause)), rarely=True)
