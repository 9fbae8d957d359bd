"""Arrays that a nest reads or writes at computed indices."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence

import numpy as np

from .... import machine
from ....ir.sizes import most_elements
from ....ir.types import BOOL, INT64, ArrayType, DType
from ....ops.vec import Vec
from ....records import record
from ..instructions.code import POINTER, Code, Variable, llvm_type, suffix, type_of, typed

_PIECE = 4  # lanes; Intel's processors cannot forward the upper half of a wider store to a load
_GROUP, _BACKLOG, _WIDEST = 8, 128, 64  # additions to bins
_FAR_BYTES = 2**17  # so large an array is not in the nearest cache


def taken_apart(code: Code, vector: Vec) -> list[Vec]:
    """By way of memory, which is faster than moving each lane out of its register."""
    if vector.width % _PIECE:
        return [code.extract(vector, lane) for lane in range(vector.width)]
    vecs, scalar = [], llvm_type(vector.dtype)
    for first in range(0, vector.width, _PIECE):
        piece = code.shuffle(vector, vector, range(first, first + _PIECE))
        memory = code.reserve(type_of(piece))
        code.do(f"store volatile {typed(piece)}, {typed(memory)}")
        places = [code.offset(memory, lane, vector.dtype.itemsize) for lane in range(_PIECE)]
        vecs += [code.emit(vector.dtype, 1, f"load volatile {scalar}, {typed(p)}") for p in places]
    return vecs


def _has_instruction(dtype: DType, width: int) -> bool:
    """Whether one gathers or compresses such a vector faster than a step for each lane."""
    is_suitable = dtype.kind in "iuf" and dtype.itemsize >= 4 and width >= _PIECE
    return is_suitable and width.bit_count() == 1 and machine.gathers_quickly()


@record
class Table:
    """Indices that are all equal, or consecutive, are known by their lanes and cost less."""

    code: Code
    type: ArrayType
    data: Vec
    shape: Sequence[Vec]
    strides: Sequence[Vec]
    uniform: Mapping[Vec, Vec]  # a vector of equal elements, and that element
    consecutive: Mapping[Vec, Vec]  # a vector that counts up, and its first element

    def locate(self, indices: Sequence[Vec]) -> tuple[Vec, dict[int, Vec]]:
        """An address, and the indices that differ from lane to lane, which count from there. There
        are none if the elements are consecutive."""
        code, layout, start, varying = self.code, self.type.layout, self.data, {}
        for axis, index in enumerate(indices):
            if index in self.uniform:
                start = code.offset(start, self.uniform[index] * self.strides[axis])
            else:
                varying[axis] = index
        if layout.unit and tuple(varying) == layout.order[-1:]:
            for index in filter(self.consecutive.__contains__, varying.values()):
                return code.offset(start, self.consecutive[index], self.type.dtype.itemsize), {}
        return start, varying or {0: indices[0].like(0)}

    def distance(self, indices: Mapping[int, Vec]) -> Vec:
        steps = [x * self.code.splat(self.strides[axis], x.width) for axis, x in indices.items()]
        return functools.reduce(operator.add, steps)

    def addresses(self, start: Vec, varying: Mapping[int, Vec]) -> list[Vec]:
        """One address if the elements are consecutive, and otherwise one for each."""
        each = zip(*(taken_apart(self.code, index) for index in varying.values()), strict=True)
        places = [dict(zip(varying, vecs, strict=True)) for vecs in each]
        return [self.code.offset(start, self.distance(place)) for place in places] or [start]

    def at(self, *indices: Vec) -> Vec:
        code, dtype, width = self.code, self.type.dtype, indices[0].width
        start, varying = self.locate(indices)
        if not (varying and _has_instruction(dtype, width)):
            return code.load_from(self.addresses(start, varying), dtype, width)
        distance, zeros = self.distance(varying), code.constant(0, dtype, width)
        return code.call(
            f"llvm.masked.gather.{suffix(zeros)}.v{width}p0",
            code.emit(POINTER, width, f"getelementptr i8, {typed(start)}, {typed(distance)}"),
            code.constant(1, np.dtype(np.int32)),  # the alignment
            code.constant(True, BOOL, width),
            zeros,
            result=dtype,
            width=width,
        )

    def put(self, indices: Sequence[Vec], values: Vec) -> None:
        """Stores fetch their lines one after another, whereas prefetches overlap."""
        addresses = self.addresses(*self.locate(indices))
        if addresses[1:] and most_elements(self.type.shape) * values.dtype.itemsize >= _FAR_BYTES:
            for address in addresses:
                self.code.prefetch(address)
        self.code.store_at(addresses, values)

    def append(self, count: Variable, values: Vec, mask: Vec) -> None:
        """Store the selected values after the `count` that are there. Every value is stored, and
        the next overwrites one that was not selected. So the last few go by way of a buffer."""
        code, itemsize, width = self.code, self.type.dtype.itemsize, values.width
        first, bits, spare = count.get(), code.bits(mask), code.reserve_bytes(width * itemsize)
        room, end = code.extract(self.shape[0], 0) - first, code.offset(self.data, first, itemsize)
        start, kept = (room < width).select(spare, end), code.constant(0)
        if _has_instruction(values.dtype, width):
            code.call(f"llvm.masked.compressstore.{suffix(values)}", values, start, mask)
            kept = code.count(mask)
        else:
            for lane in range(width):
                code.store(code.offset(start, kept, itemsize), code.extract(values, lane))
                kept += bits >> lane & 1
        kept = (room < kept).select(room, kept)  # another thread may have changed the mask
        with code.when(room < width, rarely=True):
            code.call("llvm.memcpy.p0.p0.i64", end, spare, kept * itemsize, code.constant(0, BOOL))
        count.set(first + kept)


class Bins:
    """A task's own bins of a histogram. A processor may hold back every load until it knows the
    address of each store before it, so additions wait in a backlog, well after their indices."""

    def __init__(self, code: Code, data: Vec, dtype: DType) -> None:
        self.code, self.data, self.dtype = code, data, dtype
        self.places, self.values = (
            code.reserve_bytes((_BACKLOG + _WIDEST) * size) for size in (8, dtype.itemsize)
        )
        self.constant: Vec | None = None  # of all the values
        with code.at_entry():
            self.count = code.variable(code.constant(0))

    def add(self, table: Table, indices: Sequence[Vec], values: Vec) -> None:
        """One after another, since an index may be repeated."""
        code, varying = self.code, dict(enumerate(indices))
        if values.width % _GROUP:
            for lane, address in enumerate(table.addresses(self.data, varying)):
                self._add_at(address, code.extract(values, lane))
            return
        distances, count = table.distance(varying), self.count.get()
        code.store(code.offset(self.places, count, 8), distances)
        if values.known is None:
            code.store(code.offset(self.values, count, self.dtype.itemsize), values)
        else:
            self.constant = code.constant(values.known, self.dtype)
        self.count.set(count := count + values.width)
        with code.when(count >= _BACKLOG):
            self.flush()

    def flush(self) -> None:
        code, dtype = self.code, self.dtype
        with code.loop(code.constant(0), self.count.get(), _GROUP) as first:
            numbers = [first + number for number in range(_GROUP)]
            places = [code.load(code.offset(self.places, n, 8), INT64) for n in numbers]
            for number, place in zip(numbers, places, strict=True):
                value = self.constant
                if value is None:
                    value = code.load(code.offset(self.values, number, dtype.itemsize), dtype)
                self._add_at(code.offset(self.data, place), value)
        self.count.set(code.constant(0))

    def _add_at(self, address: Vec, value: Vec) -> None:
        self.code.store(address, self.code.load(address, value.dtype) + value)
