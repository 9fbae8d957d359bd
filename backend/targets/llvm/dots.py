"""Sums of products whose order of addition is free, as it is for BLAS."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...loops.nest import Access, Phase, Term
from ...ops.lanes import Lane
from . import engine, sums
from .code import Variable
from .elements import Elements

_STRIDED_WIDTH = 4  # collecting this many elements takes as long as adding them does
_MOST_REGISTERS = 8  # for the sums; enough to hide the time that an addition takes


def width(phase: Phase, longest: int) -> int:
    """How many elements of a row to take at once."""
    loads = [term.source for term in phase.terms if isinstance(term.source, Access)]
    if not all(access.is_contiguous for access in loads):
        return _STRIDED_WIDTH
    lanes = engine.vector_bytes() // max(term.dtype.itemsize for term in phase.reductions)
    registers = 1 << (max(_MOST_REGISTERS // len(phase.reductions), 1).bit_length() - 1)
    return min(lanes * registers, sums.WIDE.lanes, max(1 << longest.bit_length() - 1, lanes))


def can_pad(phase: Phase) -> bool:
    """Whether zeros beyond the end of a row would add nothing and do nothing."""

    def is_loaded(term: Term) -> bool:
        if term.node and term.node.name in ("cast", "copy", "multiply"):
            return all(map(is_loaded, term.operands))
        source = term.source
        return isinstance(source, Access) and source.is_contiguous and term.dtype.kind == "f"

    has_effects = phase.stores or phase.serial_stores or phase.saves or phase.restores
    summands = [term.operands[0] for term in phase.reductions]
    return (
        not has_effects
        and all(term.is_in_any_order for term in phase.reductions)
        and all(is_loaded(term) and not term.per_row for term in phase.terms + summands)
    )


def write_padded_end(body: Elements, index: Lane, count: Lane, totals: Sequence[Variable]) -> None:
    """Take the last elements of a row as one vector, which zeros fill up."""
    if count.known != 0:
        end = _PaddedEnd(body.writer, body.phase, body.specials)
        end.count = count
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
        for term in terms:
            if isinstance(term.source, Access):
                integer = np.dtype(f"i{term.dtype.itemsize}")  # as wide as the mask will be
                places = function.counting_from(function.constant(0), width).astype(integer)
                exists = places < function.splat(self.count.astype(integer), width)
                lanes[term] = function.call(
                    f"llvm.masked.load.v{width}f{8 * term.dtype.itemsize}.p0",
                    *self.addresses(term.source, index, width),
                    function.constant(1, np.dtype(np.int32)),  # the alignment
                    exists,
                    function.constant(0, term.dtype, width),
                    result=term.dtype,
                    width=width,
                )
        super().compute([t for t in terms if t not in lanes], lanes, index, width, specials)
