"""A *model* stands for a function during tracing. It takes the context, then a symbol for each of
the function's arguments, under the function's own parameter names."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence

from .breaks import Reason, Unsupported
from .context import Context
from .symbols import Constant, Method, Symbol

_signature = functools.cache(inspect.signature)


def apply_model(
    model: Callable[..., Symbol],
    context: Context,
    name: str,
    positional: Sequence[Symbol],
    keywords: dict[str, Symbol],
) -> Symbol:
    try:
        _signature(model).bind(context, *positional, **keywords)
    except TypeError:
        raise Unsupported(Reason.ARGUMENTS, name) from None
    return model(context, *positional, **keywords)


def method_name(method: Method) -> str:
    name = method.parts[1]
    assert isinstance(name, Constant)
    return str(name.value)
