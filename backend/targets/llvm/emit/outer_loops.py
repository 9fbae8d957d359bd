"""The loops over rows, as a schedule's blocking says, and the part of them that a task takes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence

from ....analysis.fp_errors import any_of
from ....machine import LINE
from ....nest import transforms
from ....nest.ir import Nest
from ....nest.legality import collapsed_offsets
from ....nest.schedule import TASK_ALIGNMENT, Across, Collapse, Jam, Registers, Schedule, Vector
from ....ops.vec import Vec
from ....records import replace
from . import sums
from .accesses import Lanes, Memory, Span
from .body import Body, Prefetches
from .context import NestContext
from .fp_checks import FpChecker
from .inner_loops import pieces, write_phase, write_phase_across
from .row import Row

Range = tuple[Vec, Vec]
Share = tuple[Vec, Vec]  # of a loop: which part to take, and of how many
PhaseWriter = Callable[[int, Vec, Vec], list[Vec]]  # of its number, a start and a count


class NestEmitter:
    def __init__(self, nest: Nest, schedule: Schedule, context: NestContext) -> None:
        self.nest, self.schedule, self.context = nest, schedule, context
        self.function = context.function
        streamed = [nest.stores[number].access for number in schedule.streamed]
        self.row = Row(nest, Memory(context, streamed=streamed))  # of what no blocking takes
        self.write_phase = self._phases(self.row, schedule.vectors, self._prefetches)

    def write(self, shares: Mapping[int, Share] = {}, chosen: Mapping[int, Range] = {}) -> None:
        """All of the nest, but for these shares of some loops and these ranges of others."""

        def ranges(grouped: int | None = None, step: Vec | int = 1) -> list[Range]:
            """Groups are not cut, so the rows left over are the same for any number of tasks."""
            return [
                self._share(loop, *shares[loop], step if loop == grouped else 1)
                if loop in shares
                else chosen.get(loop, (self.function.constant(0), count))
                for loop, count in enumerate(self.row.counts)
            ]

        match blocking := self.schedule.blocking:
            case Registers():
                self._write_tiles(blocking, ranges(blocking.loop, blocking.rows))
            case Collapse():
                self._write_collapsed(blocking, ranges())
            case Jam() | Across():
                self._write_groups(blocking, ranges, bool(chosen))
            case None:
                self._write_rows(self.row, self.write_phase, [], ranges())
        if self.schedule.streamed:  # nothing else orders them before the end of the task
            self.function.call("llvm.x86.sse.sfence")

    def _share(self, loop: int, task: Vec, tasks: Vec, multiple: Vec | int) -> Range:
        """Each task but the last takes a multiple of this, which if it varies is a power of two."""
        count, last = self.row.counts[loop], (task + 1).eq(tasks)
        step = TASK_ALIGNMENT if loop == len(self.nest.loops) - 1 else multiple
        is_power_of_two = isinstance(step, Vec) or step.bit_count() == 1
        cuts = (count * number / tasks for number in (task, task + 1))
        start, stop = (cut & -step if is_power_of_two else cut / step * step for cut in cuts)
        return start, last.select(count, stop)

    @contextlib.contextmanager
    def _loops(self, ranges: Sequence[Range | tuple[Vec, Vec, int]]) -> Iterator[list[Vec]]:
        with contextlib.ExitStack() as loops:
            yield [loops.enter_context(self.function.loop(*bounds)) for bounds in ranges]

    def _prefetches(self, phase: int) -> Prefetches:
        wanted = (each for each in self.schedule.prefetches if each.phase == phase)
        return [(self.nest.accesses[number], each) for each in wanted for number in each.accesses]

    def _phases(
        self, row: Row, vectors: Sequence[Vector], prefetches: Callable[[int], Prefetches]
    ) -> PhaseWriter:
        return lambda n, start, count: write_phase(
            row, row.nest.phases[n], vectors[n], prefetches(n), start, count
        )

    def _write_rows(
        self, row: Row, phases: PhaseWriter, outer: Sequence[Vec], ranges: Sequence[Range]
    ) -> None:
        start, stop = ranges[-1]
        with self._loops(ranges[:-1]) as indices:
            row.write([*outer, *indices], lambda number: phases(number, start, stop - start))

    def _falling_back_to(self, label: str) -> FpChecker:
        """For code that leaves anything suspect to other code, which starts again at the label."""
        checker = self.context.checker
        return replace(checker, fails=True, nonfinite_expected=False, failure=lambda cause: label)

    # Several rows at once

    def _group(self, group: Jam | Across, checker: FpChecker | None) -> tuple[Row, PhaseWriter]:
        nest, context = self.nest, self.context
        if isinstance(group, Across):
            row = Row(nest, Memory(context, Lanes.ACROSS, group.rows), checker)
            return row, lambda n, *part: write_phase_across(
                row, nest.phases[n], group.longest, *part
            )

        def prefetches(phase: int) -> Prefetches:
            return [
                (transforms.moved(access, group.loop, ahead), each)
                for access, each in self._prefetches(phase)
                for ahead in range(group.rows if access.is_contiguous else 1)
            ]

        tall = transforms.jammed(nest, group.loop, group.rows)
        row = Row(tall, Memory(context, rows=group.rows), checker)
        return row, self._phases(row, self.schedule.jammed, prefetches)

    def _write_groups(
        self, group: Jam | Across, ranges_for: Callable[..., list[Range]], is_cut: bool
    ) -> None:
        """What the groups leave is taken row by row."""
        function, fallback, rows, length = (
            self.function,
            self.function.label(),
            group.rows,
            self.row.counts[-1],
        )
        loop, stripe = (
            (group.loop, group.stripe) if isinstance(group, Jam) else (len(self.nest.loops) - 2, 0)
        )
        applies = (
            length <= group.longest if isinstance(group, Across) and not length.known else None
        )
        row, phases = self._group(
            group, self._falling_back_to(fallback) if group.optimistic else None
        )
        ranges = ranges_for(loop, rows if applies is None else applies.select(length.like(rows), 1))
        with self._loops(ranges[:loop]) as outer, self._stripes(stripe, *ranges[-1]) as part:
            (start, stop), *inner = *ranges[loop:-1], part
            middle = start + (stop - start & -rows)
            middle = middle if applies is None else applies.select(middle, start)
            if group.optimistic:
                position, again = function.variable(start), function.label()
                function.go_on_at(again)
                start = position.get()
            with function.loop(start, middle, rows) as index:
                if group.optimistic:
                    position.set(index)
                self._write_rows(row, phases, [*outer, index], inner)
            if group.optimistic:
                position.set(middle)
                function.go_on_at(fallback)
                first = position.get()
                position.set(end := (first < middle).select(first + rows, stop))
                self._write_rows(self.row, self.write_phase, outer, [(first, end), *inner])
                function.jump_if(end < stop, again)
            elif applies is not None or is_cut or (self.nest.trip_count(loop) or 1) % rows:
                self._write_rows(self.row, self.write_phase, outer, [(middle, stop), *inner])

    @contextlib.contextmanager
    def _stripes(self, length: int, start: Vec, stop: Vec) -> Iterator[Range]:
        if length:
            with self.function.loop(start, stop, length) as first:
                yield first, (stop - first > length).select(first + length, stop)
        else:
            yield start, stop

    # Accumulators in registers

    def _write_tiles(self, tile: Registers, ranges: Sequence[Range]) -> None:
        """The last tile along a loop moves back to fit, and stores some totals a second time. One
        that is suspect, or cannot fit, is left to the plain rows."""
        nest, function = self.nest, self.function
        fallback, done = function.label(), function.label()
        tall = nest if tile.loop is None else transforms.jammed(nest, tile.loop, tile.rows)
        row = Row(tall, Memory(self.context), self._falling_back_to(fallback))
        steps = {loop: 1 for loop, is_reduced in enumerate(nest.reduced) if not is_reduced}
        steps |= {len(ranges) - 1: tile.width} | (
            {} if tile.loop is None else {tile.loop: tile.rows}
        )
        with self._loops([(*ranges[loop], step) for loop, step in steps.items()]) as firsts:
            part, corner = list(ranges), {}
            for (loop, step), first in zip(steps.items(), firsts, strict=True):
                stop, end = ranges[loop][1], first + step
                end = end if step == 1 else (end < stop).select(end, stop)
                part[loop], corner[loop] = (first, end), first if step == 1 else end - step
            for fits in [
                corner[loop] >= ranges[loop][0] for loop, step in steps.items() if step > 1
            ]:
                function.jump_unless(fits, fallback, rarely=True)
            self._write_tile(row, ranges, corner, tile.width, fallback)
            function.jump(done)
            function.start(fallback)
            self._write_rows(self.row, self.write_phase, [], part)
            function.go_on_at(done)

    def _write_tile(
        self, row: Row, ranges: Sequence[Range], corner: dict[int, Vec], width: int, fallback: str
    ) -> None:
        function, memory, (phase,), outer = (
            self.function,
            row.memory,
            row.nest.phases,
            range(len(ranges) - 1),
        )
        spans = [Span(corner[len(outer)] + first, lanes) for first, lanes in pieces(width, phase)]
        for span in spans:
            span.registers = {
                store.access: function.variable(sums.identity(function, store.term, span.width))
                for store in phase.stores
            }
        checked = [store for store in phase.stores if store.term.is_checked]
        row.checked_later.update(store.term for store in checked)
        reduced = [loop for loop in outer if loop not in corner]
        with self._loops([ranges[loop] for loop in reduced]) as iterations:
            indices = corner | dict(zip(reduced, iterations, strict=True))
            memory.indices = [indices[loop] for loop in outer]
            row.compute(0)
            for span in spans:
                Body(row, phase).write(span)
        for span in spans if checked else ():
            totals = [span.registers[store.access].get() for store in checked]
            is_suspect = any_of([(total - total).is_nan() for total in totals])
            function.jump_if(function.any(is_suspect), fallback, rarely=True)
        for access in (store.access for store in phase.stores):
            memory.locate(access)
            for span in spans:
                addresses = memory.addresses(access, span.index, span.width)
                function.store_at(addresses, span.registers[access].get())

    # Several loops as one

    def _write_collapsed(self, collapse: Collapse, ranges: Sequence[Range]) -> None:
        function, first = self.function, collapse.loop
        offsets, nest = collapsed_offsets(self.nest, first), transforms.collapsed(self.nest, first)
        assert offsets is not None
        offsets = {transforms.merged(access, first): found for access, found in offsets.items()}
        memory = Memory(self.context, Lanes.COLLAPSED, offsets=offsets)
        row, done, count = Row(nest, memory), 0, nest.most(-1)
        with self._loops(ranges[:first]) as memory.indices:
            row.compute(0)
            for access, prefetch in self._prefetches(0):
                start = memory.starts[transforms.merged(access, first)]
                for line in range(0, access.array.dtype.itemsize * count, LINE):
                    function.prefetch(function.offset(start, prefetch.distance + line))
            while done < count:
                width = min(collapse.width, 1 << (count - done).bit_length() - 1)
                Body(row, nest.phases[0]).write(Span(function.constant(done), width))
                done += width
