"""Minima and maxima of a value that the test for errors will show not to be NaN.

They take half as many instructions. If the test finds something and the kernel carries on, they
are computed again, with all that follows from them.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from ....nest.ir import Store, Term
from ....ops import logic
from ....ops.vec import Vec


def _name(term: Term) -> str:
    return (term.node.op.combine or term.node.op).name if term.node else ""


class Extremes:
    def __init__(self, terms: Sequence[Term], tested: Collection[Term]) -> None:
        self.tested = tested
        self.hasty = [
            term
            for term in terms
            if _name(term) in ("minimum", "maximum") and term.dtype.kind == "f"
            if not logic.ZEROS_ARE_ORDERED
            if len(term.operands) == 2 and any(operand in tested for operand in term.operands)
        ]
        self.doubtful: list[Term] = []  # those, and what is computed from them
        for term in terms if self.hasty else ():
            if term in self.hasty or any(operand in self.doubtful for operand in term.operands):
                self.doubtful.append(term)
        if not all(map(_may_be_repeated, self.doubtful)):
            self.hasty, self.doubtful = [], []

    def compute(self, term: Term, first: Vec, second: Vec) -> Vec:
        return self.first_wins(term, first, second).select(first, second)

    def first_wins(self, term: Term, first: Vec, second: Vec) -> Vec:
        """Whichever of them may still be NaN wins if it is. Of two zeros the second does."""
        small, large = (first, second) if _name(term) == "minimum" else (second, first)
        return small < large if term.operands[0] in self.tested else ~(small >= large)

    def change(self, store: Store, vecs: Mapping[Term, Vec]) -> tuple[Vec, Vec] | None:
        """Where and what to store, if the rest of the elements keep what they have. A total is
        read again too soon for that."""
        term = store.term
        while term.node and term.node.name == "copy":
            term = term.operands[0]
        if term in self.hasty and term.node and not term.node.op.combine:
            first, second = (vecs[operand] for operand in term.operands)
            sources = [operand.source for operand in term.operands]
            if store.access in sources:
                wins = self.first_wins(term, first, second)
                return (~wins, second) if sources[0] == store.access else (wins, first)
        return None


def _may_be_repeated(term: Term) -> bool:
    assert term.node
    return not (term.is_checked or term.is_scan or term.node.can_fail or term.node.table)
