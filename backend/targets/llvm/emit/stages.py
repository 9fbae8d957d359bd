"""Writes a phase as the stages of `loops/fission.py`, with NumPy's inner loops between them."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING

from ....nest import sum_order
from ....nest.fission import Fission, Stage
from ....nest.ir import Term
from ....nest.prefetch import LINE
from ....ops.lanes import Lane
from ....records import replace
from ..instructions.code import Variable
from ..instructions.inner_loops import call_on_buffers
from . import streams, sums
from .elements import Elements, identity

if TYPE_CHECKING:
    from .rows import RowWriter


class Stages:
    """Every buffer is addressed as if it held the whole row."""

    def __init__(
        self, writer: RowWriter, fission: Fission, specials: dict[Term, Variable], longest: int
    ) -> None:
        self.writer, self.function, self.fission = writer, writer.function, fission
        self.bodies = [Elements(writer, stage.phase, {}) for stage in fission.stages]
        self.rest, self.longest = Elements(writer, fission.rest, specials), longest
        self.combine = functools.partial(writer.combine, fission.rest)

    def write(self, start: Lane, count: Lane) -> list[Lane]:
        """The blocks of a sum are subtrees of its tree."""
        function, phase, size = self.function, self.fission.rest, self.fission.block
        tree = sum_order.tree_of(phase)
        if self.longest <= size:
            return self.write_block(start, count)
        if any(map(sum_order.is_float_sum, phase.reductions)):
            outer = replace(tree, leaf=size)
            return sums.pairwise(function, outer, start, count, self.write_block, self.combine)
        blocks = replace(tree, piece=size)

        def block(number: Lane) -> list[Lane]:
            first, length = blocks.piece_range(count, number)
            return self.write_block(start + first, length)

        identities = [identity(function, term) for term in phase.reductions]
        return sums.join_pieces(
            function, blocks.piece_count(count), block, self.combine, identities
        )

    def write_block(self, start: Lane, count: Lane) -> list[Lane]:
        writer, outer = self.writer, self.writer.buffers
        writer.buffers = outer | {term: self.room(term, start) for term in self.fission.operands}
        for stage, body in zip(self.fission.stages, self.bodies, strict=True):
            self.fill(stage, body, start, count)
            for call in stage.calls:
                assert call.node
                results = writer.results[call] = self.room_for_results(call, start)
                places = [body.buffer(operand, start) for operand in call.operands]
                places.append(self.function.offset(results, start, call.dtype.itemsize))
                call_on_buffers(self.function, call.node.op.reference, call.dtype, places, count)
        totals = writer.write_tree(self.rest, self.longest, start, count)
        writer.buffers, writer.results = outer, {}
        return totals

    def fill(self, stage: Stage, body: Elements, start: Lane, count: Lane) -> None:
        writer, function, width = self.writer, self.function, self.writer.width(stage.phase)
        needed: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
        if stage.source:  # NumPy's loops are never given an operand that is not aligned
            (term,), row = stage.phase.saves, writer.row_starts[stage.source]
            is_aligned = (streams.past_a_line(function, row) & term.dtype.itemsize - 1).eq(0)
            writer.buffers[term] = is_aligned.select(row, body.buffer(term, start.like(0)))
            needed, width = function.when(~is_aligned, rarely=True), 1
        middle = start + (count & -width)
        with needed:
            with function.loop(start, middle, width) as index:
                body.write(index, width, [])
            if width > 1:
                with function.loop(middle, start + count) as index:
                    body.write(index, 1, [])
        writer.watched.update(stage.phase.terms)

    def room(self, term: Term, start: Lane) -> Lane:
        """The gap keeps NumPy from taking neighbouring buffers for overlapping ones."""
        size = self.fission.block * term.dtype.itemsize + LINE
        memory = self.function.reserve(f"[{size} x i8], align {LINE}")
        return self.function.offset(memory, -start, term.dtype.itemsize)

    def room_for_results(self, call: Term, start: Lane) -> Lane:
        if call in self.fission.outputs:
            return self.writer.row_starts[self.fission.outputs[call]]
        if call in self.fission.rest.saves:
            return self.rest.buffer(call, start.like(0))
        return self.room(call, start)
