"""NumPy's functions and methods, by name. Each has a model, or is a host operation, or both: a
call that the model does not cover goes to the host."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...backend.ir.builder import AlwaysFails
from ...backend.ir.types import is_native
from ..breaks import Unsupported
from ..context import Context
from ..models import apply_model, method_name
from ..symbols import Array, Constant, Method, Object, Scalar, Symbol
from . import creation, draws, host, names, products, reductions, shapes, ufunc_calls  # noqa: F401
from .table import MODELS, Model

_FILLS = {"empty": None, "zeros": 0, "ones": 1}

# Both a function and a method.
_SHARED: dict[str, Model] = {
    "dot": products.dot,
    "ravel": shapes.ravel,
    "swapaxes": shapes.swapaxes,
}
MODELS |= {
    **{f"{prefix}{name}": model for name, model in _SHARED.items() for prefix in ("np.", ".")},
    **{f"np.{name}": partial(creation.new, fill) for name, fill in _FILLS.items()},
    **{f"np.{name}_like": partial(creation.new_like, fill) for name, fill in _FILLS.items()},
    "np.full": creation.full,
    "np.full_like": creation.full_like,
    "np.array": creation.array,
    "np.asarray": creation.asarray,
    "np.copy": creation.copy,
    "np.matmul": lambda context, a, b, /: products.matmul(context, a, b),
    "np.outer": products.outer,
    "np.linalg.norm": products.norm,
    "np.expand_dims": shapes.expand_dims,
    "np.reshape": lambda context, a, shape, /: shapes.reshape(context, a, shape),
    "np.transpose": lambda context, a, axes=None: shapes.transpose(context, a, axes),
    ".reshape": lambda context, a, shape, /, *more: shapes.reshape(context, a, shape, *more),
    ".transpose": lambda context, a, /, *axes: shapes.transpose(context, a, *axes),
    ".flatten": shapes.flatten,
    ".astype": creation.astype,
    ".copy": creation.copy_in_order,
    ".fill": creation.fill,
}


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
        if not (name in names.PURE or name in names.WRITING or name == "np.matmul"):
            raise
    context.builder.rewind(mark)
    return None


def _call_on_host(
    context: Context,
    name: str,
    callee: Symbol | str,
    positional: list[Symbol],
    keywords: dict[str, Symbol],
) -> Symbol | None:
    if name not in names.PURE and name not in names.WRITING:
        return None
    return host.call(
        context,
        callee,
        positional,
        keywords,
        method=name[1:] if name.startswith(".") else "",
        effect="write" if name in names.WRITING else "",
        by_data=name in names.SIZED_BY_DATA and (name != "np.where" or len(positional) == 1),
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
    if not isinstance(receiver, Array | Scalar):
        return None
    name = f".{method}"
    if name in MODELS and (result := _try(context, name, [receiver, *positional], keywords)):
        return result
    return _call_on_host(context, name, receiver, positional, keywords)
