"""Loop fission within a leaf of a sum's tree.

The sum takes eight terms at a time, which is too few to pay for a call of one of NumPy's inner
loops. So a first loop computes the leaf's terms in wider vectors, and a second adds them up.
"""

from __future__ import annotations

from ..ir.sizes import most_elements
from ..records import frozen, replace
from .nest import Nest, Phase, Term
from .trees import is_ordered

_NARROWEST, _WIDEST = 16, 32  # lanes; no leaf of a longer row is shorter than that


@frozen
class Fission:
    computing: Phase  # its last vector overlaps the one before
    adding: Phase
    passed: list[Term]  # from one to the other, and in no buffer of the row's
    width: int


def fission_of(nest: Nest, phase: Phase) -> Fission | None:
    """None if an element cannot be computed twice, or the rows are too short."""
    length = most_elements(nest.loops[-1])
    written = {store.access.array for store in phase.stores}
    if (
        not (phase.reductions and all(map(is_ordered, phase.reductions)))
        or length < _NARROWEST
        or phase.mask
        or phase.serial_stores
        or any(term.is_running_total for term in phase.terms)
        or (written and (phase.restores or any(access.array in written for access in nest.loads)))
    ):
        return None
    summands = [x for x in dict.fromkeys(t.operands[0] for t in phase.reductions) if not x.per_row]
    passed = [term for term in summands if term not in phase.saves + phase.restores]
    is_known = all(size.known is not None for size in nest.loops[-1])
    return Fission(
        replace(phase, reductions=[], saves=phase.saves + passed),
        Phase(reductions=phase.reductions, restores=summands),
        passed,
        _WIDEST if is_known and length >= _WIDEST else _NARROWEST,
    )
