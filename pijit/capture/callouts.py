"""Call-outs: CPython does one step that is not compiled, and the native loop goes on.

The step becomes a call of the function that means the same, such as `getattr`. It is made below a
stand-in for each of the user's frames, with its line and its variables. Writes are published first,
and the guards are run again afterwards. The result is expected to be of the kind that the step gave
while it was still a graph break, and is otherwise *unknown*.

That costs the loop's other paths some speed, so it is done only in loops whose breaks have proved
frequent.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import FunctionType, NoneType
from typing import TYPE_CHECKING, cast

from ..backend.ir.aliases import base_of
from ..backend.ir.graph import TRUE, Node, Value
from ..backend.ir.types import INT64, OBJECT, ScalarType
from ..hook import _hook
from ..hook.resume import Callout, stand_in
from ..packages import is_foreign
from . import heap, opcodes
from .breaks import Break, Reason, Unsupported
from .context import Context
from .decode import Step
from .equivalents import ABSENT, NOTHING, Call, can_replace, in_place_of, next_item
from .flow import Point
from .forks import alternatives
from .identity import position_of
from .inlining import globals_of
from .kinds import MIXED, Kind, Objects, kind_of
from .libraries import on_trial
from .lookup import find
from .numpy.host import as_scalar
from .python import fetches, live, variables
from .state import Frame, State
from .symbols import (
    CONTENTS,
    MISSING,
    NONE,
    Array,
    Constant,
    Opaque,
    Symbol,
    Unknown,
    Variant,
    forms_of,
    map_forms,
)

if TYPE_CHECKING:
    from .tracer import Tracer

_IS_CURRENT, _IS_EXHAUSTED = 1, 2


def are_allowed(context: Context) -> bool:
    """Whether the present instruction is in a loop that wants them, and can have stand-ins."""
    frames = context.state.frames
    is_wanted = any(
        header in frame.flow.calling_loops
        for frame in frames
        for header in frame.flow.loops_around(frame.index)
    )
    return (
        is_wanted
        and frames[-1].is_users
        and not (on_trial(frames) or context.restart)
        and not is_foreign(frames[-1].flow.code, frames[0].flow.code.co_filename)
        and not any(frame.flow.looks_at_its_locals for frame in frames)
        and not any("resize" in frame.flow.code.co_names for frame in frames)  # counts references
        and not (context.errstate or context.inputs.on_device or context.holds_operands)
        and not any(
            holder and context.is_live(holder) and live.is_iterated(context, holder)
            for holder in context.iterated
        )
    )


def replace_step(
    tracer: Tracer, point: Point, state: State, problem: Unsupported
) -> tuple[Point, State] | None:
    """Have CPython do the step that has failed, or else the whole instruction at a break."""
    steps, tracer.state = state.frame.rest or state.frame.instruction.steps, state
    position = len(steps) - tracer.steps_left
    if tracer.steps_left and can_replace(steps[position], problem) and are_allowed(tracer):
        tracer.consider_unrolling(problem)
        if called := _attempt(tracer, state, steps, position, problem):
            if not (after := _go_on(tracer, *called)):
                return None
            if after.frame.rest:
                return tracer.step(point, after)
            return tracer.activation.structure.step(point, point.at + 1), after
    tracer.give_up(state, problem)
    return None


def _attempt(
    tracer: Tracer, state: State, steps: Sequence[Step], position: int, problem: Unsupported
) -> tuple[State, Value, Kind] | None:
    """The state with the result on its stack, the status, and the result's kind."""
    try:
        with tracer.running(state):
            for earlier in steps[:position]:
                opcodes.run(tracer, *earlier)
            call = in_place_of(tracer, steps[position], steps[position + 1 :])
            kind = _expected_kind(state.frame, call)
            result, status = _emit(tracer, call, problem)
    except Unsupported:
        return None
    after = tracer.state
    after.frame.stack.append(result)
    after.frame.rest = call.steps
    return after if call.steps else after.at(after.frame.index + 1), status, kind


def ask_for_item(tracer: Tracer, point: Point, state: State, iterator: Symbol) -> None:
    """FOR_ITER. Traces on from an item, and from the end."""
    call = next_item(iterator)
    with tracer.running(state):
        kind = _expected_kind(state.frame, call)
        item, status = _emit(tracer, call, Unsupported(Reason.ITERATION, iterator.describe()))
    asked = tracer.state

    def follow(state: State, kind: Kind | None) -> None:
        if after := _go_on(tracer, state, status, kind):
            tracer.go(point, after.frame.index, after)

    tracer.branch(
        _has(tracer, status, _IS_EXHAUSTED),
        lambda: follow(asked.copy().without_item(), None),
        lambda: follow(asked.copy().with_item(item), kind),
    )


def _go_on(tracer: Tracer, state: State, status: Value, kind: Kind | None) -> State | None:
    """Fail, with the call done, if it has changed what the graph relies on. With a kind, its result
    is on top of the stack."""
    tracer.checkpoint(state)
    tracer.snapshots[-1].learns = bool(kind) and not state.frame.rest
    try:
        with tracer.running(state):
            tracer.builder.check(_has(tracer, status, _IS_CURRENT))
            if kind and isinstance(result := tracer.frame.stack[-1], Unknown):
                tracer.frame.stack[-1] = _taken(tracer, result, kind)
    except Unsupported as problem:
        tracer.give_up(state, problem)
        return None
    return tracer.state


def _expected_kind(frame: Frame, call: Call) -> Kind:
    """A result that has not been seen is taken to be like what its variable holds from before."""
    flow, index = frame.flow, frame.index
    if call.kind or call.steps:  # what was seen is of the whole instruction
        return call.kind or MIXED
    if flow.discards_result(index):
        return MIXED
    slot = flow.variable_of(index)
    if seen := cast(Kind | None, flow.results.get(index)):
        if slot is None and _counts_references(seen):
            raise Unsupported(Reason.UNKNOWN)
        return seen
    forms = [] if slot is None else [x for x in forms_of(frame.slots[slot]) if x is not MISSING]
    if not forms or (kind := kind_of(forms[-1])) in (MIXED, NOTHING):
        raise Unsupported(Reason.UNKNOWN)
    return kind


def _counts_references(kind: Kind) -> bool:
    """Whether it can tell that it is a temporary, as pandas' tables do to find chained assignments.
    A program would hold one reference more."""
    assign = find(kind.cls, "__setitem__") if isinstance(kind, Objects) else None
    return type(assign) is FunctionType and "getrefcount" in assign.__code__.co_names


def _emit(tracer: Tracer, call: Call, problem: Unsupported) -> tuple[Unknown, Value]:
    """Gives the result, and a status."""
    tracer.keep_locals(tracer.state)
    frames = [frame for frame in tracer.state.frames if frame.is_users]
    passed = call.callee, *call.positional, *call.keywords.values()
    operands = [live.boxed_by_form(tracer, symbol) for symbol in passed]
    held = [forms for frame in frames for forms in _variables(tracer, frame)]
    shown = [value for forms in held for value in _passed(tracer, forms)]
    stand_ins = tuple(stand_in(f.flow, f.index, globals_of(f.function)) for f in frames)
    plan = Callout(
        stand_ins, bytes(map(len, held)), tuple(call.keywords) or None, len(call.positional)
    )
    operands = [live.boxed(tracer, Constant(plan)), tracer.entry, *shown, *operands]
    result, status = Value(OBJECT), Value(ScalarType(INT64, python=True))
    live.call(tracer, _hook.call_out, operands, [result, status], "write", calls_out=True)
    node = tracer.builder.region.nodes[-1]
    reached = tracer.state.reachable(tracer.frame.slots + tracer.frame.stack)
    expose(node, [symbol.value for symbol in reached if isinstance(symbol, Array)])
    tracer.breaks.append((node, Break.of(problem, *frames[-1].location[:2])))
    tracer.publisher.after_instruction([node])
    return Unknown(result), as_scalar(tracer, status).value


def expose(node: Node, arrays: Sequence[Value]) -> None:
    """Make operands of arrays that the callee might reach, so that it counts as writing to them."""
    node.args += [base for base in dict.fromkeys(map(base_of, arrays)) if base not in node.args]
    node.attrs["call"] = f"_0({', '.join(f'_{i}' for i in range(1, len(node.args)))})"


def _variables(context: Context, frame: Frame) -> list[list[tuple[Value, Symbol]]]:
    """The forms of each, with their conditions. A stand-in has a local for each cell, too."""
    flow = frame.flow
    cells = {*flow.initial_cells, *range(len(flow.local_names), len(frame.slots))}
    held = [
        heap.contents(context, variables.cell_holder(context, s), CONTENTS) if i in cells else s
        for i, s in enumerate(frame.slots)
    ]
    shown = (map_forms(x, lambda form: ABSENT if form is MISSING else form) for x in held)
    return [
        alternatives(context.builder, x) if isinstance(x, Variant) else [(TRUE, x)] for x in shown
    ]


def _passed(context: Context, forms: Sequence[tuple[Value, Symbol]]) -> list[Value]:
    """The operands for a variable. To choose its form in C saves a call."""
    objects = [live.boxed_by_form(context, form, is_kept=False) for _, form in forms]
    if len(forms) == 1:
        return objects
    numbered = [(test, number) for number, (test, _) in enumerate(forms)]
    return [context.builder.item(position_of(context.builder, numbered)), *objects]


def _has(context: Context, status: Value, bit: int) -> Value:
    builder = context.builder
    return builder.test("not_equal", builder.scalar("bitwise_and", status, bit), 0)


def _taken(context: Context, result: Unknown, kind: Kind) -> Symbol:
    """The result, checked to be of a kind."""
    if kind == NOTHING:
        live.made_by(context, "runtime.expect", result, Constant(NoneType))
        return NONE
    if not fetches.is_unboxed(kind):
        return result
    return fetches.unboxed(context, Opaque(result.value), kind, functools.partial(_part, context))


def _part(context: Context, row: Opaque, index: Symbol, kind: Kind) -> Symbol:
    return _taken(context, Unknown(live.made_by(context, "operator.getitem", row, index)), kind)
