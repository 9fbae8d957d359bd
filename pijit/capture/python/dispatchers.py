"""How SciPy's Python code finds the function to call, where that is not done in plain Python."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ...guards import checks, images, sources
from ...packages import is_library
from .. import libraries
from ..context import Context, refuse
from ..inlining import Result, inline
from ..numpy.strides import stand_in
from ..symbols import Array, Constant, Dict, Object, Symbol, Tuple, literal
from . import classes, constants

# By module and name. Each gives an answer that follows from dtypes or from a module alone.
_QUESTIONS = {
    ("scipy._lib.array_api_extra._lib._utils._helpers", "capabilities"),
    ("scipy.linalg.blas", "find_best_blas_type"),
    ("scipy.linalg.blas", "get_blas_funcs"),
    ("scipy.linalg.lapack", "get_lapack_funcs"),
    ("scipy.sparse._sputils", "upcast_char"),
}


def call(
    context: Context, callee: Symbol, positional: Sequence[Symbol], keywords: dict[str, Symbol]
) -> Result | None:
    if not (isinstance(callee, Object) and callee.source):
        return None
    function = callee.example
    if backend := images.only_backend(function):
        found = context.inputs.read(sources.Image(callee.source, images.only_backend), backend)
        assert isinstance(found, Constant)
        handler = classes.attribute(context, found, "__ua_function__")
        assert isinstance(handler, Symbol)
        named = context.make(Dict(), dict(keywords.items()))
        return inline(context, handler, [callee, Tuple.of(*positional), named])
    is_question = type(function) is FunctionType and is_library(function.__code__)
    if not (is_question and (function.__module__, function.__name__) in _QUESTIONS):
        return None
    if not libraries.on_trial(context.state.frames):  # whose code leaves the answer as it is
        return None
    context.inputs.guard(checks.is_same(callee.source, function, function.__name__))
    arguments = [_example(context, argument) for argument in positional]
    options = {name: _example(context, argument) for name, argument in keywords.items()}
    try:
        return _symbol(context, function(*arguments, **options))
    except (RuntimeError, TypeError, ValueError):
        raise refuse(function.__name__, *positional) from None


def _example(context: Context, symbol: Symbol) -> Any:
    if isinstance(symbol := context.inputs.resolve(symbol), Array):
        return stand_in(symbol)
    if isinstance(symbol, Tuple) and symbol.is_plain:
        return tuple(_example(context, part) for part in symbol.parts)
    if isinstance(symbol, Object) and type(symbol.example) is ModuleType and symbol.source:
        context.inputs.guard(checks.is_same(symbol.source, symbol.example, symbol.example.__name__))
        return symbol.example
    if isinstance(symbol, Constant) and isinstance(symbol.value, np.dtype):
        return symbol.value
    return constants.value_of(context, symbol, "the name of a routine")


def _symbol(context: Context, answer: Any) -> Symbol:
    if type(answer) is list:
        return context.new_list([context.inputs.own(routine) for routine in answer])
    if type(answer) is dict:
        return context.make(Dict(), {key: literal(value) for key, value in answer.items()})
    return literal(answer) if type(answer) is tuple else context.inputs.own(answer)
