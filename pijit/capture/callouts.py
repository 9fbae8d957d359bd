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
import operator
from collections.abc import Callable, Sequence
from types import FunctionType, NoneType
from typing import Any, NamedTuple, cast

import numpy as np

from ..backend.ir.aliases import base_of
from ..backend.ir.graph import Node, Value
from ..backend.ir.types import INT64, OBJECT, ScalarType
from ..backend.records import field, record
from ..guards.checks import dies_unseen
from ..hook import _hook
from ..hook.resume import stand_in
from ..packages import is_foreign
from . import heap
from .breaks import Break, Reason, Unsupported
from .context import Context
from .decode import AGAIN, Step
from .inlining import globals_of
from .kinds import MIXED, Kind, Numbers, Objects, kind_of
from .libraries import on_trial
from .numpy.host import as_scalar
from .python import dicts, fetches, live, scalars, variables
from .python.iteration import known_items
from .state import Frame
from .symbols import (
    CONTENTS,
    MISSING,
    NONE,
    Array,
    Constant,
    Opaque,
    Symbol,
    Unknown,
    forms_of,
    map_forms,
)

_IS_CURRENT, _IS_EXHAUSTED = 1, 2
_ABSENT = Constant(_hook.MISSING)
_BOOL, _TEXT, _NOTHING = Numbers(frozenset({bool})), Objects.of(str), Objects.of(NoneType)
_REASONS = (
    *(Reason.ARGUMENTS, Reason.ATTRIBUTE, Reason.CALL, Reason.ESCAPED, Reason.FORMATTING),
    *(Reason.ITERATION, Reason.MIXED, Reason.NOT_CONSTANT, Reason.OPERANDS, Reason.REQUESTED),
    *(Reason.STORE, Reason.UNKNOWN),
)
# Steps that `encode` has.
_RESUMABLE = ("AGAIN", "CALL", "POP_TOP", "PUSH_NULL", "SWAP", "TO_BOOL", "UNARY_NOT")


class Plan(NamedTuple):
    """`callouts.c` reads the fields by position."""

    stand_ins: tuple[FunctionType, ...]
    keywords: tuple[str, ...] | None
    positional_count: int
    array_type: type = np.ndarray
    dies_unseen: Callable[..., bool] = dies_unseen


@record
class Callout:
    callee: Symbol
    positional: Sequence[Symbol]
    keywords: dict[str, Symbol] = field(default_factory=dict)
    kind: Kind | None = None  # of the result, if that follows from the step
    steps: tuple[Step, ...] = ()  # that take in the result


Maker = Callable[[Context, Any], Callout]
_MAKERS: dict[str, Maker] = {}


def makes(name: str) -> Callable[[Maker], Maker]:
    return lambda maker: _MAKERS.setdefault(name, maker)


def _operands(context: Context, count: int) -> list[Symbol]:
    return [context.frame.stack.pop() for _ in range(count)][::-1]


def _calling(function: Callable[..., Any], *operands: Symbol, kind: Kind | None = None) -> Callout:
    return Callout(Constant(function), operands, kind=kind)


def _discarding(function: Callable[..., Any], *operands: Symbol) -> Callout:
    return Callout(Constant(function), operands, kind=_NOTHING, steps=(("POP_TOP", None),))


def _testing(function: Callable[..., Any], steps: Sequence[Step], *operands: Symbol) -> Callout:
    return Callout(Constant(function), operands, kind=_BOOL, steps=tuple(steps))


@makes("CALL")
def _call(context: Context, shape: tuple[int, tuple[str, ...] | None]) -> Callout:
    callee, positional, keywords = context.pop_call(*shape)
    return Callout(callee, positional, keywords)


@makes("CALL_SPREAD")
def _call_spread(context: Context, has_keywords_slot: bool) -> Callout:
    mapping = context.pop() if has_keywords_slot else MISSING
    named = {} if mapping is MISSING else dicts.entries(context, mapping)
    spread = known_items(context, context.pop())
    if spread is None or not all(type(name) is str for name in named):
        raise Unsupported(Reason.NOT_CONSTANT, "the arguments of a call")
    callee, receiver, _ = context.pop_call(0, ())
    return Callout(callee, receiver + spread, named)


@makes("LOAD_ATTR")
def _load_attr(context: Context, name: str) -> Callout:
    return _calling(getattr, *_operands(context, 1), Constant(name))


@makes("STORE_ATTR")
def _store_attr(context: Context, name: str) -> Callout:
    value, owner = _operands(context, 2)
    return _discarding(setattr, owner, Constant(name), value)


@makes("GET_ITEM")
def _get_item(context: Context, _: None) -> Callout:
    return _calling(operator.getitem, *_operands(context, 2))


@makes("SET_ITEM")
def _set_item(context: Context, _: None) -> Callout:
    value, container, key = _operands(context, 3)
    return _discarding(operator.setitem, container, key, value)


@makes("DELETE_ITEM")
def _delete_item(context: Context, _: None) -> Callout:
    return _discarding(operator.delitem, *_operands(context, 2))


@makes("BINARY")
def _binary(context: Context, symbol: str) -> Callout:
    is_in_place = symbol.endswith("=") and symbol not in scalars.COMPARISONS
    plain = symbol[:-1] if is_in_place else symbol
    function = operator.matmul if plain == "@" else scalars.OPERATORS[plain][1]
    if is_in_place:
        function = getattr(operator, f"i{function.__name__.rstrip('_')}")
    return _calling(function, *_operands(context, 2))


@makes("UNARY")
def _unary(context: Context, symbol: str) -> Callout:
    return _calling(scalars.UNARY[symbol][1], *_operands(context, 1))


@makes("UNARY_NOT")
def _unary_not(context: Context, _: None) -> Callout:
    return _testing(operator.not_, (), *_operands(context, 1))


@makes("TO_BOOL")
def _to_bool(context: Context, _: None) -> Callout:
    return _testing(operator.truth, (), *_operands(context, 1))


@makes("JUMP_IF")
def _jump_if(context: Context, how: tuple[bool, bool]) -> Callout:
    if how[1]:
        raise Unsupported(Reason.INSTRUCTION, "a test that keeps its operand")
    return _testing(operator.truth, [AGAIN], *_operands(context, 1))


@makes("CONTAINS_OP")
def _contains_op(context: Context, inverted: int) -> Callout:
    steps = [("UNARY_NOT", None)] * inverted
    return _testing(operator.contains, steps, *_operands(context, 2)[::-1])


@makes("FORMAT")
def _format(context: Context, _: None) -> Callout:
    return _calling(format, *_operands(context, 2), kind=_TEXT)


@makes("GET_ITER")
def _get_iter(context: Context, _: None) -> Callout:
    return _calling(iter, *_operands(context, 1), kind=MIXED)


def next_item(iterator: Symbol) -> Callout:
    return _calling(next, iterator, _ABSENT)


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
        and not on_trial(frames)
        and not is_foreign(frames[-1].flow.code, frames[0].flow.code.co_filename)
        and not any(frame.flow.looks_at_its_locals for frame in frames)
        and not (context.errstate or context.inputs.on_device)
        and not any(
            holder and context.is_live(holder) and live.is_iterated(context, holder)
            for holder in context.iterated
        )
    )


def can_replace(step: Step, problem: Unsupported) -> bool:
    return step[0] in _MAKERS and problem.reason in _REASONS


def in_place_of(context: Context, step: Step, rest: Sequence[Step]) -> Callout:
    """Takes the step's operands off the stack."""
    callout = _MAKERS[step[0]](context, step[1])
    callout.steps += tuple(rest)
    if not all(name in _RESUMABLE for name, _ in callout.steps):
        raise Unsupported(Reason.INSTRUCTION, step[0])
    return callout


def expected_kind(frame: Frame, callout: Callout) -> Kind:
    """A result that has not been seen is taken to be like what its variable holds from before."""
    flow, index = frame.flow, frame.index
    if callout.kind or callout.steps:  # what was seen is of the whole instruction
        return callout.kind or MIXED
    if flow.discards_result(index):
        return MIXED
    if seen := flow.results.get(index):
        return cast(Kind, seen)
    slot = flow.variable_of(index)
    forms = [] if slot is None else [x for x in forms_of(frame.slots[slot]) if x is not MISSING]
    if not forms or (kind := kind_of(forms[-1])) in (MIXED, _NOTHING):
        raise Unsupported(Reason.UNKNOWN)
    return kind


def emit(context: Context, callout: Callout, problem: Unsupported) -> tuple[Unknown, Value]:
    """Gives the result, and the status for `is_exhausted` and `take`."""
    frames = [frame for frame in context.state.frames if frame.is_users]
    passed = callout.callee, *callout.positional, *callout.keywords.values()
    operands = [live.boxed_by_form(context, symbol) for symbol in passed]
    shown = [value for frame in frames for value in _variables(context, frame)]
    stand_ins = tuple(stand_in(f.flow, f.index, globals_of(f.function)) for f in frames)
    plan = Plan(stand_ins, tuple(callout.keywords) or None, len(callout.positional))
    operands = [live.boxed(context, Constant(plan)), context.entry, *shown, *operands]
    result, status = Value(OBJECT), Value(ScalarType(INT64, python=True))
    live.call(context, _hook.call_out, operands, [result, status], "write", calls_out=True)
    node = context.builder.region.nodes[-1]
    reached = context.state.reachable(context.frame.slots + context.frame.stack)
    expose(node, [symbol.value for symbol in reached if isinstance(symbol, Array)])
    context.breaks.append((node, Break.of(problem, *frames[-1].place[:2])))
    return Unknown(result), as_scalar(context, status).value


def expose(node: Node, arrays: Sequence[Value]) -> None:
    """Make operands of arrays that the callee might reach, so that it counts as writing to them."""
    node.args += [base for base in dict.fromkeys(map(base_of, arrays)) if base not in node.args]
    node.attrs["call"] = f"_0({', '.join(f'_{i}' for i in range(1, len(node.args)))})"


def _variables(context: Context, frame: Frame) -> list[Value]:
    """A stand-in has a plain local for each cell, too."""
    flow = frame.flow
    cells = {*flow.initial_cells, *range(len(flow.local_names), len(frame.slots))}
    held = [
        heap.contents(context, variables.cell_holder(context, s), CONTENTS) if i in cells else s
        for i, s in enumerate(frame.slots)
    ]
    shown = functools.partial(map_forms, change=lambda form: _ABSENT if form is MISSING else form)
    return [live.boxed_by_form(context, shown(symbol), is_kept=False) for symbol in held]


def _has(context: Context, status: Value, bit: int) -> Value:
    builder = context.builder
    return builder.test("not_equal", builder.scalar("bitwise_and", status, bit), 0)


def is_exhausted(context: Context, status: Value) -> Value:
    return _has(context, status, _IS_EXHAUSTED)


def check_current(context: Context, status: Value) -> None:
    """Fail if the callee has changed something that the graph relies on."""
    context.builder.check(_has(context, status, _IS_CURRENT))


def taken(context: Context, result: Unknown, kind: Kind) -> Symbol:
    """The result, checked to be of a kind."""
    if kind == _NOTHING:
        live.made_by(context, "runtime.expect", result, Constant(NoneType))
        return NONE
    if not fetches.is_unboxed(kind):
        return result
    return fetches.unboxed(context, Opaque(result.value), kind, functools.partial(_part, context))


def _part(context: Context, row: Opaque, index: Symbol, kind: Kind) -> Symbol:
    return taken(context, Unknown(live.made_by(context, "operator.getitem", row, index)), kind)
