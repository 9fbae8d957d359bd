"""Walks bytecode symbolically, and turns its control flow into nested regions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Container, Hashable, Iterator, Sequence

from ..backend.exits import Cause
from ..backend.ir.builder import AlwaysFails, Builder
from ..backend.ir.graph import Node, Region, Value, make, next_serial
from ..backend.ir.origin import Origin
from ..backend.passes import worth
from ..hook.snapshots import Snapshot
from . import callouts, generators, libraries, opcodes
from .breaks import MAX_NESTING, MAX_NODES, Break, Exhausted, Reason, Retrace, Unsupported
from .context import Context, Restart
from .decode import AGAIN, ARRIVE
from .flow import Point
from .forks import alternatives, decided, first_undecided, is_in, narrowed
from .identity import shared_since
from .inlining import Inlined, globals_of
from .inputs import Inputs
from .joins import Join
from .loops import LoopTracer
from .publishing import Plan, Publisher
from .python import live
from .regions import Activation, Label
from .renaming import without_dead_objects
from .snapshots import SnapshotWriter
from .state import Frame, Location, State, site_of
from .symbols import (
    MISSING,
    Dict,
    Instance,
    List,
    Outside,
    Polyfill,
    Set,
    Symbol,
    forms_of,
    is_none,
)

Action = Callable[[], None]  # traces code up to the end of the current region
_OF_OPERANDS = Reason.ATTRIBUTE, Reason.ITERATION, Reason.OPERANDS, Reason.STORE
_REGARDLESS_OF_FORM = (
    Reason.CALL,
    Reason.DEATH,
    Reason.FORMATTING,
    Reason.TOO_LARGE,
    Reason.TOO_DEEP,
)
# No callee of these breaks is watched for. A call through the hook holds its arguments twice.
_WITHOUT_HOOK = (Reason.FORMATTING, Reason.DEATH, Reason.COUNTS_REFERENCES)


class _Instruction:
    """Takes back the nodes of an instruction that cannot be traced. It is entered too often to be
    written as a generator."""

    def __init__(self, builder: Builder) -> None:
        self.builder, self.mark = builder, builder.mark()

    def __enter__(self) -> None:
        pass

    def __exit__(self, cls: object, problem: BaseException | None, traceback: object) -> None:
        if problem and isinstance(problem, Unsupported | AlwaysFails):
            self.builder.rewind(self.mark)
            if isinstance(problem, AlwaysFails):
                detail = "an index, a shape or a value is out of range"
                raise Unsupported(Reason.RAISES, detail) from None


class Tracer(Context):
    def __init__(
        self, state: State, inputs: Inputs, exact: bool, refuted: frozenset[Cause], plan: Plan
    ) -> None:
        super().__init__(state, inputs, exact, refuted)
        self.activations = [Activation(state.frame.flow.structure(state.frame.index))]
        self.open_labels: list[Label] = []
        self.loops, self.publisher = LoopTracer(self), Publisher(self, plan)
        self.plan, self.keeps_gil = plan, False
        self.steps_left = 0  # of the last instruction, from the one that has failed
        self.nesting = 0
        self.interpreted = 0  # an estimate of the nanoseconds that its loops take in CPython
        self.forked: set[Hashable] = set()  # the sites that are traced for several forms
        self.within: Container[int] | None = None  # the outermost frame's instructions to trace
        self.shared_headers: Container[int] = ()  # of that frame, where the graph ends
        self._calls: tuple[object, tuple[Location, ...]] = None, ()  # the last callers, and where

    @property
    def activation(self) -> Activation:
        return self.activations[-1]

    def trace(self) -> Region:
        self.checkpoint(self.state)
        try:
            self.follow(self.activation.structure.entry, self.state.copy())
            nodes = list(self.builder.region.walk())
            self.inputs.mixed.review(nodes)
            self.keeps_gil = self.publisher.decide(nodes)
        finally:
            # A cycle would keep the user's objects alive until the next collection.
            del self.loops, self.publisher
        return self.builder.region

    def before_read(self, storage: Outside, key: Hashable) -> None:
        self.publisher.before_read(storage, key)

    def before_listing(self, storage: Outside, count: int) -> None:
        self.publisher.before_listing(storage, count)

    def after_write(self, storage: Outside, key: Hashable) -> None:
        if self.restart:
            raise Unsupported(Reason.EFFECT)
        self.publisher.after_write(storage, key)

    def snapshot_writer(self, builder: Builder, state: State) -> SnapshotWriter:
        return SnapshotWriter(builder, state, self.publisher.owed)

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
                if self.leaves_to_its_site(point, state):
                    return None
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

    def leaves_to_its_site(self, header: Point, state: State) -> bool:
        """End the region before a loop, if that is better compiled from its own header. There the
        instances made so far are from outside, and a call-out need not make them live."""
        is_unfit = header.at in state.frame.flow.calling_loops and (
            self.holds_operands
            or any(isinstance(x, Instance) and not self.is_live(x) for x in state.heap)
        )
        is_shared = not state.callers and header.at in self.shared_headers
        if self.open_loops or state.frame.generator or not (is_shared or is_unfit):
            return False
        self.keep_locals(state)
        state.frame.rest = (ARRIVE,)
        snapshot, problem = self.exit(state, self.builder), Unsupported(Reason.LOOP)
        snapshot.reported, snapshot.is_unlisted = Break.of(problem, *state.frame.location[:2]), True
        return True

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
        sizes = self.builder.node_count, self.instruction_count, self.recursive_calls
        interpreted = self.interpreted

        def undo() -> None:
            self.builder.rewind(mark)
            self.interpreted = interpreted
            self.builder.node_count, self.instruction_count, self.recursive_calls = sizes
            for label, count in zip(self.open_labels, counts, strict=True):
                del label.arrivals[count:]

        return undo

    def jump(self, label: Label, state: State) -> None:
        if label.names and (variant := label.names.ambiguity(state)):
            self.spend(len(state.frame.slots) + len(state.heap))  # each such variant doubles these
            choices = alternatives(self.builder, variant)
            return self.choose(choices, lambda c: self.jump(label, decided(state, variant, c)))
        if arriving := self.publisher.before_jump(label, state):
            node = self.builder.effect("jump", [])
            node.target = label.region
            label.arrivals.append((node, arriving))
        return None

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
        if not (join := self.join_arrivals(label, mark)):
            self.builder.splice(nodes)
            return None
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

    def join_arrivals(self, label: Label, mark: int) -> Join | None:
        """None if the states have no common pattern. Each then leaves the graph."""
        jumps, states = zip(*label.arrivals, strict=True)
        label.arrivals = list(zip(jumps, without_dead_objects(states), strict=True))
        try:
            self.build_shared(label, mark)
            join = Join(self.outside, label.arrivals[0][1], mark)
            for _, state in label.arrivals[1:]:
                join.widen(state)
        except Unsupported as problem:
            self.loops.consider_unrolling(problem)
            for jump, state in label.arrivals:
                region = label.region_ending_in(jump)
                region.nodes.pop()
                self.leave(state, problem, Builder(region))
            return None
        return join

    def build_shared(self, label: Label, mark: int) -> None:
        """Before each jump, build the new virtual objects that several places refer to."""
        for position, (jump, state) in enumerate(label.arrivals):
            if shared := shared_since(state, mark):
                with self.builder.inside(built := Region()), self.running(state):
                    for root in shared:
                        live.built(self, root)
                label.region_ending_in(jump).nodes[-1:] = *built.nodes, jump
                label.arrivals[position] = jump, self.state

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
        self.open_branches += 1
        try:
            for arm, action in zip(arms, (then, otherwise), strict=True):
                with self.opened(arm):
                    action()
        finally:
            self.open_branches -= 1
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
        if self.within is not None and not state.callers and point.at not in self.within:
            self.keep_locals(state)
            self.exit(state, self.builder).stops = state.frame.flow.successors(point.at)
            return None
        try:
            self.consumed, self.steps_left = [], 0
            self.lifetimes.check(state)  # for the end of a loop or of an inlined call
            if instruction.asks_for_item:
                return self.loops.advance(point, state)
            if instruction.starts_with("YIELD"):
                with self.running(state):
                    generators.suspend(self)
                return None
            outcome = self.execute(state)
        except Unsupported as problem:
            return self.work_around(point, state, problem)
        after = self.state
        if outcome is AGAIN:
            return self.step(point, after.at(point.at))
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
            if (after := returned).frame.rest:
                return self.step(point, after)
        elif self.had_effect:
            self.checkpoint(after.at(point.at + 1))
        return structure.step(point, point.at + 1), after

    def spend(self, instructions: int) -> None:
        self.inputs.history.allowance -= instructions
        if self.inputs.history.allowance < 0:
            raise Exhausted(self.inputs.needed_guards())

    def running(self, state: State) -> _Instruction:
        """Run the instruction on a copy of the state, or else leave no trace of it."""
        self.before, self.state, self.had_effect = state, state.copy(), False
        self.consumed, self.made = [], []
        self.publisher.forget_instruction()
        self.instruction_count += 1
        self.spend(1)
        if not state.frame.instruction.only_moves:
            self.builder.origin = self.origin()
        if self.builder.node_count > MAX_NODES or self.instruction_count // 16 > MAX_NODES:
            raise Unsupported(Reason.TOO_LARGE, f"{MAX_NODES} nodes")
        if self.nesting > MAX_NESTING:
            raise Unsupported(Reason.TOO_DEEP, MAX_NESTING)
        return _Instruction(self.builder)

    def origin(self) -> Origin:
        state = self.state
        if state.callers is not self._calls[0]:
            users = (frame for frame in state.callers if frame.is_users)
            self._calls = state.callers, tuple(frame.location for frame in users)
        frame, calls = state.frame, self._calls[1]
        if not frame.is_users:
            frame, calls = state.users_frame, calls[:-1]
        names, actions = globals_of(frame.function), tuple(self.errstate.items())
        return Origin(*frame.location, names, self.instruction_count, calls, actions)

    def execute(self, state: State) -> opcodes.Outcome:
        """Run what remains of the instruction's steps, as far as an inlined call."""
        steps, outcome = list(state.frame.rest or state.frame.instruction.steps), None
        if self.open_loops and not state.frame.rest:
            self.interpreted += worth.ITERATIONS ** len(self.open_loops) * _plain_time(state.frame)
        first_node = len(self.builder.region.nodes)
        with self.running(state):
            while steps and not isinstance(outcome, Inlined):
                self.steps_left, step = len(steps), steps.pop(0)
                outcome = AGAIN if step is AGAIN else opcodes.run(self, *step)
            self.steps_left = 0
            if isinstance(outcome, Inlined):
                self.frame.rest = *opcodes.await_call(self, outcome), *steps
            for made in self.made[:]:
                if isinstance(made, List | Dict | Set) and self.inputs.history.grows(made.site):
                    live.boxed(self, made)
            if self.restart and self.had_effect and not self.activation.is_atomic:
                raise Unsupported(Reason.EFFECT)
            if outcome is None:
                self.lifetimes.check(self.state)
            elif isinstance(outcome, opcodes.Return) and self.changes_order_of_deaths():
                raise Unsupported(Reason.DEATH)
            self.publisher.after_instruction(self.builder.region.nodes[first_node:])
        if self.inputs.history.kinds.is_outdated:
            raise Retrace
        return outcome

    def changes_order_of_deaths(self) -> bool:
        """The outermost frame's items are let go in the order in which it was entered with them."""
        return not self.state.callers and bool(self.lifetimes.moved(self.state))

    def consider_unrolling(self, problem: Unsupported) -> None:
        self.loops.consider_unrolling(problem)
        self.inputs.mixed.reconsider(self.consumed, problem)

    def give_up(self, state: State, problem: Unsupported) -> None:
        """A loop that is too large is left whole, so that its parts start at the same places in
        every iteration."""
        if problem.reason is Reason.TOO_LARGE and self.open_loops:
            libraries.refuse_calls(self, state.frames)
            raise Unsupported(problem.reason, *problem.details)
        self.consider_unrolling(problem)
        self.leave(state, problem)

    def work_around(
        self, point: Point, state: State, problem: Unsupported
    ) -> tuple[Point, State] | None:
        """An operand that may have several forms is the first suspect: try each form apart."""
        undecided = first_undecided(self.consumed)
        if (
            undecided is None
            or problem.reason in _REGARDLESS_OF_FORM
            or not is_in(state, undecided)
        ):
            return callouts.replace_step(self, point, state, problem)
        choices = alternatives(self.builder, undecided)
        self.forked.add(site_of(state.frames))
        if len(successors := state.frame.flow.successors(point.at)) != 1:
            # Forms that go the same way meet again at once, or the rest is traced for each.
            ways = [self.activation.structure.step(point, index) for index in successors]
            shared = [way for way in ways if way not in self.activation.labels and len(choices) > 2]
            return self.enclose(
                shared,
                lambda: self.choose(
                    choices, lambda c: self.run_from(point, decided(state, undecided, c))
                ),
            )

        def body(label: Label) -> None:
            def run(choice: Symbol) -> None:
                if following := self.step(point, narrowed(state, undecided, choice)):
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
        activation, outer = Activation(call.frame.flow.structure(0), label), self.restart
        if call.is_atomic:
            activation.is_atomic = True
            restart = outer or Restart(self.before, False)
            self.restart = Restart(restart.state, restart.sees_flags or call.sees_flags)
        try:
            self.enter(activation, State(caller.frames, call.frame, caller.heap))
        finally:
            self.restart = outer
        if not label.arrivals:
            libraries.refuse_if_endless(self, caller, call.frame)

    def enter(self, activation: Activation, state: State) -> None:
        self.activations.append(activation)
        try:
            self.follow(activation.structure.entry, state)
        finally:
            self.activations.pop()

    def give_back(self, state: State, result: Symbol) -> None:
        if state.frame.generator:
            return generators.finish(self, state, state.frame.generator)
        if label := self.activation.returns:
            caller = state.returned()
            caller.frame.stack.append(result)
            return self.jump(
                label, caller if caller.frame.rest else caller.at(caller.frame.index + 1)
            )
        writer = self.snapshot_writer(self.builder, state)
        self.snapshots.append(writer.of_result(result))
        self.builder.effect("exit", writer.operands, number=len(self.snapshots) - 1)
        return None

    def exit(self, state: State, builder: Builder) -> Snapshot:
        """End the region, and hand the frames to CPython."""
        state = self.restart.state if self.restart else state
        writer = self.snapshot_writer(builder, state)
        self.snapshots.append(writer.of_state(keeps_dead_arrays=True))
        builder.effect("exit", writer.operands, number=len(self.snapshots) - 1)
        return self.snapshots[-1]

    def leave(self, state: State, problem: Unsupported, builder: Builder | None = None) -> None:
        """End the region with a graph break. Code that goes on to raise is not worth compiling."""
        snapshot, frame = self.exit(state, builder or self.builder), state.frame
        raises = problem.reason is Reason.RAISES or (
            problem.reason in _OF_OPERANDS and any(map(is_none, self.consumed))
        )
        is_one_form = raises and site_of(state.frames) in self.forked
        if is_one_form or frame.flow.leads_to_raise(frame.index):
            return
        if problem.reason is Reason.MIXED and self.open_loops and self.loops.is_learning:
            self.loops.has_unsettled = True  # the rest of the loop may yet show what it holds
            return
        if libraries.is_rare(self, state, problem):
            return
        libraries.refuse_calls(self, state.frames)
        self.keep_locals(state)
        if problem.reason is Reason.DEATH and sum(f.keep(f.forgotten) for f in self.flows.values()):
            raise Retrace  # a dead local may have been its holder
        self.refuse_polyfills(state, problem)
        snapshot.reported = Break.of(problem, *state.users_frame.location[:2])
        snapshot.is_unlisted = problem.reason in (Reason.AFTERMATH, Reason.DEATH)
        snapshot.stops = frame.flow.successors(frame.index)
        if problem.reason is Reason.FORMATTING:
            snapshot.stops = (frame.flow.end_of_statement(frame.index),)
        snapshot.watches_callees = problem.reason not in _WITHOUT_HOOK

    def keep_locals(self, state: State) -> None:
        """What runs after an exit may look into the frames, so their dead locals are not let go."""
        has_news = False
        for frame in (frame for frame in state.frames if frame.is_users):
            slots, forgotten = frame.slots, frame.flow.forgotten
            has_news |= frame.flow.keep(i for i in forgotten if MISSING in forms_of(slots[i]))
        if has_news:
            raise Retrace

    def refuse_polyfills(self, state: State, problem: Unsupported) -> None:
        """Where Python is to take over anyway, CPython's own function is the quicker."""
        refusals = self.inputs.history.refusals
        for depth, frame in reversed(list(enumerate(state.frames))):
            site = frame.generator.site if frame.generator else site_of(state.frames[:depth])
            if isinstance(frame.function, Polyfill) and site not in refusals:
                refusals[site] = problem.reason, *map(str, problem.details)
                raise Retrace


def _plain_time(frame: Frame) -> int:
    """Of its current instruction. A polyfill stands for code in C."""
    if isinstance(frame.function, Polyfill):
        return worth.STEP_IN_C
    return worth.INSTRUCTION + worth.FRAME * (frame.index == 0)
