"""Writes a nest as the source of a CUDA kernel. `grids.py` says what each thread takes.

A team combines its totals in shared memory, as a tree. Points that are cut into pieces take one
launch, or *stage*, for each phase and one more. A stage leaves its pieces' totals in memory, and
the later ones combine these again where they would have run the phase.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...ir.graph import Node
from ...ir.types import BOOL, FLOAT64, INT64
from ...loops.nest import Access, Nest, Store, Term, needed_by
from ...loops.schedule import is_row_store
from ...ops import Kind
from ...ops.lanes import Lane
from ..numba.elements import Elements
from ..numba.source import Variable
from .arguments import Argument, Arguments, value_at
from .devices import Parameter
from .grids import is_in_order
from .notes import Page, Watcher
from .source import CudaSource


class Text(NamedTuple):
    source: str
    parameters: dict[Argument, Parameter]
    page: Page
    has_last_stage: bool


class _Pass(NamedTuple):
    """What a point does for each of its elements."""

    terms: list[Term]
    totals: list[Term]  # each combines its last operand
    stores: list[Store]


def write(nest: Nest, can_fail: bool, threads: int) -> Text:
    writer = _Teams(nest, can_fail, threads) if any(nest.reduced) else _Writer(nest, can_fail)
    writer.write()
    arguments = writer.arguments
    if writer.page.size:
        arguments.take(Argument("page"), FLOAT64, is_pointer=True)
    text = writer.source.text(f"def kernel({', '.join(arguments.names.values())}):")
    return Text(text, arguments.parameters, writer.page, writer.has_last_stage)


def _node(term: Term) -> Node:
    assert term.node
    return term.node


class _Elements(Elements):
    around: Arguments

    def place(self, access: Access) -> str:
        return value_at(self.destination(access), access.array.dtype)

    def store(self, access: Access, term: Term) -> None:
        self.source.do(f"{self.destination(access)} = {self.lanes[term].text}")

    def destination(self, access: Access) -> str:
        pairs = zip(access.axes, self.indices, strict=True)
        return self.around.place(access.array, {a: i for a, i in pairs if a is not None})


class _Writer:
    """Of a nest whose elements are independent."""

    has_last_stage = False  # which finishes each point, once all of its pieces are done

    def __init__(self, nest: Nest, can_fail: bool) -> None:
        self.nest, self.source, self.page = nest, CudaSource(), Page(can_fail)
        self.arguments = Arguments(self.source, self.page, can_fail and any(nest.reduced))

    def count(self, loops: Iterable[int]) -> Lane:
        counts = (self.arguments.take(Argument("count", number=loop)) for loop in loops)
        return functools.reduce(operator.mul, counts, self.source.constant(1))

    def unravel(self, position: Lane, loops: Sequence[int]) -> dict[int, Lane]:
        """The indices of these loops, from a position among all their passes."""
        indices = {}
        for loop in loops[:0:-1]:
            count = self.count([loop])
            rest = position / count
            indices[loop], position = position - rest * count, rest
        return indices | dict.fromkeys(loops[:1], position)

    def elements(self, indices: dict[int, Lane]) -> _Elements:
        every = [indices.get(loop, self.source.constant(0)) for loop in range(len(self.nest.loops))]
        return _Elements(self.source, self.arguments, every)

    def compute(self, elements: Elements, terms: Iterable[Term]) -> None:
        elements.compute(terms, watcher := Watcher())
        self.page.test(self.source, watcher)

    def across_grid(self, axis: str) -> tuple[Lane, Lane]:
        """This thread's place along an axis of the whole grid, and how many there are."""
        block, size, thread, blocks = (
            self.source.register(f"{name}.{axis}")
            for name in ("blockIdx", "blockDim", "threadIdx", "gridDim")
        )
        return block * size + thread, blocks * size

    def write(self) -> None:
        *outer, inner = range(len(self.nest.loops))
        if not outer:
            self.write_row({}, inner)
            return
        first, step = self.across_grid("y")
        with self.source.striding(first, self.count(outer), step, "row") as row:
            self.write_row(self.unravel(row, outer), inner)

    def write_row(self, indices: dict[int, Lane], inner: int) -> None:
        first, step = self.across_grid("x")
        with self.source.striding(first, self.count([inner]), step) as index:
            elements = self.elements(indices | {inner: index})
            self.compute(elements, self.nest.terms)
            for store in self.nest.stores:
                elements.store(store.access, store.term)


class _Teams(_Writer):
    """Of a nest with reductions or scans."""

    def __init__(self, nest: Nest, can_fail: bool, threads: int) -> None:
        super().__init__(nest, can_fail)
        self.threads, self.by_rows, self.in_order = threads, nest.reduced[-1], is_in_order(nest)
        self.point_loops = [loop for loop, reduced in enumerate(nest.reduced) if not reduced]
        self.step_loops = [loop for loop, reduced in enumerate(nest.reduced) if reduced]
        # Across rows, the nest's totals are in memory. Here they wait in registers.
        self.accumulated = {
            store.term: store.access
            for store in nest.stores
            if not self.by_rows and all(store.access.axes[i] is None for i in self.step_loops)
        }
        register, (within, between) = self.source.register, "xy" if self.by_rows else "yx"
        self.member = register(f"threadIdx.{within}", "member")
        self.team = register(f"blockDim.{within}", "team")
        self.slot = register(f"threadIdx.{between}", "slot")
        self.slots = register(f"blockDim.{between}", "slots")
        self.piece = register("blockIdx.y", "piece")
        self.pieces, self.stage = map(self.arguments.take, (Argument("pieces"), Argument("stage")))
        self.partials: dict[Term, Lane] = {}
        self.has_last_stage = bool(self.accumulated or nest.phases[-1].reductions) or any(
            is_row_store(nest, store) for store in nest.stores
        )

    def passes(self) -> list[_Pass]:
        nest = self.nest
        if self.by_rows:
            return [
                _Pass([*needed_by(phase.restores + phase.terms)], phase.reductions, phase.stores)
                for phase in nest.phases
            ]
        loads = {term.operands[0] for term in self.accumulated}
        stores = [store for store in nest.stores if store.access not in self.accumulated.values()]
        totals = [term for term in self.accumulated if _node(term).op.kind is Kind.REDUCTION]
        return [
            _Pass([t for t in nest.terms if t not in loads and t not in totals], totals, stores)
        ]

    def write(self) -> None:
        source, points, passes = self.source, self.count(self.point_loops), self.passes()
        first, step = (
            source.register(f"{name}.x") * self.slots for name in ("blockIdx", "gridDim")
        )
        with source.striding(first, points, step, "group") as group:
            self.point = source.emit(INT64, (group + self.slot).text, "point")
            # A thread that is past the last point only keeps to the barriers.
            self.is_needed = source.emit(BOOL, (self.point < points).text, "needed")
            self.indices = self.unravel(self.point, self.point_loops)
            self.row = self.elements(self.indices)
            for number, each in enumerate(passes):
                self.write_pass(number, each, f"{group.text} += {step.text}; continue")
            if self.has_last_stage:
                with source.when(self.is_needed & self.member.eq(0)):
                    self.finish_point(len(passes))

    def compute_row_terms(self, phase: int) -> None:
        if self.by_rows:
            self.compute(self.row, [t for t in self.nest.terms if t.per_row and t.phase <= phase])

    def write_pass(self, number: int, each: _Pass, next_group: str) -> None:
        source = self.source
        totals = {term: self.identity(term) for term in each.totals}
        with source.when(self.is_needed):
            self.compute_row_terms(number)
            if self.in_order:
                self.write_elements(each, totals)
            else:
                with source.when(self.stage <= number):
                    self.write_elements(each, totals)
                self.join_pieces(totals, number)
        if not self.in_order and (totals or self.has_last_stage):
            self.join_team(totals)
            with source.when((self.pieces > 1) & self.stage.eq(number)):
                for term, total in totals.items():
                    with source.when(self.is_needed & self.member.eq(0)):
                        source.do(f"{self.partial(term, self.piece)} = {total.name}")
                source.do(next_group)
        self.row.lanes.update((term, total.get()) for term, total in totals.items())

    def identity(self, term: Term) -> Variable:
        identity = self.source.constant(_node(term).op.identity(term.dtype), term.dtype)
        return self.source.variable(identity, "total")

    def combine(self, term: Term, total: Variable, other: Lane, watcher: Watcher) -> Lane:
        operands = [total.get(), other]
        result = self.source.apply(_node(term), operands, lambda: "pass")
        watcher.record(_node(term), operands, result)
        total.set(result)
        return result

    def write_elements(self, each: _Pass, totals: dict[Term, Variable]) -> None:
        source = self.source
        scans = [t for t in each.terms if t.is_running_total or t in self.accumulated]
        running = {term: self.identity(term) for term in scans}
        first, step = self.piece * self.team + self.member, self.pieces * self.team
        with source.striding(first, self.count(self.step_loops), step) as position:
            elements = self.elements(self.indices | self.unravel(position, self.step_loops))
            elements.lanes.update(self.row.lanes)
            lanes, watcher = elements.lanes, Watcher()
            for term in each.terms:
                if term in running:
                    lanes[term] = self.combine(
                        term, running[term], lanes[term.operands[-1]], watcher
                    )
                else:
                    elements.compute([term], watcher)
            for term, total in totals.items():
                if term.operands[-1] in running and _node(term.operands[-1]) is term.node:
                    total.set(lanes[term.operands[-1]])
                else:
                    self.combine(term, total, lanes[term.operands[-1]], watcher)
            self.page.test(source, watcher)
            for store in each.stores:
                elements.store(store.access, store.term)

    def partial(self, term: Term, piece: Lane) -> str:
        if term not in self.partials:
            argument = Argument("partials", number=len(self.partials))
            self.partials[term] = self.arguments.take(argument, term.dtype, is_pointer=True)
        if self.by_rows:
            return f"{self.partials[term].text}[{(self.point * self.pieces + piece).text}]"
        place = piece * self.count(self.point_loops) + self.point
        return f"{self.partials[term].text}[{place.text}]"

    def join_pieces(self, totals: dict[Term, Variable], phase: int) -> None:
        if totals:
            pieces = self.source.striding(self.member, self.pieces, self.team, "piece")
            with self.source.when(self.stage > phase), pieces as piece:
                self.combine_all(totals, {term: self.partial(term, piece) for term in totals})

    def combine_all(self, totals: dict[Term, Variable], places: dict[Term, str]) -> None:
        watcher = Watcher()
        for term, total in totals.items():
            other = self.source.emit(term.dtype, value_at(places[term], term.dtype))
            self.combine(term, total, other, watcher)
        self.page.test(self.source, watcher)

    def join_team(self, totals: dict[Term, Variable]) -> None:
        """Leave the whole team's totals with every member."""
        if not totals:
            return
        source = self.source
        shared = {term: source.name("shared") for term in totals}
        with source.at_entry():
            for term, name in shared.items():
                array = f"cuda.shared.array({self.threads}, np.{term.dtype.type.__name__})"
                source.do(f"{name} = {array}")

        def places(member: Lane) -> dict[Term, str]:
            rows = self.by_rows
            index = self.slot * self.team + member if rows else member * self.slots + self.slot
            return {term: f"{name}[{index.text}]" for term, name in shared.items()}

        def publish() -> None:
            for term, place in places(self.member).items():
                source.do(f"{place} = {totals[term].name}")

        with source.when(self.team > 1):
            publish()
            source.do("cuda.syncthreads()")
            half = source.lane(self.team.dtype, 1, source.variable(self.team >> 1, "half").name)
            with source.under(f"while {half.text} > 0"):
                with source.when(self.member < half):
                    self.combine_all(totals, places(self.member + half))
                    publish()
                source.do("cuda.syncthreads()")
                source.do(f"{half.text} >>= 1")
            for term, place in places(source.constant(0)).items():
                source.do(f"{totals[term].name} = {place}")
            source.do("cuda.syncthreads()")  # before the next group overwrites them

    def finish_point(self, phase_count: int) -> None:
        self.compute_row_terms(phase_count)
        for store in self.nest.stores:
            if is_row_store(self.nest, store):
                self.row.store(store.access, store.term)
        for term, access in self.accumulated.items():
            if term in self.row.lanes:  # nothing reads the last totals of a scan
                place = self.row.destination(access)
                total = self.source.variable(self.row.lanes[term])
                self.combine_all({term: total}, {term: place})
                self.source.do(f"{place} = {total.name}")
