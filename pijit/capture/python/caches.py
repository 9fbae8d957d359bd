"""A library's `functools.lru_cache`, where it remembers a fact about a class or a module."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any

from ...guards import checks, sources
from ...packages import is_library
from .. import libraries
from ..breaks import Reason, Unsupported
from ..context import Context
from ..symbols import Constant, Object, Symbol

_WRAPPER = type(functools.cache(len))


@functools.lru_cache(256)
def _asker(*arguments: Any) -> Callable[[Any], Any]:
    """One for each question, so that its sources are equal."""
    return operator.methodcaller("__call__", *arguments)


def call(context: Context, callee: Symbol, positional: Sequence[Symbol]) -> Symbol | None:
    """The cache is asked now, and a guard asks it again. The user's own caches are left alone,
    since their functions may have effects, and their statistics may be read."""
    if not (isinstance(callee, Object) and type(callee.example) is _WRAPPER and callee.source):
        return None
    cache: Any = callee.example
    function: Any = getattr(cache, "__wrapped__", None)
    is_librarys = type(function) is FunctionType and is_library(function.__code__)
    if not (is_librarys and positional and libraries.on_trial(context.state.frames)):
        return None
    arguments = [_known(context, context.inputs.resolve(symbol)) for symbol in positional]
    if not isinstance(arguments[0], type | ModuleType):
        return None
    context.inputs.guard(checks.is_same(callee.source, cache, function.__name__))
    try:
        answer = (ask := _asker(*arguments))(cache)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Unsupported(Reason.RAISES, type(error).__name__) from None
    return context.inputs.read(sources.Image(sources.Literal(cache), ask), answer)


def _known(context: Context, symbol: Symbol) -> Any:
    if isinstance(symbol, Constant) and isinstance(symbol.value, type | str):
        return symbol.value
    if isinstance(symbol, Object) and type(symbol.example) is ModuleType and symbol.source:
        context.inputs.guard(checks.is_same(symbol.source, symbol.example, symbol.example.__name__))
        return symbol.example
    raise Unsupported(Reason.NOT_CONSTANT, "an argument of a cached function")
