"""Loops. Each is traced until the state at its header covers that of every pass."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

from ..backend.ir.graph import Node, Value, next_serial
from ..backend.ir.types import INDEX
from ..backend.ops import OPS
from .breaks import MAX_UNROLLED, Reason, Unsupported
from .flow import Point
from .iteration import Iterator, as_iterator
from .joins import Join
from .regions import Label
from .state import State

if TYPE_CHECKING:
    from .tracer import Tracer


# For each problem that unrolling may cure, the most passes that it is tried on.
_UNROLLED_FOR = {Reason.NOT_CONSTANT: MAX_UNROLLED, Reason.UNSTABLE: 16}


class _Unroll(Exception):
    """The innermost open loop that has no more passes than this is to be unrolled."""

    def __init__(self, limit: int) -> None:
        self.limit = limit


class LoopTracer:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.counts: list[float] = []  # the passes of the open `for` loops; infinite if unknown

    def consider_unrolling(self, problem: Unsupported) -> None:
        limit = _UNROLLED_FOR.get(problem.reason, 0)
        if any(count <= limit for count in self.counts):
            raise _Unroll(limit)

    def trace(self, header: Point, state: State) -> None:
        tracer = self.tracer
        undo = tracer.attempt()
        try:
            if state.frame.instruction.starts_with("FOR_ITER"):
                self.trace_for(header, state.copy())
            else:
                self.native(header, state, None)
        except Unsupported as problem:
            undo()
            self.consider_unrolling(problem)
            tracer.leave(state, problem)

    def trace_for(self, header: Point, state: State) -> None:
        tracer = self.tracer
        iterator = state.frame.stack[-1] = as_iterator(tracer, state)
        count = iterator.remaining(tracer).known
        if count == 0 or iterator.is_static:
            return self.unrolled(header, state)
        undo = tracer.attempt()
        self.counts.append(math.inf if count is None else count)
        try:
            return self.native(header, state, iterator)
        except (_Unroll, Unsupported) as problem:
            if self.counts[-1] > (problem.limit if isinstance(problem, _Unroll) else MAX_UNROLLED):
                raise
            undo()
        finally:
            self.counts.pop()
        return self.unrolled(header, state)

    def unrolled(self, header: Point, state: State) -> None:
        tracer = self.tracer

        def one_pass(state: State, label: Label) -> None:
            with tracer.naming(header, label):
                tracer.follow(header, state, in_loop=True)

        following: State | None = state
        while following:
            following = tracer.block(functools.partial(one_pass, following))

    def advance(self, point: Point, state: State) -> tuple[Point, State] | None:
        """FOR_ITER. Inside a native loop there is an item; an unrolled loop knows if there is."""
        tracer, state = self.tracer, state.copy()
        structure, target = tracer.activation.structure, state.frame.instruction.target
        assert target is not None
        try:
            iterator = as_iterator(tracer, state)
        except Unsupported as problem:
            tracer.leave(state, problem)
            return None
        tracer.state = exhausted = state.copy()
        exhausted.frame.stack.pop()

        def with_item() -> tuple[Point, State]:
            state.frame.stack[-1:] = iterator.advanced(tracer, 1), iterator.item(tracer)
            return structure.step(point, point.at + 1), state

        if iterator.has_item:
            return with_item()
        has_item = tracer.builder.test("greater", iterator.remaining(tracer), 0)
        if has_item.known is not None:
            return with_item() if has_item.known else (structure.step(point, target), exhausted)
        tracer.branch(
            has_item,
            lambda: tracer.follow(*with_item()),
            lambda: tracer.go(point, target, exhausted),
        )
        return None

    def native(self, header: Point, state: State, iterator: Iterator | None) -> None:
        tracer, builder, flow = self.tracer, self.tracer.builder, state.frame.flow
        counts = [iterator.remaining(tracer)] if iterator else []
        start = _without_top(state) if iterator else state
        join = Join(tracer.inputs, start, next_serial(), is_loop=True)
        join.loosen(flow.assigned_in(header.at))
        undo, sizes = tracer.attempt(), (builder.node_count, tracer.instruction_count)
        while True:
            label = self.body(header, join, iterator, counts)
            if not sum(join.widen(arrival) for _, arrival in label.arrivals):
                break
            undo()
            builder.node_count, tracer.instruction_count = sizes
        tracer.pass_operands(label, join)
        initial = join.operands(builder, start)
        if not iterator:
            builder.append(Node(OPS["while"], initial, body=label.region))
            return
        after, results = join.instantiate()
        builder.append(Node(OPS["for"], counts + initial, results, body=label.region))
        target = state.frame.instruction.target
        assert target is not None
        tracer.checkpoint(after.at(target))
        tracer.go(header, target, after)

    def body(
        self, header: Point, join: Join, iterator: Iterator | None, counts: list[Value]
    ) -> Label:
        tracer, label = self.tracer, Label()
        state, label.region.params = join.instantiate()
        tracer.loop_depth += 1
        try:
            with tracer.opened(label), tracer.naming(header, label):
                if iterator:
                    index = Value(INDEX)
                    index.low, index.high = 0, max(counts[0].high - 1, 0)
                    label.region.params.insert(0, index)
                    state.frame.stack.append(iterator.advanced(tracer, index, has_item=True))
                tracer.checkpoint(state)
                tracer.builder.effect("poll", [tracer.poll_input])
                tracer.follow(header, state, in_loop=True)
        finally:
            tracer.loop_depth -= 1
        if iterator:
            label.arrivals = [(jump, _without_top(arrival)) for jump, arrival in label.arrivals]
        return label


def _without_top(state: State) -> State:
    state = state.copy()
    state.frame.stack.pop()
    return state
