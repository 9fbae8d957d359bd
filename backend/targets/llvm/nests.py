"""Writes a nest: its outer loops, and the part of them that each task takes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence

from ...ir.sizes import most_elements
from ...ir.types import BOOL
from ...loops import jam
from ...ops.lanes import Lane
from ...passes.partition import TINY
from . import sums
from .elements import identity
from .rows import TASK_ALIGNMENT, RowWriter
from .short_rows import ShortRows, longest_short_row

_WORTH_A_SECOND_BODY = 2048  # elements
_STRIPE = 128 * TASK_ALIGNMENT  # elements

Range = tuple[Lane, Lane]


class NestWriter(RowWriter):
    def write(self, task: Lane | None = None, tasks: Lane | None = None) -> None:
        """Write one task's share of the rows, or all of them."""
        function, nest = self.function, self.nest
        ranges = [(function.constant(0), count) for count in self.counts]
        if task is not None and tasks is not None and nest.split is not None:
            ranges[nest.split] = self.share(nest.split, task, tasks)
        if not (grouping := self.grouping()):
            self.write_rows(self, [], ranges)
            return
        groups, loop, applies = grouping
        if loop == nest.split and task is not None and tasks is not None:
            # The last few rows are then the same ones, however many tasks there are.
            ranges[loop] = self.share(loop, task, tasks, applies.select(task.like(groups.step), 1))
        with self.loops(ranges[:loop]) as outer, self.stripes(loop, *ranges[-1]) as stripe:
            (start, stop), *inner = *ranges[loop:-1], stripe
            middle = start + (stop - start & -groups.step)
            middle = middle if applies.known else applies.select(middle, start)
            with function.loop(start, middle, groups.step) as index:
                self.write_rows(groups, [*outer, index], inner)
            if not applies.known or self.leaves_rest(loop, groups.step):
                self.write_rows(self, outer, [(middle, stop), *inner])

    def grouping(self) -> tuple[RowWriter, int, Lane] | None:
        """A writer of several rows at once, the loop that they are passes of, and whether to use
        it. What it leaves is taken row by row."""
        nest, function, setting = self.nest, self.function, (self.around, self.prober)
        always = function.constant(True, BOOL)
        is_large = nest.most_elements >= _WORTH_A_SECOND_BODY
        if (loop := jam.jammed_loop(nest)) is not None and (
            is_large or (nest.most_elements > TINY and not self.leaves_rest(loop, jam.ROWS))
        ):
            jammed = RowWriter(jam.jam(nest, loop), function, *setting)
            jammed.step = jam.ROWS
            return jammed, loop, always
        if is_large and (longest := longest_short_row(nest)):
            is_short = always if self.counts[-1].known else self.counts[-1] <= longest
            return ShortRows(nest, function, *setting), len(nest.loops) - 2, is_short
        return None

    @contextlib.contextmanager
    def stripes(self, loop: int, start: Lane, stop: Lane) -> Iterator[Range]:
        """Cut long rows, so that the totals of a reduced loop stay in the cache."""
        if self.nest.reduced[loop] and most_elements(self.nest.loops[-1]) > 2 * _STRIPE:
            with self.function.loop(start, stop, _STRIPE) as first:
                yield first, (stop - first > _STRIPE).select(first + _STRIPE, stop)
        else:
            yield start, stop

    def leaves_rest(self, loop: int, step: int) -> bool:
        count = self.counts[loop].known
        return count is None or bool(count % step)

    @contextlib.contextmanager
    def loops(self, ranges: Sequence[Range]) -> Iterator[list[Lane]]:
        with contextlib.ExitStack() as loops:
            yield [loops.enter_context(self.function.loop(*bounds)) for bounds in ranges]

    def write_rows(self, writer: RowWriter, outer: Sequence[Lane], ranges: Sequence[Range]) -> None:
        with self.loops(ranges[:-1]) as indices:
            writer.write_row([*outer, *indices], *ranges[-1])

    def share(self, loop: int, task: Lane, tasks: Lane, multiple: Lane | int = 1) -> Range:
        """Each task but the last takes a multiple of this power of two."""
        count, last = self.counts[loop], (task + 1).eq(tasks)
        mask = -TASK_ALIGNMENT if loop == len(self.counts) - 1 else -multiple
        return count * task / tasks & mask, last.select(count, count * (task + 1) / tasks & mask)

    # A reduction of everything

    def write_share(self, task: Lane, tasks: Lane, partials: Lane) -> None:
        """Write one task's part of a reduction of everything: a subtree, or some pieces."""
        function, (phase,), (count,) = self.function, self.nest.phases, self.counts
        self.compute_row_terms(0)
        tree = sums.tree_of(phase)
        self.alignment = tree.lanes
        if tree.has_pieces(count):
            pieces = tree.piece_count(count)
            with function.loop(pieces * task / tasks, pieces * (task + 1) / tasks) as number:
                totals = self.write_phase(phase, *tree.piece_range(count, number))
                self.write_partials(partials, number, totals)
        else:
            totals = self.write_phase(phase, *sums.subtree(function, tree, count, task, tasks))
            self.write_partials(partials, task, totals)

    def join_shares(self, tasks: Lane, partials: Lane) -> list[Lane]:
        function, (phase,), (count,) = self.function, self.nest.phases, self.counts
        terms = phase.reductions + self.sums_with_specials(phase)
        dtypes = [term.dtype for term in terms]

        def read(task: Lane) -> list[Lane]:
            first = task * len(dtypes)
            return [
                function.load(function.offset(partials, first + i, 8), d)
                for i, d in enumerate(dtypes)
            ]

        write = functools.partial(self.write_partials, partials)
        combine = functools.partial(self.combine, phase)
        if (tree := sums.tree_of(phase)).has_pieces(count):
            identities = [identity(function, term) for term in terms]
            return sums.join_pieces(function, tree.piece_count(count), read, combine, identities)
        return sums.join_subtrees(function, tasks, read, write, combine)

    def write_partials(self, partials: Lane, task: Lane, totals: Sequence[Lane]) -> None:
        for i, total in enumerate(totals):
            self.function.store(self.function.offset(partials, task * len(totals) + i, 8), total)
