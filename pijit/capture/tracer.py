"""Walks bytecode symbolically, and turns its control flow into nested regions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

from ..backend.exits import Cause
from ..backend.ir.builder import AlwaysFails, Builder
from ..backend.ir.graph import Node, Origin, Region, Value, make, next_serial
from ..backend.ir.types import OBJECT
from . import opcodes
from .breaks import MAX_NESTING, MAX_NODES, Break, Reason, Unsupported
from .calls import Inlined, globals_of
from .context import Context
from .flow import Point
from .forks import alternatives, first_undecided, narrowed
from .inputs import Inputs
from .joins import Join
from .loops import LoopTracer
from .regions import Activation, Label
from .snapshots import SnapshotWriter
from .state import State
from .symbols import List, Symbol

Action = Callable[[], None]  # traces code up to the end of the current region
_REGARDLESS_OF_FORM = (Reason.CALL, Reason.FORMATTING, Reason.TOO_LARGE)


class Tracer(Context):
    def __init__(
        self, state: State, inputs: Inputs, exact: bool, refuted: frozenset[Cause]
    ) -> None:
        super().__init__(state, inputs, exact, refuted)
        self.activations = [Activation(state.frame.flow.structure(state.frame.index))]
        self.open_labels: list[Label] = []
        self.loops = LoopTracer(self)
        self.poll_input = Value(OBJECT)
        self.nesting = self.instruction_count = 0

    @property
    def activation(self) -> Activation:
        return self.activations[-1]

    def trace(self) -> Region:
        self.checkpoint(self.state)
        try:
            self.follow(self.activation.structure.entry, self.state.copy())
        finally:
            del self.loops  # a cycle would keep the user's objects alive until the next collection
        return self.builder.region

    # Points

    def follow(self, point: Point, state: State, in_loop: bool = False) -> None:
        """Trace from a point to the end of the region. `in_loop`: its own loop is already open."""
        structure, labels = self.activation.structure, self.activation.labels
        following: tuple[Point, State] | None = point, state
        while following:
            point, state = following
            state.at(point.at)
            if point in labels and not in_loop:
                return self.jump(labels[point], state)
            if point in structure.headers and not in_loop:
                followers = structure.after_loop.get(point, [])
                following = self.enclose(
                    followers, functools.partial(self.loops.trace, point, state)
                )
            elif followers := structure.after_branch.get(point, []):
                following = self.enclose(followers, functools.partial(self.run_from, point, state))
            else:
                following = self.step(point, state)
            in_loop = False
        return None

    def run_from(self, point: Point, state: State) -> None:
        if following := self.step(point, state):
            self.follow(*following)

    def go(self, point: Point, index: int, state: State) -> None:
        self.follow(self.activation.structure.step(point, index), state)

    def enclose(self, followers: Sequence[Point], action: Action) -> tuple[Point, State] | None:
        """Trace code inside a block for each point that it may jump ahead to, and each of those
        points after its block. Gives the last of them, untraced, if it is reached."""
        if not followers:
            action()
            return None

        def body(label: Label) -> None:
            with self.naming(followers[-1], label):
                if following := self.enclose(followers[:-1], action):
                    self.follow(*following)

        state = self.block(body)
        return (followers[-1], state) if state else None

    @contextlib.contextmanager
    def naming(self, point: Point, label: Label) -> Iterator[None]:
        labels = self.activation.labels
        labels[point] = label
        try:
            yield
        finally:
            del labels[point]

    # Regions

    @contextlib.contextmanager
    def opened(self, label: Label) -> Iterator[None]:
        self.open_labels.append(label)
        self.nesting += 1
        try:
            with self.builder.inside(label.region):
                yield
        finally:
            self.nesting -= 1
            self.open_labels.pop()

    def attempt(self) -> Action:
        """Gives a way to take back all that is traced from here on."""
        mark, counts = self.builder.mark(), [len(label.arrivals) for label in self.open_labels]

        def undo() -> None:
            self.builder.rewind(mark)
            for label, count in zip(self.open_labels, counts, strict=True):
                del label.arrivals[count:]

        return undo

    def jump(self, label: Label, state: State) -> None:
        node = self.builder.effect("jump", [])
        node.target = label.region
        label.arrivals.append((node, state))

    def block(self, body: Callable[[Label], None]) -> State | None:
        """Trace code that may jump to its own end, and give the state there."""
        label, mark, checkpoints = Label(), next_serial(), self.checkpoint_count
        with self.opened(label):
            body(label)
        nodes = label.region.nodes
        if not label.arrivals:
            self.builder.splice(nodes)
            return None
        if [jump for jump, _ in label.arrivals] == nodes[-1:]:
            self.builder.splice(nodes[:-1])
            return label.arrivals[0][1]
        join = self.join_arrivals(label, mark)
        self.pass_operands(label, join)
        state, results = join.instantiate()
        for result, *passed in zip(
            results, *(jump.args for jump, _ in label.arrivals), strict=True
        ):
            if not result.is_array:
                result.low, result.high = min(v.low for v in passed), max(v.high for v in passed)
        self.builder.append(Node(make("block").op, [], results, body=label.region))
        if self.checkpoint_count != checkpoints:
            self.checkpoint(state)
        return state

    def join_arrivals(self, label: Label, mark: int) -> Join:
        join = Join(self.inputs, label.arrivals[0][1], mark, is_loop=False)
        try:
            for _, state in label.arrivals[1:]:
                join.widen(state)
        except Unsupported as problem:
            for jump, state in label.arrivals[1:]:
                region = label.region_ending_in(jump)
                region.nodes.pop()
                self.leave(state, problem, Builder(region))
            del label.arrivals[1:]
            return Join(self.inputs, label.arrivals[0][1], mark, is_loop=False)
        return join

    def pass_operands(self, label: Label, join: Join) -> None:
        for jump, state in label.arrivals:
            region = label.region_ending_in(jump)
            region.nodes.pop()
            jump.args = join.operands(Builder(region), state)
            region.nodes.append(jump)

    def branch(self, condition: Value, then: Action, otherwise: Action) -> None:
        """The arm that goes on nearest by stays in this region, where it can fuse."""
        if condition.known is not None:
            return then() if condition.known else otherwise()
        arms = [Label(), Label()]
        for arm, action in zip(arms, (then, otherwise), strict=True):
            with self.opened(arm):
                action()
        depths = {label.region: depth for depth, label in enumerate(self.open_labels)}
        first, second = (depths.get(arm.region.nodes[-1].target or arm.region, -1) for arm in arms)
        if first > second:
            condition, arms = self.builder.test("logical_not", condition), arms[::-1]
        self.builder.effect("if", [condition]).body = arms[0].region
        return self.builder.splice(arms[1].region.nodes)

    # Instructions

    def step(self, point: Point, state: State) -> tuple[Point, State] | None:
        """Run one instruction. Gives what comes next, or None if the region has ended."""
        instruction, structure = state.frame.instruction, self.activation.structure
        if instruction.starts_with("FOR_ITER"):
            return self.loops.advance(point, state)
        try:
            outcome = self.execute(state)
        except Unsupported as problem:
            return self.fork_or_leave(point, state, problem)
        after = self.state
        if isinstance(outcome, opcodes.Return):
            self.give_back(after, outcome.value)
            return None
        if isinstance(outcome, opcodes.Jump):
            assert instruction.target is not None
            if outcome.condition.known:
                return structure.step(point, instruction.target), outcome.state(after)
            if outcome.condition.known is None:
                taken = functools.partial(self.go, point, instruction.target, outcome.state(after))
                self.branch(outcome.condition, taken, lambda: self.go(point, point.at + 1, after))
                return None
        elif isinstance(outcome, Inlined):
            if not (returned := self.block(functools.partial(self.inline, after, outcome))):
                return None
            after = returned
        elif self.had_effect:
            self.checkpoint(after.at(point.at + 1))
        return structure.step(point, point.at + 1), after

    def execute(self, state: State) -> opcodes.Outcome:
        """Run the instruction's steps on a copy of the state, or else leave no trace of it."""
        self.before, self.state, self.consumed, self.had_effect = state, state.copy(), [], False
        frame, mark, outcome = state.frame, self.builder.mark(), None
        self.instruction_count += 1
        code, names = frame.flow.code, globals_of(frame.function)
        self.builder.origin = Origin(
            code.co_filename, frame.instruction.line, code.co_name, names, self.instruction_count
        )
        try:
            size = max(self.builder.node_count, self.instruction_count // 16)
            if size > MAX_NODES:
                raise Unsupported(Reason.TOO_LARGE, f"{MAX_NODES} nodes")
            if self.nesting > MAX_NESTING:
                raise Unsupported(Reason.TOO_LARGE, f"{MAX_NESTING} nested regions")
            for name, argument in frame.instruction.steps:
                outcome = opcodes.run(self, name, argument)
        except (Unsupported, AlwaysFails) as problem:
            self.builder.rewind(mark)
            if isinstance(problem, AlwaysFails):
                raise Unsupported(
                    Reason.RAISES, "an index, a shape or a value is out of range"
                ) from None
            raise
        return outcome

    def fork_or_leave(
        self, point: Point, state: State, problem: Unsupported
    ) -> tuple[Point, State] | None:
        """An operand that may have several forms is the first suspect: try each form apart."""
        undecided = first_undecided(
            [self.state.heap[s] if isinstance(s, List) else s for s in self.consumed]
        )
        if undecided is None or problem.reason in _REGARDLESS_OF_FORM:
            self.loops.consider_unrolling(problem)
            self.leave(state, problem)
            return None
        choices = alternatives(self.builder, undecided)
        if len(state.frame.flow.successors(point.at)) != 1:
            self.choose(
                choices, lambda c: self.run_from(point, narrowed(state, undecided, c, True))
            )
            return None

        def body(label: Label) -> None:
            def run(choice: Symbol) -> None:
                if following := self.step(point, narrowed(state, undecided, choice, False)):
                    self.jump(label, following[1].at(point.at + 1))

            self.choose(choices, run)

        after = self.block(body)
        return (self.activation.structure.step(point, point.at + 1), after) if after else None

    def choose(
        self, choices: Sequence[tuple[Value, Symbol]], run: Callable[[Symbol], None]
    ) -> None:
        (condition, choice), *rest = choices
        if not rest:
            return run(choice)
        return self.branch(condition, lambda: run(choice), lambda: self.choose(rest, run))

    # Calls and exits

    def inline(self, caller: State, call: Inlined, label: Label) -> None:
        structure = call.frame.flow.structure(0)
        self.activations.append(Activation(structure, label))
        try:
            self.follow(structure.entry, State(caller.frames, call.frame, caller.heap))
        finally:
            self.activations.pop()

    def give_back(self, state: State, result: Symbol) -> None:
        if label := self.activation.returns:
            caller = State(state.callers[:-1], state.callers[-1].copy(), state.heap)
            caller.frame.stack.append(result)
            return self.jump(label, caller.at(caller.frame.index + 1))
        writer = SnapshotWriter(self.builder, state)
        self.snapshots.append(writer.of_result(result))
        self.builder.effect("exit", writer.operands, number=len(self.snapshots) - 1)
        return None

    def leave(self, state: State, problem: Unsupported, builder: Builder | None = None) -> None:
        """End the region with a graph break."""
        builder, frame = builder or self.builder, state.frame
        writer = SnapshotWriter(builder, state)
        snapshot = writer.of_state(keeps_dead_arrays=True)
        if not frame.flow.leads_to_raise(frame.index):
            snapshot.reported = Break.of(
                problem, frame.flow.code.co_filename, frame.instruction.line
            )
            snapshot.stops = tuple(frame.flow.successors(frame.index))
            if problem.reason is Reason.FORMATTING:
                snapshot.stops = (frame.flow.end_of_statement(frame.index),)
            snapshot.watches_callees = problem.reason is not Reason.FORMATTING
        self.snapshots.append(snapshot)
        builder.effect("exit", writer.operands, number=len(self.snapshots) - 1)
