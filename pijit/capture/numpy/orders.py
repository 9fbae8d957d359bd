"""The order in which NumPy adds up an array, for sums that must have its bits.

It walks the array as it lies in memory. What it reduces in its innermost loop is a *row*, which it
adds by a tree. All else it adds to the totals one after another.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ...backend.analysis.sum_order import SEQUENTIAL, TREES
from ...backend.ir.aliases import base_of
from ...backend.ir.graph import Value
from ...backend.ir.layouts import is_broadcast
from ...backend.ir.sizes import most_elements
from ...backend.ir.types import DType
from ...backend.records import frozen
from ...guards.float_policy import USUAL_BUFFER
from ..context import Context
from .arguments import require
from .operands import require_strict_order
from .proofs import sums as proofs
from .strides import continues


@frozen
class Order:
    name: str  # for the attribute `order` of a sum
    axes: tuple[int, ...]  # that it covers; any others are added afterwards
    needs_alignment: bool = False  # NumPy would take an unaligned array through its buffer


def never_rounds(stored: Value, axes: Sequence[int], dtype: DType) -> bool:
    """Whether these are integers whose every partial sum a float holds, so that any order does."""
    if stored.dtype.kind not in "biu" or dtype.kind != "f":
        return False
    largest = 1 if stored.dtype.kind == "b" else 2 ** (8 * stored.dtype.itemsize)
    count = min(most_elements(stored.shape[axis] for axis in axes), 2**36)
    return largest * count <= 2 ** (24 if dtype.itemsize == 4 else 53)


def order_of(context: Context, stored: Value, axes: tuple[int, ...], dtype: DType) -> Order:
    """For a sum in this dtype over axes that move. Refuses what has no proof."""
    layout, builder = stored.array.layout, context.builder
    require(context.has_usual_buffer() and not is_broadcast(stored), "sum")
    if not layout.is_c_ordered:
        require_strict_order(context, stored)
    row = [*itertools.takewhile(axes.__contains__, layout.order[::-1])]
    if len(row) < len(axes):
        require(proofs.adds_columns(dtype), "sum")
        # Without elements between them, the outer axes would be part of the row.
        outer = layout.order[::-1][len(row) :]
        kept = itertools.takewhile(lambda axis: axis not in axes, outer)
        builder.check(
            builder.test("not_equal", builder.product([stored.shape[a] for a in kept]), 1)
        )
    if not row:
        return Order(SEQUENTIAL, axes)

    fits = most_elements(stored.shape[axis] for axis in row) <= USUAL_BUFFER
    name = "complex" if dtype.kind == "c" else "pairwise"
    if stored.dtype != dtype:
        require(proofs.adds_rows("buffered", dtype) if dtype.kind == "f" else False, "sum")
        name = name if fits else "buffered"
    require(proofs.adds_rows(name, dtype), "sum")
    whole = part.args[0] if (part := stored.made_by("part")) else stored
    if not all(continues(context, whole, a, b) for b, a in itertools.pairwise(row)):
        require(fits and proofs.gathers_rows(dtype), "sum")
    # Each piece of a row would be added to the total by itself.
    require(fits or len(row) == len(axes) or not TREES[name].piece, "sum")
    needs_alignment = not (fits or TREES[name].piece)
    example = context.inputs.examples.get(base_of(stored))
    require(not needs_alignment or example is None or example.flags.aligned, "sum")
    return Order(name, tuple(sorted(row)), needs_alignment)
