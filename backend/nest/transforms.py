"""Unroll and jam: one pass along the inner loop takes several rows.

Totals that accumulate in memory are then loaded and stored less often, as is a vector that every
row is multiplied by, and a transposed array gives more from each cache line. Rows are combined in
their own order, so results keep their bits.
"""

from __future__ import annotations

from ..ir.sizes import most_elements
from ..records import replace
from .ir import Access, Counter, Nest, Store, Term
from .phases import schedule

ROWS = 4
_MANY_LINES = 256  # of the cache; fewer are still there for the next row
_LIGHT_COST = 28  # of an element; beyond it the traffic is lost in the arithmetic


def jammed_loop(nest: Nest) -> int | None:
    """The loop that is worth taking `ROWS` passes at a time."""
    if nest.serial_stores or nest.cost > _LIGHT_COST:
        return None
    if nest.reduced[-1]:
        return len(nest.loops) - 2 if _shares_a_vector(nest) else None
    loops = [loop for loop, is_reduced in enumerate(nest.reduced) if is_reduced] or [
        loop for loop in range(len(nest.loops) - 1) if _is_transposed(nest, loop)
    ]
    return loops[-1] if loops and most_elements(nest.loops[loops[-1]]) >= ROWS else None


def _shares_a_vector(nest: Nest) -> bool:
    """Whether each row is reduced to a few numbers with the help of one and the same vector."""
    if len(nest.loops) < 2 or most_elements(nest.loops[-2]) < ROWS:
        return False
    is_product = any(term.is_in_any_order for term in nest.terms)
    return (
        any(access.axes[-2] is None and access.axes[-1] is not None for access in nest.loads)
        and (is_product or not any(phase.stores for phase in nest.phases))
        and not any(term.is_scan or (term.node and term.node.table) for term in nest.terms)
        and not any(phase.saves or phase.mask for phase in nest.phases)
    )


def _is_transposed(nest: Nest, loop: int) -> bool:
    """Whether long rows cut across an array whose neighbours lie along this loop."""
    accesses = nest.loads + [store.access for store in nest.stores]
    return most_elements(nest.loops[-1]) >= _MANY_LINES and any(
        access.axes[-1] is not None and access.array.array.layout.order[-1:] == (access.axes[loop],)
        for access in accesses
    )


def jam(nest: Nest, loop: int, rows: int = ROWS) -> Nest:
    """The nest whose body does this many passes of an outer loop."""
    terms: list[Term] = []
    stored: dict[Access, Store] = {}
    copies: dict[Term, Term] = {}
    moving: set[Term] = set()  # the terms that differ from one pass to the next
    totals = {store.access for store in nest.stores if store.access.axes[loop] is None}

    def moved(place: Access, passes: int) -> Access:
        return place if place.axes[loop] is None else replace(place, ahead=(loop, passes))

    for passes in range(rows):
        for term in nest.terms:
            source = term.source
            if isinstance(source, Access):
                source = moved(source, passes)
            elif source == Counter(loop):
                source = Counter(loop, ahead=passes)
            if source != term.source or source in totals or moving.intersection(term.operands):
                moving.add(term)
            if isinstance(source, Access) and source in stored:
                copies[term] = stored[source].term
            elif term in moving or term not in copies:
                operands = tuple(copies[operand] for operand in term.operands)
                copies[term] = replace(term, source=source, operands=operands)
                terms.append(copies[term])
        for store in nest.stores:
            access = moved(store.access, passes)
            stored[access] = store.copied(access, copies)
    jammed = Nest(nest.loops, nest.reduced, terms, list(stored.values()), [])
    schedule(jammed)
    for phase, single in zip(jammed.phases, nest.phases, strict=True):
        phase.prefetches = [
            replace(each, access=moved(each.access, passes))
            for each in single.prefetches
            for passes in range(rows if each.access.is_contiguous else 1)
        ]
    return jammed
