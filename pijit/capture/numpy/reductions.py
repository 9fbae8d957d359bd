"""Reductions, and the statistics that are made of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...backend.ir.graph import ONE, Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import FLOAT64, DType, ScalarType, is_native
from ...backend.loops.domain import loop_order
from ...backend.ops import OPS, UFUNCS
from ..breaks import Reason, Unsupported
from ..context import Context
from ..symbols import Array, List, Object, Symbol, integer, is_none
from .operands import as_array, as_dtype, cast, wrap
from .shapes import axes_of, rearranged
from .table import models
from .ufuncs import compute


def reduce_axes(
    context: Context, name: str, value: Value, axes: Sequence[int], keeps: bool, through: str = ""
) -> Value:
    """`through` names the function of NumPy's that a sum's warnings come from."""
    op, builder, dtype = OPS[name], context.builder, value.dtype
    is_float_sum = op.warns and dtype.kind == "f"
    if dtype.kind not in op.kinds or (context.exact and dtype.kind == "f"):
        raise Unsupported(Reason.ARGUMENTS, name)
    is_stored = not (value.node and value.node.is_array_operation)
    if name in ("any", "all") and is_stored and context.builder.product(value.shape).low > 4096:
        raise Unsupported(Reason.ARGUMENTS, name)  # NumPy stops at the first element that decides
    if name in ("min", "max"):
        builder.check(builder.test("greater", builder.product([value.shape[a] for a in axes]), 0))
    moving = tuple(sorted(axis for axis in axes if value.shape[axis] != ONE))
    kept = [axis for axis in range(len(value.shape)) if keeps or axis not in axes]
    if not moving:
        raise Unsupported(Reason.ARGUMENTS, f"{name} of one element")
    if not keeps and len(moving) < len(axes):
        # A result with some reduced axes kept and others dropped would have no rank to say so.
        others = [axis for axis in range(len(value.shape)) if axis in moving or axis not in axes]
        squeezed = rearranged(context, Array(value), others).value
        remaining = [others.index(axis) for axis in moving]
        return reduce_axes(context, name, squeezed, remaining, keeps, through)
    shape = [ONE if axis in axes else value.shape[axis] for axis in kept]
    order = [kept.index(axis) for axis in loop_order(value) if axis in kept]
    type = dense_type(dtype, shape, order) if kept else ScalarType(dtype)
    errors = context.errors() if is_float_sum else {}
    if errors and through:
        errors |= {"through": through}
    return builder.emit(name, [value], type, axes=moving, **errors)


def _arguments(
    context: Context, a: Symbol, axis: Symbol | None, keepdims: Symbol | None
) -> tuple[Array, list[int], bool]:
    array = as_array(a, "a reduction")
    if isinstance(axis, List | Object):
        raise Unsupported(Reason.RAISES, "axes must be a tuple")
    rank = len(array.shape)
    axes = list(range(rank)) if not axis or is_none(axis) else axes_of(context, axis, rank)
    return array, axes, bool(keepdims and context.known(keepdims, "keepdims", "bi"))


def reduce(
    spelling: str,
    context: Context,
    a: Symbol,
    axis: Symbol | None = None,
    *,
    dtype: Symbol | None = None,
    keepdims: Symbol | None = None,
) -> Symbol:
    array, axes, keeps = _arguments(context, a, axis, keepdims)
    name = spelling.rpartition(".")[2]
    wanted = OPS[name].reference(np.ones(1, array.dtype)).dtype
    if dtype:
        wanted = wanted if is_none(dtype) else as_dtype(dtype)
        if name != "sum" or not np.can_cast(array.dtype, wanted):
            raise Unsupported(Reason.ARGUMENTS, name)
    values = cast(context, array.value, wanted)
    return wrap(reduce_axes(context, name, values, axes, keeps, spelling))


def _mean_dtype(array: Array) -> DType:
    dtype: DType = np.ones(1, array.dtype).mean().dtype
    assert is_native(dtype)
    return dtype


def _divided(context: Context, total: Value, count: Value) -> Value:
    """NumPy divides by an int64, so in float64, and rounds the quotient to the total's dtype."""
    context.builder.check(context.builder.test("greater", count, 0))
    operands = [cast(context, value, FLOAT64) for value in (total, count)]
    return cast(context, compute(context, "divide", operands, FLOAT64), total.dtype, errors={})


def _count(context: Context, array: Array, axes: Sequence[int]) -> Value:
    count = context.builder.product([array.shape[axis] for axis in axes])
    context.builder.check(context.builder.test("greater", count, 0))
    return count


def mean(
    context: Context, a: Symbol, axis: Symbol | None = None, *, keepdims: Symbol | None = None
) -> Symbol:
    array, axes, keeps = _arguments(context, a, axis, keepdims)
    count, values = _count(context, array, axes), cast(context, array.value, _mean_dtype(array))
    total = reduce_axes(context, "sum", values, axes, keeps, "np.mean")
    return wrap(_divided(context, total, count))


def spread(
    root: bool,
    context: Context,
    a: Symbol,
    axis: Symbol | None = None,
    *,
    ddof: Symbol | None = None,
    keepdims: Symbol | None = None,
) -> Symbol:
    """The variance or its root, about the mean, as NumPy computes it."""
    array, axes, keeps = _arguments(context, a, axis, keepdims)
    count, dtype = _count(context, array, axes), _mean_dtype(array)
    freedom = context.builder.subtract(count, context.known(ddof or integer(0), "ddof"))
    context.builder.check(context.builder.test("greater", freedom, 0))
    with context.decomposing("var"):
        values = cast(context, array.value, dtype)
        centre = _divided(context, reduce_axes(context, "sum", values, axes, keeps=True), count)
        deviations = compute(context, UFUNCS[np.subtract], [values, centre], dtype)
        squares = compute(context, UFUNCS[np.square], [deviations], dtype)
        variance = _divided(context, reduce_axes(context, "sum", squares, axes, keeps), freedom)
    return wrap(compute(context, "sqrt", [variance], dtype) if root else variance)


for _name in ("min", "max", "any", "all"):
    models(f"np.{_name}", f".{_name}")(partial(reduce, _name))
for _name in ("np.sum", ".sum"):
    models(_name)(partial(reduce, _name))
models("np.amin")(partial(reduce, "min"))
models("np.amax")(partial(reduce, "max"))
models("np.mean", ".mean")(mean)
models("np.var", ".var")(partial(spread, False))
models("np.std", ".std")(partial(spread, True))
