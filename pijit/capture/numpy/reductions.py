"""Reductions and scans: sums, products, extremes and their positions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...backend.analysis.domain import loop_order
from ...backend.analysis.sum_order import SEQUENTIAL
from ...backend.ir.graph import MAX_SIZE, ONE, ZERO, Constant, Value
from ...backend.ir.layouts import dense_type, moving_axes, result_order
from ...backend.ir.types import BOOL, INT64, DType, ScalarType, real_dtype
from ...backend.ops import OPS, Op
from ..breaks import Reason, Unsupported
from ..context import Context
from ..symbols import NONE, Array, List, Object, Scalar, Symbol, is_none
from .arguments import axes_or_all, axis_of, flag, require
from .indexing import assign
from .operands import as_array, as_dtype, as_operand, cast, require_equal, wrap
from .orders import Order, never_rounds, order_of
from .positions import combined, compared, iota
from .proofs.sums import multiplies_in_turn
from .shapes import rearranged
from .table import MODELS, models
from .zeros import certain_extreme

_LONG = 4096  # elements; NumPy's special loops win on more, unless fusion saves storing them
_SHORT_ROW, _LONG_ROW = 15, 128


def _is_stored(value: Value) -> bool:
    return not (value.node and value.node.is_array_operation)


def reduce_axes(
    context: Context,
    name: str,
    value: Value,
    axes: Sequence[int],
    keeps: bool,
    through: str = "",
    stored: Value | None = None,
) -> Value:
    """`through` names the function of NumPy's that a sum's warnings come from. With "blas" the
    order of addition is free. `stored` is the array that NumPy reads, if the value is a cast."""
    dtype, stored = value.dtype, stored or value
    if context.exact and dtype.kind in "fc":
        require(context.inputs.on_device is None, name)
        require(name != "prod" or (dtype.kind == "f" and multiplies_in_turn(dtype)), name)
        moving = tuple(axis for axis in moving_axes(value.shape) if axis in axes)
        if name == "sum" and moving and not never_rounds(stored, moving, dtype):
            order = order_of(context, stored, moving, dtype)
            return _sum_in_order(context, value, axes, keeps, through, order)
    return _reduced(context, name, value, axes, keeps, through)


def _sum_in_order(
    context: Context, value: Value, axes: Sequence[int], keeps: bool, through: str, order: Order
) -> Value:
    nodes = context.builder.region.nodes
    first, terms = len(nodes), value
    if order.name != SEQUENTIAL and order.axes[1:] and not value.array.layout.dense:
        terms = combined(context, "copy", value)  # a row must be one loop
    if any(axis not in order.axes and value.shape[axis] != ONE for axis in axes):
        rows = _reduced(context, "sum", terms, order.axes, True, through, order=order.name)
        total = _reduced(context, "sum", rows, axes, keeps, through, order=SEQUENTIAL)
    else:
        total = _reduced(context, "sum", terms, axes, keeps, through, order=order.name)
    if order.needs_alignment:
        next(node for node in nodes[first:] if node.is_array_operation).attrs["aligned"] = True
    return total


def _reduced(
    context: Context,
    name: str,
    value: Value,
    axes: Sequence[int],
    keeps: bool,
    through: str,
    **attributes: str,
) -> Value:
    op, builder, dtype = OPS[name], context.builder, value.dtype
    if name == "sum" and dtype.kind == "c":
        parts = [combined(context, p, value, dtype=real_dtype(dtype)) for p in ("real", "imag")]
        sums = [_reduced(context, name, x, axes, keeps, through, **attributes) for x in parts]
        return combined(context, "complex", *sums, dtype=dtype)
    if dtype.kind not in op.kinds:
        raise Unsupported(Reason.ARGUMENTS, name)
    if name in ("any", "all") and _is_stored(value) and builder.product(value.shape).low > _LONG:
        raise Unsupported(Reason.ARGUMENTS, name)  # NumPy stops at the first element that decides
    if op.needs_elements:
        builder.check(builder.test("greater", builder.product([value.shape[a] for a in axes]), 0))
    moving = tuple(sorted(axis for axis in axes if value.shape[axis] != ONE))
    kept = [axis for axis in range(len(value.shape)) if keeps or axis not in axes]
    if not moving:
        only = as_operand(context, rearranged(context, Array(value), kept), name).value
        if name == "sum":  # which turns -0.0 into 0.0
            return combined(context, "add", only, Constant(0, dtype))
        return combined(context, "copy", only)
    if not keeps and len(moving) < len(axes):
        # A result with some reduced axes kept and others dropped would have no rank to say so.
        others = [axis for axis in range(len(value.shape)) if axis in moving or axis not in axes]
        squeezed = rearranged(context, Array(value), others).value
        remaining = [others.index(axis) for axis in moving]
        return _reduced(context, name, squeezed, remaining, keeps, through, **attributes)
    is_one_run = len(moving) == 1 or (
        value.array.layout.dense and moving == moving_axes(value.shape)
    )
    if dtype.kind in op.in_order and not is_one_run:
        raise Unsupported(Reason.ARGUMENTS, name)
    shape = [ONE if axis in axes else value.shape[axis] for axis in kept]
    order = [kept.index(axis) for axis in result_order(value.shape, [value]) if axis in kept]
    type = dense_type(dtype, shape, order) if kept else ScalarType(dtype)
    attributes |= _errors(context, op, dtype, through)
    return builder.emit(name, [value], type, axes=moving, **attributes)


def _goes_row_by_row(value: Value, axes: Sequence[int]) -> bool:
    """Then NumPy, like a kernel, takes each result's elements one after another."""
    inner = [axis for axis in loop_order(value) if value.shape[axis] != ONE][-1:]
    is_row = inner and inner[0] not in axes and value.shape[inner[0]].low > 1
    return bool(is_row) and len(axes) == 1 and value.array.layout.unit


def reduce_to_show(
    context: Context,
    name: str,
    value: Value,
    axes: Sequence[int],
    keeps: bool,
    through: str = "",
    stored: Value | None = None,
) -> Value:
    """As `reduce_axes`, for a result of which the program may see even the sign of a zero."""
    result = reduce_axes(context, name, value, axes, keeps, through, stored)
    if name.removeprefix("nan") not in ("min", "max"):
        return result
    if name in ("min", "max") and _goes_row_by_row(value, axes):
        return result
    of_all = partial(reduce_axes, context, "all", axes=axes, keeps=keeps)
    return certain_extreme(context, result, value, of_all)


def _errors(context: Context, op: Op, dtype: DType, through: str = "") -> dict[str, Any]:
    """Only a sum's warnings can be worked out afterwards. Any other's error fails."""
    if not (op.warns and dtype.kind in "fc"):
        return {}
    if op.name == "sum":
        errors = context.errors()
        if through == "blas":
            return errors | {"any_order": True}
        return errors | {"through": through} if errors and through else errors
    with context.decomposing(op.name):
        return context.errors()


def arguments(
    context: Context, a: Symbol, axis: Symbol, keepdims: Symbol | None
) -> tuple[Array, list[int], bool]:
    array = as_array(a, "a reduction")
    if isinstance(axis, List | Object):
        raise Unsupported(Reason.RAISES, "axes must be a tuple")
    axes = axes_or_all(context, axis, len(array.shape))
    return array, axes, bool(keepdims and flag(context, keepdims))


def _converted(context: Context, op: Op, array: Array, dtype: Symbol) -> Value:
    """The elements in the dtype that NumPy combines them in."""
    asked = None if is_none(dtype) else as_dtype(dtype)
    if asked is not None and not np.can_cast(array.dtype, asked):
        raise Unsupported(Reason.ARGUMENTS, op.name)
    try:
        wanted = op.reference(np.ones(1, array.dtype), dtype=asked).dtype
    except TypeError:
        raise Unsupported(Reason.RAISES, "the dtype is not supported") from None
    return cast(context, array.value, wanted)


def _delivered(context: Context, result: Value, out: Symbol) -> Symbol:
    if is_none(out):
        return wrap(result)
    array = as_array(out, "out")
    if (array.dtype, len(array.shape)) != (result.dtype, len(result.shape)):
        raise Unsupported(Reason.ARGUMENTS, "out")
    for sizes in zip(array.shape, result.shape, strict=True):
        require_equal(context, *sizes)
    assign(context, array, result)
    return array


def reduce(
    op: Op,
    through: str,
    context: Context,
    a: Symbol,
    axis: Symbol = NONE,
    dtype: Symbol = NONE,
    out: Symbol = NONE,
    keepdims: Symbol | None = None,
) -> Symbol:
    array, axes, keeps = arguments(context, a, axis, keepdims)
    values = _converted(context, op, array, dtype)
    result = reduce_to_show(context, op.name, values, axes, keeps, through, array.value)
    # The strides of `out` have a say in the order of NumPy's loops.
    is_ordered = context.exact and op.warns and result.dtype.kind in "fc"
    require(is_none(out) or not is_ordered or len(moving_axes(result.shape)) < 2, "out")
    return _delivered(context, result, out)


def _reduce_as_is(
    op: Op,
    context: Context,
    a: Symbol,
    axis: Symbol = NONE,
    out: Symbol = NONE,
    keepdims: Symbol | None = None,
) -> Symbol:
    is_truth = isinstance(a, Scalar) and a.dtype == BOOL and a.numpy is True
    if is_truth and is_none(axis) and is_none(out) and not keepdims:
        return a
    return reduce(op, "", context, a, axis, NONE, out, keepdims)


def _along_one_axis(context: Context, a: Symbol, axis: Symbol) -> tuple[Array, int]:
    """Without an axis, the elements are taken in C order."""
    array = as_array(a, "a reduction")
    if not is_none(axis):
        return array, axis_of(context, axis, len(array.shape))
    if len(array.shape) != 1:
        array = as_array(MODELS["np.ravel"](context, array), "ravel")
    return array, 0


def scan(
    op: Op,
    context: Context,
    a: Symbol,
    axis: Symbol = NONE,
    dtype: Symbol = NONE,
    out: Symbol = NONE,
) -> Symbol:
    array, along = _along_one_axis(context, a, axis)
    values = _converted(context, op, array, dtype)
    if values.dtype.kind not in op.kinds:
        raise Unsupported(Reason.ARGUMENTS, op.name)
    type = dense_type(values.dtype, values.shape, result_order(values.shape, [values]))
    if values.shape[along] == ONE:
        return _delivered(context, context.builder.emit("copy", [values], type), out)
    errors = _errors(context, op, values.dtype)
    result = context.builder.emit(op.name, [values], type, axes=(along,), **errors)
    return _delivered(context, result, out)


def position_of(
    extreme: str,
    context: Context,
    a: Symbol,
    axis: Symbol = NONE,
    *,
    keepdims: Symbol | None = None,
) -> Symbol:
    """The first index at which the extreme is found, or the first NaN if there is one."""
    keeps = bool(keepdims and flag(context, keepdims))
    array, along = _along_one_axis(context, a, axis)
    values, order, size = array.value, loop_order(array.value), array.shape[along]
    # In a loop, a size that varies is taken for a small one.
    length = size.low if context.loop_depth else size.high
    count = math.prod(extent.low for extent in values.shape)
    is_long = length > _LONG_ROW or (length > _SHORT_ROW and count > 4 * _LONG_ROW)
    is_left_to_numpy = is_long and order[-1] == along and _is_stored(as_array(a, extreme).value)
    if is_left_to_numpy or (keeps and array is not a):
        raise Unsupported(Reason.ARGUMENTS, f"arg{extreme}")
    peak = reduce_axes(context, extreme, values, [along], keeps=True)
    is_peak = compared(context, "equal", values, peak)
    if values.dtype.kind == "f":
        is_peak = compared(context, "logical_or", is_peak, compared(context, "isnan", values))
    indices = iota(context, values.shape, along, order)
    candidates = context.builder.emit("where", [is_peak, indices, Constant(MAX_SIZE)], indices.type)
    first = reduce_axes(context, "min", candidates, [along], keeps)
    if first.is_array:
        return Array(context.builder.emit("copy", [first], dense_type(INT64, first.shape)))
    builder = context.builder
    last = builder.scalar("maximum", builder.subtract(size, ONE), ZERO)
    return wrap(builder.scalar("minimum", builder.scalar("maximum", first, ZERO), last))


@models("np.count_nonzero")
def count_nonzero(
    context: Context, a: Symbol, axis: Symbol = NONE, *, keepdims: Symbol | None = None
) -> Symbol:
    array, axes, keeps = arguments(context, a, axis, keepdims)
    is_plain = is_none(axis) and not keeps
    is_long = context.builder.product(array.shape).low > _LONG
    if is_plain and is_long and array.dtype.itemsize == 1 and _is_stored(array.value):
        raise Unsupported(Reason.ARGUMENTS, "count_nonzero")  # NumPy counts bytes by the word
    ones = cast(context, cast(context, array.value, BOOL), INT64)
    count = reduce_axes(context, "sum", ones, axes, keeps)
    example: object = np.count_nonzero(0)  # a Python int before NumPy 2.3
    return Scalar(count) if is_plain and isinstance(example, int) else wrap(count)


for _prefix in ("np.", "."):
    for _name in ("sum", "prod"):
        models(_prefix + _name)(partial(reduce, OPS[_name], _prefix + _name))
    for _name in ("min", "max", "any", "all"):
        models(_prefix + _name)(partial(_reduce_as_is, OPS[_name]))
    for _name in ("cumsum", "cumprod"):
        models(_prefix + _name)(partial(scan, OPS[_name]))
    for _name in ("min", "max"):
        models(f"{_prefix}arg{_name}")(partial(position_of, _name))
models("np.amin")(MODELS["np.min"])
models("np.amax")(MODELS["np.max"])
