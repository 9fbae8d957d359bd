"""A row of a nest: the terms that are the same along it, and what its phases hand on."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ....analysis.fp_errors import PendingFpChecks
from ....exits import Cause
from ....ir.graph import Value
from ....nest.ir import Access, Append, Counter, Nest, Phase, Term
from ....nest.legality import LONGEST_ACROSS
from ....ops.vec import Vec
from . import sums
from .accesses import Lanes, Memory
from .fp_checks import FpChecker
from .tables import Bins, Table

Vecs = dict[Term, Vec]


def checked_sums(phase: Phase) -> list[Term]:
    """Each has a second total, which adds up its terms' `special_part`s."""
    return [term for term in phase.reductions if term.is_checked and term.is_float_sum]


def combined(phase: Phase, left: Sequence[Vec], right: Sequence[Vec]) -> list[Vec]:
    """Totals, and their specials if those follow."""
    terms = phase.reductions + checked_sums(phase)
    return [sums.combiner(term)(a, b) for term, a, b in zip(terms, left, right, strict=False)]


class Row:
    """It serves one place in the code. With lanes across rows, its terms are vectors."""

    def __init__(self, nest: Nest, memory: Memory, checker: FpChecker | None = None) -> None:
        context = self.context = memory.context
        self.nest, self.memory, self.function = nest, memory, context.function
        self.checker = checker or context.checker
        self.counts = [context.product(sizes) for sizes in nest.loops]
        self.width = memory.rows if memory.lanes is Lanes.ACROSS else 1
        self.vecs: Vecs = {}
        self.results: Vecs = {}  # of calls on a block: their addresses, as if for the whole row
        self.bins: dict[Value, Bins] = {}  # of a histogram
        self.checked: set[Term] = set()  # by an earlier loop
        self.checked_later: set[Term] = set()  # their infinities and NaNs show in a total
        if self.checker.fails and not self.checker.nonfinite_expected:
            totals = (term for phase in nest.phases for term in checked_sums(phase))
            self.checked_later.update(term.operands[0] for term in totals)
        self.buffers = self._buffers()
        self.appended = {  # how many so far
            store: self.function.variable(self.function.constant(0))
            for store in nest.serial_stores
            if isinstance(store, Append)
        }

    def _buffers(self) -> dict[Term, Vec | Access]:
        """A saved term waits in the row of an output that nothing reads, if there is one."""
        buffers: dict[Term, Vec | Access] = {}
        outputs = self.nest.row_buffers()
        for term in (term for phase in self.nest.phases for term in phase.saves):
            size = term.dtype.itemsize
            if self.width > 1:
                buffers[term] = self.function.reserve_bytes(LONGEST_ACROSS * self.width * size)
            else:
                buffers[term] = outputs.get(term) or self.context.scratch(self.nest.loops[-1], size)
        return buffers

    def buffer(self, term: Term, index: Vec) -> Vec:
        buffer = self.buffers[term]
        start = self.memory.starts[buffer] if isinstance(buffer, Access) else buffer
        return self.function.offset(start, index * self.width, term.dtype.itemsize)

    def write(self, indices: Sequence[Vec], write_phase: Callable[[int], list[Vec]]) -> None:
        """Given its number, the writer of a phase gives its totals and then their specials."""
        self.memory.indices = list(indices)
        for number, phase in enumerate(self.nest.phases):
            self.compute(number)
            self.accept_totals(phase, write_phase(number))
        self.finish()

    def compute(self, phase: int) -> None:
        """Compute what is the same along the row and is known by this phase."""
        pending, given, computed = PendingFpChecks(), list(self.vecs), []
        for access in () if self.memory.starts else self.nest.accesses:
            self.memory.locate(access)
        for term in self.nest.terms:
            if term.per_row and term.phase <= phase and term not in self.vecs:
                if term.node:
                    self.vecs[term] = self.apply(term, self.vecs, pending)
                    computed.append(term)
                else:
                    self.vecs[term] = self._read(term)
        self.checker.test(pending, computed, self.vecs.__getitem__, given)

    def _read(self, term: Term) -> Vec:
        function, source, indices = self.function, term.source, self.memory.indices
        if isinstance(source, Access):
            return function.load_from(self.memory.row_addresses(source), term.dtype, self.width)
        if isinstance(source, Value):
            return function.splat(self.context.scalar(source), self.width)
        assert isinstance(source, Counter)
        index = indices[source.loop] + source.ahead
        spread = function.counting_from if source.loop == len(indices) - 1 else function.splat
        return spread(index, self.width)

    def accept_totals(self, phase: Phase, totals: Sequence[Vec]) -> None:
        self.vecs.update(zip(phase.reductions, totals, strict=False))
        specials = totals[len(phase.reductions) :]
        for term, special in zip(checked_sums(phase), specials, strict=True):
            self.checker.test_sum(self.vecs[term], special)

    def finish(self) -> None:
        self.compute(len(self.nest.phases))
        for store in filter(self.nest.is_row_store, self.nest.stores):
            self.function.store_at(self.memory.row_addresses(store.access), self.vecs[store.term])

    def table(self, array: Value, vecs: Vecs, index: Vec | None) -> Table:
        """`index` is that of the first lane's element in the row."""
        context, width = self.context, max(vec.width for vec in vecs.values())
        return Table(
            self.function,
            array.array,
            context.data(array),
            [self.function.splat(context.scalar(size), width) for size in array.shape],
            [context.stride(array, axis) for axis in range(len(array.shape))],
            {vec: self.vecs[term] for term, vec in vecs.items() if term in self.vecs},
            {
                vec: index
                for term, vec in vecs.items()
                if index is not None and isinstance(term.source, Counter) and not term.per_row
            },
        )

    def apply(
        self, term: Term, vecs: Vecs, pending: PendingFpChecks, index: Vec | None = None
    ) -> Vec:
        node, function = term.node, self.function
        assert node
        operands = [vecs[operand] for operand in term.operands]
        tables = [self.table(node.table, vecs, index)] if node.table else []
        cause = Cause[node.attrs.get("speculation", "FAILED")]
        result = None
        if term in self.results and index is not None:
            place = function.offset(self.results[term], index, term.dtype.itemsize)
            result = function.load(place, term.dtype, operands[0].width)
        if term.is_in_any_order:  # a step of a sum
            result = sums.multiply_add(term, term.operands[1], vecs, operands[0])
        if result is None:
            result = function.apply(node, [*tables, *operands], lambda: self.checker.failure(cause))
        if term not in self.checked:
            pending.record(node, operands, result)
        if term in self.checked_later:
            pending.exclude(result)
        return result
