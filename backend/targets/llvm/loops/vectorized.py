"""Runs several iterations of a scalar loop at once, as a fast path in front of the loop itself.

Every check of all those iterations comes before any of their stores. If one fails, nothing has
happened, and the scalar loop takes the next iteration with its own checkpoints.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from ....analysis.fp_errors import PendingFpChecks, any_of
from ....exits import SCALAR_WORK
from ....ir.graph import Node, Region, Value
from ....ir.types import BOOL, INT64, DType, real_dtype
from ....ops import OPS
from ....ops.vec import Vec
from ....passes.if_convert import is_in_range
from ....passes.loops import has_inner_loop
from ....passes.loops.vectorize import Element, vector_plan
from ..carried import Carried
from ..emit.fp_checks import fail_on_error
from ..emit.sums import across_lanes
from ..emitter import FunctionEmitter
from ..instructions.code import Variable, typed
from ..instructions.function import Function

_STRETCH = 2**16  # iterations; a scalar one then polls
_LARGEST_STEP = (
    2**54 // _STRETCH
)  # no partial sum of a stretch overflows, with 128 steps an iteration
_INNER_BUDGET = 2**22  # iterations of inner loops between polls; a chunk has at least half

Dated = tuple[Vec, Vec]  # values, and the iteration that made each
Way = tuple[Vec, list[Dated]]  # the lanes that take a jump, and what they bring


def _is_within(vec: Vec, limit: int) -> Vec:
    return (vec + limit & -2 * limit).eq(0)


class VectorLoop:
    def __init__(self, emitter: FunctionEmitter, loop: Node, stop: Vec) -> None:
        plan = vector_plan(loop, emitter.aliases)
        assert loop.body and plan
        self.emitter, self.function, self.plan = emitter, emitter.function, plan
        self.index, self.count = loop.body.params[0], stop
        self.body = loop.body
        self.width: int = loop.attrs["vectorize"]
        self.budget = Variable(self.function, INT64) if has_inner_loop(loop) else None
        self.is_safe = self.function.constant(True, BOOL)
        self.passing: list[tuple[Element, Element]] = []  # they may meet in some chunks only
        for pair in plan.apart:
            if len({(plan.moving.get(place), place.array.dtype.itemsize) for place in pair}) == 1:
                self.is_safe &= self.are_apart(pair, self.function.constant(0))
            else:
                self.passing.append(pair)

    def address(self, place: Element, first: Vec) -> Vec:
        """The lowest in the chunk that starts with this iteration."""
        index = first + (self.width - 1 if self.plan.moving.get(place) == -1 else 0)
        indices = [self.emitter.evaluate(form, {self.index: index}) for form in place.indices]
        return self.emitter.array(place.array).address(self.function, indices)

    def are_apart(self, pair: tuple[Element, Element], first: Vec) -> Vec:
        """Whether the two share no byte in the chunk that starts with this iteration."""
        one, other = (
            place.array.dtype.itemsize * (self.width if place in self.plan.moving else 1)
            for place in pair
        )
        distance = self.function.distance(*(self.address(place, first) for place in pair))
        return (distance + (other - 1)).astype(np.uint64) >= one + other - 1

    def write(self, counter: Variable, values: Carried) -> None:
        carried = [variable for (variable,) in values.variables]
        function, width, start = self.function, self.width, counter.get()
        again, stop, done = function.label(), function.label(), function.label()
        totals = [recurrence.total for recurrence in self.plan.recurrences]
        is_safe = self.is_safe & (self.count - start >= width)
        firsts = [variable.get() for variable in carried]
        for position, first in enumerate(firsts):
            if totals[position] == "checked_add":
                is_safe &= _is_within(first, 2**62)
                firsts[position] = first.like(0)
        function.jump_unless(is_safe, done)
        last = (self.count - start > _STRETCH).select(start + _STRETCH, self.count) - width
        latest = [
            [function.variable(function.splat(vec, width)) for vec in (first, start.like(-1))]
            for first in firsts
        ]
        if self.budget:
            self.budget.set(function.constant(_INNER_BUDGET))
        function.go_on_at(again)
        for pair in self.passing:
            function.jump_unless(self.are_apart(pair, counter.get()), stop, rarely=True)
        before = [(value.get(), when.get()) for value, when in latest]
        for variables, vecs in zip(
            latest, _Chunk(self, counter.get(), stop).write(before), strict=True
        ):
            for variable, vec in zip(variables, vecs, strict=True):
                variable.set(vec)
        counter.set(counter.get() + width)
        goes_on = counter.get() <= last
        function.jump_if(
            goes_on & (self.budget.get() > _INNER_BUDGET // 2) if self.budget else goes_on, again
        )
        function.go_on_at(stop)
        for position, (variable, (vector, when)) in enumerate(zip(carried, latest, strict=True)):
            if total := totals[position]:
                combine = OPS[total.removeprefix("checked_")].formula
                whole = across_lanes(function, vector.get(), combine, ordered=False)
                variable.set(combine(variable.get(), whole))
                continue
            newest = counter.get() - 1
            if self.may_keep(position):
                newest = across_lanes(function, when.get(), OPS["maximum"].formula, ordered=False)
            variable.set(_element(function, vector.get(), newest - start & width - 1))
            if mark := values.marks.get(position):
                mark.set(mark.get() | (newest >= start))
        iterations = (
            counter.get() - start + (_INNER_BUDGET - self.budget.get() if self.budget else 0)
        )
        self.emitter.fuel.spend(iterations * (SCALAR_WORK * len(self.plan.nodes)))
        function.go_on_at(done)

    def may_keep(self, position: int) -> bool:
        """Whether an iteration may leave a carried value as it was."""
        jumps = [node for node in self.plan.nodes if node.target is self.body]
        return any(jump.args[position] in self.plan.recurrences[position].values for jump in jumps)


def _element(function: Function, vector: Vec, index: Vec) -> Vec:
    if vector.kind == "c":
        real, imag = (_element(function, part, index) for part in vector.parts)
        return real.with_imag(imag)
    return function.emit(vector.dtype, 1, f"extractelement {typed(vector)}, {typed(index)}")


def _read(variables: Sequence[Variable]) -> list[Dated]:
    """They hold values and their dates by turns."""
    return [
        (vec.get(), date.get()) for vec, date in zip(variables[::2], variables[1::2], strict=True)
    ]


def _update(variables: Sequence[Variable], mask: Vec, values: Sequence[Dated]) -> None:
    for variable, vec in zip(variables, itertools.chain(*values), strict=True):
        variable.set(mask.select(vec, variable.get()))


class _Chunk:
    """Writes one iteration in each lane. All arms of branches run, each under a mask."""

    def __init__(self, loop: VectorLoop, first: Vec, stop: str) -> None:
        self.loop, self.first, self.stop = loop, first, stop
        self.function, self.plan, self.width = loop.function, loop.plan, loop.width
        self.everywhere = self.function.constant(True, BOOL, self.width)
        self.vecs = {loop.index: self.function.counting_from(first, self.width)}
        self.dates: dict[Value, Vec] = {}  # the iteration that made a value, if not this one
        self.known: dict[Element, Vec] = {}  # what is there, in every lane
        self.stored: dict[Element, tuple[Vec, Vec]] = {}  # where, and what
        self.arrivals: dict[Region, list[Way]] = {}
        self.sums = {v for t in self.plan.recurrences if t.total == "checked_add" for v in t.values}
        self.pending = PendingFpChecks()

    def write(self, before: Sequence[Dated]) -> list[Dated]:
        function, body = self.function, self.loop.body
        self.define(body.params[1:], before)
        self.write_region(body, self.everywhere)
        self.test_for_errors()
        for place, (mask, vec) in self.stored.items():
            address, vec = self.loop.address(place, self.first), self.reordered(place, vec)
            if mask is self.everywhere:
                function.store(address, vec)
            else:
                mask = self.reordered(place, mask)
                function.store_where(address, mask, vec.astype(_in_memory(vec.dtype)))
        return self.merge(self.arrivals[body])

    def vec(self, value: Value) -> Vec:
        if value in self.vecs:
            return self.vecs[value]
        return self.function.splat(self.loop.emitter.scalar(value), self.width)

    def dated(self, values: Sequence[Value]) -> list[Dated]:
        now = self.vecs[self.loop.index]
        return [(self.vec(value), self.dates.get(value, now)) for value in values]

    def define(self, values: Sequence[Value], vecs: Sequence[Dated]) -> None:
        for value, (vec, date) in zip(values, vecs, strict=True):
            self.vecs[value], self.dates[value] = vec, date

    def test_for_errors(self) -> None:
        nonfinite_expected = self.loop.emitter.nonfinite_expected
        fail_on_error(self.function, self.pending, nonfinite_expected, lambda cause: self.stop)

    def merge(self, ways: Sequence[Way]) -> list[Dated]:
        """What each lane has brought by its own way. The last way needs no mask."""
        merged = []
        for *others, (vec, date) in zip(*(values for _, values in ways), strict=True):
            for (mask, _), (other, its_date) in zip(ways, others, strict=False):
                vec, date = mask.select(other, vec), mask.select(its_date, date)
            merged.append((vec, date))
        return merged

    def write_region(self, region: Region, mask: Vec) -> None:
        for node in region.nodes:
            if node.target:
                self.arrivals.setdefault(node.target, []).append((mask, self.dated(node.args)))
            elif node.op.is_loop:
                mask = self.write_inner_loop(node, mask)
            elif node.body and node.name == "if":
                condition = self.vec(node.args[0])
                self.write_region(node.body, mask & condition)
                mask &= ~condition
            elif node.body:
                self.write_region(node.body, mask)
                ways, inner = self.arrivals[node.body], {None, *node.body.regions()}
                self.define(node.results, self.merge(ways))
                if any(member.target not in inner for member in node.body.walk()):
                    mask = any_of([way for way, _ in ways])
            elif node.name == "check":
                self.require(self.vec(node.args[0]), mask)
            elif node.name == "load":
                self.vecs[node.result] = self.load(node, mask)
            elif node.name == "store":
                self.store(self.plan.elements[node], self.vec(node.args[1]), mask)
            elif not node.op.is_bookkeeping:
                self.compute(node, mask)

    def write_inner_loop(self, node: Node, mask: Vec) -> Vec:
        """It runs until no lane is left in it. A lane that has left keeps its values. Gives the
        lanes that reach the end of a `for`."""
        function, body, budget, is_counted = (
            self.function,
            node.body,
            self.loop.budget,
            node.name == "for",
        )
        assert body and budget
        params, inner = body.params[is_counted:], set(body.regions())
        carried = list(map(function.variable, itertools.chain(*self.dated(node.args[is_counted:]))))
        staying, index = function.variable(mask), function.variable(function.constant(0))
        jumps = {n.target: n for n in body.walk() if n.target and n.target not in inner}
        left = {  # for each target outside: the lanes that have jumped there, and what they bring
            target: [
                function.variable(function.constant(0, dtype, self.width))
                for dtype in (BOOL, *(each for arg in jump.args for each in (arg.dtype, INT64)))
            ]
            for target, jump in jumps.items()
        }
        arrivals, pending, again = self.arrivals, self.pending, function.label()
        self.arrivals, self.pending = {}, PendingFpChecks()
        function.go_on_at(again)
        active = staying.get()
        if is_counted:
            self.vecs[body.params[0]] = function.splat(index.get(), self.width)
            active &= self.vecs[body.params[0]] < self.vec(node.args[0])
        self.define(params, _read(carried))
        budget.set(budget.get() - function.count(active))
        function.jump_if(budget.get() < 0, self.stop, rarely=True)
        self.write_region(body, active)
        self.test_for_errors()
        goes_on = any_of([way for way, _ in self.arrivals[body]])
        _update(carried, goes_on, self.merge(self.arrivals[body]))
        for target, (taken, *variables) in left.items():
            for way, values in self.arrivals[target]:
                taken.set(taken.get() | way)
                _update(variables, way, values)
        staying.set(goes_on)
        index.set(index.get() + 1)
        if is_counted:
            goes_on &= function.splat(index.get(), self.width) < self.vec(node.args[0])
        function.jump_if(function.any(goes_on), again)

        self.arrivals, self.pending = arrivals, pending
        self.define(node.results, _read(carried) if is_counted else [])
        for target, (taken, *variables) in left.items():
            arrivals.setdefault(target, []).append((way := taken.get(), _read(variables)))
            mask &= ~way
        return mask

    def require(self, condition: Vec, mask: Vec) -> None:
        self.function.jump_if(self.function.any(mask & ~condition), self.stop, rarely=True)

    def compute(self, node: Node, mask: Vec) -> None:
        operands = [self.vec(arg) for arg in node.args]
        if node.name == "checked_add" and node.result in self.sums:
            (step,) = (arg for arg in node.args if arg not in self.sums)
            if max(-step.low, step.high) >= _LARGEST_STEP:
                self.require(_is_within(self.vec(step), _LARGEST_STEP), mask)
            self.vecs[node.result] = operands[0] + operands[1]
            return
        if mask is not self.everywhere and (node.can_fail or "errors" in node.attrs):
            harmless = node.op.harmless
            operands = [x if x.known is not None else mask.select(x, harmless) for x in operands]
        result = self.vecs[node.result] = self.function.apply(node, operands, lambda: self.stop)
        self.pending.record(node, operands, result)
        if node.name == "where" and not self.dates.keys().isdisjoint(node.args[1:]):
            now = self.vecs[self.loop.index]
            dates = (self.dates.get(arm, now) for arm in node.args[1:])
            self.dates[node.result] = operands[0].select(*dates)

    def reordered(self, place: Element, vec: Vec) -> Vec:
        """From the order of the iterations to that of memory, or back."""
        if self.plan.moving.get(place) != -1:
            return vec
        return self.function.shuffle(vec, vec, range(self.width - 1, -1, -1))

    def load(self, node: Node, mask: Vec) -> Vec:
        """Outside its mask, an index has not been checked."""
        function, place, dtype = self.function, self.plan.elements[node], node.result.dtype
        if place in self.known:
            return self.known[place]
        address, moves = self.loop.address(place, self.first), place in self.plan.moving
        is_whole = mask is self.everywhere or is_in_range(node)
        if is_whole:
            vec = function.load(address, dtype, self.width if moves else 1)
        elif moves and dtype.kind == "c":
            twice = function.shuffle(mask, mask, [lane // 2 for lane in range(2 * self.width)])
            both = function.load_where(
                address, twice, function.constant(0, real_dtype(dtype), twice.width)
            )
            real, imag = (function.shuffle(both, both, range(n, twice.width, 2)) for n in (0, 1))
            vec = real.with_imag(imag)
        elif moves:
            zeros = function.constant(0, _in_memory(dtype), self.width)
            vec = function.load_where(address, self.reordered(place, mask), zeros).astype(dtype)
        else:
            element = function.variable(function.constant(0, dtype))
            with function.when(function.any(mask)):
                element.set(function.load(address, dtype))
            vec = element.get()
        vec = self.reordered(place, function.splat(vec, self.width))
        if place in self.stored:
            where, what = self.stored[place]
            vec = where.select(what, vec)
        if is_whole:
            self.known[place] = vec
        return vec

    def store(self, place: Element, vec: Vec, mask: Vec) -> None:
        if mask is self.everywhere:
            self.known[place], self.stored[place] = vec, (mask, vec)
            return
        if place in self.known:
            self.known[place] = mask.select(vec, self.known[place])
        if place in self.stored:
            where, what = self.stored[place]
            vec, mask = (
                mask.select(vec, what),
                where if where is self.everywhere else where | mask,
            )
        self.stored[place] = mask, vec


def _in_memory(dtype: DType) -> DType:
    return np.dtype(np.uint8) if dtype == BOOL else dtype
