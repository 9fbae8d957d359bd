"""Spells the terms and the stores of a nest, for one element at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from ...analysis.fp_errors import PendingFpChecks
from ...exits import Cause
from ...ir.graph import Value
from ...nest.ir import Access, Counter, Term
from ...ops.vec import Vec
from .source import Source


class ElementContext(Protocol):
    """What is around a nest, in terms of the function that it is written into."""

    def scalar(self, value: Value) -> Vec:
        """A size or an operand, which may be a constant."""

    def element(self, array: Value, indices: Sequence[Vec]) -> str:
        """An expression that can be read or assigned to. There is an index for each axis."""

    def failure(self, cause: Cause) -> str:
        """The statement that gives up."""


class _Table:
    def __init__(self, elements: Elements, array: Value) -> None:
        self.source, self.around, self.array = elements.source, elements.around, array

    @property
    def shape(self) -> Sequence[Vec]:
        return [self.around.scalar(size) for size in self.array.shape]

    def at(self, *indices: Vec) -> Vec:
        return self.source.emit(self.array.dtype, self.around.element(self.array, indices))


class Elements:
    """The values of terms at these indices of the loops. The inner index may be left out where
    only a row's own terms are wanted. Whoever writes the loops enters the totals in `lanes`."""

    def __init__(self, source: Source, around: ElementContext, indices: Sequence[Vec]) -> None:
        self.source, self.around, self.indices = source, around, indices
        self.vecs: dict[Term, Vec] = {}

    def inside(self, index: Vec) -> Elements:
        """Those of the next loop in, which see all that is known here."""
        inner = Elements(self.source, self.around, [*self.indices, index])
        inner.vecs.update(self.vecs)
        return inner

    def place(self, access: Access) -> str:
        """Where several axes are one loop, its index runs on past the end of the innermost."""
        indices = [self.source.constant(0)] * len(access.array.shape)
        for index, axis in zip(self.indices, access.axes, strict=False):
            if axis is not None:
                indices[axis] = index
        return self.around.element(access.array, indices)

    def compute(self, terms: Iterable[Term], pending: PendingFpChecks) -> None:
        """Write each term that is not known yet, and record it for the test for errors."""
        for term in terms:
            if term not in self.vecs:
                self.vecs[term] = self._value(term, pending)

    def _value(self, term: Term, pending: PendingFpChecks) -> Vec:
        origin = term.source
        if isinstance(origin, Access):
            return self.source.emit(term.dtype, self.place(origin))
        if isinstance(origin, Counter):
            return self.indices[origin.loop]
        if isinstance(origin, Value):
            return self.around.scalar(origin)
        operands = [self.vecs[operand] for operand in term.operands]
        tables = [_Table(self, origin.table)] if origin.table else []
        cause = Cause[origin.attrs.get("speculation", "FAILED")]
        result = self.source.apply(origin, [*tables, *operands], lambda: self.around.failure(cause))
        pending.record(origin, operands, result)
        return result

    def store(self, access: Access, term: Term) -> None:
        self.source.do(f"{self.place(access)} = {self.vecs[term].text}")
