"""Sums of products whose order of addition is free, as it is for BLAS."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ....ir.sizes import most_elements
from ....ir.types import DType
from ....nest import sum_order
from ....nest.ir import Access, Phase, Term, needed_by
from ....ops.lanes import Lane
from ..instructions.code import Variable
from ..loading import engine
from .elements import Elements

if TYPE_CHECKING:
    from .rows import RowWriter

_STRIDED_WIDTH = 4  # collecting this many elements takes as long as adding them does
_MOST_REGISTERS = 8  # for the sums; enough to hide the time that an addition takes


def width(rows: RowWriter, phase: Phase) -> int:
    """How many elements of a row to take at once."""
    loads = [term.source for term in phase.terms if isinstance(term.source, Access)]
    if not all(access.is_contiguous or rows.short_step(access) for access in loads):
        return _STRIDED_WIDTH
    longest = max(most_elements(rows.nest.loops[-1]), 1)
    lanes = engine.vector_bytes() // max(term.dtype.itemsize for term in phase.reductions)
    registers = 1 << (max(_MOST_REGISTERS // len(phase.reductions), 1).bit_length() - 1)
    return min(lanes * registers, sum_order.WIDE.lanes, 1 << max(longest, lanes).bit_length() - 1)


def can_pad(phase: Phase) -> bool:
    """Whether zeros beyond the end of a row would add nothing and do nothing."""

    def is_loaded(term: Term) -> bool:
        if term.node and term.node.name in ("cast", "copy", "multiply"):
            return all(map(is_loaded, term.operands))
        if term.node and term.node.name == "gather":
            return term.dtype.kind == "f" and all(map(is_index, term.operands))
        return _is_consecutive(term) and term.dtype.kind == "f"

    def is_index(term: Term) -> bool:
        """Zero is in range wherever any index is."""
        if term.node and term.node.name in ("cast", "copy", "provided"):
            return is_index(term.operands[-1])
        return _is_consecutive(term) and term.dtype.kind in "iu"

    has_effects = phase.stores or phase.serial_stores or phase.saves or phase.restores
    summands = [term.operands[0] for term in phase.reductions]
    gathers = [term for term in phase.terms if term.node and term.node.name == "gather"]
    indexing = set(needed_by(index for term in gathers for index in term.operands))
    others = [term for term in phase.terms if term not in indexing]
    return (
        not has_effects
        and all(term.is_in_any_order for term in phase.reductions)
        and all(_is_consecutive(term) for term in indexing if not (term.node or term.per_row))
        and all(is_loaded(term) and not term.per_row for term in others + summands)
    )


def _is_consecutive(term: Term) -> bool:
    return isinstance(term.source, Access) and term.source.is_contiguous and not term.per_row


def write_padded_end(body: Elements, index: Lane, count: Lane, totals: Sequence[Variable]) -> None:
    """Take the last elements of a row as one vector, which zeros fill up."""
    end = _PaddedEnd(body.writer, body.phase, body.specials)
    end.count = count
    if any(term.node and term.node.table for term in body.phase.terms):
        with body.function.when(count > 0):  # or else the table might be empty
            end.write(index, totals[0].width, totals)
    elif count.known != 0:
        end.write(index, totals[0].width, totals)


class _PaddedEnd(Elements):
    count: Lane

    def prefetch(self, index: Lane, width: int) -> None:
        """The whole vectors have done that."""

    def compute(
        self,
        terms: Sequence[Term],
        lanes: dict[Term, Lane],
        index: Lane,
        width: int,
        specials: dict[Term, Variable],
    ) -> None:
        function = self.function

        def exists(dtype: DType) -> Lane:
            integer = np.dtype(f"i{dtype.itemsize}")  # as wide as the mask will be
            places = function.counting_from(function.constant(0), width).astype(integer)
            return places < function.splat(self.count.astype(integer), width)

        for term in terms:
            if isinstance(term.source, Access):
                (start,) = self.addresses(term.source, index, width)
                zeros = function.constant(0, term.dtype, width)
                lanes[term] = function.load_where(start, exists(term.dtype), zeros)
        for term in terms:
            if term.node and term.node.name == "gather":
                needed = [t for t in needed_by([term]) if t not in lanes]
                super().compute(needed, lanes, index, width, {})
                lanes[term] = exists(term.dtype).select(lanes[term], 0)
        super().compute([t for t in terms if t not in lanes], lanes, index, width, specials)
