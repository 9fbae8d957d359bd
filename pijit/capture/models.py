"""A *model* stands for a function during tracing. It takes the context, then a symbol for each of
the function's arguments, under the function's own parameter names."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .breaks import Reason, Unsupported
from .context import Context
from .symbols import Constant, Method, Symbol

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")
FUNCTIONS: dict[int, Callable[..., Any]] = {}  # by the address of a function that lives for ever
METHODS: dict[tuple[type, str], Callable[..., Any]] = {}
_signature = functools.cache(inspect.signature)


def models(*functions: Any) -> Callable[[F], F]:
    def register(model: F) -> F:
        FUNCTIONS.update(dict.fromkeys(map(id, functions), model))
        return model

    return register


def methods(name: str, *classes: type) -> Callable[[F], F]:
    def register(model: F) -> F:
        METHODS.update({(cls, name): model for cls in classes})
        return model

    return register


def apply_model(
    model: Callable[..., R],
    context: Context,
    name: str,
    positional: Sequence[Symbol],
    keywords: dict[str, Symbol],
) -> R:
    try:
        _signature(model).bind(context, *positional, **keywords)
    except TypeError:
        raise Unsupported(Reason.ARGUMENTS, name) from None
    return model(context, *positional, **keywords)


def method_name(method: Method) -> str:
    name = method.parts[1]
    assert isinstance(name, Constant)
    return str(name.value)
