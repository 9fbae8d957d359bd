"""The loops along a row, as its schedule says: whole vectors, tails, trees and fission."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterator, Sequence

from .... import machine
from ....ir.types import real_dtype
from ....machine import LINE
from ....nest.fission import Stage, fission_of
from ....nest.ir import Phase, Term
from ....nest.legality import LONGEST_UNROLLED
from ....nest.schedule import Tail, Vector
from ....ops.vec import Vec
from ....records import replace
from ..instructions.code import Variable
from ..instructions.inner_loops import call_on_buffers
from . import sums
from .accesses import Span, past_a_line
from .body import Body, Prefetches
from .row import Row, checked_sums, combined


def pieces(width: int, phase: Phase) -> Iterator[tuple[int, int]]:
    """Their starts and widths. LLVM takes a vector past a branch lane by lane, unless it fits one
    register or its width is a power of two."""
    itemsize = max((real_dtype(term.dtype).itemsize for term in phase.terms), default=1)
    first = 0
    while rest := width - first:
        lanes = rest if rest * itemsize <= machine.vector_bytes() else 1 << rest.bit_length() - 1
        yield first, lanes
        first += lanes


def write_phase(
    row: Row, phase: Phase, vector: Vector, prefetches: Prefetches, start: Vec, count: Vec
) -> list[Vec]:
    """Gives the totals of the phase's reductions, then the specials of its checked sums."""
    function, tree, longest = (
        row.function,
        phase.tree,
        count.known or row.nest.most(-1),
    )
    width = 1 if vector.unrolled else vector.width
    specials = {
        t: function.variable(function.constant(0, t.dtype, width)) for t in checked_sums(phase)
    }
    if vector.calls:
        write = _Blocks(row, phase, vector, specials, prefetches, longest).write
    else:
        write = _Loop(Body(row, phase, specials, prefetches), vector, longest).write
    if longest > tree.leaf and tree.has_pieces(count) and start.known == 0:  # a whole row
        totals = sums.in_pieces(
            function, phase, tree, count, write, functools.partial(combined, phase)
        )
    else:
        totals = write(start, count)
    row.checked.update(phase.terms)
    return totals + [
        sums.across_lanes(function, s.get(), operator.add, False) for s in specials.values()
    ]


def write_phase_across(row: Row, phase: Phase, longest: int, start: Vec, count: Vec) -> list[Vec]:
    """Likewise, with a row in each lane."""
    function, width = row.function, row.width
    specials = {
        t: function.variable(function.constant(0, t.dtype, width)) for t in checked_sums(phase)
    }
    totals = [function.variable(sums.identity(function, term, width)) for term in phase.reductions]
    body = Body(row, phase, specials, longest=min(row.nest.most(-1), longest))
    with function.loop(start, start + count) as index:
        body.write(Span(index, width), totals)
    row.checked.update(phase.terms)
    return [variable.get() for variable in [*totals, *specials.values()]]


class _Loop:
    def __init__(self, body: Body, vector: Vector, longest: int) -> None:
        self.body, self.vector, self.longest = body, vector, longest
        self.function, self.phase, self.length = (
            body.function,
            body.phase,
            body.row.nest.trip_count(-1),
        )

    def write(self, start: Vec, count: Vec) -> list[Vec]:
        phase, tree = self.phase, self.phase.tree
        if self.longest <= tree.leaf or not phase.has_float_sums:
            return self.leaf(start, count)
        return sums.pairwise(
            self.function, tree, start, count, self.leaf, functools.partial(combined, phase)
        )

    def loop(self, start: Vec, stop: Vec, width: int, totals: Sequence[Variable] = ()) -> None:
        with self.function.loop(start, stop, width) as index:
            self.body.write(Span(index, width), totals)

    def leaf(self, start: Vec, count: Vec) -> list[Vec]:
        function, vector, width = self.function, self.vector, self.vector.width
        if vector.overlap or vector.down:
            (self.overlapping if vector.overlap else self.descending)(start, count)
            return []
        totals = [sums.identity(function, term) for term in self.phase.reductions]
        middle = start if vector.unrolled else start + (count & -width)
        is_short = vector.unrolled or (count.known is not None and count.known < width)
        if vector.tail is Tail.PADDED:
            return self.whole_vectors(start, middle, count)
        if not is_short:
            totals = self.whole_vectors(start, middle, count)
        scalars = [function.variable(total) for total in totals]
        if vector.unrolled:
            for offset in range(0, count.known, width):
                self.body.write(Span(start + offset, width), scalars)
        else:
            self.tail(middle, start + count, scalars)
        return [scalar.get() for scalar in scalars]

    def whole_vectors(self, start: Vec, stop: Vec, count: Vec) -> list[Vec]:
        function, phase, width, wide = (
            self.function,
            self.phase,
            self.vector.width,
            self.vector.wide,
        )
        totals = [
            function.variable(sums.identity(function, term, 1 if phase.counted_by(term) else width))
            for term in phase.reductions
        ]
        if wide:
            self.loop(start, start := start + (count & -wide), wide, totals)
        self.loop(start, stop, width, totals)
        if self.vector.tail is Tail.PADDED and (rest := count & width - 1).known != 0:
            looks_up = any(term.table for term in phase.terms)  # in a table that might be empty
            with function.when(rest > 0) if looks_up else contextlib.nullcontext():
                self.body.write(Span(stop, width, Tail.PADDED, rest), totals)
        return [
            sums.across_lanes(function, total.get(), sums.combiner(term), term.is_ordered_sum)
            for term, total in zip(phase.reductions, totals, strict=True)
        ]

    def tail(self, start: Vec, stop: Vec, totals: Sequence[Variable] = ()) -> None:
        function, tail, width = self.function, self.vector.tail, self.vector.width
        if tail is Tail.EXACT:
            assert self.length
            with function.when(start < stop):
                for offset, lanes in pieces(self.length % width, self.phase):
                    self.body.write(Span(start + offset, lanes), totals)
        elif tail is Tail.MASKED:
            with function.when(start < stop):
                self.body.write(Span(start, width, tail, function.first_lanes(stop - start, width)))
        elif tail is not Tail.NONE:
            if tail is Tail.NARROW:
                middle = start + (stop - start & -LONGEST_UNROLLED)
                self.loop(start, start := middle, LONGEST_UNROLLED, totals)
            self.loop(start, stop, 1, totals)

    def overlapping(self, start: Vec, count: Vec) -> None:
        """Whole vectors, and the same loop once more for one that ends where the range does."""
        function, width, memory = self.function, self.vector.width, self.body.memory
        may_be_short = count.known is None
        if memory.streamed and memory.indices and (count.known or 0) >= 2 * width:
            # One vector first, so that the stores of the rest are aligned.
            access = next(s.access for s in self.phase.stores if s.access in memory.streamed)
            self.body.write(Span(start, width))
            past = past_a_line(function, memory.addresses(access, start, 1)[0])
            skipped = -(past / access.array.dtype.itemsize) & width - 1
            start, count = start + skipped, count - skipped
        stop, again = start + count, function.label()
        first, last = function.variable(start), function.variable(start + (count & -width))
        with function.when(count >= width):
            function.go_on_at(again)
            self.loop(first.get(), end := last.get(), width)
            first.set(stop - width)
            last.set(stop)
            function.jump_if(end < stop, again)
        if may_be_short:
            self.tail(start, (count < width).select(stop, start))

    def descending(self, start: Vec, count: Vec) -> None:
        middle = count & -self.vector.width
        for first, stop, width in (count.like(0), middle, self.vector.width), (middle, count, 1):
            with self.function.loop(first, stop, width) as done:
                self.body.write(Span(start + (count - width - done), width))


class _Blocks:
    """The stages of `nest/fission.py`, with NumPy's inner loops between them. Every buffer is
    addressed as if it held the whole row."""

    def __init__(
        self,
        row: Row,
        phase: Phase,
        vector: Vector,
        specials: dict[Term, Variable],
        prefetches: Prefetches,
        longest: int,
    ) -> None:
        self.row, self.function, self.vector, self.longest = row, row.function, vector, longest
        self.fission = fission_of(row.nest, phase, vector.calls)
        self.bodies = [Body(row, stage.phase) for stage in self.fission.stages]
        self.rest = _Loop(Body(row, self.fission.rest, specials, prefetches), vector, longest)

    def write(self, start: Vec, count: Vec) -> list[Vec]:
        """The blocks of a sum are subtrees of its tree."""
        function, phase, size = self.function, self.fission.rest, self.vector.block
        tree, combine = phase.tree, functools.partial(combined, phase)
        if self.longest <= size:
            return self.block(start, count)
        if phase.has_float_sums:
            return sums.pairwise(
                function, replace(tree, leaf=size), start, count, self.block, combine
            )

        def block(first: Vec, length: Vec) -> list[Vec]:
            return self.block(start + first, length)

        return sums.in_pieces(function, phase, replace(tree, piece=size), count, block, combine)

    def block(self, start: Vec, count: Vec) -> list[Vec]:
        row, outer = self.row, self.row.buffers
        row.buffers = outer | {term: self.room(term, start) for term in self.fission.operands}
        stages = zip(self.fission.stages, self.bodies, self.vector.stages, strict=True)
        for stage, body, width in stages:
            self.fill(stage, body, width, start, count)
            for call in stage.calls:
                assert call.node
                results = row.results[call] = self.room_for_results(call, start)
                places = [row.buffer(operand, start) for operand in call.operands]
                places.append(self.function.offset(results, start, call.dtype.itemsize))
                call_on_buffers(self.function, call.node.op.reference, call.dtype, places, count)
        totals = self.rest.write(start, count)
        row.buffers, row.results = outer, {}
        return totals

    def fill(self, stage: Stage, body: Body, width: int, start: Vec, count: Vec) -> None:
        row, function, loop = self.row, self.function, _Loop(body, self.vector, self.longest).loop
        needed: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
        if stage.source:  # NumPy's loops are never given an operand that is not aligned
            (term,), source = stage.phase.saves, row.memory.starts[stage.source]
            is_aligned = (past_a_line(function, source) & term.dtype.itemsize - 1).eq(0)
            row.buffers[term] = is_aligned.select(source, row.buffer(term, start.like(0)))
            needed, width = function.when(~is_aligned, rarely=True), 1
        middle = start + (count & -width)
        with needed:
            loop(start, middle, width)
            if width > 1:
                loop(middle, start + count, 1)
        row.checked.update(stage.phase.terms)

    def room(self, term: Term, start: Vec) -> Vec:
        """The gap keeps NumPy from taking neighbouring buffers for overlapping ones."""
        size = self.vector.block * term.dtype.itemsize + LINE
        memory = self.function.reserve(f"[{size} x i8], align {LINE}")
        return self.function.offset(memory, -start, term.dtype.itemsize)

    def room_for_results(self, call: Term, start: Vec) -> Vec:
        if call in self.fission.outputs:
            return self.row.memory.starts[self.fission.outputs[call]]
        if call in self.fission.rest.saves:
            return self.row.buffer(call, start.like(0))
        return self.room(call, start)
