"""Writes a counted loop, and the short cuts that take many of its passes at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ....ir.graph import Node, Value
from ....ir.types import FLOAT64, INT64
from ....ops.lanes import Lane
from ....passes.loops.vectorize import independent_passes
from ....runtime import thread_count
from ..carried import Carried
from .vectorized import VectorPasses

if TYPE_CHECKING:
    from ..driver import Driver

_HEADING = ("release", "item", "checkpoint", "poll")


def _accumulators(loop: Node) -> dict[Value, Value]:
    """The carried floats that never become finite again, so that only the last needs a test."""
    assert loop.body
    if any(node.body for node in loop.body.nodes):
        return {}
    passed_on = loop.body.nodes[-1].args
    return {
        new: result
        for old, new, result in zip(loop.body.params[1:], passed_on, loop.results, strict=True)
        if new.node
        and "errors" in new.node.attrs
        and any(new.node.args[number] is old for number in new.node.op.propagates)
    }


class Passes:
    def __init__(self, driver: Driver, loop: Node) -> None:
        assert loop.body
        self.driver, self.function, self.loop, self.body = driver, driver.function, loop, loop.body
        self.header, self.count = self.function.label(), driver.scalar(loop.args[0])
        self.counter = self.function.variable(self.function.constant(0))
        self.carried = Carried(driver, self.body.params[1:])
        self.passed_on = self.body.nodes[-1].args

    def write(self, first: Lane, stop: Lane, initial: Sequence[Value]) -> None:
        driver, function, loop = self.driver, self.function, self.loop
        latch, done = function.label(), function.label()
        driver.targets[self.body] = latch, self.carried
        self.counter.set(first)
        self.carried.give(initial)
        if loop.attrs.get("defers_errors") and any("errors" in n.attrs for n in self.body.walk()):
            driver.deferred_sinks = function.variable(function.constant(0, FLOAT64))
            driver.accumulators = _accumulators(loop)
        independent = independent_passes(loop, driver.aliases)
        vectors = independent and VectorPasses(driver, loop, independent)
        function.go_on_at(self.header)
        if vectors:
            vectors.write(self.counter, self.carried)
        current = self.counter.get()
        function.jump_unless(current < stop, done)
        self.take(current)
        self.write_body()
        del driver.targets[self.body]
        function.start(latch)
        self.counter.set(function.emit(INT64, 1, f"add nuw nsw i64 {current.text}, 1"))
        function.jump(self.header)
        function.start(done)
        self.carried.take(loop.results)
        if driver.deferred_sinks:
            driver.pending.include(driver.deferred_sinks.get())
            for result in driver.accumulators.values():
                driver.pending.include(driver.scalar(result))
            driver.deferred_sinks = None

    def take(self, index: Lane) -> None:
        self.driver.values[self.body.params[0]] = index
        self.carried.take(self.body.params[1:])

    def write_body(self) -> None:
        """A short cut comes after the poll, so that each of its rounds is followed by one."""
        driver, nodes = self.driver, self.body.nodes
        heading = next(number for number, node in enumerate(nodes) if node.name not in _HEADING)
        could_share = driver.could_share
        with driver.scope():
            driver.write_nodes(nodes[:heading])
            if driver.may_launch and all(node.name != "poll" for node in nodes[heading:]):
                self.write_short_cut()
            driver.write_nodes(nodes[heading:])
        driver.could_share = could_share

    def write_short_cut(self) -> None:
        from ....passes.loops.interchange import repetition
        from ....passes.loops.parallelize import shared_passes
        from ....passes.loops.tiled_interchange import sweep

        driver = self.driver
        if repeated := not driver.nonfinite_expected and repetition(self.loop, driver.aliases):
            from . import interchanged

            interchanged.write_round(self, repeated)
            return
        if swept := sweep(self.loop, driver.aliases):
            from . import tiled

            tiled.write_round(self, swept)
            return
        may_share = driver.could_share and thread_count() > 1
        if shared := may_share and shared_passes(self.loop, driver.aliases, driver.graph):
            from .parallel import write_round

            write_round(self, shared)
            driver.could_share = False  # a third copy of an inner loop would seldom run

    def start_again(self) -> None:
        """Go back to the header, once a short cut has moved the counter on."""
        self.function.jump(self.header)
        self.function.start(self.function.label())
