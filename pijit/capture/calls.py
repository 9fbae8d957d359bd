"""Calls: Python functions are inlined, and known functions go to their models."""

from __future__ import annotations

import functools
import inspect
import os
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ..directives import DISABLED
from ..guards import sources
from ..hook import _hook
from . import builtins
from .breaks import MAX_INLINE_DEPTH, Reason, Unsupported
from .context import Context, refuse
from .flow import Flow
from .iteration import Iterator
from .models import method_name
from .numpy import functions
from .state import Frame, State
from .symbols import (
    MISSING,
    BoundMethod,
    Cell,
    Constant,
    Function,
    Method,
    Object,
    Symbol,
    Tuple,
    Unread,
    Variant,
)

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_OWN_PACKAGE = os.path.dirname(os.path.dirname(__file__))


@dataclass
class Inlined:
    frame: Frame


@functools.cache
def _library_folders() -> tuple[tuple[str, ...], str]:
    numpy = os.path.dirname(np.__file__)
    scipy = os.path.join(os.path.dirname(numpy), "scipy")
    return tuple(
        f"{folder}{os.sep}" for folder in (numpy, scipy, _OWN_PACKAGE)
    ), sysconfig.get_path("stdlib")


def is_library(code: CodeType) -> bool:
    """Whether it is Python's, NumPy's, SciPy's or pijit's own, and is left alone when called."""
    packages, standard = _library_folders()
    name = code.co_filename
    is_standard = name.startswith((standard, "<frozen")) and "-packages" not in name
    return is_standard or name.startswith((*packages, "<pijit>"))


def is_traceable(code: CodeType) -> bool:
    return (
        bool(code.co_flags & inspect.CO_OPTIMIZED)
        and not code.co_flags & _SUSPENDS
        and code not in DISABLED
    )


def real_function(function: Symbol) -> Object:
    """The function whose globals a function uses."""
    owner = function.parts[0] if isinstance(function, Function) else function
    assert isinstance(owner, Object)
    return owner


def globals_of(function: Symbol) -> dict[str, Any]:
    names: dict[str, Any] = real_function(function).example.__globals__
    return names


def call(
    context: Context, callee: Symbol, positional: Sequence[Symbol], keywords: dict[str, Symbol]
) -> Symbol | Inlined:
    callee = context.inputs.resolve(callee)
    if isinstance(callee, BoundMethod):
        return call(context, callee.parts[0], [callee.parts[1], *positional], keywords)
    if isinstance(callee, Object) and type(callee.example) is _hook.Dispatcher:
        is_exact = context.known(context.inputs.attribute(callee, "_exact"), "exact", "b")
        if is_exact == context.exact:
            return _inline(
                context, context.inputs.attribute(callee, "_function"), positional, keywords
            )
    if isinstance(callee, Function) or (
        isinstance(callee, Object) and type(callee.example) is FunctionType
    ):
        return _inline(context, callee, positional, keywords)
    if isinstance(callee, Variant):
        context.consumed.append(callee)
        raise refuse("a call", callee)
    if not isinstance(callee, Constant | Method):
        raise Unsupported(Reason.CALL, _name_of(callee))
    arguments = [context.inputs.resolve(argument) for argument in positional]
    named = {name: context.inputs.resolve(argument) for name, argument in keywords.items()}
    context.consumed += [callee, *arguments, *named.values()]
    for model in (builtins.call, functions.call):
        if result := model(context, callee, arguments, named):
            return result
    raise Unsupported(Reason.CALL, _name_of(callee))


def _name_of(callee: Symbol) -> str:
    if isinstance(callee, Method):
        return f"the method {method_name(callee)}"
    return str(callee.source or callee.describe())


def _inline(
    context: Context, function: Symbol, positional: Sequence[Symbol], keywords: dict[str, Symbol]
) -> Inlined:
    if isinstance(function, Function):
        code_symbol = function.parts[1]
    else:
        code_symbol = context.inputs.attribute(function, "__code__")
    if not isinstance(code_symbol, Constant):
        raise Unsupported(Reason.CALL, function.describe())
    code: CodeType = code_symbol.value
    name, frames = code.co_qualname, context.state.frames
    if code in DISABLED:
        raise Unsupported(Reason.REQUESTED, name)
    if is_library(code) or not is_traceable(code) or code.co_flags & inspect.CO_VARKEYWORDS:
        raise Unsupported(Reason.CALL, name)
    if len(frames) > MAX_INLINE_DEPTH or any(frame.flow.code is code for frame in frames):
        raise Unsupported(Reason.RECURSION, name)
    flow = context.flow_of(code)
    passes_iterator = any(isinstance(a, Iterator) for a in [*positional, *keywords.values()])
    # Only a comprehension is known to load its iterator just once.
    if not flow.is_reducible or (passes_iterator and code.co_varnames[:1] != (".0",)):
        raise Unsupported(Reason.CALL, name)
    arguments = _bind(context, function, code, positional, keywords)
    return Inlined(new_frame(context.state, flow, function, arguments))


def _bind(
    context: Context,
    function: Symbol,
    code: CodeType,
    positional: Sequence[Symbol],
    keywords: dict[str, Symbol],
) -> list[Symbol]:
    mismatch = Reason.RAISES, f"the arguments do not fit {code.co_qualname}"
    count, takes_rest = code.co_argcount, bool(code.co_flags & inspect.CO_VARARGS)
    names = code.co_varnames[: count + code.co_kwonlyargcount]
    given = dict(zip(names[:count], positional, strict=False))
    if (positional[count:] and not takes_rest) or any(
        name in given or name not in names[code.co_posonlyargcount :] for name in keywords
    ):
        raise Unsupported(*mismatch)
    given |= keywords
    for index, name in enumerate(names):
        if name in given:
            continue
        if index < count:
            holder = (
                function.parts[2]
                if isinstance(function, Function)
                else context.inputs.attribute(function, "__defaults__")
            )
            defaults = holder.parts if isinstance(holder, Tuple) else ()
            if count - index > len(defaults):
                raise Unsupported(*mismatch)
            given[name] = defaults[index - count]
        elif isinstance(function, Object) and name in (function.example.__kwdefaults__ or ()):
            holder = context.inputs.attribute(function, "__kwdefaults__")
            assert holder.source
            given[name] = Unread(
                function.example.__kwdefaults__[name], source=sources.Item(holder.source, name)
            )
        else:
            raise Unsupported(*mismatch)
    return [given[name] for name in names] + [Tuple.of(*positional[count:])] * takes_rest


def free_cells(function: Symbol, code: CodeType) -> list[Symbol]:
    if isinstance(function, Function):
        closure = function.parts[3]
        return list(closure.parts) if isinstance(closure, Tuple) else []
    assert isinstance(function, Object) and function.source
    cells = zip(code.co_freevars, function.example.__closure__ or (), strict=True)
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
    state.hold(cell := Cell(), frame.slots[slot])
    frame.slots[slot] = cell
