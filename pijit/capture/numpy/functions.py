"""NumPy's functions and methods, by name. Each has a model, or is a host operation, or both: a
call that the model does not cover goes to the host."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...backend.ir.builder import AlwaysFails
from ...backend.ir.types import is_native
from ...backend.ops import UFUNCS
from ..breaks import Reason, Unsupported
from ..context import Context
from ..models import apply_model, method_name
from ..symbols import (
    NONE,
    Array,
    Constant,
    Method,
    Object,
    Opaque,
    Scalar,
    Symbol,
    Variant,
    is_none,
)
from . import (  # noqa: F401  (importing a module enters its models in the table)
    conversions,
    creation,
    host,
    inspection,
    names,
    numerics,
    products,
    reductions,
    reshapes,
    routines,
    selections,
    shapes,
    ufunc_calls,
)
from .arguments import require
from .catalogue import COPIED_TO_OUT, ON_A_DEVICE, PURE, SIZED_BY_DATA, WRITING
from .indexing import assign
from .operands import as_array, attempt
from .sequences import ARRAY_LIKES
from .strides import is_contiguous
from .table import MODELS, model_of

Keywords = dict[str, Symbol]


def call(
    context: Context, callee: Constant | Method, positional: list[Symbol], keywords: Keywords
) -> Symbol | None:
    if isinstance(callee, Method):
        return _call_method(context, callee.parts[0], method_name(callee), positional, keywords)
    function, name = callee.value, names.numpy_name(callee.value) or ""
    if _is_scalar_type(function):
        model = partial(creation.number, np.dtype(function))
        return apply_model(model, context, function.__name__, positional, keywords)
    if type(function) is np.ufunc:
        by_model = partial(_call_model, context, name, positional, keywords)
        result = attempt(context, by_model) if function not in UFUNCS and model_of(name) else None
        return result or ufunc_calls.call(context, callee, positional, keywords)
    if name.startswith("np.random."):
        return _draw(context, None, name.removeprefix("np.random."), positional, keywords)
    if not name:
        return routines.call(context, callee, positional, keywords)
    return _call_by_name(context, name, positional, keywords)


def _draw(
    context: Context,
    generator: Object | Opaque | None,
    name: str,
    positional: list[Symbol],
    keywords: Keywords,
) -> Symbol:
    from .draws import draw  # on first use, as the library's modules are

    return draw(context, generator, name, positional, keywords)


def _is_scalar_type(function: object) -> bool:
    return (
        type(function) is type
        and issubclass(function, np.generic)
        and function.__name__ in np.sctypeDict
        and is_native(np.dtype(function))
    )


def _call_method(
    context: Context, receiver: Symbol, method: str, positional: list[Symbol], keywords: Keywords
) -> Symbol | None:
    if isinstance(receiver, Object | Opaque) and method in names.RANDOM:
        return _draw(context, receiver, method, positional, keywords)
    if isinstance(receiver, Constant) and isinstance(receiver.value, np.dtype):
        return apply_model(
            inspection.native_dtype, context, method, [receiver, *positional], keywords
        )
    if isinstance(receiver, Constant):
        return ufunc_calls.call_method(context, receiver, method, positional, keywords)
    if isinstance(receiver, Variant):
        raise context.undecided(receiver)
    if not isinstance(receiver, Array | Scalar):
        return None
    return _call_by_name(context, f".{method}", [receiver, *positional], keywords)


def _call_by_name(
    context: Context, name: str, positional: list[Symbol], keywords: Keywords
) -> Symbol | None:
    """A method's name starts with a dot, and its receiver is the first argument."""
    has_host, mark = name in PURE or name in WRITING, context.builder.mark()
    try:
        if model_of(name):
            require(not _is_frowned_on(context, name, positional, keywords), name)
            return _call_model(context, name, positional, keywords)
    except (Unsupported, AlwaysFails) as problem:
        if not has_host:
            raise
        if isinstance(problem, Unsupported) and problem.reason is Reason.NOT_CONSTANT:
            context.consider_unrolling(problem)
        context.builder.rewind(mark)
    return _call_on_host(context, name, positional, keywords) if has_host else None


def _template(name: str, positional: list[Symbol], keywords: Keywords) -> str:
    is_method = name.startswith(".")
    return host.template_of("{}" * is_method + name, len(positional) - is_method, keywords)


def _is_frowned_on(
    context: Context, name: str, positional: list[Symbol], keywords: Keywords
) -> bool:
    template, operands = _template(name, positional, keywords), [*positional, *keywords.values()]
    return all(map(str.isidentifier, keywords)) and host.is_frowned_on(context, template, *operands)


def _call_model(
    context: Context, name: str, positional: list[Symbol], keywords: Keywords
) -> Symbol:
    count = ARRAY_LIKES.get(name, 0)
    if name in ON_A_DEVICE and is_none(keywords.get("device")):
        keywords = {key: value for key, value in keywords.items() if key != "device"}
    positional = [creation.array_like(context, x) for x in positional[:count]] + positional[count:]
    apply = partial(apply_model, MODELS[name], context, name.lstrip("."), positional)
    if "out" not in keywords or name not in COPIED_TO_OUT:
        return apply(keywords)
    result = apply({key: value for key, value in keywords.items() if key != "out"})
    if is_none(keywords["out"]):
        return result
    out, values = as_array(keywords["out"], "out"), as_array(result, "out")
    require(
        out.dtype == values.dtype and (not name.endswith("dot") or is_contiguous(context, out)),
        name,
    )
    creation.common_shape(context, [out, values])
    assign(context, out, values.value)
    return out


def _call_on_host(
    context: Context, name: str, positional: list[Symbol], keywords: Keywords
) -> Symbol:
    require(all(key.isidentifier() for key in keywords), name)
    text, out = _template(name, positional, keywords), keywords.get("out", NONE)
    operands = [*positional, *keywords.values()]
    if not is_none(out):  # it is written to, and given back
        written = as_array(out, "out")
        host.run(context, f"({text}, None)[1]", *operands, effect="write")
        return written
    by_data = name in SIZED_BY_DATA and (name != "np.where" or len(positional) == 1)
    return host.run(context, text, *operands, effect="write" * (name in WRITING), by_data=by_data)
