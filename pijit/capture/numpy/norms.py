"""Norms, and the statistics that are a few reductions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...backend.exits import Cause
from ...backend.ir.layouts import allocation_order, dense_type, is_broadcast
from ...backend.ir.types import FLOAT64, real_dtype
from ..context import Context
from ..symbols import NONE, Array, Scalar, Symbol, Tuple, is_none
from .arguments import NO, axes_or_all, flag, option, require
from .contractions import contract
from .creation import common_shape, copied, copy_as, require_elements, to_array
from .formulas import Formula, inside
from .inner_loops import dot_by_matmul
from .operands import as_array, cast, part, require_equal, wrap
from .positions import combined
from .reductions import reduce_axes
from .reshapes import flat
from .shapes import rearranged
from .table import MODELS, models

_PARTS = ("real", "imag")


def _axes(context: Context, axis: Symbol, array: Array) -> list[int]:
    require(array.shape and (is_none(axis) or isinstance(axis, Scalar | Tuple)), "this axis")
    return axes_or_all(context, axis, len(array.shape))


def _squares(x: Formula) -> Formula:
    if isinstance(x.symbol, Array) and x.dtype.kind == "c":
        if x.context.exact:
            products = as_array((x.apply(np.conjugate) * x).symbol, "norm").value
            return x.holding(
                Array(combined(x.context, "real", products, dtype=real_dtype(x.dtype)))
            )
        real, imag = (x.holding(part(x.context, x.symbol, which)) for which in _PARTS)
        return real * real + imag * imag
    return x * x


def _vector_norm(x: Formula, order: float, axes: Sequence[int], keeps: bool) -> Formula:
    if order == 2:
        return _squares(x).reduce("sum", axes, keeps).apply(np.sqrt)
    if order == 0:
        return x.apply(np.not_equal, 0).astype(real_dtype(x.dtype)).reduce("sum", axes, keeps)
    require(abs(order) in (1, math.inf) and order != -1, "norm")
    return abs(x).reduce("sum" if order == 1 else "max" if order > 0 else "min", axes, keeps)


def _matrix_norm(x: Formula, order: float, axes: Sequence[int], keeps: bool) -> Formula:
    require(abs(order) in (1, math.inf), "norm")
    summed, other = axes if abs(order) == 1 else axes[::-1]
    sums = abs(x).reduce("sum", [summed], keeps)
    return sums.reduce(
        "max" if order > 0 else "min", [other - (other > summed and not keeps)], keeps
    )


def _norm_by_blas(context: Context, array: Array) -> Symbol:
    """NumPy takes the elements as they lie in memory, and has `dot` square each part."""
    layout = array.value.array.layout
    require(Cause.SILENT not in context.refuted, "norm")  # a warning must come from NumPy's line
    require(not is_broadcast(array.value), "norm")
    require(layout.dense or len(array.shape) == 1, "norm")
    if not (layout.dense or layout.unit):
        array = copied(context, array)
    vector = flat(context, rearranged(context, array, allocation_order(array.value.array)))
    parts = [vector] if array.dtype.kind == "f" else [part(context, vector, x) for x in _PARTS]
    squares = [dot_by_matmul(context, x, x, "np.dot(_0, _1)") for x in parts]
    first, *others = (Formula(context, wrap(square)) for square in squares)
    return sum(others, first).apply(np.sqrt).symbol


@models("np.linalg.norm")
def _norm(
    context: Context, x: Symbol, ord: Symbol = NONE, axis: Symbol = NONE, keepdims: Symbol = NO
) -> Symbol:
    array, keeps = to_array(context, x), flag(context, keepdims)
    axes, values = _axes(context, axis, array), Formula(context, array)
    if array.dtype.kind not in "fc":
        values = Formula(context, copied(context, array, "K", FLOAT64))
    require(len(axes) in (1, 2) or (is_none(axis) and is_none(ord)), "norm")
    order = context.known(ord, "ord", "iuf") if isinstance(ord, Scalar) else None
    if order is None and not is_none(ord):
        require(option(context, ord, ("fro", "f")) and len(axes) == 2, "norm")
    with inside(context, "norm", values.dtype):
        if order is not None and len(axes) == 2:
            return _matrix_norm(values, order, axes, keeps).symbol
        if order in (None, 2) and is_none(axis) and context.exact:
            require(not keeps, "norm")
            return _norm_by_blas(context, as_array(values.symbol, "norm"))
        if order in (None, 2) and is_none(axis) and not keeps and values.dtype.kind == "f":
            factor = as_array(values.symbol, "norm"), axes  # a dot product, which has no set order
            return (
                values.holding(contract(context, [factor] * 2, [], values.dtype))
                .apply(np.sqrt)
                .symbol
            )
        return _vector_norm(values, 2 if order is None else order, axes, keeps).symbol


@models("np.ptp")
def _ptp(context: Context, a: Symbol, axis: Symbol = NONE, *, keepdims: Symbol = NO) -> Symbol:
    array = to_array(context, a)
    x, axes, keeps = Formula(context, array), _axes(context, axis, array), flag(context, keepdims)
    with inside(context, "ptp", array.dtype):
        return (x.reduce("max", axes, keeps) - x.reduce("min", axes, keeps)).symbol


@models("np.average")
def _average(
    context: Context,
    a: Symbol,
    axis: Symbol = NONE,
    weights: Symbol = NONE,
    returned: Symbol = NO,
    *,
    keepdims: Symbol = NO,
) -> Symbol:
    array = to_array(context, a)
    axes, keeps = _axes(context, axis, array), flag(context, keepdims)
    if is_none(weights):
        require_elements(context, array)
        with inside(context, "average", FLOAT64):
            x = Formula(context, array)
            mean = x.call(MODELS[".mean"], array, axis, keepdims=keepdims).symbol
        if not flag(context, returned):
            return mean
        count = context.builder.product([array.shape[a] for a in axes])
        count = cast(context, cast(context, count, FLOAT64), mean.dtype)
        if isinstance(mean, Scalar):
            return Tuple.of(mean, wrap(count))
        return Tuple.of(mean, copy_as(context, count, dense_type(mean.dtype, mean.shape)))
    require(not flag(context, returned), "average")
    given, rank = to_array(context, weights), len(array.shape)
    dtype = np.result_type(array.dtype, given.dtype, *[FLOAT64] * (array.dtype.kind in "biu"))
    if len(given.shape) == rank:
        common_shape(context, [array, given])
    else:
        require(len(given.shape) == len(axes) == 1 and not is_none(axis), "average")
        require_equal(context, given.shape[0], array.shape[axes[0]])
        given = rearranged(context, given, [0 if a in axes else None for a in range(rank)])
    with inside(context, "average", dtype):
        values, shares = (Formula(context, x).astype(dtype) for x in (array, given))
        total = values.holding(
            wrap(reduce_axes(context, "sum", shares.symbol.value, axes, keeps, stored=given.value))
        )
        has_zero = total.apply(np.equal, 0).reduce("any").symbol.value
        context.builder.check(context.builder.test("logical_not", has_zero))
        return ((values * shares).reduce("sum", axes, keeps) / total).symbol
