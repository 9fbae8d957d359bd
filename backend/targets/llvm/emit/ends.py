"""Takes what is left of a row as one vector with a mask, where the processor has cheap masks."""

from __future__ import annotations

from collections.abc import Sequence

from ....nest.ir import Access, Counter, Phase, Term
from ....ops.lanes import Lane
from ..instructions.code import Variable
from ..loading import engine
from .elements import Elements


def can_mask(phase: Phase) -> bool:
    """Whether each element is computed by itself, from consecutive numbers."""
    places = [term.source for term in phase.terms if isinstance(term.source, Access)]
    places += [store.access for store in phase.stores]
    return (
        engine.has_masks()
        and not (phase.reductions or phase.serial_stores or phase.saves or phase.restores)
        and all(place.is_contiguous and place.array.dtype.kind in "iuf" for place in places)
        and not any(t.is_scan or isinstance(t.source, Counter) for t in phase.terms)
    )


def write_masked_end(body: Elements, start: Lane, stop: Lane, width: int) -> None:
    function, end = body.function, _MaskedEnd(body.writer, body.phase, body.specials)
    with function.when(start < stop):
        end.exists = function.first_lanes(stop - start, width)
        end.write(start, width, [])


class _MaskedEnd(Elements):
    """Spare lanes repeat the first element, so they meet no error of their own."""

    exists: Lane

    def prefetch(self, index: Lane, width: int) -> None:
        """The whole vectors have done that."""

    def load(self, access: Access, index: Lane, width: int) -> Lane:
        function, (start,) = self.function, self.addresses(access, index, width)
        first = function.splat(function.load(start, access.array.dtype), width)
        return function.load_where(start, self.exists, first)

    def finish(self, lanes: dict[Term, Lane], index: Lane, totals: Sequence[Variable]) -> None:
        for store in self.phase.stores:
            (start,) = self.addresses(store.access, index, self.exists.width)
            where = self.exists & lanes[store.mask] if store.mask else self.exists
            self.function.store_where(start, where, lanes[store.term])
