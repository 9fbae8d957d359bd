"""Unroll and jam: totals that accumulate in memory take several rows for each load and store.

The rows are combined in their own order, so the results keep their bits.
"""

from __future__ import annotations

from dataclasses import replace

from ..ir.sizes import most_elements
from .nest import Access, Counter, Nest, Store, Term
from .schedule import schedule

ROWS = 4
_LIGHT_COST = 28  # of an element; beyond it the totals' traffic is lost in the arithmetic


def jammed_loop(nest: Nest) -> int | None:
    """The loop that is worth taking `ROWS` passes at a time."""
    if nest.reduced[-1] or not any(nest.reduced) or nest.cost > _LIGHT_COST:
        return None
    loop = max(number for number, is_reduced in enumerate(nest.reduced) if is_reduced)
    return loop if most_elements(nest.loops[loop]) >= ROWS else None


def jam(nest: Nest, loop: int) -> Nest:
    """The nest whose body does `ROWS` passes of a reduced loop."""
    terms: list[Term] = []
    stored: dict[Access, Term] = {}
    copies: dict[Term, Term] = {}
    moving: set[Term] = set()  # the terms that differ from one pass to the next
    totals = {store.access for store in nest.stores if store.access.axes[loop] is None}

    def moved(place: Access, passes: int) -> Access:
        return place if place.axes[loop] is None else replace(place, ahead=(loop, passes))

    for passes in range(ROWS):
        for term in nest.terms:
            source = term.source
            if isinstance(source, Access):
                source = moved(source, passes)
            elif source == Counter(loop):
                source = Counter(loop, ahead=passes)
            if source != term.source or source in totals or moving.intersection(term.operands):
                moving.add(term)
            if isinstance(source, Access) and source in stored:
                copies[term] = stored[source]
            elif term in moving or term not in copies:
                operands = tuple(copies[operand] for operand in term.operands)
                copies[term] = replace(term, source=source, operands=operands)
                terms.append(copies[term])
        stored.update((moved(store.access, passes), copies[store.term]) for store in nest.stores)
    jammed = Nest(nest.loops, nest.reduced, terms, [Store(*pair) for pair in stored.items()], [])
    schedule(jammed)
    return jammed
