"""Cuts a nest's rows into phases: what each computes, and what is kept between them."""

from __future__ import annotations

from .. import cost
from ..ir.folding import is_clean
from ..ir.graph import Constant, Value
from .ir import Access, Append, Nest, Phase, Term, needed_by


def with_phases(nest: Nest) -> Nest:
    reductions = [term for term in nest.terms if term.is_reduction]
    stores = [store for store in nest.stores if not nest.is_row_store(store)]
    # An unused term is computed all the same if it may warn or fail.
    used = {operand for term in nest.terms for operand in term.operands}
    roots = [term for store in stores for term in store.operands]
    roots += [term for store in nest.serial_stores for term in store.operands]
    roots += [term for term in nest.terms if term not in used and term.node and not term.per_row]
    count = max([1] + [term.phase for term in reductions] + [term.phase + 1 for term in roots])
    computed_in: dict[Term, Phase] = {}
    for number in range(count):
        phase = Phase(reductions=[term for term in reductions if term.phase == number + 1])
        wanted = [term.operands[0] for term in phase.reductions]
        if number == count - 1:
            phase.stores, phase.serial_stores, wanted = stores, nest.serial_stores, wanted + roots
        costly = [term for term in computed_in if _cost_of(term) >= cost.RELOAD]
        for term in needed_by(wanted, stop=costly):
            if term in costly:
                phase.restores.append(term)
                computed_in[term].saves += [term] * (term not in computed_in[term].saves)
            elif not term.per_row:
                phase.terms.append(term)
                computed_in.setdefault(term, phase)
        nest.phases.append(phase)
    terms = [term for phase in nest.phases for term in phase.terms + phase.reductions]
    nest.cost = sum(map(_own_cost, terms)) + cost.ACCESS * len(stores)
    if len(nest.phases) == 1:
        _plan_skipping(nest.phases[0])
    return nest


def _plan_skipping(phase: Phase) -> None:
    """Where one mask decides all that a phase does, stretches that it leaves out can be skipped."""
    masks = {_mask_over(store.term, store.access) for store in phase.stores}
    masks |= {s.operands[1] if isinstance(s, Append) else None for s in phase.serial_stores}
    for term in phase.reductions:
        assert term.node
        masks.add(
            _mask_over(term.operands[0], Constant(term.node.op.identity(term.dtype), term.dtype))
        )
    if len(masks) == 1 and (mask := masks.pop()):
        needed = [t for t in phase.terms if t.is_scan or _may_err_outside(mask, t)]
        first = set(needed_by([mask, *needed]))
        phase.mask, phase.masked = mask, [term for term in phase.terms if term not in first]
        phase.terms = [term for term in phase.terms if term in first] + phase.masked


def _mask_over(term: Term, other: Access | Value) -> Term | None:
    """The condition of a selection that otherwise gives what is in this place, or this value."""
    is_selection = term.node and term.node.name == "where" and term.operands[2].source == other
    return term.operands[0] if is_selection else None


def _may_err_outside(mask: Term, term: Term) -> bool:
    if not (term.node and ("errors" in term.node.attrs or term.node.can_fail)):
        return False
    idle = [
        x.operands[2].source
        if x.node and x.node.name == "where" and x.operands[0] is mask
        else x.source
        for x in term.operands
    ]
    constants: list[Value] = [source for source in idle if isinstance(source, Constant)]
    return len(constants) < len(idle) or not is_clean(term.node, constants)


def _own_cost(term: Term) -> int:
    return cost.ACCESS if isinstance(term.source, Access) else term.cost


def _cost_of(term: Term) -> int:
    return sum(t.cost for t in needed_by([term]) if not t.per_row)
