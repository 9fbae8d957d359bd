"""Writes a nest whose rows are too short for vectors: each lane then takes a row of its own."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from ....analysis.fp_errors import PendingFpChecks
from ....ir.sizes import most_elements
from ....ir.types import real_dtype
from ....nest import sum_order
from ....nest.ir import Access, Counter, Nest, Phase, Term
from ....ops.lanes import Lane
from ..instructions.code import Variable
from ..loading import engine
from . import sums
from .elements import Elements, combiner, identity
from .rows import RowWriter

_LONGEST = 15  # elements
_LONGEST_TO_ADD = 7  # a sum, like elementwise work, does well along any row that fills a vector
_MANY_ROWS = 16
_COSTLY = 5  # as a division is


def longest_short_row(nest: Nest) -> int | None:
    """Up to what length the rows are better taken side by side, if they can be that short."""
    if len(nest.loops) < 2 or nest.reduced[-2] or most_elements(nest.loops[-2]) < _MANY_ROWS:
        return None
    if (
        nest.serial_stores
        or (nest.totals and nest.reduced[-1])
        or any(term.node and term.node.table for term in nest.terms)
    ):
        return None
    reductions = [term for phase in nest.phases for term in phase.reductions]
    longest = _LONGEST_TO_ADD if all(map(sum_order.is_float_sum, reductions)) else _LONGEST
    longest = min(longest, *(2 * sum_order.tree_of(phase).lanes - 1 for phase in nest.phases))
    is_costly = any(term.node and term.node.op.cost >= _COSTLY for term in nest.phases[0].terms)
    if not (nest.reduced[-1] or is_costly) or nest.loops[-1] == nest.loops[-2]:
        return None
    if any(size.known is None for size in nest.loops[-1]):
        return None if any(term.is_in_any_order for term in reductions) else longest
    length = most_elements(nest.loops[-1])
    return longest if length <= longest and (nest.reduced[-1] or length.bit_count() > 1) else None


class ShortRows(RowWriter):
    """Takes `self.step` rows at once. What is the same along a row is then a vector."""

    def prepare(self) -> None:
        itemsize = max(real_dtype(term.dtype).itemsize for term in self.nest.terms)
        self.step = min(engine.vector_bytes() // itemsize, 8)
        for term in [term for phase in self.nest.phases for term in phase.saves]:
            self.buffers[term] = self.function.reserve_bytes(
                _LONGEST * self.step * term.dtype.itemsize
            )

    def short_step(self, access: Access) -> int | None:
        return None

    def in_each_row(self, access: Access, first: Lane) -> list[Lane]:
        """One address if the elements are consecutive, and otherwise one for each."""
        axis, function = access.axes[-2], self.function
        stride = function.constant(0) if axis is None else self.around.stride(access.array, axis)
        if stride.known == access.array.dtype.itemsize:
            return [first]
        return [function.offset(first, stride * row) for row in range(self.step)]

    def read_for_row(self, term: Term) -> Lane:
        function, source = self.function, term.source
        if isinstance(source, Access):
            addresses = self.in_each_row(source, self.row_starts[source])
            return function.load_from(addresses, term.dtype, self.step)
        if source == Counter(len(self.indices) - 1):
            return function.counting_from(self.indices[-1], self.step)
        return function.splat(super().read_for_row(term), self.step)

    def store_for_row(self, access: Access, lane: Lane) -> None:
        self.function.store_at(self.in_each_row(access, self.row_starts[access]), lane)

    def write_phase(self, phase: Phase, start: Lane, count: Lane) -> list[Lane]:
        function, width, watched = self.function, self.step, self.sums_with_specials(phase)
        specials = {t: function.variable(function.constant(0, t.dtype, width)) for t in watched}
        totals = [
            function.variable(function.splat(identity(function, term), width))
            for term in phase.reductions
        ]
        column = _Column(self, phase, specials)
        with function.loop(start, start + count) as index:
            column.write(index, width, totals)
        self.watched.update(phase.terms)
        return [variable.get() for variable in [*totals, *specials.values()]]


class _Column(Elements):
    """Writes the body of a phase for one element of each row."""

    writer: ShortRows

    def first_total(self, term: Term) -> Lane:
        return self.function.splat(super().first_total(term), self.writer.step)

    def prefetch(self, index: Lane, width: int) -> None:
        """The next rows are near enough for the processor to fetch them."""

    def indices(self, index: Lane, width: int) -> Lane:
        return self.function.splat(index, width)

    def addresses(self, access: Access, index: Lane, width: int) -> list[Lane]:
        return self.writer.in_each_row(access, *super().addresses(access, index, 1))

    def buffer(self, term: Term, index: Lane) -> Lane:
        return super().buffer(term, index * self.writer.step)

    def running_totals(self, term: Term, elements: Lane, pending: PendingFpChecks) -> Lane:
        node, before = term.node, self.running[term].get()
        assert node and node.op.combine
        self.running[term].set(result := node.op.combine.formula(before, elements))
        if term not in self.writer.watched:
            pending.record(node, [before, elements], result)
        return result

    def reduce(self, term: Term, total: Variable, lanes: dict[Term, Lane], index: Lane) -> None:
        operand, tree = lanes[term.operands[0]], sum_order.tree_of(self.phase)
        fused = sums.multiply_add(term, term.operands[0], lanes, total.get())
        total.set(combiner(term)(total.get(), operand) if fused is None else fused)
        nest = self.writer.nest
        longest = min(most_elements(nest.loops[-1]), longest_short_row(nest) or 0)
        if sum_order.is_ordered(term) and longest >= tree.lanes:
            self.add_first_in_pairs(total, operand, index, tree.lanes)

    def add_first_in_pairs(self, total: Variable, summand: Lane, index: Lane, count: int) -> None:
        """A row that has this many elements starts with their pairwise sum."""
        function, size = self.function, summand.width * summand.dtype.itemsize
        kept = function.reserve_bytes(_LONGEST * size)
        function.store(function.offset(kept, index, size), summand)
        with function.when(index.eq(count - 1)):
            places = (function.offset(kept, number, size) for number in range(count))
            parts: Sequence[Lane] = [function.load(p, summand.dtype, summand.width) for p in places]
            while parts[1:]:
                parts = list(map(operator.add, parts[::2], parts[1::2]))
            total.set(0 + parts[0])
