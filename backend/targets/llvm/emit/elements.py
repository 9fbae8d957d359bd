"""Writes the body of a nest's inner loop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from ....analysis.fp_errors import PendingFpChecks
from ....ir.types import BOOL, FLOAT64, INT64, real_dtype
from ....nest.ir import Access, Counter, Phase, Scatter, Store, Term
from ....nest.prefetch import LINE
from ....ops.lanes import Lane
from ....passes.partition import TINY
from ..instructions.code import Variable
from ..instructions.function import Function
from ..loading import engine
from . import masked, streams, sums
from .extremes import Extremes
from .turns import load_turned, turned_axis

if TYPE_CHECKING:
    from .rows import RowWriter


def counted(phase: Phase, term: Term) -> Term | None:
    """The mask whose true elements a reduction counts. Its total is then kept in a scalar."""
    ones = term.operands[0]
    if term.node and term.node.name == "sum" and term.dtype == INT64 and ones in phase.terms:
        is_mask = ones.node and ones.node.name == "cast" and ones.operands[0].dtype == BOOL
        is_wide = any(t.dtype == FLOAT64 for t in phase.terms)  # its lanes are then words already
        return ones.operands[0] if is_mask and not is_wide else None
    return None


def combiner(reduction: Term) -> Callable[[Lane, Lane], Lane]:
    assert reduction.node and reduction.node.op.combine
    if reduction.node.is_in_order:  # its operand is a running total
        return lambda earlier, later: later
    return reduction.node.op.combine.formula


def identity(function: Function, term: Term) -> Lane:
    assert term.node
    return function.constant(term.node.op.identity(term.dtype), term.dtype)


def pieces(width: int, phase: Phase) -> Iterator[tuple[int, int]]:
    """Their starts and widths. LLVM takes a vector past a branch lane by lane, unless it fits one
    register or its width is a power of two."""
    itemsize = max((real_dtype(term.dtype).itemsize for term in phase.terms), default=1)
    first = 0
    while rest := width - first:
        lanes = rest if rest * itemsize <= engine.vector_bytes() else 1 << rest.bit_length() - 1
        yield first, lanes
        first += lanes


class Elements:
    """Writes the body of a phase for some consecutive elements."""

    def __init__(self, writer: RowWriter, phase: Phase, specials: dict[Term, Variable]) -> None:
        self.writer, self.phase, self.specials = writer, phase, specials
        self.function = function = writer.function
        # Inline arrays stay in registers only if nothing about their stores is special.
        self.is_tiny = writer.nest.most_elements <= TINY
        self.updated = {term.source for term in phase.terms if phase.mask or not self.is_tiny}
        self.changes: dict[Store, list[Variable]] = {}  # where to store, and what
        self.running = {
            term: function.variable(self.first_total(term)) for term in phase.terms if term.is_scan
        }

    def first_total(self, term: Term) -> Lane:
        return identity(self.function, term)

    def write(self, index: Lane, width: int, totals: Sequence[Variable]) -> None:
        writer, function, phase = self.writer, self.function, self.phase
        needed = [x for term in phase.terms + phase.reductions for x in term.operands]
        needed += [x for store in phase.serial_stores for x in store.operands]
        needed += [x for store in phase.stores for x in store.operands]
        needed += phase.saves + ([phase.mask] if phase.mask else [])
        lanes = {
            t: function.splat(writer.row[t], width) for t in dict.fromkeys(needed) if t.per_row
        }
        self.prefetch(index, width)
        for term in phase.restores:
            lanes[term] = function.load(self.buffer(term, index), term.dtype, width)
        if phase.mask and (width > 1 or phase.mask.per_row):
            self.compute([t for t in phase.terms if t not in phase.masked], lanes, index, width, {})
            with function.when(function.any(lanes[phase.mask])):
                self.compute(phase.masked, lanes, index, width, self.specials)
                self.finish(lanes, index, totals)
        else:
            self.compute(phase.terms, lanes, index, width, self.specials)
            self.finish(lanes, index, totals)

    def prefetch(self, index: Lane, width: int) -> None:
        writer, function = self.writer, self.function
        for each in self.phase.prefetches:
            access, distance = each.access, function.constant(each.distance)
            if (access.is_contiguous and width == 1) or self.is_streamed(access, width):
                continue
            if each.by_rows and (axis := access.axes[-2]) is not None:
                row = writer.around.stride(access.array, axis) * writer.step
                distance = row * -(-each.distance // row.known) if (row.known or 0) > 0 else row
            span = width * access.array.dtype.itemsize if access.is_contiguous else 1
            for address in self.addresses(access, index, width):
                for line in range(0, span, LINE):
                    function.prefetch(function.offset(address, distance + line))

    def is_streamed(self, access: Access, width: int) -> bool:
        return access in self.writer.streamed and streams.fills_lines(access, width)

    def indices(self, index: Lane, width: int) -> Lane:
        return self.function.counting_from(index, width)

    def compute(
        self,
        terms: Sequence[Term],
        lanes: dict[Term, Lane],
        index: Lane,
        width: int,
        specials: dict[Term, Variable],
    ) -> None:
        """Add these terms to the lanes, and test them for errors."""
        writer, given, pending = self.writer, list(lanes), PendingFpChecks()
        fresh = [term for term in terms if term not in writer.watched]
        is_tested = width > 1 and not writer.checker.nonfinite_expected
        tested = {term for term in fresh if term.is_watched} - writer.tested_later
        extremes = Extremes(terms if is_tested and not specials else [], tested)
        for term in terms:
            if isinstance(term.source, Access):
                lanes[term] = self.load(term.source, index, width)
            elif isinstance(term.source, Counter):
                lanes[term] = self.indices(index, width)
            elif (axis := turned_axis(term)) is not None and width > 1:
                lanes[term] = load_turned(writer, term, axis, index, width)
            elif term in self.running:
                lanes[term] = self.running_totals(term, lanes[term.operands[0]], pending)
            elif term in extremes.hasty:
                lanes[term] = extremes.compute(term, *(lanes[x] for x in term.operands))
            else:
                lanes[term] = writer.apply(term, lanes, pending, index)
        doubtful = {term: self.function.variable(lanes[term]) for term in extremes.doubtful}
        changes = {
            store: list(map(self.function.variable, change))
            for store in (self.phase.stores if engine.vector_bytes() == 64 else ())
            if not (self.is_tiny or store.mask) and (change := extremes.change(store, lanes))
        }
        self.changes |= changes
        summands = [(special, lanes[term.operands[0]]) for term, special in specials.items()]

        def operand(term: Term) -> Lane:
            """Nothing is stored yet, so a note can read it again, and it holds no register."""
            source = term.source
            if isinstance(source, Access) and not (term.per_row or self.is_tiny):
                return self.load(source, index, width)
            return lanes[term]

        def mend() -> None:
            for term, variable in doubtful.items():
                lanes[term] = writer.apply(term, lanes, PendingFpChecks(), index)
                variable.set(lanes[term])
            for store, (where, what) in changes.items():
                where.set(self.function.constant(True, BOOL, width))
                what.set(lanes[store.term])

        writer.checker.test(pending, fresh, operand, given, summands, mend)
        lanes.update((term, variable.get()) for term, variable in doubtful.items())

    def load(self, access: Access, index: Lane, width: int) -> Lane:
        function, dtype = self.function, access.array.dtype
        if width >= 4 and (step := self.writer.short_step(access)):
            return function.load_every(self.addresses(access, index, 1)[0], step, dtype, width)
        return function.load_from(self.addresses(access, index, width), dtype, width)

    def finish(self, lanes: dict[Term, Lane], index: Lane, totals: Sequence[Variable]) -> None:
        """Reduce and store."""
        writer, function, phase = self.writer, self.function, self.phase
        for term, total in zip(phase.reductions, totals, strict=True):
            self.reduce(term, total, lanes, index)
        for term in phase.saves:
            function.store(self.buffer(term, index), lanes[term])
        for store in phase.stores:
            self.store(store, lanes, index)
        for serial in phase.serial_stores:
            value, *others = (lanes[term] for term in serial.operands)
            table = writer.table(serial.array, lanes, index)
            if isinstance(serial, Scatter):
                table.put(others, value)
            else:
                table.append(writer.appended[serial], value, *others)

    def store(self, store: Store, lanes: dict[Term, Lane], index: Lane) -> None:
        function, lane, change = self.function, lanes[store.term], self.changes.pop(store, None)
        addresses = self.addresses(store.access, index, lane.width)
        if store.mask:
            masked.store(function, addresses, lanes[store.mask], lane)
        elif self.is_streamed(store.access, lane.width):
            streams.store(function, addresses[0], lane)
        elif change and len(addresses) == 1:
            where, what = change
            function.store_where(addresses[0], where.get(), what.get())
        else:
            with function.storing_every_lane(lane.width > 1 and store.access in self.updated):
                function.store_at(addresses, lane)

    def reduce(self, term: Term, total: Variable, lanes: dict[Term, Lane], index: Lane) -> None:
        function, mask = self.function, counted(self.phase, term)
        operand = function.count(lanes[mask]) if mask else lanes[term.operands[0]]
        if (fused := sums.multiply_add(term, term.operands[0], lanes, total.get())) is not None:
            total.set(fused)
            return
        # A row's last few elements are taken one after another, as NumPy takes them.
        operands, step = [operand], total.width
        if operand.width > step:
            pieces = (range(first, first + step) for first in range(0, operand.width, step))
            operands = [function.shuffle(operand, operand, piece) for piece in pieces]
        total.set(functools.reduce(combiner(term), operands, total.get()))

    def running_totals(self, term: Term, elements: Lane, pending: PendingFpChecks) -> Lane:
        function, node, totals = self.function, term.node, [self.running[term].get()]
        assert node and node.op.combine
        if term.is_associative and (width := elements.width) > 1:
            # Each step doubles the number of lanes that every total covers.
            combine, nothing = (
                node.op.combine.formula,
                function.splat(self.first_total(term), width),
            )
            for step in (1 << power for power in range((width - 1).bit_length())):
                earlier = function.shuffle(nothing, elements, range(width - step, 2 * width - step))
                elements = combine(earlier, elements)
            self.running[term].set(combine(totals[0], function.extract(elements, width - 1)))
            return combine(function.splat(totals[0], width), elements)
        for lane in range(elements.width):
            totals.append(node.op.combine.formula(totals[-1], function.extract(elements, lane)))
        self.running[term].set(totals[-1])
        result = function.gather(totals[1:])
        if term not in self.writer.watched:
            pending.record(node, [function.gather(totals[:-1]), elements], result)
        return result

    def buffer(self, term: Term, index: Lane) -> Lane:
        buffer = self.writer.buffers[term]
        start = self.writer.row_starts[buffer] if isinstance(buffer, Access) else buffer
        return self.function.offset(start, index, term.dtype.itemsize)

    def addresses(self, access: Access, index: Lane, width: int) -> list[Lane]:
        """One address if the elements are consecutive, and otherwise one for each."""
        function, start, axis = self.function, self.writer.row_starts[access], access.axes[-1]
        if access.is_contiguous or axis is None:
            return [function.offset(start, index, access.array.dtype.itemsize)]
        stride = self.writer.around.stride(access.array, axis)
        first = function.offset(start, index * stride)
        return [function.offset(first, stride * lane) for lane in range(width)]
