"""NumPy's functions and methods, by name. Each has a model, or is a host operation, or both: a
call that the model does not cover goes to the host."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...backend.ir.builder import AlwaysFails
from ...backend.ir.types import is_native
from ..breaks import Unsupported
from ..context import Context, refuse
from ..models import apply_model, method_name
from ..symbols import Array, Constant, Method, Object, Scalar, Symbol, Variant
from . import (  # noqa: F401  (importing a module enters its models in the table)
    borders,
    convolutions,
    creation,
    diagonals,
    differences,
    draws,
    einsum,
    host,
    inspection,
    joining,
    linalg,
    lookups,
    medians,
    names,
    norms,
    numerics,
    products,
    ranges,
    reductions,
    reshapes,
    shapes,
    statistics,
    ufunc_calls,
    windows,
)
from .catalogue import PURE, SIZED_BY_DATA, WRITING
from .table import MODELS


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
    if name in MODELS and (result := _try(context, name, positional, keywords)):
        return result
    if type(function) is np.ufunc:
        return ufunc_calls.call(context, callee, positional, keywords)
    if name.startswith("np.random."):
        return draws.draw(context, None, name.removeprefix("np.random."), positional, keywords)
    return _call_on_host(context, name, name, positional, keywords)


def _try(
    context: Context, name: str, positional: list[Symbol], keywords: dict[str, Symbol]
) -> Symbol | None:
    mark = context.builder.mark()
    try:
        return apply_model(MODELS[name], context, name.lstrip("."), positional, keywords)
    except (Unsupported, AlwaysFails):
        if not (name in PURE or name in WRITING or _is_ufunc(name)):
            raise
    context.builder.rewind(mark)
    return None


def _is_ufunc(name: str) -> bool:
    return type(vars(np).get(name.removeprefix("np."))) is np.ufunc and name.startswith("np.")


def _call_on_host(
    context: Context,
    name: str,
    callee: Symbol | str,
    positional: list[Symbol],
    keywords: dict[str, Symbol],
) -> Symbol | None:
    if name not in PURE and name not in WRITING:
        return None
    return host.call(
        context,
        callee,
        positional,
        keywords,
        method=name[1:] if name.startswith(".") else "",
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
    if isinstance(receiver, Object) and method in names.RANDOM:
        return draws.draw(context, receiver, method, positional, keywords)
    if isinstance(receiver, Constant):
        return ufunc_calls.call_method(context, receiver, method, positional, keywords)
    if isinstance(receiver, Variant):
        raise refuse(method, receiver)  # so that it is traced for each form
    if not isinstance(receiver, Array | Scalar):
        return None
    name = f".{method}"
    if name in MODELS and (result := _try(context, name, [receiver, *positional], keywords)):
        return result
    return _call_on_host(context, name, receiver, positional, keywords)
