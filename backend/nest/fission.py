"""Loop fission around the calls of NumPy's inner loops.

Such a call takes as long to start as some dozens of elements do. So a row is cut into blocks that
stay in the cache, and each *stage* is a loop over a block: it fills buffers with operands, on which
the calls then run. The last loop does the rest of the phase, and reads their results.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..ir.aliases import base_of, is_fresh
from ..records import frozen, replace
from .ir import Access, Nest, Phase, Term, needed_by

SHORTEST_ROW = 17  # a shorter one is a vector or two
_SHORTEST_IN_PLACE = 256  # on the stack arrays may touch, which NumPy 2.0 takes for an overlap


@frozen
class Stage:
    phase: Phase  # it saves the operands that are in no buffer yet
    calls: list[Term]
    source: Access | None  # its only operand, if that can be used where it lies


@frozen
class Fission:
    stages: list[Stage]
    rest: Phase
    operands: list[Term]  # that need a buffer of their own
    outputs: dict[Term, Access]  # where a call may write, since the last loop overwrites it


def fission_of(nest: Nest, phase: Phase, numbers: Sequence[int]) -> Fission:
    """Around the terms of the phase that have these numbers."""
    calls, length = [phase.terms[number] for number in numbers], nest.most(-1)
    stages, saved, waiting = [], list(phase.restores), list(calls)
    while waiting:
        ready = [t for t in waiting if not set(waiting) & set(needed_by(t.operands, saved))]
        operands = list(dict.fromkeys(x for t in ready for x in t.operands if x not in saved))
        source = _source(operands, phase) if length > _SHORTEST_IN_PLACE else None
        stages.append(Stage(_computing(Phase(saves=operands), operands, saved), ready, source))
        saved, waiting = saved + operands, [term for term in waiting if term not in ready]

    used = {operand for term in phase.terms for operand in term.operands}
    wanted = [term for term in phase.terms if term not in used] + phase.saves
    wanted += [x for term in phase.reductions for x in term.operands]
    wanted += [x for store in phase.stores for x in store.operands]
    wanted += [x for store in phase.serial_stores for x in store.operands]
    rest = replace(phase, mask=None, masked=[], saves=[x for x in phase.saves if x not in saved])
    own = [term for term in saved if term not in phase.restores + phase.saves]
    return Fission(stages, _computing(rest, wanted, saved), own, _outputs(nest, phase, calls))


def _source(operands: Sequence[Term], phase: Phase) -> Access | None:
    place = operands[0].source if len(operands) == 1 and operands[0] not in phase.saves else None
    return place if isinstance(place, Access) and place.is_contiguous else None


def _outputs(nest: Nest, phase: Phase, calls: Sequence[Term]) -> dict[Term, Access]:
    """Memory is then fetched while NumPy computes. It must be new, and have no other use so far."""
    read = {base_of(access.array) for access in nest.loads}
    free = [store.access for store in phase.stores if not (store.mask or nest.phases[1:])]
    free = [x for x in free if x.is_contiguous and is_fresh(x.array) and x.array not in read]
    pairs = zip(reversed(calls), free, strict=False)
    return {call: access for call, access in pairs if call.dtype == access.array.dtype}


def _computing(phase: Phase, wanted: Iterable[Term], saved: Sequence[Term]) -> Phase:
    """Any term but a saved one is computed again where it is needed again."""
    needed = [term for term in needed_by(wanted, saved) if not term.per_row]
    terms = [term for term in needed if term not in saved]
    return replace(phase, terms=terms, restores=[term for term in needed if term in saved])
