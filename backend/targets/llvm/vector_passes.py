"""Runs several passes of a scalar loop at once, as a short cut in front of the loop itself.

Every check of all those passes comes before any of their stores. If one fails, nothing has
happened, and the scalar loop takes the next pass with its own checkpoints.
"""

from __future__ import annotations

import itertools
import operator
from typing import TYPE_CHECKING

from ...exits import SCALAR_WORK
from ...ir.graph import MAX_SIZE, Node, Value
from ...ir.types import BOOL, real_dtype
from ...loops.errors import Watch
from ...loops.independence import IndependentPasses, Place
from ...ops.lanes import Lane
from . import engine
from .carried import Carried
from .code import Variable
from .probes import fail_on_error
from .sums import across_lanes

if TYPE_CHECKING:
    from .driver import Driver

_STRETCH = 2**16  # passes; a scalar one then polls
_SHORT_BODY = 12
_LARGEST_STEP = 2**61 // _STRETCH  # no partial sum of a stretch overflows


def _is_within(lane: Lane, limit: int) -> Lane:
    return (lane + limit & -2 * limit).eq(0)


class VectorPasses:
    def __init__(self, driver: Driver, loop: Node, found: IndependentPasses) -> None:
        assert loop.body
        self.driver, self.function, self.found = driver, driver.function, found
        self.index, self.count = loop.body.params[0], driver.scalar(loop.args[0])
        self.passed_on = loop.body.nodes[-1].args
        widest = max(real_dtype(array.dtype).itemsize for array, _ in found.places.values())
        registers = 2 if len(found.nodes) < _SHORT_BODY else 1
        self.width = min(registers * engine.vector_bytes() // widest, 8)
        self.is_safe = self.function.constant(True, BOOL)
        if found.apart and loop.args[0].high > MAX_SIZE:
            self.is_safe = self.count <= MAX_SIZE  # or else the extents might wrap round
        for pair in found.apart:
            (low, high), (other_low, other_high) = map(self.extent, pair)
            self.is_safe &= (high <= other_low) | (other_high <= low)

    def address(self, place: Place, index: Lane) -> Lane:
        indices = [self.driver.evaluate(form, {self.index: index}) for form in place[1]]
        return self.driver.array(place[0]).address(self.function, indices)

    def extent(self, place: Place) -> tuple[Lane, Lane]:
        first = self.address(place, self.function.constant(0))
        length = self.count if place in self.found.moving else 1
        return first, self.function.offset(first, length, place[0].dtype.itemsize)

    def write(self, counter: Variable, values: Carried) -> None:
        carried = [variable for (variable,) in values.variables]
        function, width, start = self.function, self.width, counter.get()
        again, stop, done = function.label(), function.label(), function.label()
        is_sum = [value.node in self.found.sums for value in self.passed_on]
        is_safe = self.is_safe & (self.count - start >= width)
        for total in itertools.compress(carried, is_sum):
            is_safe &= _is_within(total.get(), 2**62)
        function.jump_unless(is_safe, done)
        last = (self.count - start > _STRETCH).select(start + _STRETCH, self.count) - width
        firsts = [
            v.get().like(0) if sums else v.get() for v, sums in zip(carried, is_sum, strict=True)
        ]
        latest = [function.variable(function.splat(first, width)) for first in firsts]
        function.go_on_at(again)
        results = self.write_passes(counter.get(), stop)
        for variable, lane, sums in zip(latest, results, is_sum, strict=True):
            variable.set(variable.get() + lane if sums else lane)
        counter.set(counter.get() + width)
        function.jump_if(counter.get() <= last, again)
        function.go_on_at(stop)
        for variable, vector, sums in zip(carried, latest, is_sum, strict=True):
            if sums:
                added = across_lanes(function, vector.get(), operator.add, ordered=False)
                variable.set(variable.get() + added)
            else:
                variable.set(function.extract(vector.get(), width - 1))
        for mark in values.marks.values():
            mark.set(mark.get() | (counter.get() > start))
        self.driver.fuel.spend((counter.get() - start) * (SCALAR_WORK * len(self.found.nodes)))
        function.go_on_at(done)

    def write_passes(self, first: Lane, stop: str) -> list[Lane]:
        function, width, watch = self.function, self.width, Watch()
        offsets = function.gather([function.constant(lane) for lane in range(width)])
        lanes = {self.index: function.splat(first, width) + offsets}
        stored: dict[Place, Lane] = {}

        def lane(value: Value) -> Lane:
            return (
                lanes[value] if value in lanes else function.splat(self.driver.scalar(value), width)
            )

        for node in self.found.nodes:
            if node.name == "check":
                function.jump_if(function.any(~lane(node.args[0])), stop, rarely=True)
            elif node in self.found.sums:
                step = lanes[node.result] = lane(node.args[1])
                if max(-node.args[1].low, node.args[1].high) >= _LARGEST_STEP:
                    function.jump_if(
                        function.any(~_is_within(step, _LARGEST_STEP)), stop, rarely=True
                    )
            elif node.name == "store":
                stored[self.found.places[node]] = lane(node.args[1])
            elif node.name == "load":
                place = self.found.places[node]
                lanes[node.result] = stored[place] if place in stored else self.load(place, first)
            else:
                operands = [lane(arg) for arg in node.args]
                lanes[node.result] = function.apply(node, operands, lambda: stop)
                watch.record(node, operands, lanes[node.result])
        fail_on_error(function, watch, self.driver.careful, lambda cause: stop)
        for place, value in stored.items():
            function.store(self.address(place, first), value)
        return [lane(value) for value in self.passed_on]

    def load(self, place: Place, first: Lane) -> Lane:
        width = self.width if place in self.found.moving else 1
        loaded = self.function.load(self.address(place, first), place[0].dtype, width)
        return self.function.splat(loaded, self.width)
