"""Arrays at run time: a descriptor of lanes, and the views made from one."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ...ir.layouts import AxisMap, allocation_order
from ...ir.types import ArrayType
from ...ops.vec import Vec
from ...records import frozen, replace
from . import Code


@frozen
class Descriptor:
    owner: Vec  # the NumPy array that keeps the data alive; null on the stack
    whole: Vec  # 1 if this is the owner itself, 0 for a view of it, and -1 for a read-only view
    data: Vec
    shape: Sequence[Vec]
    strides: Sequence[Vec]  # in bytes

    @property
    def whole_of_view(self) -> Vec:
        if self.whole.known is not None:
            return self.whole.like(min(self.whole.known, 0))
        return (self.whole < 0).select(self.whole, 0)

    def words(self) -> list[Vec]:
        return [self.owner, self.whole, self.data, *self.shape, *self.strides]

    def address(self, code: Code, indices: Sequence[Vec]) -> Vec:
        pointer = self.data
        for index, stride in zip(indices, self.strides, strict=True):
            if stride.known is not None and stride.known > 0:
                pointer = code.offset(pointer, index, stride.known)
            else:
                pointer = code.offset(pointer, index * stride)
        return pointer

    def view(
        self, code: Code, starts: Sequence[Vec], axes: AxisMap, shape: Sequence[Vec]
    ) -> Descriptor:
        strides = [code.constant(0)] * len(shape)
        for stride, (axis, step) in zip(self.strides, axes, strict=True):
            if axis is not None:
                strides[axis] = stride * step
        data = self.address(code, starts)
        return Descriptor(self.owner, self.whole_of_view, data, shape, strides)

    def part(self, code: Code, offset: int) -> Descriptor:
        """The view of what starts this many bytes into each element."""
        return replace(self, whole=self.whole_of_view, data=code.offset(self.data, offset))

    def restrided(
        self,
        code: Code,
        steps: Sequence[Vec],
        axes: Sequence[Sequence[int]],
        shape: Sequence[Vec],
        read_only: bool,
    ) -> Descriptor:
        strides = [
            sum((self.strides[axis] for axis in along), code.constant(0)) * step
            for step, along in zip(steps, axes, strict=True)
        ]
        whole = code.constant(-1) if read_only else self.whole_of_view
        return Descriptor(self.owner, whole, self.data, shape, strides)

    def extent(self, code: Code, itemsize: int) -> tuple[Vec, Vec]:
        """The lowest address that it touches, and the one past the highest."""
        low, high = self.data, code.offset(self.data, itemsize)
        for size, stride in zip(self.shape, self.strides, strict=True):
            span = (size - 1) * stride
            low = code.offset(low, (stride < 0).select(span, 0))
            high = code.offset(high, (stride < 0).select(0, span))
        return low, high


def dense_strides(code: Code, type: ArrayType, shape: Sequence[Vec]) -> list[Vec]:
    strides, stride = list(shape), code.constant(type.dtype.itemsize)
    for axis in reversed(allocation_order(type)):
        strides[axis], stride = stride, stride * shape[axis]
    return strides


def implied_strides(code: Code, type: ArrayType, shape: Sequence[Vec]) -> dict[int, Vec]:
    """The strides of moving axes that follow from an array's type."""
    layout = type.layout
    if layout.dense:
        strides = dense_strides(code, type, shape)
        return {axis: strides[axis] for axis in layout.order}
    return {axis: code.constant(type.dtype.itemsize) for axis in layout.order[-1:] if layout.unit}


def order_conditions(type: ArrayType, shape: Sequence[Vec], strides: Sequence[Vec]) -> list[Vec]:
    """Under which an array that is not dense has its type's order, which results take from it.
    It moves along just the axes in that order."""
    if type.layout.dense:
        return []
    order = type.layout.order
    moves = [s.ne(0) if axis in order else s.eq(0) for axis, s in enumerate(strides)]
    return [condition | (size < 2) for condition, size in zip(moves, shape, strict=True)] + [
        # Of two equal strides, NumPy takes that of the later axis for the faster.
        (abs(strides[slow]) >= abs(strides[fast]) + int(slow > fast))
        | (shape[slow] < 2)
        | (shape[fast] < 2)
        for slow, fast in itertools.combinations(order, 2)
    ]
