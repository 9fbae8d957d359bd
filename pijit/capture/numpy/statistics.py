"""Means and variances, and the reductions that pass over NaN."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...backend.ir.graph import ZERO, Constant, Value
from ...backend.ir.types import FLOAT64, INT64, DType, real_dtype
from ...backend.ops import UFUNCS
from ..breaks import Reason, Unsupported
from ..context import Context
from ..models import apply_model
from ..symbols import NONE, Array, Symbol, integer
from .operands import as_array, cast, like, wrap
from .positions import combined, compared, provided
from .reductions import arguments, position_of, reduce_axes, reduce_to_show
from .table import MODELS, models
from .ufuncs import compute


def _mean_dtype(array: Array) -> DType:
    return array.dtype if array.dtype.kind in "fc" else FLOAT64


def _positive(context: Context, count: Value) -> Value:
    return provided(context, compared(context, "greater", count, ZERO), count)


def _divided(context: Context, total: Value, count: Value) -> Value:
    """NumPy divides by an int64, so in double precision, and rounds to the total's dtype."""
    wide = np.result_type(total.dtype, INT64)
    operands = [cast(context, value, wide) for value in (total, count)]
    return cast(context, compute(context, "divide", operands, wide), total.dtype, errors={})


def _replaced(context: Context, values: Value, missing: Value, number: float) -> Value:
    operands = [missing, Constant(number, values.dtype), values]
    return context.builder.emit("where", operands, like(values, values.dtype))


def _missing(context: Context, array: Array, skips_nan: bool) -> Value | None:
    if skips_nan and array.dtype.kind in "fc":
        return compared(context, "isnan", array.value)
    return None


def _count(
    context: Context, array: Array, missing: Value | None, axes: Sequence[int], keeps: bool
) -> Value:
    """How many elements go into each result."""
    count = context.builder.product([array.shape[axis] for axis in axes])
    if not missing:
        return count
    gaps = reduce_axes(context, "sum", cast(context, missing, INT64), axes, keeps)
    return combined(context, "subtract", count, gaps)


def mean(
    skips_nan: bool,
    context: Context,
    a: Symbol,
    axis: Symbol = NONE,
    *,
    keepdims: Symbol | None = None,
) -> Symbol:
    array, axes, keeps = arguments(context, a, axis, keepdims)
    values = cast(context, array.value, _mean_dtype(array))
    if missing := _missing(context, array, skips_nan):
        values = _replaced(context, values, missing, 0)
    count = _positive(context, _count(context, array, missing, axes, keeps))
    stored = values if missing else array.value
    if values.dtype.kind == "c":  # an infinite part makes the quotient invalid
        with context.decomposing("mean"):
            return wrap(_divided(context, reduce_axes(context, "sum", values, axes, keeps), count))
    through = "np.sum" if missing else "np.mean"
    total = reduce_axes(context, "sum", values, axes, keeps, through, stored)
    return wrap(_divided(context, total, count))


def _squared_magnitude(context: Context, values: Value) -> Value:
    dtype = real_dtype(values.dtype)
    if values.dtype.kind != "c":
        return compute(context, UFUNCS[np.square], [values], dtype)
    parts = [combined(context, part, values, dtype=dtype) for part in ("real", "imag")]
    return compute(context, UFUNCS[np.add], [_squared_magnitude(context, p) for p in parts], dtype)


def spread(
    root: bool,
    skips_nan: bool,
    context: Context,
    a: Symbol,
    axis: Symbol = NONE,
    *,
    ddof: Symbol | None = None,
    keepdims: Symbol | None = None,
) -> Symbol:
    """The variance or its root, about the mean, as NumPy computes it."""
    array, axes, keeps = arguments(context, a, axis, keepdims)
    lost = context.known(ddof or integer(0), "ddof")
    if abs(lost) >= 2**31:
        raise Unsupported(Reason.ARGUMENTS, "var")
    missing, dtype = _missing(context, array, skips_nan), _mean_dtype(array)
    if missing and context.exact and dtype.kind == "c":  # NumPy's squares are complex products
        raise Unsupported(Reason.ARGUMENTS, "nanvar")

    def present(values: Value) -> Value:
        return _replaced(context, values, missing, 0) if missing else values

    with context.decomposing("var"):
        values = present(cast(context, array.value, dtype))
        count = _positive(context, _count(context, array, missing, axes, keeps=True))
        stored = values if missing else array.value
        centre = _divided(
            context, reduce_axes(context, "sum", values, axes, True, "", stored), count
        )
        deviations = present(compute(context, UFUNCS[np.subtract], [values, centre], dtype))
        total = reduce_axes(context, "sum", _squared_magnitude(context, deviations), axes, keeps)
        count = _count(context, array, missing, axes, keeps)
        freedom = _positive(context, combined(context, "subtract", count, Constant(lost)))
        variance = _divided(context, total, freedom)
    return wrap(compute(context, "sqrt", [variance], variance.dtype) if root else variance)


def _without_nan(context: Context, a: Symbol, number: float) -> Array:
    array = as_array(a, "a reduction")
    missing = _missing(context, array, skips_nan=True)
    return Array(_replaced(context, array.value, missing, number)) if missing else array


def _with_identity_for_nan(
    name: str, identity: int, context: Context, a: Symbol, *positional: Symbol, **keywords: Symbol
) -> Symbol:
    filled = _without_nan(context, a, identity)
    return apply_model(MODELS[f"np.{name}"], context, name, [filled, *positional], keywords)


def _extreme_number(
    name: str, context: Context, a: Symbol, axis: Symbol = NONE, *, keepdims: Symbol | None = None
) -> Symbol:
    """NumPy warns if there is nothing but NaN."""
    array, axes, keeps = arguments(context, a, axis, keepdims)
    if array.dtype.kind != "f":
        return wrap(reduce_axes(context, name, array.value, axes, keeps))
    extreme = reduce_to_show(context, f"nan{name}", array.value, axes, keeps)
    return wrap(provided(context, compared(context, "equal", extreme, extreme), extreme))


def _position_of_number(
    name: str, context: Context, a: Symbol, axis: Symbol = NONE, *, keepdims: Symbol | None = None
) -> Symbol:
    """NumPy raises if there is nothing but NaN."""
    _extreme_number(name, context, a, axis)
    filled = _without_nan(context, a, np.inf if name == "min" else -np.inf)
    return position_of(name, context, filled, axis, keepdims=keepdims)


for _prefix in ("np.", ".", "np.nan"):
    models(f"{_prefix}mean")(partial(mean, _prefix == "np.nan"))
    models(f"{_prefix}var")(partial(spread, False, _prefix == "np.nan"))
    models(f"{_prefix}std")(partial(spread, True, _prefix == "np.nan"))
for _name, _identity in {"sum": 0, "cumsum": 0, "prod": 1, "cumprod": 1}.items():
    models(f"np.nan{_name}")(partial(_with_identity_for_nan, _name, _identity))
for _name in ("min", "max"):
    models(f"np.nan{_name}")(partial(_extreme_number, _name))
    models(f"np.nanarg{_name}")(partial(_position_of_number, _name))
