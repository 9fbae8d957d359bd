"""For each step that a call-out can do, the call that means the same."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any

from ..backend.records import field, record
from ..hook import _hook
from .breaks import Reason, Unsupported
from .context import Context
from .decode import AGAIN, Step
from .kinds import MIXED, Kind, Numbers, Objects
from .python import dicts, scalars
from .python.iteration import known_items
from .symbols import MISSING, Constant, Symbol

ABSENT = Constant(_hook.MISSING)
_BOOL, _TEXT, NOTHING = Numbers(frozenset({bool})), Objects.of(str), Objects.of(NoneType)
_REASONS = (
    *(Reason.ARGUMENTS, Reason.ATTRIBUTE, Reason.CALL, Reason.ESCAPED, Reason.FORMATTING),
    *(Reason.ITERATION, Reason.MIXED, Reason.NOT_CONSTANT, Reason.OPERANDS, Reason.REQUESTED),
    *(Reason.STORE, Reason.UNKNOWN),
)
# Steps that `encode` has.
_RESUMABLE = ("AGAIN", "CALL", "POP_TOP", "PUSH_NULL", "SWAP", "TO_BOOL", "UNARY_NOT")


@record
class Call:
    callee: Symbol
    positional: Sequence[Symbol]
    keywords: dict[str, Symbol] = field(default_factory=dict)
    kind: Kind | None = None  # of the result, if that follows from the step
    steps: tuple[Step, ...] = ()  # that take in the result


Maker = Callable[[Context, Any], Call]
_MAKERS: dict[str, Maker] = {}


def makes(name: str) -> Callable[[Maker], Maker]:
    return lambda maker: _MAKERS.setdefault(name, maker)


def _operands(context: Context, count: int) -> list[Symbol]:
    return [context.frame.stack.pop() for _ in range(count)][::-1]


def _calling(function: Callable[..., Any], *operands: Symbol, kind: Kind | None = None) -> Call:
    return Call(Constant(function), operands, kind=kind)


def _discarding(function: Callable[..., Any], *operands: Symbol) -> Call:
    return Call(Constant(function), operands, kind=NOTHING, steps=(("POP_TOP", None),))


def _testing(function: Callable[..., Any], steps: Sequence[Step], *operands: Symbol) -> Call:
    return Call(Constant(function), operands, kind=_BOOL, steps=tuple(steps))


@makes("CALL")
def _call(context: Context, shape: tuple[int, tuple[str, ...] | None]) -> Call:
    callee, positional, keywords = context.pop_call(*shape)
    return Call(callee, positional, keywords)


@makes("CALL_SPREAD")
def _call_spread(context: Context, has_keywords_slot: bool) -> Call:
    mapping = context.pop() if has_keywords_slot else MISSING
    named = {} if mapping is MISSING else dicts.entries(context, mapping)
    spread = known_items(context, context.pop())
    if spread is None or not all(type(name) is str for name in named):
        raise Unsupported(Reason.NOT_CONSTANT, "the arguments of a call")
    callee, receiver, _ = context.pop_call(0, ())
    return Call(callee, receiver + spread, named)


@makes("LOAD_ATTR")
def _load_attr(context: Context, name: str) -> Call:
    return _calling(getattr, *_operands(context, 1), Constant(name))


@makes("STORE_ATTR")
def _store_attr(context: Context, name: str) -> Call:
    value, owner = _operands(context, 2)
    return _discarding(setattr, owner, Constant(name), value)


@makes("GET_ITEM")
def _get_item(context: Context, _: None) -> Call:
    return _calling(operator.getitem, *_operands(context, 2))


@makes("SET_ITEM")
def _set_item(context: Context, _: None) -> Call:
    value, container, key = _operands(context, 3)
    return _discarding(operator.setitem, container, key, value)


@makes("DELETE_ITEM")
def _delete_item(context: Context, _: None) -> Call:
    return _discarding(operator.delitem, *_operands(context, 2))


@makes("BINARY")
def _binary(context: Context, symbol: str) -> Call:
    plain, is_in_place = scalars.split_in_place(symbol)
    function = operator.matmul if plain == "@" else scalars.OPERATORS[plain][1]
    if is_in_place:
        function = getattr(operator, f"i{function.__name__.rstrip('_')}")
    return _calling(function, *_operands(context, 2))


@makes("UNARY")
def _unary(context: Context, symbol: str) -> Call:
    return _calling(scalars.UNARY[symbol][1], *_operands(context, 1))


@makes("UNARY_NOT")
def _unary_not(context: Context, _: None) -> Call:
    return _testing(operator.not_, (), *_operands(context, 1))


@makes("TO_BOOL")
def _to_bool(context: Context, _: None) -> Call:
    return _testing(operator.truth, (), *_operands(context, 1))


@makes("JUMP_IF")
def _jump_if(context: Context, how: tuple[bool, bool]) -> Call:
    if how[1]:
        raise Unsupported(Reason.INSTRUCTION, "a test that keeps its operand")
    return _testing(operator.truth, [AGAIN], *_operands(context, 1))


@makes("CONTAINS_OP")
def _contains_op(context: Context, inverted: int) -> Call:
    steps = [("UNARY_NOT", None)] * inverted
    return _testing(operator.contains, steps, *_operands(context, 2)[::-1])


@makes("FORMAT")
def _format(context: Context, _: None) -> Call:
    return _calling(format, *_operands(context, 2), kind=_TEXT)


@makes("GET_ITER")
def _get_iter(context: Context, _: None) -> Call:
    return _calling(iter, *_operands(context, 1), kind=MIXED)


def next_item(iterator: Symbol) -> Call:
    return _calling(next, iterator, ABSENT)


def can_replace(step: Step, problem: Unsupported) -> bool:
    return step[0] in _MAKERS and problem.reason in _REASONS


def in_place_of(context: Context, step: Step, rest: Sequence[Step]) -> Call:
    """Takes the step's operands off the stack."""
    call = _MAKERS[step[0]](context, step[1])
    call.steps += tuple(rest)
    if not all(name in _RESUMABLE for name, _ in call.steps):
        raise Unsupported(Reason.INSTRUCTION, step[0])
    return call
