"""Arrays that a nest reads or writes at computed indices."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence

from ...ir.types import BOOL, ArrayType
from ...ops.lanes import Lane
from ...records import record
from .code import Code, Variable


@record
class Table:
    """Indices that are all equal, or consecutive, are known by their lanes and cost less."""

    code: Code
    type: ArrayType
    data: Lane
    shape: Sequence[Lane]
    strides: Sequence[Lane]
    uniform: Mapping[Lane, Lane]  # a vector of equal elements, and that element
    consecutive: Mapping[Lane, Lane]  # a vector that counts up, and its first element

    def addresses(self, indices: Sequence[Lane]) -> list[Lane]:
        """One address if the elements are consecutive, and otherwise one for each."""
        code, layout, start, varying = self.code, self.type.layout, self.data, {}
        for axis, index in enumerate(indices):
            if index in self.uniform:
                start = code.offset(start, self.uniform[index] * self.strides[axis])
            else:
                varying[axis] = index
        if layout.unit and tuple(varying) == layout.order[-1:]:
            for index in filter(self.consecutive.__contains__, varying.values()):
                return [code.offset(start, self.consecutive[index], self.type.dtype.itemsize)]

        def distance(lane: int) -> Lane:
            steps = [code.extract(i, lane) * self.strides[axis] for axis, i in varying.items()]
            return functools.reduce(operator.add, steps, code.constant(0))

        return [code.offset(start, distance(lane)) for lane in range(indices[0].width)]

    def at(self, *indices: Lane) -> Lane:
        return self.code.load_from(self.addresses(indices), self.type.dtype, indices[0].width)

    def put(self, indices: Sequence[Lane], values: Lane) -> None:
        self.code.store_at(self.addresses(indices), values)

    def append(self, count: Variable, values: Lane, mask: Lane) -> None:
        """Store the selected values after the `count` that are there. Every value is stored, and
        the next overwrites one that was not selected. So the last few go by way of a buffer."""
        code, itemsize, width = self.code, self.type.dtype.itemsize, values.width
        first, bits, spare = count.get(), code.bits(mask), code.reserve_bytes(width * itemsize)
        room, end = code.extract(self.shape[0], 0) - first, code.offset(self.data, first, itemsize)
        start, kept = (room < width).select(spare, end), code.constant(0)
        for lane in range(width):
            code.store(code.offset(start, kept, itemsize), code.extract(values, lane))
            kept += bits >> lane & 1
        kept = (room < kept).select(room, kept)  # another thread may have changed the mask
        with code.when(room < width, rarely=True):
            code.call("llvm.memcpy.p0.p0.i64", end, spare, kept * itemsize, code.constant(0, BOOL))
        count.set(first + kept)
