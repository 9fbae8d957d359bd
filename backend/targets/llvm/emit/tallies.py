"""Writes a kernel that adds its elements into bins, where the order of addition is free.

The elements are cut into pieces, each with bins of its own, which are then added up in order. How
many there are depends on the sizes alone, so the number of threads changes no bit.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ....cost import weight_of
from ....exits import Cause
from ....ir.graph import Node, Region, Value, make
from ....ir.types import INT64, DType
from ....nest.ir import Phase, Term
from ....nest.lower import lower
from ....ops.lanes import Lane
from ..instructions.code import POINTER, Code
from . import masked
from .kernels import Outlined
from .nests import NestWriter
from .tables import Table

if TYPE_CHECKING:
    from ..driver import Driver

_PIECES = ((2, 2**14), (8, 2**17), (32, 2**22))  # and the fewest elements for so many
_MOST_BYTES = 2**20  # of all pieces' bins
_CACHE_LINES = 128  # bytes; pieces share none
_GROUP, _BACKLOG = 8, 128  # additions
_WIDEST = 64  # lanes


class _Backlog:
    """Additions that are yet to be made. A processor may hold back every load until it knows the
    address of each store before it, so the indices are computed well ahead of their use."""

    def __init__(self, code: Code, dtype: DType) -> None:
        self.code, self.dtype = code, dtype
        self.places, self.values = (
            code.reserve_bytes((_BACKLOG + _WIDEST) * size) for size in (8, dtype.itemsize)
        )
        self.constant: Lane | None = None  # of all the values
        with code.at_entry():
            self.count = code.variable(code.constant(0))

    def add(self, bins: Lane, distances: Lane, values: Lane) -> None:
        code, count = self.code, self.count.get()
        code.store(code.offset(self.places, count, 8), distances)
        if values.known is None:
            code.store(code.offset(self.values, count, self.dtype.itemsize), values)
        else:
            self.constant = code.constant(values.known, self.dtype)
        self.count.set(count := count + values.width)
        with code.when(count >= _BACKLOG):
            self.clear(bins)

    def clear(self, bins: Lane) -> None:
        code, dtype = self.code, self.dtype
        with code.loop(code.constant(0), self.count.get(), _GROUP) as first:
            numbers = [first + number for number in range(_GROUP)]
            places = [code.load(code.offset(self.places, n, 8), INT64) for n in numbers]
            for number, place in zip(numbers, places, strict=True):
                value = self.constant
                if value is None:
                    value = code.load(code.offset(self.values, number, dtype.itemsize), dtype)
                _add_at(code, code.offset(bins, place), value)
        self.count.set(code.constant(0))


def _add_at(code: Code, address: Lane, value: Lane) -> None:
    code.store(address, code.load(address, value.dtype) + value)


class _Bins(Table):
    backlog: _Backlog

    def put(self, indices: Sequence[Lane], values: Lane) -> None:
        """Adds them, one after another, since an index may be repeated."""
        code, varying = self.code, dict(enumerate(indices))
        if values.width % _GROUP == 0:
            self.backlog.add(self.data, self.distance(varying), values)
            return
        for lane, address in enumerate(self.addresses(self.data, varying)):
            _add_at(code, address, code.extract(values, lane))


class _Writer(NestWriter):
    bins: dict[Value, tuple[Lane, _Backlog]]

    def table(self, array: Value, lanes: dict[Term, Lane], index: Lane | None) -> Table:
        table = super().table(array, lanes, index)
        if array in self.bins:
            table = _Bins(**vars(table))
            table.data, table.backlog = self.bins[array]
        return table

    def width(self, phase: Phase) -> int:
        return max(super().width(phase), _GROUP)


def write_tallies(driver: Driver, kernel: Node) -> Lane:
    """Write the kernel and its launch. Gives the number of elements that it visits."""
    assert kernel.body
    function, members = driver.function, kernel.body.nodes
    plain = make("kernel")
    plain.body = Region([], [make(n.name, n.args) if n.name == "scatter" else n for n in members])
    nest = lower(plain)
    nest.split = 0

    def product(sizes: Sequence[Value]) -> Lane:
        return math.prod(map(driver.scalar, sizes), start=function.constant(1))

    elements = product([size for loop in nest.loops for size in loop])
    counts = {store.array: product(store.array.shape) for store in nest.serial_stores}
    starts, size = {}, function.constant(0)
    for array, count in counts.items():
        starts[array], size = size, size + (count * array.dtype.itemsize + _CACHE_LINES & -8)
    pieces = function.constant(1)
    for number, fewest in _PIECES:
        pays = (elements >= fewest) & (size * number <= elements) & (size * number <= _MOST_BYTES)
        pieces = pays.select(pieces.like(number), pieces)
    # The first piece adds to the arrays themselves.
    memory = function.call("calloc", (pieces - 1) * size + 1, size.like(1), result=POINTER)
    function.jump_if(memory.eq(None), driver.lack_of_memory(kernel), rarely=True)

    outlined = Outlined(driver, kernel)
    inner, (_, task, tasks) = outlined.function, outlined.function.parameters
    own = inner.offset(outlined.take(memory), (task - 1) * outlined.take(size))
    writer = _Writer(nest, inner, outlined, outlined.checker)
    writer.bins = {}
    for array, start in starts.items():
        bins = task.eq(0).select(outlined.data(array), inner.offset(own, outlined.take(start)))
        writer.bins[array] = bins, _Backlog(inner, array.dtype)
    writer.write(task, tasks)
    for bins, backlog in writer.bins.values():
        backlog.clear(bins)
    causes = outlined.finish()
    name = function.lane(POINTER, 1, f"@{driver.module.define(inner)}")
    driver.calls.write(outlined.arguments)
    time = elements * weight_of(nest) >> 8 if driver.may_launch else elements.like(0)
    result = function.call("pijit_launch", name, driver.calls.words, pieces, time, result=INT64)

    with function.loop(pieces.like(0), pieces - 1) as piece:
        for array, count in counts.items():
            first = function.offset(memory, piece * size + starts[array])
            _add_to(driver, array, first, count)
    function.call("free", memory)
    for cause in causes:
        function.jump_if(result.eq(cause), driver.failure(Cause(cause)), rarely=True)
    return elements


def _add_to(driver: Driver, array: Value, bins: Lane, count: Lane) -> None:
    """A bin that has been given nothing is not touched: another thread may be adding to it."""
    function, dtype = driver.function, array.dtype
    with function.loop(count.like(0), count) as index:
        total, part = (
            function.offset(first, index, dtype.itemsize)
            for first in (driver.array(array).data, bins)
        )
        added = function.load(part, dtype)
        masked.store(function, [total], added.ne(0), function.load(total, dtype) + added)
