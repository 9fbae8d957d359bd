"""Writes the inner loop of one phase of a row.

The loop is left for Numba to vectorise, so it has no branch on errors where that can be helped. It
gathers the signs of them over a stretch of elements, and acts after that. Stores that would destroy
the operands of a warning wait in a buffer until then.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

from ...analysis.fp_errors import PendingFpChecks, least_special, special_part
from ...analysis.sum_order import NUMPYS, WIDE, Tree
from ...ir.aliases import Aliases
from ...ir.sizes import most_elements
from ...ir.types import INT64, DType
from ...nest.ir import Access, Append, Nest, Phase, Store, Term, needed_by
from ...ops.vec import Vec
from .code import element
from .elements import Elements
from .fp_checks import FpChecker
from .source import Variable

_STRETCH = 512  # elements
_DEPTH = 64  # of the tree of a sum


def ordered_tree_of(phase: Phase) -> Tree:
    """This target adds products as it does any other terms."""
    return NUMPYS if phase.tree is WIDE else phase.tree


class NestState:
    """What the phases of a nest share."""

    def __init__(self, nest: Nest, checker: FpChecker, aliases: Aliases) -> None:
        self.nest, self.checker, self.aliases = nest, checker, aliases
        self.place, self.function = checker.place, checker.function
        one = self.function.constant(1)
        self.counts = [math.prod(map(self.place.scalar, sizes), start=one) for sizes in nest.loops]
        self.buffers = nest.row_buffers()  # without one, a saved term is computed again
        self.watched: set[Term] = set()  # tested for errors by an earlier phase
        self.appended = {
            store: self.function.variable(self.function.constant(0), "count")
            for store in nest.serial_stores
            if isinstance(store, Append)
        }

    def combine(self, reduction: Term, earlier: Vec, later: Vec) -> Vec:
        assert reduction.node and reduction.node.op.combine
        with self.function.wrapping():
            return reduction.node.op.combine.formula(earlier, later)


class PhaseWriter:
    def __init__(self, writer: NestState, phase: Phase, row: Elements) -> None:
        self.writer, self.phase, self.row = writer, phase, row
        self.function, self.checker = writer.function, writer.checker
        self.restored = [term for term in phase.restores if term in writer.buffers]
        again = needed_by(phase.restores, stop=self.restored)
        wanted = dict.fromkeys([*again, *phase.terms])
        self.terms = [term for term in wanted if not term.per_row and term not in self.restored]
        self.fresh = [term for term in self.terms if term not in writer.watched]
        self.warns = not self.checker.fails and any(term.is_checked for term in self.fresh)
        # What these would note cannot be read again later.
        self.acts_at_once = self.warns and (
            bool(phase.serial_stores)
            or any(t.is_scan or (t.node and t.node.table) for t in self.terms)
        )
        sums = [term for term in phase.reductions if term.is_float_sum]
        self.tree = ordered_tree_of(phase)
        has_tree = most_elements(writer.nest.loops[-1]) >= self.tree.lanes
        self.summands = {term: self._buffer(term.dtype, "terms") for term in sums if has_tree}
        self.specials = {term: self._variable(0, term, "special") for term in sums}
        self.totals = {
            term: self._variable(term.node.op.identity(term.dtype), term, "total")
            for term in self.terms + phase.reductions
            if term.node and term.node.op.combine and len(term.operands) == 1
            if term not in self.summands
        }

    def _variable(self, number: object, term: Term, stem: str) -> Variable:
        return self.function.variable(self.function.constant(number, term.dtype), stem)

    def _buffer(self, dtype: DType, stem: str, length: int = _STRETCH) -> str:
        memory = self.function.reserve_bytes(length * dtype.itemsize)
        return self.function.vector(dtype, memory, stem)

    def write(self, start: Vec, stop: Vec) -> list[Vec]:
        """Gives the totals of the phase's reductions, then the specials of its sums."""
        function, totals = self.function, {}
        if self.summands:
            totals = self._by_leaves(start, stop)
        elif self.warns and not self.acts_at_once:
            with function.loop(start, stop, _STRETCH) as first:
                end = function.emit(INT64, f"min({first.text} + {_STRETCH}, {stop.text})", "stop")
                self._stretch(first, end)
        else:
            self._stretch(start, stop)
        totals |= {term: total.get() for term, total in self.totals.items()}
        specials = [special.get() for special in self.specials.values()]
        return [totals[term] for term in self.phase.reductions] + specials

    def _by_leaves(self, start: Vec, stop: Vec) -> dict[Term, Vec]:
        """See `pairwise.py`."""
        function, tree = self.function, self.tree
        stacks = {term: self._buffer(term.dtype, "totals", _DEPTH) for term in self.summands}
        for term, stack in stacks.items():
            function.do(f"{stack}[0] = {function.constant(0, term.dtype).text}")
        position = function.variable(start, "position")
        with function.under(f"while {position.name} < {stop.text}"):
            first = position.get()
            sizes = f"{(first - start).text}, {(stop - start).text}"
            leaf = function.define(
                f"leaf_at({sizes}, {tree.lanes}, {tree.leaf}, {tree.piece})", "leaf"
            )
            end = function.emit(INT64, f"{first.text} + {leaf}[0]", "stop")
            self._stretch(first, end)
            for term, stack in stacks.items():
                special = self.specials[term].name
                operands = f"{stack}, {self.summands[term]}, {leaf}, {tree.lanes}, {special}"
                function.do(f"{special} = add_leaf({operands}, {least_special(term.dtype)})")
            position.set(end)
        return {term: function.emit(term.dtype, f"{stack}[0]") for term, stack in stacks.items()}

    def _stretch(self, start: Vec, stop: Vec) -> None:
        function, checker = self.function, self.checker
        given = {*self.row.vecs, *self.restored}
        waiting = {
            store: [self._buffer(term.dtype, "waiting") for term in store.operands]
            for store in self._destructive()
        }
        found, before = list[Variable](), function.mark()
        with self._each(start, stop) as elements:
            pending, offset = self._compute(elements), [elements.indices[-1] - start]
            if self.acts_at_once:
                checker.test(pending, lambda: checker.note(self.fresh, given, elements))
            for sign in [] if self.acts_at_once else checker.signs(pending):
                with function.at(before):
                    found.append(function.variable(sign.like(0), "suspect"))
                found[-1].set(found[-1].get() | sign)
            self._reduce(elements, offset)
            self._store(elements, waiting, offset)

        def note() -> None:
            with self._each(start, stop) as elements:
                checker.note(self.fresh, given, elements)

        if found:
            checker.act([variable.get() for variable in found], note)
        for store, buffers in waiting.items():
            with self._each(start, stop) as elements:
                offset = [elements.indices[-1] - start]
                self._put(elements.place(store.access), *(element(b, offset) for b in buffers))

    def _put(self, place: str, value: str, mask: str = "") -> None:
        with self.function.under(f"if {mask}") if mask else contextlib.nullcontext():
            self.function.do(f"{place} = {value}")

    def _destructive(self) -> list[Store]:
        """The stores that may overwrite what a note is made of."""
        if not self.warns or self.acts_at_once:
            return []
        loaded = [term.source for term in self.terms if isinstance(term.source, Access)]
        loaded += [self.writer.buffers[term] for term in self.restored]
        may_alias = self.writer.aliases.may_alias
        return [
            store
            for store in self.phase.stores
            if any(may_alias(store.access.array, access.array) for access in loaded)
        ]

    @contextlib.contextmanager
    def _each(self, start: Vec, stop: Vec) -> Iterator[Elements]:
        with self.function.loop(start, stop) as index:
            elements = self.row.inside(index)
            for term in self.restored:
                place = elements.place(self.writer.buffers[term])
                elements.vecs[term] = self.function.emit(term.dtype, place)
            yield elements

    def _compute(self, elements: Elements) -> PendingFpChecks:
        pending, vecs = PendingFpChecks(), elements.vecs
        for term in self.terms:
            own = pending if term in self.fresh else PendingFpChecks()
            if term.is_scan:
                assert term.node
                operands = self.totals[term].get(), vecs[term.operands[0]]
                vecs[term] = self.writer.combine(term, *operands)
                own.record(term.node, operands, vecs[term])
                self.totals[term].set(vecs[term])
            else:
                elements.compute([term], own)
        return pending

    def _reduce(self, elements: Elements, offset: list[Vec]) -> None:
        for term in self.phase.reductions:
            operand = elements.vecs[term.operands[0]]
            if term in self.summands:
                self.function.do(f"{element(self.summands[term], offset)} = {operand.text}")
                continue
            assert term.node
            total = self.totals[term]
            is_running = term.node.is_in_order  # its operand is the total so far
            total.set(operand if is_running else self.writer.combine(term, total.get(), operand))
            if term in self.specials and self.checker.needs_special(term):
                special = self.specials[term]
                special.set(special.get() + special_part(operand))

    def _store(
        self, elements: Elements, waiting: dict[Store, list[str]], offset: list[Vec]
    ) -> None:
        function, phase, around = self.function, self.phase, self.writer.place
        for term in filter(self.writer.buffers.__contains__, phase.saves):
            elements.store(self.writer.buffers[term], term)
        for store in phase.stores:
            operands = [elements.vecs[term].text for term in store.operands]
            if store in waiting:
                for buffer, operand in zip(waiting[store], operands, strict=True):
                    self._put(element(buffer, offset), operand)
            else:
                self._put(elements.place(store.access), *operands)
        for serial in phase.serial_stores:
            value, *others = (elements.vecs[term] for term in serial.operands)
            if not isinstance(serial, Append):
                function.do(f"{around.element(serial.array, others)} = {value.text}")
                continue
            count = self.writer.appended[serial]
            # Another thread may have changed the mask since it was counted.
            with function.when(others[0] & (count.get() < around.scalar(serial.array.shape[0]))):
                function.do(f"{around.element(serial.array, [count.get()])} = {value.text}")
                count.set(count.get() + 1)
