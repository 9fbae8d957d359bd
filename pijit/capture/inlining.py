"""Inlining: binding a Python function's arguments to a new frame."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

from ..backend.records import record, replace
from ..directives import DISABLED
from ..guards import sources
from ..hook import _hook
from . import heap, libraries, recursion
from .breaks import (
    Reason,
    Unsupported,
    refusal_of,
)
from .context import Context
from .decode import Step
from .flow import Flow
from .iterators import storable
from .state import Frame, State
from .symbols import (
    CONTENTS,
    MISSING,
    Cell,
    Constant,
    Dict,
    Function,
    Generator,
    Key,
    Object,
    Polyfill,
    Suspended,
    Symbol,
    Tuple,
    Unread,
    literal,
)

_AWAITS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE


@record
class Inlined:
    """A call that is yet to be traced, and what becomes of its result."""

    frame: Frame
    finishers: tuple[tuple[Callable[..., Any], Sequence[Symbol]], ...] = ()  # with first arguments
    steps: tuple[Step, ...] = ()  # after those
    is_atomic: bool = False
    sees_flags: bool = False  # as `Restart` has it

    def before(self, *steps: Step) -> Inlined:
        return replace(self, steps=self.steps + steps)


Result = Symbol | Inlined


def real_function(function: Symbol) -> Object | Polyfill:
    """The function whose globals a function uses."""
    owner = function.parts[0] if isinstance(function, Function) else function
    assert isinstance(owner, Object | Polyfill)
    return owner


def globals_of(function: Symbol) -> dict[str, Any]:
    owner = real_function(function)
    names: dict[str, Any] = (
        owner.example if isinstance(owner, Object) else owner.value
    ).__globals__
    return names


def python_function(context: Context, callee: Symbol) -> Symbol | None:
    """The function whose code a call runs directly, if there is one."""
    if isinstance(callee, Object) and type(callee.example) is _hook.Dispatcher:
        is_exact, on_gpu = (
            context.known(context.inputs.attribute(callee, name), name, "b")
            for name in ("_exact", "_on_gpu")
        )
        fits = is_exact == context.exact and (context.inputs.on_device or not on_gpu)
        return (
            python_function(context, context.inputs.attribute(callee, "_function"))
            if fits
            else None
        )
    is_outside = isinstance(callee, Object) and type(callee.example) is FunctionType
    return callee if is_outside or isinstance(callee, Function | Polyfill) else None


def _of_numpys(callee: Symbol) -> Symbol | None:
    """NumPy's functions are constants, which models know by name."""
    if isinstance(callee, Constant) and type(callee.value) is FunctionType:
        return Object(callee.value, source=sources.Literal(callee.value))
    return None


polyfill_symbol = functools.cache(Polyfill)


def polyfill(context: Context, function: Callable[..., Any], *arguments: Symbol) -> Result:
    if refusal := context.inputs.history.refusals.get(context.site):
        raise Unsupported(*refusal)
    return inline(context, polyfill_symbol(function), arguments)


def atomic(
    context: Context, function: Callable[..., Any], *arguments: Symbol, sees_flags: bool = False
) -> Inlined:
    """A polyfill that is done whole or not at all. What it calls must have no effects."""
    call = polyfill(context, function, *arguments)
    assert isinstance(call, Inlined)
    return replace(call, is_atomic=True, sees_flags=sees_flags)


def finished(
    context: Context, result: Result, finisher: Callable[..., Any], *first: Symbol
) -> Result:
    """The result of a polyfill that takes these arguments and then the result of a call."""
    if isinstance(result, Symbol):
        return polyfill(context, finisher, *first, result)
    if refusal := context.inputs.history.refusals.get(context.site):
        raise Unsupported(*refusal)
    return replace(result, finishers=(*result.finishers, (finisher, first)))


def inline(
    context: Context,
    callee: Symbol,
    positional: Sequence[Symbol],
    keywords: Mapping[str, Symbol] | None = None,
) -> Result:
    callee = context.inputs.resolve(callee)
    function = python_function(context, callee) or _of_numpys(callee)
    code = function and _code_of(context, function)
    if not (function and code):
        raise Unsupported(Reason.CALL, callee.source or callee.describe())
    name = code.co_qualname
    if id(code) in DISABLED:
        raise Unsupported(Reason.REQUESTED, name)
    if "getrefcount" in code.co_names:
        raise Unsupported(Reason.COUNTS_REFERENCES, name)
    is_ours = isinstance(real_function(function), Polyfill)
    is_function = code.co_flags & inspect.CO_OPTIMIZED and not code.co_flags & _AWAITS
    if not is_function or not (is_ours or libraries.admits(context, code)):
        raise Unsupported(Reason.CALL, name)
    if refusal := refusal_of(code):
        raise Unsupported(refusal.reason, name)
    flow = context.flow_of(code)
    if not flow.is_reducible or not flow.yields_unguarded:
        raise Unsupported(Reason.CALL, name)
    if code.co_varnames[:1] != (".0",):  # a comprehension loads its iterator just once
        positional = [storable(context, argument) for argument in positional]
    named = {key: storable(context, argument) for key, argument in (keywords or {}).items()}
    frame = new_frame(
        context.state, flow, function, _bind(context, function, code, positional, named)
    )
    recursion.admit(context, frame)
    if not flow.is_generator:
        return Inlined(frame)
    if is_ours:  # an exit makes CPython's own iterator from them
        flow.keep(range(code.co_argcount))
    return context.make(
        Generator(function, flow), {Key.WHOLE: Suspended(tuple, tuple(frame.slots))}
    )


def _code_of(context: Context, function: Symbol) -> CodeType | None:
    if isinstance(function, Polyfill):
        code: Symbol = Constant(function.value.__code__)
    elif isinstance(function, Function):
        code = function.parts[1]
    else:
        code = context.inputs.attribute(function, "__code__")
    return code.value if isinstance(code, Constant) else None


def _bind(
    context: Context,
    function: Symbol,
    code: CodeType,
    positional: Sequence[Symbol],
    keywords: Mapping[str, Symbol],
) -> list[Symbol]:
    count, flags = code.co_argcount, code.co_flags
    names = code.co_varnames[: count + code.co_kwonlyargcount]
    given = dict(zip(names[:count], positional, strict=False))
    extra = {k: v for k, v in keywords.items() if k not in names[code.co_posonlyargcount :]}
    named = {k: v for k, v in keywords.items() if k not in extra}
    fits = (len(positional) <= count or flags & inspect.CO_VARARGS) and given.keys().isdisjoint(
        named
    )
    given |= named
    arguments = [
        given.get(name) or _default(context, function, index - count if index < count else name)
        for index, name in enumerate(names)
    ]
    if not fits or (extra and not flags & inspect.CO_VARKEYWORDS) or MISSING in arguments:
        raise Unsupported(Reason.RAISES, f"the arguments do not fit {code.co_qualname}")
    if flags & inspect.CO_VARARGS:
        arguments.append(Tuple.of(*positional[count:]))
    if flags & inspect.CO_VARKEYWORDS:
        arguments.append(context.make(Dict(), dict(extra.items())))
    return arguments


def _default(context: Context, function: Symbol, key: int | str) -> Symbol:
    """By its position from the end, or its name if it is keyword-only. MISSING if it has none."""
    if isinstance(function, Function):
        defaults = function.parts[2 if isinstance(key, int) else 5]
    elif isinstance(function, Object):
        name = "__defaults__" if isinstance(key, int) else "__kwdefaults__"
        defaults = context.inputs.attribute(function, name)
    else:
        defaults = literal(None)
    if isinstance(key, int):
        return (
            defaults.parts[key]
            if isinstance(defaults, Tuple) and -key <= len(defaults.parts)
            else MISSING
        )
    holder = context.holder(defaults)
    return heap.read(context, holder, key) if holder else MISSING


def free_cells(function: Symbol, code: CodeType) -> list[Symbol]:
    if not code.co_freevars:
        return []
    if isinstance(function, Function):
        closure = function.parts[3]
        assert isinstance(closure, Tuple)
        return list(closure.parts)
    assert isinstance(function, Object) and function.source
    cells = zip(code.co_freevars, function.example.__closure__, strict=True)
    return [
        Unread(cell, source=sources.Cell(function.source, i, name))
        for i, (name, cell) in enumerate(cells)
    ]


def new_frame(state: State, flow: Flow, function: Symbol, arguments: Sequence[Symbol]) -> Frame:
    """A frame as it is after the prologue. Its cells are put in the state's heap."""
    unbound = [MISSING] * (len(flow.local_names) - len(arguments))
    frame = Frame(flow, function, [*arguments, *unbound, *free_cells(function, flow.code)], [], 0)
    for slot in flow.initial_cells:
        make_cell(state, frame, slot)
    return frame


def make_cell(state: State, frame: Frame, slot: int) -> None:
    contents = frame.slots[slot]
    state.fill(cell := Cell(), {} if contents is MISSING else {CONTENTS: contents})
    frame.slots[slot] = cell
