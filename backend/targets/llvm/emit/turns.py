"""Reads a rolled array a vector at a time. Only the vector at the seam is not a plain load."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ....nest.ir import Term
from ....ops import OPS
from ....ops.lanes import Lane

if TYPE_CHECKING:
    from .rows import RowWriter


def turned_axis(term: Term) -> int | None:
    """The contiguous axis of a table, if the term reads it in order but for one seam."""
    varying = [axis for axis, index in enumerate(term.operands) if not index.per_row]
    if not (term.node and term.node.table and term.node.name == "gather" and len(varying) == 1):
        return None
    layout, index = term.node.table.array.layout, term.operands[varying[0]].node
    is_in_order = layout.unit and layout.order[-1:] == tuple(varying)
    return varying[0] if is_in_order and index and index.name == "wrap_index" else None


def load_turned(writer: RowWriter, term: Term, axis: int, index: Lane, width: int) -> Lane:
    """A row is as long as the table's, so no vector is wider than that."""
    assert term.node and term.node.table
    function, table, itemsize = writer.function, term.node.table, term.dtype.itemsize
    row = writer.around.data(table)
    for other, place in enumerate(term.operands):
        if other != axis:
            row = function.offset(row, writer.row[place] * writer.around.stride(table, other))
    shift, size = (writer.row[operand] for operand in term.operands[axis].operands[1:])
    address = function.variable(function.offset(row, index - shift, itemsize))
    last = size - width
    with function.when((index - shift).view("u8") > last.view("u8"), rarely=True):
        first = OPS["wrap_index"].formula(index, shift, size)
        address.set(function.offset(row, first, itemsize))
        with function.when(first > last):
            ends = function.reserve_bytes(2 * width * itemsize)
            for number, start in enumerate((function.offset(row, last, itemsize), row)):
                vector = function.load(start, term.dtype, width)
                function.store(function.offset(ends, number * width, itemsize), vector)
            address.set(function.offset(ends, first - last, itemsize))
    return function.load(address.get(), term.dtype, width)
