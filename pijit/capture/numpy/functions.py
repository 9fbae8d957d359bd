"""NumPy's functions and methods, by name. Each has a model, or is a host operation, or both: a
call that the model does not cover goes to the host."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...backend.ir.builder import AlwaysFails
from ...backend.ir.types import is_native
from ..breaks import Reason, Unsupported
from ..context import Context
from ..models import apply_model, method_name
from ..symbols import Array, Constant, Method, Object, Opaque, Scalar, Symbol, Variant
from . import (  # noqa: F401  (importing a module enters its models in the table)
    creation,
    draws,
    host,
    inspection,
    lookups,
    names,
    numerics,
    products,
    reductions,
    reshapes,
    shapes,
    statistics,
    ufunc_calls,
)
from .catalogue import PURE, SIZED_BY_DATA, WRITING
from .operands import attempt
from .table import MODELS, model_of


def call(
    context: Context,
    callee: Constant | Method,
    positional: list[Symbol],
    keywords: dict[str, Symbol],
) -> Symbol | None:
    if isinstance(callee, Method):
        return _call_method(context, callee.parts[0], method_name(callee), positional, keywords)
    function, name = callee.value, names.numpy_name(callee.value) or ""
    if (
        type(function) is type
        and issubclass(function, np.generic)
        and function.__name__ in np.sctypeDict
    ):
        if not is_native(np.dtype(function)):
            return None
        return apply_model(
            partial(creation.number, np.dtype(function)),
            context,
            function.__name__,
            positional,
            keywords,
        )
    if type(function) is np.ufunc:
        modelled = name in MODELS and attempt(
            context, lambda: _apply(context, name, positional, keywords)
        )
        return modelled or ufunc_calls.call(context, callee, positional, keywords)
    if name.startswith("np.random."):
        return draws.draw(context, None, name.removeprefix("np.random."), positional, keywords)
    return _call_by_name(context, name, positional, keywords) if name else None


def _apply(
    context: Context, name: str, positional: list[Symbol], keywords: dict[str, Symbol]
) -> Symbol:
    return apply_model(MODELS[name], context, name.lstrip("."), positional, keywords)


def _call_by_name(
    context: Context, name: str, positional: list[Symbol], keywords: dict[str, Symbol]
) -> Symbol | None:
    """A method's name starts with a dot, and its receiver is the first argument."""
    has_host, mark = name in PURE or name in WRITING, context.builder.mark()
    try:
        if model_of(name):
            return _apply(context, name, positional, keywords)
    except (Unsupported, AlwaysFails) as problem:
        if not has_host:
            raise
        if isinstance(problem, Unsupported) and problem.reason is Reason.NOT_CONSTANT:
            context.consider_unrolling(problem)
        context.builder.rewind(mark)
    if not has_host:
        return None
    is_method = name.startswith(".")
    return host.call(
        context,
        positional[0] if is_method else name,
        positional[is_method:],
        keywords,
        method=name[1:] if is_method else "",
        effect="write" if name in WRITING else "",
        by_data=name in SIZED_BY_DATA and (name != "np.where" or len(positional) == 1),
    )


def _call_method(
    context: Context,
    receiver: Symbol,
    method: str,
    positional: list[Symbol],
    keywords: dict[str, Symbol],
) -> Symbol | None:
    if isinstance(receiver, Object | Opaque) and method in names.RANDOM:
        return draws.draw(context, receiver, method, positional, keywords)
    if isinstance(receiver, Constant):
        return ufunc_calls.call_method(context, receiver, method, positional, keywords)
    if isinstance(receiver, Variant):
        raise context.undecided(receiver)
    if not isinstance(receiver, Array | Scalar):
        return None
    return _call_by_name(context, f".{method}", [receiver, *positional], keywords)
