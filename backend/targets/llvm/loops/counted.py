"""Writes a counted loop, with a place for its fast path."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ....ir.graph import Node, Value
from ....ir.types import FLOAT64, INT64
from ....ops.vec import Vec
from ....passes.loops import has_inner_loop, heading_length
from ..emitter import FunctionEmitter
from .vectorized import VectorLoop

FastPath = Callable[["CountedLoop"], None]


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


class CountedLoop:
    def __init__(
        self, emitter: FunctionEmitter, loop: Node, fast_path: FastPath | None = None
    ) -> None:
        assert loop.body
        self.fast_path = fast_path
        self.emitter, self.function, self.loop, self.body = (
            emitter,
            emitter.function,
            loop,
            loop.body,
        )
        self.header, self.count = self.function.label(), emitter.scalar(loop.args[0])
        self.counter = self.function.variable(self.function.constant(0))
        self.carried = emitter.carried(self.body.params[1:])
        self.passed_on = self.body.nodes[-1].args

    def write(self, first: Vec, stop: Vec, initial: Sequence[Value]) -> None:
        emitter, function, loop = self.emitter, self.function, self.loop
        latch, done = function.label(), function.label()
        emitter.targets[self.body] = latch, self.carried
        self.counter.set(first)
        self.carried.give(initial)
        if loop.attrs.get("defers_errors") and any("errors" in n.attrs for n in self.body.walk()):
            emitter.deferred_sinks = function.variable(function.constant(0, FLOAT64))
            emitter.accumulators = _accumulators(loop)
        # Around inner loops vectors double the code, which a copy that seldom runs would not repay.
        was_spare = emitter.is_spare
        emitter.is_spare |= bool(self.fast_path) and "parallel" in loop.attrs
        is_vectorized = "vectorize" in loop.attrs and not (
            emitter.is_spare and has_inner_loop(loop)
        )
        vectors = VectorLoop(emitter, loop, stop) if is_vectorized else None
        function.go_on_at(self.header)
        if vectors:
            vectors.write(self.counter, self.carried)
        current = self.counter.get()
        function.jump_unless(current < stop, done)
        self.take(current)
        self.write_body()
        emitter.is_spare = was_spare
        del emitter.targets[self.body]
        function.start(latch)
        self.counter.set(function.emit(INT64, 1, f"add nuw nsw i64 {current.text}, 1"))
        function.jump(self.header)
        function.start(done)
        self.carried.take(loop.results)
        if emitter.deferred_sinks:
            emitter.pending.include(emitter.deferred_sinks.get())
            for result in emitter.accumulators.values():
                emitter.pending.include(emitter.scalar(result))
            emitter.deferred_sinks = None

    def take(self, index: Vec) -> None:
        self.emitter.values[self.body.params[0]] = index
        self.carried.take(self.body.params[1:])

    def write_body(self) -> None:
        emitter, nodes, heading = self.emitter, self.body.nodes, heading_length(self.loop)
        with emitter.scope():
            emitter.write_nodes(nodes[:heading])
            if self.fast_path:
                self.fast_path(self)
            emitter.write_nodes(nodes[heading:])

    def start_again(self) -> None:
        """Go back to the header, once a fast path has moved the counter on."""
        self.function.jump(self.header)
        self.function.start(self.function.label())
