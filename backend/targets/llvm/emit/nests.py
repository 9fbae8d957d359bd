"""Writes a nest: its outer loops, and the part of them that each task takes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from ....ir.sizes import most_elements
from ....ir.types import BOOL
from ....nest import sum_order, transforms
from ....ops.lanes import Lane
from ....passes.partition import TINY
from . import patches, streams, sums, tiles
from .elements import identity
from .fp_checks import FpChecker
from .rows import TASK_ALIGNMENT, Range, RowWriter
from .short_rows import ShortRows, longest_short_row

_WORTH_A_SECOND_BODY = 2048  # elements
_STRIPE = 128 * TASK_ALIGNMENT  # elements

Shares = Mapping[int, tuple[Lane, Lane]]  # for some loops: which part to take, and of how many


class _Jammed(RowWriter):
    def prepare(self) -> None:
        super().prepare()
        self.step = transforms.ROWS


class NestWriter(RowWriter):
    passes: Range | None = None  # of the shared loop, if the caller chooses them
    is_repeated = False  # it is written inline, inside a loop

    def write(self, task: Lane | None = None, tasks: Lane | None = None) -> None:
        """Write one task's share of the rows, or all of them."""
        split = self.nest.split
        self.streamed = streams.streamed(self.nest)
        self.write_part(
            {} if task is None or tasks is None or split is None else {split: (task, tasks)}
        )
        if self.streamed:
            streams.finish(self.function)

    def write_passes(self, start: Lane, stop: Lane) -> None:
        """Write any range of the shared loop's passes."""
        self.passes = start, stop
        if self.nest.split == len(self.counts) - 1:
            self.alignment = 1
        self.write_part({})

    def write_part(self, shares: Shares) -> None:
        if self.may_retreat and (tile := tiles.tile_for(self.nest)):
            plainly = functools.partial(self.write_rows, self, [])
            tiles.write_tiles(self, tile, self.ranges(shares, tile.loop, tile.height), plainly)
        elif patch := patches.patch_for(self, self.is_repeated):
            patches.write_patches(self, patch, self.ranges(shares))
        elif grouping := self.grouping():
            self.write_groups(shares, *grouping)
        else:
            self.write_rows(self, [], self.ranges(shares))

    @property
    def may_retreat(self) -> bool:
        """Whether suspect elements are rare enough for their neighbours to be computed twice."""
        return not (
            self.checker.nonfinite_expected and any(term.is_watched for term in self.nest.terms)
        )

    def ranges(
        self, shares: Shares, grouped: int | None = None, step: Lane | int = 1
    ) -> list[Range]:
        """Groups are not cut, so the rows left over are the same however many tasks there are."""
        ranges = [
            self.share(loop, *shares[loop], step if loop == grouped else 1)
            if loop in shares
            else (self.function.constant(0), count)
            for loop, count in enumerate(self.counts)
        ]
        if self.passes and self.nest.split is not None:
            ranges[self.nest.split] = self.passes
        return ranges

    def grouping(self) -> tuple[Callable[[FpChecker], RowWriter], int, Lane] | None:
        """What makes a writer of several rows at once, the loop that they are passes of, and
        whether to use it. What it leaves is taken row by row."""
        nest, function = self.nest, self.function
        always = function.constant(True, BOOL)
        is_large = nest.most_elements >= _WORTH_A_SECOND_BODY
        loop = transforms.jammed_loop(nest)
        if is_large and (loop is None or nest.reduced[-1]) and (longest := longest_short_row(nest)):
            is_short = always if self.counts[-1].known else self.counts[-1] <= longest
            writer = functools.partial(ShortRows, nest, function, self.around)
            return writer, len(nest.loops) - 2, is_short
        if loop is not None and (
            is_large or (nest.most_elements > TINY and not self.leaves_rest(loop, transforms.ROWS))
        ):
            jammed = transforms.jam(nest, loop)
            return functools.partial(_Jammed, jammed, function, self.around), loop, always
        return None

    def write_groups(
        self, shares: Shares, writer: Callable[[FpChecker], RowWriter], loop: int, applies: Lane
    ) -> None:
        """A group that stores only at its end need not test each element for errors: if a total
        is suspect, its rows are taken again one by one."""
        function, nest, retreat = self.function, self.nest, self.function.label()
        retreats = self.may_retreat and not self.checker.fails and not nest.phases[-1].stores
        retreats = retreats and any(term.is_watched for term in nest.terms)
        groups = writer(self.retreating_to(retreat) if retreats else self.checker)
        step = groups.step if applies.known else applies.select(function.constant(groups.step), 1)
        ranges = self.ranges(shares, loop, step)
        with self.loops(ranges[:loop]) as outer, self.stripes(loop, *ranges[-1]) as stripe:
            (start, stop), *inner = *ranges[loop:-1], stripe
            middle = start + (stop - start & -groups.step)
            middle = middle if applies.known else applies.select(middle, start)
            if retreats:
                position, again = function.variable(start), function.label()
                function.go_on_at(again)
                start = position.get()
            with function.loop(start, middle, groups.step) as index:
                if retreats:
                    position.set(index)
                self.write_rows(groups, [*outer, index], inner)
            if retreats:
                position.set(middle)
                function.go_on_at(retreat)
                first = position.get()
                position.set(end := (first < middle).select(first + groups.step, stop))
                self.write_rows(self, outer, [(first, end), *inner])
                function.jump_if(end < stop, again)
            elif not applies.known or self.leaves_rest(loop, groups.step):
                self.write_rows(self, outer, [(middle, stop), *inner])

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
        return count is None or bool(count % step) or bool(self.passes)

    def write_rows(self, writer: RowWriter, outer: Sequence[Lane], ranges: Sequence[Range]) -> None:
        with self.loops(ranges[:-1]) as indices:
            writer.write_row([*outer, *indices], *ranges[-1])

    def share(self, loop: int, task: Lane, tasks: Lane, multiple: Lane | int = 1) -> Range:
        """Each task but the last takes a multiple of this, which if it varies is a power of two."""
        count, last = self.counts[loop], (task + 1).eq(tasks)
        step = TASK_ALIGNMENT if loop == len(self.counts) - 1 else multiple
        is_power_of_two = isinstance(step, Lane) or step.bit_count() == 1
        cuts = (count * number / tasks for number in (task, task + 1))
        start, stop = (cut & -step if is_power_of_two else cut / step * step for cut in cuts)
        return start, last.select(count, stop)

    # A reduction of everything

    def write_share(self, task: Lane, tasks: Lane, partials: Lane) -> None:
        """Write one task's part of a reduction of everything: a subtree, or some pieces."""
        function, (phase,), (count,) = self.function, self.nest.phases, self.counts
        self.compute_row_terms(0)
        tree = sum_order.tree_of(phase)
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
        if (tree := sum_order.tree_of(phase)).has_pieces(count):
            identities = [identity(function, term) for term in terms]
            return sums.join_pieces(function, tree.piece_count(count), read, combine, identities)
        return sums.join_subtrees(function, tasks, read, write, combine)

    def write_partials(self, partials: Lane, task: Lane, totals: Sequence[Lane]) -> None:
        for i, total in enumerate(totals):
            self.function.store(self.function.offset(partials, task * len(totals) + i, 8), total)
