"""Writes a nest with reductions or scans. `grids.c` chooses its teams and pieces.

A team combines its totals in shared memory, as a tree. Points that are cut into pieces take one
launch, or *stage*, for each phase and one more. A stage leaves its pieces' totals in memory, and
the later ones combine these again where they would have run the phase.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ...ir.graph import Node
from ...ir.types import BOOL, INT64
from ...nest.ir import Nest, Store, Term, needed_by
from ...ops import Kind
from ...ops.vec import Vec
from ..numba.source import Variable
from .arguments import Argument, Role, value_at
from .device import Device
from .notes import Watcher
from .writer import Batch, Writer

_BATCH_OF_PARTIALS = 4


class _Stage(NamedTuple):
    """What a point does for each of its elements."""

    terms: list[Term]
    totals: list[Term]  # each combines its last operand
    stores: list[Store]


def is_in_order(nest: Nest) -> bool:
    """Whether each point's elements must be taken one after another, by a team of one."""
    return any(term.node and term.node.is_in_order for term in nest.terms)


def _node(term: Term) -> Node:
    assert term.node
    return term.node


class TeamWriter(Writer):
    def __init__(self, nest: Nest, can_fail: bool, device: Device) -> None:
        super().__init__(nest, can_fail, device)
        self.by_rows, self.in_order = nest.reduced[-1], is_in_order(nest)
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
        self.pieces, self.stage = (
            self.arguments.take(Argument(role)) for role in (Role.PIECES, Role.STAGE)
        )
        self.partials: dict[Term, Vec] = {}
        self.has_last_stage = bool(self.accumulated or nest.phases[-1].reductions) or any(
            nest.is_row_store(store) for store in nest.stores
        )

    def stages(self) -> list[_Stage]:
        nest = self.nest
        if self.by_rows:
            return [
                _Stage([*needed_by(phase.restores + phase.terms)], phase.reductions, phase.stores)
                for phase in nest.phases
            ]
        loads = {term.operands[0] for term in self.accumulated}
        stores = [store for store in nest.stores if store.access not in self.accumulated.values()]
        totals = [term for term in self.accumulated if _node(term).op.kind is Kind.REDUCTION]
        return [
            _Stage([t for t in nest.terms if t not in loads and t not in totals], totals, stores)
        ]

    def write(self) -> None:
        source, points, stages = self.source, self.count(self.point_loops), self.stages()
        point = source.register("blockIdx.x") * self.slots + self.slot
        self.point = source.emit(INT64, point.text, "point")
        # A thread that is past the last point only keeps to the barriers.
        self.is_needed = source.emit(BOOL, (self.point < points).text, "needed")
        self.indices = self.unravel(self.point, self.point_loops)
        self.row = self.elements(self.indices)
        for number, each in enumerate(stages):
            self.write_stage(number, each)
        if self.has_last_stage:
            with source.when(self.is_needed & self.member.eq(0)):
                self.finish_point(len(stages))

    def compute_row_terms(self, phase: int) -> None:
        if self.by_rows:
            self.compute(self.row, [t for t in self.nest.terms if t.per_row and t.phase <= phase])

    def write_stage(self, number: int, each: _Stage) -> None:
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
                source.do("return")
        self.row.vecs.update((term, total.get()) for term, total in totals.items())

    def identity(self, term: Term) -> Variable:
        identity = self.source.constant(_node(term).op.identity(term.dtype), term.dtype)
        return self.source.variable(identity, "total")

    def combine(self, term: Term, total: Variable, other: Vec, watcher: Watcher) -> Vec:
        operands = [total.get(), other]
        result = self.source.apply(_node(term), operands, lambda: "pass")
        watcher.record(_node(term), operands, result)
        total.set(result)
        return result

    def abreast(self) -> Vec:
        """How many members take neighbouring elements. A constant saves much index arithmetic."""
        if self.in_order or not self.by_rows:
            return self.source.constant(1)
        sizes = [size for loop in self.step_loops for size in self.nest.loops[loop]]
        # For these, `grids.c` gives a team at least a warp.
        is_long = math.prod(max(size.low, 0) for size in sizes) >= 8 * self.device.warp
        return (
            self.source.constant(self.device.warp) if is_long or not self.point_loops else self.team
        )

    def write_elements(self, each: _Stage, totals: dict[Term, Variable]) -> None:
        source = self.source
        scans = [t for t in each.terms if t.is_scan or t in self.accumulated]
        running = {term: self.identity(term) for term in scans}
        stop, batch = (
            self.count(self.step_loops),
            Batch(each.terms, self.step_loops, self.row.vecs),
        )
        stretch, step = self.team * batch.size, self.abreast()
        beside = self.member & (step - 1)
        first = self.piece * stretch + (self.member - beside) * batch.size + beside

        def indices_at(position: Vec) -> dict[int, Vec]:
            return self.indices | self.unravel(position, self.step_loops)

        with (
            source.striding(first, stop, self.pieces * stretch) as start,
            self.each_of(batch, start, stop, step, indices_at) as elements,
        ):
            vecs, watcher = elements.vecs, Watcher()
            for term in each.terms:
                if term in running:
                    vecs[term] = self.combine(term, running[term], vecs[term.operands[-1]], watcher)
                else:
                    elements.compute([term], watcher)
            for term, total in totals.items():
                if term.operands[-1] in running and _node(term.operands[-1]) is term.node:
                    total.set(vecs[term.operands[-1]])
                else:
                    self.combine(term, total, vecs[term.operands[-1]], watcher)
            self.page.test(source, watcher)
            for store in each.stores:
                elements.store(store.access, store.term)

    def partial(self, term: Term, piece: Vec) -> str:
        if term not in self.partials:
            argument = Argument(Role.PARTIALS, number=len(self.partials))
            self.partials[term] = self.arguments.take(argument, term.dtype, is_pointer=True)
        if self.by_rows:
            return f"{self.partials[term].text}[{(self.point * self.pieces + piece).text}]"
        place = piece * self.count(self.point_loops) + self.point
        return f"{self.partials[term].text}[{place.text}]"

    def join_pieces(self, totals: dict[Term, Variable], phase: int) -> None:
        if not totals:
            return
        source, size = self.source, _BATCH_OF_PARTIALS

        def load(piece: Vec) -> list[Vec]:
            return self.read({term: self.partial(term, piece) for term in totals})

        with (
            source.when(self.stage > phase),
            source.striding(self.member, self.pieces, self.team * size, "piece") as start,
            source.batch(start, self.pieces, self.team, size, load) as (_, others),
        ):
            self.combine_all(totals, others)

    def read(self, places: dict[Term, str]) -> list[Vec]:
        return [self.source.emit(t.dtype, value_at(place, t.dtype)) for t, place in places.items()]

    def combine_all(self, totals: dict[Term, Variable], others: list[Vec]) -> None:
        watcher = Watcher()
        for (term, total), other in zip(totals.items(), others, strict=True):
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
                array = f"cuda.shared.array({self.device.threads}, np.{term.dtype.type.__name__})"
                source.do(f"{name} = {array}")

        def places(member: Vec) -> dict[Term, str]:
            rows = self.by_rows
            index = self.slot * self.team + member if rows else member * self.slots + self.slot
            return {term: f"{name}[{index.text}]" for term, name in shared.items()}

        def publish() -> None:
            for term, place in places(self.member).items():
                source.do(f"{place} = {totals[term].name}")

        with source.when(self.team > 1):
            publish()
            source.do("cuda.syncthreads()")
            half = source.vec(self.team.dtype, 1, source.variable(self.team >> 1, "half").name)
            with source.under(f"while {half.text} > 0"):
                with source.when(self.member < half):
                    self.combine_all(totals, self.read(places(self.member + half)))
                    publish()
                source.do("cuda.syncthreads()")
                source.do(f"{half.text} >>= 1")
            for term, place in places(source.constant(0)).items():
                source.do(f"{totals[term].name} = {place}")

    def finish_point(self, phase_count: int) -> None:
        self.compute_row_terms(phase_count)
        for store in self.nest.stores:
            if self.nest.is_row_store(store):
                self.row.store(store.access, store.term)
        for term, access in self.accumulated.items():
            if term in self.row.vecs:  # nothing reads the last totals of a scan
                place = self.row.destination(access)
                total = self.source.variable(self.row.vecs[term])
                self.combine_all({term: total}, self.read({term: place}))
                self.source.do(f"{place} = {total.name}")
