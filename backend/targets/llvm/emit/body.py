"""The body of an inner loop: one phase's work on one span of elements."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence

from .... import machine
from ....analysis.fp_errors import PendingFpChecks
from ....ir.types import BOOL
from ....nest.ir import Access, Counter, Phase, Scatter, Store, Term
from ....nest.legality import LONGEST_ACROSS
from ....nest.schedule import Prefetch, Tail
from ....ops import OPS
from ....ops.vec import Vec
from ..instructions.code import Variable
from . import sums
from .accesses import Span
from .extremes import Extremes
from .row import Row, Vecs

Prefetches = Sequence[tuple[Access, Prefetch]]


class Body:
    def __init__(
        self,
        row: Row,
        phase: Phase,
        specials: Mapping[Term, Variable] = {},
        prefetches: Prefetches = (),
        longest: int = 0,
    ) -> None:
        """With lanes across rows, `longest` is the most elements that a row has."""
        self.row, self.phase, self.specials, self.prefetches = row, phase, specials, prefetches
        self.function, self.memory, self.longest = row.function, row.memory, longest
        self.is_inline, self.is_across = row.context.is_inline, row.width > 1
        self.updated = {term.source for term in phase.terms if phase.mask or not self.is_inline}
        self.changes: dict[Store, list[Variable]] = {}  # where to store, and what
        self.scans = {
            term: self.function.variable(sums.identity(self.function, term, row.width))
            for term in phase.terms
            if term.is_scan
        }

    def write(self, span: Span, totals: Sequence[Variable] = ()) -> None:
        row, function, phase, width = self.row, self.function, self.phase, span.width
        needed = [x for term in phase.terms + phase.reductions for x in term.operands]
        needed += [x for store in phase.serial_stores for x in store.operands]
        needed += [x for store in phase.stores for x in store.operands]
        needed += phase.saves + ([phase.mask] if phase.mask else [])
        vecs = {t: function.splat(row.vecs[t], width) for t in dict.fromkeys(needed) if t.per_row}
        for access, prefetch in () if span.tail else self.prefetches:
            self.memory.prefetch(access, prefetch, span)
        for term in phase.restores:
            vecs[term] = function.load(row.buffer(term, span.index), term.dtype, width)
        if phase.mask and (width > 1 or phase.mask.per_row):
            self._compute([t for t in phase.terms if t not in phase.masked], vecs, span, {})
            with function.when(function.any(vecs[phase.mask])):
                self._compute(phase.masked, vecs, span, self.specials)
                self._finish(vecs, span, totals)
        else:
            self._compute(phase.terms, vecs, span, self.specials)
            self._finish(vecs, span, totals)

    def _compute(
        self, terms: Sequence[Term], vecs: Vecs, span: Span, specials: Mapping[Term, Variable]
    ) -> None:
        """Add these terms to the vectors, and test them for errors."""
        row, function, given, pending = self.row, self.function, list(vecs), PendingFpChecks()
        fresh = [term for term in terms if term not in row.checked]
        is_tested = span.width > 1 and not (row.checker.nonfinite_expected or specials)
        tested = {term for term in fresh if term.is_checked} - row.checked_later
        extremes = Extremes(terms if is_tested else [], tested)
        for term in terms:
            if term in extremes.hasty:
                vecs[term] = extremes.compute(term, *(vecs[x] for x in term.operands))
            else:
                vecs[term] = self._value(term, vecs, span, pending)
        doubtful = {term: function.variable(vecs[term]) for term in extremes.doubtful}
        changes = {
            store: list(map(function.variable, change))
            for store in (self.phase.stores if machine.has_masks() and not self.is_inline else ())
            if not (store.mask or span.tail) and (change := extremes.change(store, vecs))
        }
        self.changes |= changes
        summands = [(special, vecs[term.operands[0]]) for term, special in specials.items()]

        def operand(term: Term) -> Vec:
            """Nothing is stored yet, so a note can read it again, and it holds no register."""
            if isinstance(term.source, Access) and not (term.per_row or self.is_inline):
                return self.memory.load(term.source, span)
            return vecs[term]

        def mend() -> None:
            for term, variable in doubtful.items():
                vecs[term] = row.apply(term, vecs, PendingFpChecks(), span.index)
                variable.set(vecs[term])
            for store, (where, what) in changes.items():
                where.set(function.constant(True, BOOL, span.width))
                what.set(vecs[store.term])

        row.checker.test(pending, fresh, operand, given, summands, mend)
        vecs.update((term, variable.get()) for term, variable in doubtful.items())

    def _value(self, term: Term, vecs: Vecs, span: Span, pending: PendingFpChecks) -> Vec:
        function = self.function
        if isinstance(term.source, Access):
            return self.memory.load(term.source, span)
        if isinstance(term.source, Counter):
            spread = function.splat if self.is_across else function.counting_from
            return spread(span.index, span.width)
        if span.width > 1 and (axis := _wrapped_axis(term)) is not None:
            return self._load_wrapped(term, axis, span)
        if term in self.scans:
            return self._scan(term, vecs[term.operands[0]], pending)
        result = self.row.apply(term, vecs, pending, span.index)
        if span.tail is Tail.PADDED and term.table:
            return self.memory.padding_mask(span, term.dtype).select(result, 0)
        return result

    def _load_wrapped(self, term: Term, axis: int, span: Span) -> Vec:
        """Only the vector at the seam is not a plain load. A row is as long as the table's, so no
        vector is wider than that."""
        function, context, known, table = self.function, self.row.context, self.row.vecs, term.table
        assert table
        start, index, width, itemsize = (
            context.data(table),
            span.index,
            span.width,
            term.dtype.itemsize,
        )
        for other, place in enumerate(term.operands):
            if other != axis:
                start = function.offset(start, known[place] * context.stride(table, other))
        shift, size = (known[operand] for operand in term.operands[axis].operands[1:])
        address, last = (
            function.variable(function.offset(start, index - shift, itemsize)),
            size - width,
        )
        with function.when((index - shift).view("u8") > last.view("u8"), rarely=True):
            first = OPS["wrap_index"].formula(index, shift, size)
            address.set(function.offset(start, first, itemsize))
            with function.when(first > last):
                ends = function.reserve_bytes(2 * width * itemsize)
                for number, end in enumerate((function.offset(start, last, itemsize), start)):
                    vec = function.load(end, term.dtype, width)
                    function.store(function.offset(ends, number * width, itemsize), vec)
                address.set(function.offset(ends, first - last, itemsize))
        return function.load(address.get(), term.dtype, width)

    def _scan(self, term: Term, elements: Vec, pending: PendingFpChecks) -> Vec:
        function, node, total, width = self.function, term.node, self.scans[term], elements.width
        assert node and node.op.combine
        combine, totals = node.op.combine.formula, [total.get()]
        if term.is_associative and width > total.width:
            # Each step doubles the number of lanes that every total covers.
            nothing = sums.identity(function, term, width)
            for step in (1 << power for power in range((width - 1).bit_length())):
                earlier = function.shuffle(nothing, elements, range(width - step, 2 * width - step))
                elements = combine(earlier, elements)
            total.set(combine(totals[0], function.extract(elements, width - 1)))
            return combine(function.splat(totals[0], width), elements)
        for lane in range(width // total.width):
            totals.append(
                combine(
                    totals[-1], elements if self.is_across else function.extract(elements, lane)
                )
            )
        total.set(totals[-1])
        result = function.gather(totals[1:])
        if term not in self.row.checked:
            pending.record(node, [function.gather(totals[:-1]), elements], result)
        return result

    def _finish(self, vecs: Vecs, span: Span, totals: Sequence[Variable]) -> None:
        """Reduce and store."""
        row, function, phase = self.row, self.function, self.phase
        for term, total in zip(phase.reductions, totals, strict=True):
            self._reduce(term, total, vecs, span.index)
        for term in phase.saves:
            function.store(row.buffer(term, span.index), vecs[term])
        for store in phase.stores:
            self._store(store, vecs, span)
        for serial in phase.serial_stores:
            value, *others = (vecs[term] for term in serial.operands)
            table = row.table(serial.array, vecs, span.index)
            if not isinstance(serial, Scatter):
                table.append(row.appended[serial], value, *others)
            elif serial.array in row.bins:
                row.bins[serial.array].add(table, others, value)
            else:
                table.put(others, value)

    def _store(self, store: Store, vecs: Vecs, span: Span) -> None:
        access, memory, change = store.access, self.memory, self.changes.pop(store, None)
        if change and len(addresses := memory.addresses(access, span.index, span.width)) == 1:
            where, what = change
            self.function.store_where(addresses[0], where.get(), what.get())
        else:
            mask = vecs[store.mask] if store.mask else None
            memory.store(access, span, vecs[store.term], mask, access in self.updated)

    def _reduce(self, term: Term, total: Variable, vecs: Vecs, index: Vec) -> None:
        function, mask = self.function, not self.is_across and self.phase.counted_by(term)
        operand, step = function.count(vecs[mask]) if mask else vecs[term.operands[0]], total.width
        if (
            fused := sums.multiply_add(term, term.operands[0], vecs, so_far := total.get())
        ) is not None:
            total.set(fused)
            return
        # A row's last few elements are taken one after another, as NumPy takes them.
        operands = [operand]
        if operand.width > step:
            pieces = (range(first, first + step) for first in range(0, operand.width, step))
            operands = [function.shuffle(operand, operand, piece) for piece in pieces]
        total.set(functools.reduce(sums.combiner(term), operands, so_far))
        if term.is_ordered_sum and self.longest >= (lanes := self.phase.tree.lanes):
            self._add_first_in_pairs(total, operand, index, lanes)

    def _add_first_in_pairs(self, total: Variable, summand: Vec, index: Vec, count: int) -> None:
        """A row that has this many elements starts with their pairwise sum."""
        function, size = self.function, summand.width * summand.dtype.itemsize
        kept = function.reserve_bytes(LONGEST_ACROSS * size)
        function.store(function.offset(kept, index, size), summand)
        with function.when(index.eq(count - 1)):
            places = (function.offset(kept, number, size) for number in range(count))
            parts = [function.load(place, summand.dtype, summand.width) for place in places]
            while parts[1:]:
                parts = list(map(operator.add, parts[::2], parts[1::2]))
            total.set(0 + parts[0])


def _wrapped_axis(term: Term) -> int | None:
    """The contiguous axis of a table, if the term reads it in order but for one seam."""
    if term.name != "gather" or not term.table:
        return None
    varying = [axis for axis, index in enumerate(term.operands) if not index.per_row]
    layout = term.table.array.layout
    is_in_order = len(varying) == 1 and layout.unit and layout.order[-1:] == tuple(varying)
    return varying[0] if is_in_order and term.operands[varying[0]].name == "wrap_index" else None
