"""Writes a nest: its outer loops, the terms of each row, and the part that each task takes."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence

from ...analysis.fp_errors import PendingFpChecks
from ...ir.types import INT64
from ...nest.ir import Phase, Term
from ...ops.vec import Vec
from .code import element
from .elements import Elements
from .phases import NestState, PhaseWriter, ordered_tree_of
from .source import listed


def _totals_of(phase: Phase) -> list[Term]:
    """Its reductions, and then its sums of floats again, which there stand for their specials."""
    return phase.reductions + [term for term in phase.reductions if term.is_float_sum]


class NestWriter(NestState):
    def write(self, shares: Mapping[int, tuple[Vec, Vec]] = {}) -> None:
        """For some loops, only one task's share, given its number and the number of tasks."""
        function = self.function
        ranges = [(function.constant(0), count) for count in self.counts]
        for loop, (task, tasks) in shares.items():
            start, stop = (self.counts[loop] * t / tasks for t in (task, task + 1))
            ranges[loop] = start, stop
        with contextlib.ExitStack() as loops:
            indices = [loops.enter_context(function.loop(*bounds)) for bounds in ranges[:-1]]
            row = Elements(function, self.place, indices)
            for number, phase in enumerate(self.nest.phases):
                self._compute_row_terms(row, number)
                self._accept(row, phase, PhaseWriter(self, phase, row).write(*ranges[-1]))
                self.watched.update(phase.terms)
            self._finish(row)

    def _compute_row_terms(self, row: Elements, phase: int) -> None:
        """Compute what is the same along the row and is known by this phase."""
        pending, given = PendingFpChecks(), set(row.vecs)
        terms = [t for t in self.nest.terms if t.per_row and t.phase <= phase and t not in given]
        row.compute(terms, pending)
        self.checker.test(pending, lambda: self.checker.note(terms, given, row))

    def _accept(self, row: Elements, phase: Phase, totals: Sequence[Vec]) -> None:
        count = len(phase.reductions)
        row.vecs.update(zip(phase.reductions, totals, strict=False))
        for term, special in zip(_totals_of(phase)[count:], totals[count:], strict=True):
            if term.is_checked:
                self.checker.test_sum(row.vecs[term], special)

    def _finish(self, row: Elements) -> None:
        self._compute_row_terms(row, len(self.nest.phases))
        for store in self.nest.stores:
            if self.nest.is_row_store(store):
                row.store(store.access, store.term)

    # A reduction of everything. Each task takes a subtree, so their number never changes a sum.

    def partial_bytes(self) -> int:
        """The room that one task needs for its totals."""
        return 8 * len(_totals_of(self.nest.phases[0]))

    def _partials(self, memory: Vec) -> list[str]:
        """For each total, an array of what the tasks found."""
        function, stride = self.function, [self.function.constant(self.partial_bytes())]
        return [
            function.strided(term.dtype, function.offset(memory, number, 8), stride, "partial")
            for number, term in enumerate(_totals_of(self.nest.phases[0]))
        ]

    def write_subtree(self, task: Vec, tasks: Vec, memory: Vec) -> None:
        function, (phase,) = self.function, self.nest.phases
        row = Elements(function, self.place, [])
        start, stop = (function.vec(INT64, 1, function.name(stem)) for stem in ("start", "stop"))
        operands = *self.counts, task, tasks, function.constant(ordered_tree_of(phase).lanes)
        function.do(f"{listed([start, stop])} = subtree({listed(operands)})")
        self._compute_row_terms(row, 0)
        totals = PhaseWriter(self, phase, row).write(start, stop)
        for partial, total in zip(self._partials(memory), totals, strict=True):
            function.do(f"{element(partial, [task])} = {total.text}")

    def join_subtrees(self, tasks: Vec, memory: Vec) -> None:
        """Combine neighbours up the tree, in place, and finish the row."""
        function, (phase,) = self.function, self.nest.phases
        partials = list(zip(_totals_of(phase), self._partials(memory), strict=True))

        def read(term: Term, partial: str, index: Vec) -> Vec:
            return function.emit(term.dtype, element(partial, [index]))

        def halve(count: Vec) -> list[Vec]:
            with function.loop(zero, half := count >> 1) as pair:
                for term, partial in partials:
                    left, right = (read(term, partial, pair * 2 + side) for side in range(2))
                    total = self.combine(term, left, right)
                    function.do(f"{element(partial, [pair])} = {total.text}")
            return [half]

        zero, row = function.constant(0), Elements(function, self.place, [])
        function.repeat(lambda count: count > 1, halve, tasks)
        self._accept(row, phase, [read(term, partial, zero) for term, partial in partials])
        self._finish(row)
