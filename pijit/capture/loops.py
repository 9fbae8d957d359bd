"""Loops. Each is traced until the state at its header covers that of every iteration."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from ..backend.ir.graph import TRUE, Node, Value, next_serial
from ..backend.ir.types import INDEX
from ..backend.ops import OPS
from . import callouts, generators
from .breaks import MAX_UNROLLED, SHORT_LOOP, Grown, Reason, Retrace, Unroll, Unsupported
from .context import OpenLoop
from .flow import Point
from .forks import alternatives, decided
from .iterators import Iterator
from .joins import Join
from .kinds import are_like_objects, kind_of, merged
from .python import live
from .python.fetches import is_unboxed
from .python.iteration import spent
from .python.reopening import reopened
from .regions import Label
from .state import State, site_of
from .symbols import Cursor, Generator, Key, List, Mutable, Object, Symbol, Variant, type_of, within

if TYPE_CHECKING:
    from .tracer import Tracer

_MOST_TRACES = 12  # of one loop's body
_MOST_UNROLLED_STEPS = 2000  # of a whole trace, with a loop over objects unrolled
_MOST_REPEATED_STEPS = 500  # for the items after the first, in a loop over data
# For each problem that unrolling may cure, the most iterations that it is tried on.
_UNROLLED_FOR = {Reason.NOT_CONSTANT: MAX_UNROLLED, Reason.UNSTABLE: SHORT_LOOP}


class LoopTracer:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.uncounted: set[Symbol] = set()  # generators and cursors whose end only a run can tell
        self.joins: dict[Hashable, Join] = {}  # of the loops inside the outermost open one
        self.is_survey = self.has_unsettled = False  # of the outermost open one's present trace
        self.is_learning = False  # it is the first, or the last one has shown new kinds

    def consider_unrolling(self, problem: Unsupported) -> None:
        limit = _UNROLLED_FOR.get(problem.reason, 0)
        counts = (SHORT_LOOP if loop.generator else loop.count for loop in self.tracer.open_loops)
        if any(count <= limit for count in counts):
            raise Unroll(limit)

    def trace(self, header: Point, state: State) -> None:
        tracer = self.tracer
        undo = tracer.attempt()
        try:
            if state.frame.instruction.starts_with("FOR_ITER"):
                self.trace_for(header, state.copy())
            else:
                self.native(header, state, None, math.inf)
        except Unsupported as problem:
            undo()
            tracer.give_up(state, problem)
        except Grown as news:
            container = news.container
            is_first = container in state.heap and not tracer.loops_since(container)
            if not is_first or Key.OBJECT in state.heap[container]:
                raise
            undo()
            self.trace(header, self.with_live(state, container))

    def with_live(self, state: State, container: Mutable) -> State:
        """Then only this loop has to be traced again."""
        try:
            with self.tracer.running(state):
                live.become(self.tracer, container)
        except Unsupported:
            raise Retrace from None
        return self.tracer.state

    def trace_each_form(self, header: Point, state: State, sequence: Variant) -> None:
        """Of a loop over one of several lists. The forms meet again where it ends."""
        tracer, target = self.tracer, state.frame.instruction.target
        assert target is not None
        end = tracer.activation.structure.step(header, target)
        choices = alternatives(tracer.builder, sequence)
        if following := tracer.enclose(
            [] if end in tracer.activation.labels else [end],
            lambda: tracer.choose(
                choices, lambda c: self.trace(header, decided(state, sequence, c))
            ),
        ):
            tracer.follow(*following)

    def trace_for(self, header: Point, state: State) -> None:
        tracer = self.tracer
        top = state.frame.stack[-1]
        held = state.held(top, Key.WHOLE) if isinstance(top, Cursor) else top
        if (isinstance(held, Iterator) or held is top) and (sequence := _undecided_sequence(held)):
            return self.trace_each_form(header, state, sequence)
        with tracer.running(state):
            top = state.frame.stack[-1] = self.top()
            held = state.held(top, Key.WHOLE) if isinstance(top, Cursor) else top
            is_static = isinstance(held, Iterator) and held.is_static(tracer)
            counted = top if isinstance(top, Iterator) and top.is_counted(tracer) else None
            count = counted.remaining(tracer).known if counted else None
        if is_static or count == 0:
            return self.unrolled(header, state)
        if count is None:  # a generator is taken to be short, until it shows otherwise
            count = SHORT_LOOP if isinstance(top, Cursor | Generator) else math.inf
        undo = tracer.attempt()
        try:
            return self.native(header, state, counted, count)
        except (Unroll, Unsupported) as problem:
            if count > (problem.limit if isinstance(problem, Unroll) else MAX_UNROLLED):
                raise
            if isinstance(problem, Unsupported) and problem.reason is Reason.TOO_LARGE:
                raise
            undo()
        try:
            return self.unrolled(header, state)
        except _Endless:
            undo()
        return self.native(header, state, counted, math.inf)

    def unrolled(self, header: Point, state: State) -> None:
        tracer, top = self.tracer, state.frame.stack[-1]
        is_bounded = isinstance(top, Iterator) and top.is_static(tracer)

        def one_iteration(state: State, label: Label) -> None:
            with tracer.naming(header, label):
                tracer.follow(header, state, in_loop=True)

        following: State | None = state
        self.uncounted.discard(top)
        start, natives = tracer.instruction_count, tracer.traced_loops
        for number in range(2 * MAX_UNROLLED):
            if not following:
                return
            if number and isinstance(top, Iterator) and is_bounded:
                with tracer.running(state):
                    left = (top.remaining(tracer).known or 0) - number
                each = (tracer.instruction_count - start) // number
                self.limit_unrolling(top, each * left, tracer.traced_loops > natives)
            if top in self.uncounted and not is_bounded:
                break
            following = tracer.block(functools.partial(one_iteration, following))
        raise _Endless(Reason.ITERATION, "a list that keeps growing")

    def limit_unrolling(self, iterator: Iterator, rest: int, has_loops: bool) -> None:
        """Make live a list whose other items would take this many instructions, if one loop can
        serve them all. Constants gain little for a body that has loops of its own."""
        tracer = self.tracer
        for part in within(iterator):
            if not (type_of(part) is list and (items := tracer.parts(part))):
                continue
            is_wanted = has_loops and rest > _MOST_REPEATED_STEPS
            is_wanted = is_wanted and is_unboxed(functools.reduce(merged, map(kind_of, items)))
            if isinstance(part, Object) and tracer.instruction_count + rest > _MOST_UNROLLED_STEPS:
                is_wanted |= are_like_objects(part.example)
            holder = tracer.holder(part) if is_wanted else None
            if holder and holder.site and not tracer.inputs.history.grows(holder.site):
                raise tracer.outside.make_live(holder)

    def top(self) -> Symbol:
        """The iterator on top of the stack. Any but a virtual one is asked by a call-out."""
        frame = self.tracer.frame
        symbol = self.tracer.inputs.classified(frame.stack[frame.iterator_position])
        if isinstance(symbol, Variant):
            raise self.tracer.undecided(symbol)
        if isinstance(symbol, Iterator | Cursor | Generator):
            return symbol
        try:
            return reopened(self.tracer, symbol)
        except Unsupported:
            if frame.instruction.starts_with("FOR_ITER") and callouts.are_allowed(self.tracer):
                return symbol
            raise

    def advance(self, point: Point, state: State) -> tuple[Point, State] | None:
        """FOR_ITER. Inside a counted loop there is an item; an unrolled loop knows if there is."""
        tracer = self.tracer
        structure, target = tracer.activation.structure, state.frame.instruction.target
        assert target is not None
        with tracer.running(state):
            top = self.top()
            iterator = tracer.whole(top) if isinstance(top, Cursor) else top
            if isinstance(iterator, Iterator):
                if sequence := _undecided_sequence(iterator):
                    raise tracer.undecided(sequence)
                if (
                    isinstance(top, Cursor)
                    and iterator.is_static(tracer)
                    and tracer.loops_since(top)
                ):
                    raise Unsupported(Reason.NOT_CONSTANT, "an iterator's place in a list")
                has_item: Value = TRUE
                if not iterator.has_item:
                    remaining = iterator.remaining(tracer)
                    has_item = tracer.builder.test("greater", remaining, 0)
                    self.note_source(state, remaining)
        if isinstance(top, Generator):
            return generators.resume(tracer, point, state, top)
        if not isinstance(iterator, Iterator):
            callouts.ask_for_item(tracer, point, state, top)
            return None
        exhausted = state.copy().without_item()
        if isinstance(top, Cursor):
            exhausted.hold(top, Key.WHOLE, spent(exhausted, iterator))

        def with_item() -> tuple[Point, State] | None:
            try:
                with tracer.running(state):
                    item, following = iterator.item(tracer), iterator.advanced(tracer, 1)
            except Unsupported as problem:
                tracer.give_up(state, problem)
                return None
            after = tracer.state
            if isinstance(top, Cursor):
                after.hold(top, Key.WHOLE, following)
            else:
                after.frame.stack[after.frame.iterator_position] = following
            return structure.step(point, point.at + 1), after.with_item(item)

        def go_on() -> None:
            if following := with_item():
                tracer.follow(*following)

        if has_item.known is not None:
            return with_item() if has_item.known else (structure.step(point, target), exhausted)
        self.uncounted.add(top)
        tracer.branch(has_item, go_on, lambda: tracer.go(point, target, exhausted))
        return None

    def note_source(self, state: State, remaining: Value) -> None:
        """A generator that draws on many items is unrolled only where there is no other way."""
        if remaining.high > MAX_UNROLLED:
            running = [frame.generator for frame in state.frames if frame.generator]
            for loop in self.tracer.open_loops:
                loop.count = math.inf if loop.generator in running else loop.count

    def native(self, header: Point, state: State, iterator: Iterator | None, count: float) -> None:
        """A counted loop over an iterator, or else a `while` loop, and then the code after it."""
        self.tracer.traced_loops += 1
        trace = functools.partial(self.emit_loop, header, iterator, count)
        if after := self.tracer.publisher.loop(state, trace):
            self.tracer.go(header, after.frame.index, after)

    def emit_loop(
        self, header: Point, iterator: Iterator | None, count: float, state: State
    ) -> State | None:
        """Gives the state at the end of a counted loop."""
        tracer, builder, flow = self.tracer, self.tracer.builder, state.frame.flow
        tracer.state = state
        counts = [iterator.remaining(tracer)] if iterator else []
        if count > SHORT_LOOP:
            state = self.with_live_histories(state, header)
        start = _without_top(state) if iterator else state
        loop = OpenLoop(next_serial(), count, builder.node_count)
        if count == SHORT_LOOP and not iterator:
            loop.generator = state.frame.stack[-1]
        join = Join(tracer.outside, start, loop.mark, is_loop=True)
        join.loosen(flow.assigned_in(header.at))
        if iterator and iterator.counts and (slot := flow.variable_of(header.at)) is not None:
            join.expect_integer(slot)
        if not iterator and state.frame.instruction.starts_with("FOR_ITER"):
            self.expect_step(join, state)
        if not tracer.open_loops:
            self.joins.clear()
        elif earlier := self.joins.get((site_of(state.frames), header)):
            join.learn_from(earlier)
        label = self.settled(join, lambda: self.body(header, join, iterator, counts, loop), counts)
        self.joins[site_of(state.frames), header] = join
        tracer.pass_operands(label, join)
        initial = join.operands(builder, start)
        if not iterator:
            builder.append(Node(OPS["while"], initial, body=label.region))
            return None
        after, results = join.instantiate()
        builder.append(Node(OPS["for"], counts + initial, results, body=label.region))
        target = state.frame.instruction.target
        assert target is not None
        tracer.checkpoint(after.at(target))
        return live.with_lists_united(tracer, after, results)

    def expect_step(self, join: Join, state: State) -> None:
        """Of an iterator that the loop carries, which saves a trace if nothing else changes."""
        tracer, top = self.tracer, state.frame.stack[-1]
        held = state.held(top, Key.WHOLE) if isinstance(top, Cursor) else top
        if isinstance(held, Iterator) and not held.is_static(tracer):
            with tracer.running(state):
                if isinstance(top, Cursor):
                    tracer.state.hold(top, Key.WHOLE, held.advanced(tracer, 1))
                else:
                    tracer.frame.stack[-1] = held.advanced(tracer, 1)
            join.widen(tracer.state)

    def settled(self, join: Join, trace_body: Callable[[], Label], counts: list[Value]) -> Label:
        """Trace a body until its pattern covers every iteration. The first trace of a nest is
        hardly ever kept, so it is a *survey*, which traces the counted loops inside only once."""
        is_outermost, undo = not self.tracer.open_loops, self.tracer.attempt()
        kinds = self.tracer.inputs.history.kinds
        for number in range(_MOST_TRACES):
            if is_outermost:
                self.is_survey, self.has_unsettled = number == 0, False
                self.is_learning |= self.is_survey
                label, self.is_learning = kinds.trace_loop(trace_body)
                self.has_unsettled |= self.is_learning
            else:
                label = trace_body()
            has_widened = sum(join.widen(arrival) for _, arrival in label.arrivals)
            if has_widened and counts and self.is_survey and not (is_outermost or join.has_skipped):
                self.has_unsettled = True
                return label
            if not (has_widened or (is_outermost and self.has_unsettled)):
                if is_outermost:
                    kinds.keep_loop()
                return label
            undo()
        raise Unsupported(Reason.UNSTABLE)

    def with_live_histories(self, state: State, header: Point) -> State:
        """Make live the lists that a loop is seen to append to, which saves a trace of it all."""
        tracer, frame = self.tracer, state.frame
        with tracer.running(state):
            for slot in frame.flow.appended_in(header.at) - frame.flow.assigned_in(header.at):
                held = frame.slots[slot]
                if isinstance(held, List) and not any(
                    isinstance(x, Mutable) for x in tracer.parts(held) or ()
                ):
                    with contextlib.suppress(Unsupported):
                        live.become(tracer, held)
        return tracer.state

    def body(
        self,
        header: Point,
        join: Join,
        iterator: Iterator | None,
        counts: list[Value],
        loop: OpenLoop,
    ) -> Label:
        tracer, label = self.tracer, Label(names=join.names)
        state, label.region.params = join.instantiate()
        tracer.open_loops.append(loop)
        try:
            with tracer.opened(label), tracer.naming(header, label):
                if iterator:
                    index = Value(INDEX)
                    index.low, index.high = 0, max(counts[0].high - 1, 0)
                    label.region.params.insert(0, index)
                    state.frame.stack.append(iterator.advanced(tracer, index, has_item=True))
                tracer.checkpoint(state)
                tracer.builder.effect("poll", [tracer.entry])
                state = live.with_lists_united(tracer, state, label.region.params)
                tracer.follow(header, state, in_loop=True)
        finally:
            tracer.open_loops.pop()
        tracer.build_shared(label, loop.mark)
        if iterator:
            label.arrivals = [(jump, _without_top(arrival)) for jump, arrival in label.arrivals]
        return label


class _Endless(Unsupported):
    """Unrolling has come to no end."""


def _undecided_sequence(iterator: Symbol) -> Variant | None:
    if isinstance(iterator, Variant):
        return iterator
    parts = iterator.inner or iterator.parts[:1] if isinstance(iterator, Iterator) else ()
    return next(filter(None, map(_undecided_sequence, parts)), None)


def _without_top(state: State) -> State:
    state = state.copy()
    state.frame.stack.pop()
    return state
