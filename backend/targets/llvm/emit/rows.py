"""Writes a row of a nest as explicit vector loops."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from ....analysis.fp_errors import PendingFpChecks
from ....exits import Cause
from ....ir.graph import Value
from ....ir.sizes import most_elements
from ....ir.types import real_dtype
from ....nest import sum_order
from ....nest.fission import fission_of
from ....nest.ir import Access, Append, Counter, Nest, Phase, Term
from ....nest.phases import is_row_store
from ....ops.lanes import Lane
from ....passes.partition import TINY
from ....records import replace
from ..instructions.code import Variable
from ..instructions.function import Function
from ..loading import engine
from . import dots, ends, reciprocals, streams, sums
from .elements import Elements, combiner, counted, identity, pieces
from .fp_checks import FpChecker
from .stages import Stages
from .tables import Table

_UNROLLED = 4  # a shorter row is written out element by element
_LIGHT_COST = 48  # a phase this cheap takes two registers' worth of elements at a time
_HEAVY_COST = 20  # with such an operation, even a few elements are worth a vector
_SMALL_SHARE = 12  # one part in so many of a row
TASK_ALIGNMENT = 64  # elements; tasks then share no cache line

Range = tuple[Lane, Lane]


class Surroundings(Protocol):
    """The values around a nest, as lanes of the function that it is written into."""

    def scalar(self, value: Value) -> Lane: ...
    def data(self, array: Value) -> Lane: ...
    def stride(self, array: Value, axis: int) -> Lane: ...
    def scratch(self, shape: Sequence[Value], itemsize: int) -> Lane: ...


def _is_position(term: Term) -> bool:
    """As an index into a table it takes no register, and any other use of it makes a term."""
    return isinstance(term.source, Counter) or bool(term.node and term.node.name == "wrap_index")


class RowWriter:
    ascends = True  # it takes a row's elements from the first to the last

    def __init__(
        self, nest: Nest, function: Function, around: Surroundings, checker: FpChecker
    ) -> None:
        self.nest, self.function, self.around, self.checker = nest, function, around, checker
        self.counts = [
            functools.reduce(operator.mul, map(around.scalar, sizes), function.constant(1))
            for sizes in nest.loops
        ]
        self.indices: list[Lane] = []
        self.row: dict[Term, Lane] = {}
        self.row_starts: dict[Access, Lane] = {}
        self.buffers: dict[Term, Lane | Access] = {}
        self.results: dict[Term, Lane] = {}  # of calls on a block, as if for the whole row
        self.appended: dict[Append, Variable] = {}  # how many so far
        self.watched: set[Term] = set()
        self.tested_later: set[Term] = set()  # their infinities and NaNs show in a total
        if checker.fails and not checker.nonfinite_expected:
            totals = (term for phase in nest.phases for term in self.sums_with_specials(phase))
            self.tested_later.update(term.operands[0] for term in totals)
        self.slow_divisions = (
            set() if checker.nonfinite_expected else reciprocals.slow_divisions(nest)
        )
        self.streamed: set[Access] = set()
        self.alignment = TASK_ALIGNMENT  # a row is cut only at multiples of this
        self.step = 1  # the rows that it takes at once
        self.prepare()

    def prepare(self) -> None:
        """Before the first row."""
        self.choose_buffers()
        for store in self.nest.serial_stores:
            if isinstance(store, Append):
                self.appended[store] = self.function.variable(self.function.constant(0))

    def choose_buffers(self) -> None:
        """A saved term waits in the row of an output that nothing reads, if there is one."""
        loaded = {term.source for term in self.nest.terms}
        stored = [store.access for store in self.nest.phases[-1].stores]
        free = [access for access in stored if access.is_contiguous and access not in loaded]
        for term in [term for phase in self.nest.phases for term in phase.saves]:
            output = next((access for access in free if access.array.dtype == term.dtype), None)
            free = [access for access in free if access is not output]
            self.buffers[term] = output or self.around.scratch(
                self.nest.loops[-1], term.dtype.itemsize
            )

    def retreating_to(self, label: str) -> FpChecker:
        """For code that leaves anything suspect to other code, which starts again at the label."""
        return replace(
            self.checker, fails=True, nonfinite_expected=False, failure=lambda cause: label
        )

    @contextlib.contextmanager
    def loops(self, ranges: Sequence[Range | tuple[Lane, Lane, int]]) -> Iterator[list[Lane]]:
        with contextlib.ExitStack() as loops:
            yield [loops.enter_context(self.function.loop(*bounds)) for bounds in ranges]

    # Rows

    def write_row(self, indices: Sequence[Lane], start: Lane, stop: Lane) -> None:
        self.indices = list(indices)
        for number, phase in enumerate(self.nest.phases):
            self.compute_row_terms(number)
            self.accept_totals(phase, self.write_phase(phase, start, stop - start))
        self.finish_row()

    def row_start(self, access: Access) -> Lane:
        pointer = self.around.data(access.array)
        for loop, (index, axis) in enumerate(zip(self.indices, access.axes, strict=False)):
            if axis is not None:
                ahead = access.ahead[1] if access.ahead[0] == loop else 0
                stride = self.around.stride(access.array, axis)
                pointer = self.function.offset(pointer, (index + ahead) * stride)
        return pointer

    def read_for_row(self, term: Term) -> Lane:
        if isinstance(term.source, Access):
            return self.function.load(self.row_starts[term.source], term.dtype)
        if isinstance(term.source, Counter):
            return self.indices[term.source.loop] + term.source.ahead
        assert isinstance(term.source, Value)
        return self.around.scalar(term.source)

    def store_for_row(self, access: Access, lane: Lane) -> None:
        self.function.store(self.row_starts[access], lane)

    def compute_row_terms(self, phase: int) -> None:
        """Compute what is the same along the row and is known by this phase."""
        pending, given, computed = PendingFpChecks(), list(self.row), []
        if not self.row_starts:
            stored = [store.access for store in self.nest.stores]
            for access in dict.fromkeys(self.nest.loads + stored):
                self.row_starts[access] = self.row_start(access)
        for term in self.nest.terms:
            if term.per_row and term.phase <= phase and term not in self.row:
                if term.node:
                    self.row[term] = self.apply(term, self.row, pending)
                    computed.append(term)
                else:
                    self.row[term] = self.read_for_row(term)
        self.checker.test(pending, computed, self.row.__getitem__, given)

    def sums_with_specials(self, phase: Phase) -> list[Term]:
        return [
            term for term in phase.reductions if term.is_watched and sum_order.is_float_sum(term)
        ]

    def accept_totals(self, phase: Phase, totals: Sequence[Lane]) -> None:
        self.row.update(zip(phase.reductions, totals, strict=False))
        specials = totals[len(phase.reductions) :]
        for term, special in zip(self.sums_with_specials(phase), specials, strict=True):
            self.checker.test_sum(self.row[term], special)

    def finish_row(self) -> None:
        self.compute_row_terms(len(self.nest.phases))
        for store in self.nest.stores:
            if is_row_store(self.nest, store):
                self.store_for_row(store.access, self.row[store.term])

    # Phases

    def short_step(self, access: Access) -> int | None:
        """How far apart its elements are, if so near that they are best picked out of vectors, as
        one colour of an image is."""
        axis, dtype = access.axes[-1], access.array.dtype
        stride = None if axis is None else self.around.stride(access.array, axis).known
        steps = {step * dtype.itemsize: step for step in (-1, 2, 3, 4)}
        return steps.get(stride) if stride and stride <= 8 and dtype.kind in "iuf" else None

    def width(self, phase: Phase) -> int:
        if sum_order.tree_of(phase) is sum_order.WIDE:
            return dots.width(self, phase)
        if any(map(sum_order.is_float_sum, phase.reductions)):
            return sum_order.tree_of(phase).lanes
        if phase.rereads:
            return 1
        counts = [term for term in phase.reductions if counted(phase, term)]
        uncounted = {*counts, *(term.operands[0] for term in counts)}
        uncounted |= {t for t in phase.terms if _is_position(t)}
        terms = phase.terms + phase.restores + phase.reductions + [s.term for s in phase.stores]
        terms += [term for store in phase.serial_stores for term in store.operands]
        accesses = [t.source for t in phase.terms if isinstance(t.source, Access)]
        accesses += [store.access for store in phase.stores]
        cost = sum(t.node.op.cost if t.node and t not in self.results else 3 for t in phase.terms)
        is_strided = accesses and not any(a.is_contiguous or self.short_step(a) for a in accesses)
        is_serial = any(t.is_scan and not t.is_associative for t in phase.terms)
        if cost <= _LIGHT_COST and (is_strided or is_serial):
            return 1
        itemsize = max(
            (real_dtype(t.dtype).itemsize for t in terms if t not in uncounted), default=1
        )
        registers = 4 if phase.reductions and cost < 8 else 2 if cost <= _LIGHT_COST else 1
        ops = [term.node.op for term in phase.terms if term.node]
        if any(map(self.function.approximation, ops)) and engine.has_masks():
            registers = 2  # two long chains of steps overlap, where there are 32 registers
        if self.checker.nonfinite_expected and any(term.is_watched for term in phase.terms):
            registers = 1  # its masks are slow to combine across registers
        if any(term.is_scan for term in terms):
            registers = 1  # lanes move slowly between registers
        if any(term.dtype.kind == "c" for term in terms):
            registers = 1  # for each of the two parts
        if self.calls_in(phase):
            registers = 4  # spreads the cost of calling NumPy's loop
        if any(t.node and t.node.table and t.node.op.cost > _LIGHT_COST for t in phase.terms):
            registers = 4  # each step of a search waits for the one before
        width = min(registers * engine.vector_bytes() // itemsize, 32)
        known = self.counts[-1].known
        if not (known and phase.reductions):
            return width
        # What fills no vector is reduced one element at a time.
        while width > known or (width > _UNROLLED and known % width > known // _SMALL_SHARE):
            width //= 2
        return width

    def calls_in(self, phase: Phase) -> list[Term]:
        """The terms that one of NumPy's inner loops has yet to compute."""
        return [
            term
            for term in phase.terms
            if term.node and term.node.op.c_name and term not in self.results
            if not self.function.approximation(term.node.op)
        ]

    def combine(self, phase: Phase, left: Sequence[Lane], right: Sequence[Lane]) -> list[Lane]:
        """Totals, and their specials if those follow."""
        terms = phase.reductions + self.sums_with_specials(phase)
        return [combiner(term)(a, b) for term, a, b in zip(terms, left, right, strict=False)]

    def write_phase(self, phase: Phase, start: Lane, count: Lane) -> list[Lane]:
        """Gives the totals of the phase's reductions, then the specials of its watched sums."""
        function, width = self.function, self.width(phase)
        watched = self.sums_with_specials(phase)
        specials = [function.variable(function.constant(0, t.dtype, width)) for t in watched]
        of_sums = dict(zip(watched, specials, strict=True))
        tree, longest = sum_order.tree_of(phase), count.known or most_elements(self.nest.loops[-1])
        write: Callable[[Lane, Lane], list[Lane]]
        if self.ascends and (fission := fission_of(self.nest, phase, self.calls_in(phase))):
            write = Stages(self, fission, of_sums, longest).write
        else:
            write = functools.partial(self.write_tree, Elements(self, phase, of_sums), longest)
        if longest > tree.leaf and tree.has_pieces(count) and start.known == 0:  # a whole row
            totals = sums.join_pieces(
                function,
                tree.piece_count(count),
                lambda number: write(*tree.piece_range(count, number)),
                functools.partial(self.combine, phase),
                [identity(function, term) for term in phase.reductions],
            )
        else:
            totals = write(start, count)
        self.watched.update(phase.terms)
        return totals + [
            sums.across_lanes(function, s.get(), operator.add, False) for s in specials
        ]

    def write_tree(self, elements: Elements, longest: int, start: Lane, count: Lane) -> list[Lane]:
        phase, tree = elements.phase, sum_order.tree_of(elements.phase)
        leaf = functools.partial(self.write_range, elements, self.width(phase))
        if longest <= tree.leaf or not any(map(sum_order.is_float_sum, phase.reductions)):
            return leaf(start, count)
        combine = functools.partial(self.combine, phase)
        return sums.pairwise(self.function, tree, start, count, leaf, combine)

    def write_range(self, elements: Elements, width: int, start: Lane, count: Lane) -> list[Lane]:
        """Whole vectors, then the rest."""
        function, reductions = self.function, elements.phase.reductions
        row_length = self.counts[-1].known
        if self.can_overlap(elements.phase, width):
            if self.streamed and self.counts[1:] and count.known:
                skipped = self.write_unaligned_start(elements, width, start)
                start, count = start + skipped, count - skipped
            self.write_overlapping(elements, width, start, count)
            return []
        identities = [identity(function, term) for term in reductions]
        longest_unrolled = min(_UNROLLED, sum_order.tree_of(elements.phase).lanes - 1)
        if row_length is not None and row_length <= longest_unrolled and count.known is not None:
            width = _UNROLLED + 1
            middle = start
        else:
            middle = start + (count & -width)
        totals = identities
        pads = middle is not start and bool(reductions) and dots.can_pad(elements.phase)
        if pads or (middle is not start and (count.known is None or count.known >= width)):
            vectors = [
                function.variable(function.splat(lane, 1 if counted(elements.phase, t) else width))
                for t, lane in zip(reductions, identities, strict=True)
            ]
            first = start
            if (wide := self.wider(elements.phase, width)) > width:
                first = start + (count & -wide)
                with function.loop(start, first, wide) as index:
                    elements.write(index, wide, vectors)
            with function.loop(first, middle, width) as index:
                elements.write(index, width, vectors)
            if pads:
                dots.write_padded_end(elements, middle, count & width - 1, vectors)
            totals = [
                sums.across_lanes(
                    function, vector.get(), combiner(term), sum_order.is_ordered(term)
                )
                for term, vector in zip(reductions, vectors, strict=True)
            ]
        if pads:
            return totals
        scalars = [function.variable(total) for total in totals]
        self.write_rest(elements, width, middle, start + count, scalars)
        return [scalar.get() for scalar in scalars]

    def wider(self, phase: Phase, width: int) -> int:
        """Costly terms fill the registers, even if their sum must be added up in fewer lanes."""
        cost = sum(t.node.op.cost for t in phase.terms if t.node and t not in self.results)
        has_tree = any(map(sum_order.is_ordered, phase.reductions))
        if not has_tree or cost < _HEAVY_COST or self.checker.nonfinite_expected:
            return width
        lanes = engine.vector_bytes() // max(real_dtype(t.dtype).itemsize for t in phase.terms)
        return lanes if most_elements(self.nest.loops[-1]) >= 4 * lanes else width

    def can_overlap(self, phase: Phase, width: int) -> bool:
        """Whether rows fill a vector and leave a rest, and an element may be taken twice."""
        nest, length = self.nest, self.counts[-1].known
        if width == 1 or nest.most_elements <= TINY or any(nest.reduced) or nest.serial_stores:
            return False
        if self.results:  # they may have been overwritten
            return False
        if length is not None and (length < width or length % width == 0):
            return False
        return {a.array for a in nest.loads}.isdisjoint(s.access.array for s in phase.stores)

    def write_unaligned_start(self, elements: Elements, width: int, start: Lane) -> Lane:
        """Take one vector. Gives how many of its elements come before an aligned store."""
        access = next(s.access for s in elements.phase.stores if s.access in self.streamed)
        elements.write(start, width, [])
        past = streams.past_a_line(self.function, elements.addresses(access, start, 1)[0])
        return -(past / access.array.dtype.itemsize) & width - 1

    def write_overlapping(self, elements: Elements, width: int, start: Lane, count: Lane) -> None:
        """Whole vectors, and the same loop once more for one that ends where the range does."""
        function, stop, again = self.function, start + count, self.function.label()
        first, last = function.variable(start), function.variable(start + (count & -width))
        with function.when(count >= width):
            function.go_on_at(again)
            with function.loop(first.get(), end := last.get(), width) as index:
                elements.write(index, width, [])
            first.set(stop - width)
            last.set(stop)
            function.jump_if(end < stop, again)
        if count.known is None:
            self.write_rest(elements, width, start, (count < width).select(stop, start), [])

    def write_rest(
        self, elements: Elements, width: int, start: Lane, stop: Lane, totals: list[Variable]
    ) -> None:
        """What does not fill a vector. In short rows that is most of the work."""
        function, phase, row_length = self.function, elements.phase, self.counts[-1].known
        costs = (t.node.op.cost for t in phase.terms if t.node and t not in self.results)
        looks_up = any(term.node and term.node.table for term in phase.terms)
        is_heavy = (max(costs, default=0) >= _HEAVY_COST or looks_up) and not phase.rereads
        rest = None if row_length is None or width > self.alignment else row_length % width
        if rest == 0 or width == 1:
            return
        if rest and stop.known is not None and row_length <= _UNROLLED:
            # Inline, scalars let LLVM keep the arrays in registers. Three fill no register.
            is_scalar = self.nest.most_elements <= TINY or rest == 3 or self.width(phase) == 1
            step = 1 if is_scalar and not is_heavy else rest
            for offset in range(0, rest, step):
                elements.write(start + offset, step, totals)
        elif rest and (is_heavy or not self.nest.reduced[-1]):
            with function.when(start < stop):
                for offset, lanes in pieces(rest, phase):
                    elements.write(start + offset, lanes, totals)
        elif self.nest.most_elements > TINY and width < 64 and ends.can_mask(phase):
            ends.write_masked_end(elements, start, stop, width)
        else:
            if is_heavy and len(self.counts) > 1 and width > _UNROLLED:
                first, start = start, start + (stop - start & -_UNROLLED)
                with function.loop(first, start, _UNROLLED) as index:
                    elements.write(index, _UNROLLED, totals)
            with function.loop(start, stop) as index:
                elements.write(index, 1, totals)

    def table(self, array: Value, lanes: dict[Term, Lane], index: Lane | None) -> Table:
        """`index` is that of the lanes' first element in the row."""
        around, width = self.around, max(lane.width for lane in lanes.values())
        return Table(
            self.function,
            array.array,
            around.data(array),
            [self.function.splat(around.scalar(size), width) for size in array.shape],
            [around.stride(array, axis) for axis in range(len(array.shape))],
            {lane: self.row[term] for term, lane in lanes.items() if term in self.row},
            {
                lane: index
                for term, lane in lanes.items()
                if index is not None and isinstance(term.source, Counter) and not term.per_row
            },
        )

    def apply(
        self,
        term: Term,
        lanes: dict[Term, Lane],
        pending: PendingFpChecks,
        index: Lane | None = None,
    ) -> Lane:
        node, function = term.node, self.function
        assert node
        operands = [lanes[operand] for operand in term.operands]
        tables = [self.table(node.table, lanes, index)] if node.table else []
        cause = Cause[node.attrs.get("speculation", "FAILED")]
        result = None
        if term in self.results and index is not None:
            place = function.offset(self.results[term], index, term.dtype.itemsize)
            result = function.load(place, term.dtype, operands[0].width)
        if term.is_in_any_order:  # a step of a sum
            result = sums.multiply_add(term, term.operands[1], lanes, operands[0])
        if term in self.slow_divisions and operands[0].width >= 8:
            result = reciprocals.quotient(function, *operands)
        if result is None:
            result = function.apply(node, [*tables, *operands], lambda: self.checker.failure(cause))
        if term not in self.watched:
            pending.record(node, operands, result)
        if term in self.tested_later:
            pending.exclude(result)
        return result
