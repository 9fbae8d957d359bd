"""Minima and maxima of a value that the test for errors will show not to be NaN.

They take half as many instructions. If the test finds something and the kernel carries on, they
are computed again, with all that follows from them.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...loops.nest import Term
from ...ops.lanes import Lane


def _name(term: Term) -> str:
    return (term.node.op.combine or term.node.op).name if term.node else ""


class Extremes:
    def __init__(self, terms: Sequence[Term], tested: Collection[Term]) -> None:
        self.tested = tested
        self.hasty = [
            term
            for term in terms
            if _name(term) in ("minimum", "maximum") and term.dtype.kind == "f"
            if len(term.operands) == 2 and any(operand in tested for operand in term.operands)
        ]
        self.doubtful: list[Term] = []  # those, and what is computed from them
        for term in terms if self.hasty else ():
            if term in self.hasty or any(operand in self.doubtful for operand in term.operands):
                self.doubtful.append(term)
        if not all(map(_may_be_repeated, self.doubtful)):
            self.hasty, self.doubtful = [], []

    def compute(self, term: Term, first: Lane, second: Lane) -> Lane:
        """Whichever of them may still be NaN wins if it is. Of two zeros the second does."""
        small, large = (first, second) if _name(term) == "minimum" else (second, first)
        wins = small < large if term.operands[0] in self.tested else ~(small >= large)
        return wins.select(first, second)


def _may_be_repeated(term: Term) -> bool:
    assert term.node
    return not (term.is_watched or term.is_running_total or term.node.can_fail or term.node.table)
