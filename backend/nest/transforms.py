"""Transformations that make one nest of another. A schedule says which to apply."""

from __future__ import annotations

from ..records import replace
from .ir import Access, Counter, Nest, Scatter, Store, Term
from .phases import with_phases


def moved(access: Access, loop: int, iterations: int) -> Access:
    return access if access.axes[loop] is None else replace(access, ahead=(loop, iterations))


def jammed(nest: Nest, loop: int, rows: int) -> Nest:
    """The nest whose body does so many iterations of an outer loop. Rows are combined in their
    own order, so results keep their bits."""
    terms: list[Term] = []
    stored: dict[Access, Store] = {}
    copies: dict[Term, Term] = {}
    moving: set[Term] = set()  # the terms that differ from one iteration to the next
    totals = {store.access for store in nest.stores if store.access.axes[loop] is None}
    for row in range(rows):
        for term in nest.terms:
            source = term.source
            if isinstance(source, Access):
                source = moved(source, loop, row)
            elif source == Counter(loop):
                source = Counter(loop, ahead=row)
            if source != term.source or source in totals or moving.intersection(term.operands):
                moving.add(term)
            if isinstance(source, Access) and source in stored:
                copies[term] = stored[source].term
            elif term in moving or term not in copies:
                operands = tuple(copies[operand] for operand in term.operands)
                copies[term] = replace(term, source=source, operands=operands)
                terms.append(copies[term])
        for store in nest.stores:
            access = moved(store.access, loop, row)
            stored[access] = store.copied(access, copies)
    return with_phases(Nest(nest.loops, nest.reduced, terms, list(stored.values()), []))


def merged(access: Access, first: int) -> Access:
    """As it is once the loops from this one on are collapsed."""
    moving = [axis for axis in access.axes[first:] if axis is not None]
    return replace(access, axes=(*access.axes[:first], moving[-1] if moving else None))


def collapsed(nest: Nest, first: int) -> Nest:
    """The nest whose inner loop stands for all the loops from this one on. Its accesses no longer
    say where in a row each element lies."""
    copies: dict[Term, Term] = {}
    for term in nest.terms:
        operands, source = tuple(copies[operand] for operand in term.operands), term.source
        per_row = term.per_row and all(operand.per_row for operand in operands)
        if isinstance(source, Access):
            source = merged(source, first)
            per_row = source.axes[-1] is None
        copies[term] = replace(term, source=source, operands=operands, per_row=per_row)
    loops = [*nest.loops[:first], tuple(size for loop in nest.loops[first:] for size in loop)]
    stores = [store.copied(merged(store.access, first), copies) for store in nest.stores]
    return with_phases(Nest(loops, [False] * len(loops), list(copies.values()), stores, []))


def privatized(nest: Nest) -> Nest:
    """A histogram's scatters then give only what to add, and so reread nothing. Any other nest
    stays as it is."""
    if not nest.serial_stores:
        return nest
    additions = [store.operands[0] for store in nest.serial_stores]
    dropped = {*additions, *(addition.operands[0] for addition in additions)}
    scatters = (
        Scatter(store.array, (addition.operands[1], *store.operands[1:]), rereads=False)
        for store, addition in zip(nest.serial_stores, additions, strict=True)
    )
    terms = [term for term in nest.terms if term not in dropped]
    return with_phases(Nest(nest.loops, nest.reduced, terms, nest.stores, [*scatters]))
