"""Norms, and the statistics that are a few reductions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...backend.ir.types import FLOAT64, real_dtype
from ..context import Context
from ..symbols import NONE, Array, Scalar, Symbol, Tuple, is_none
from .arguments import NO, axes_or_all, flag, option, require
from .creation import common_shape, copied, require_elements, to_array
from .formulas import Formula, inside
from .operands import part, require_equal
from .shapes import aligned
from .table import MODELS, models


def _axes(context: Context, axis: Symbol, array: Array) -> list[int]:
    require(array.shape and (is_none(axis) or isinstance(axis, Scalar | Tuple)), "this axis")
    return axes_or_all(context, axis, len(array.shape))


def _squares(x: Formula) -> Formula:
    if isinstance(x.symbol, Array) and x.dtype.kind == "c":
        real, imag = (x.holding(part(x.context, x.symbol, which)) for which in ("real", "imag"))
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


@models("np.linalg.norm")
def _norm(
    context: Context, x: Symbol, ord: Symbol = NONE, axis: Symbol = NONE, keepdims: Symbol = NO
) -> Symbol:
    array, keeps = to_array(context, x), flag(context, keepdims)
    axes, values = _axes(context, axis, array), Formula(context, array)
    if array.dtype.kind not in "fc":
        values = Formula(context, copied(context, array, "K", FLOAT64))
    require(len(axes) in (1, 2) or (is_none(axis) and is_none(ord)), "norm")
    with inside(context, "norm", values.dtype):
        if isinstance(ord, Scalar):
            norm = _vector_norm if len(axes) == 1 else _matrix_norm
            return norm(values, context.known(ord, "ord", "iuf"), axes, keeps).symbol
        require(is_none(ord) or (option(context, ord, ("fro", "f")) and len(axes) == 2), "norm")
        return _vector_norm(values, 2, axes, keeps).symbol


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
    *,
    keepdims: Symbol = NO,
) -> Symbol:
    array = to_array(context, a)
    axes, keeps = _axes(context, axis, array), flag(context, keepdims)
    if is_none(weights):
        require_elements(context, array)
        with inside(context, "average", FLOAT64):
            x = Formula(context, array)
            return x.call(MODELS[".mean"], array, axis, keepdims=keepdims).symbol
    given = to_array(context, weights)
    if len(given.shape) == len(array.shape):
        common_shape(context, [array, given])
        own_axes = axes
    else:
        require(len(given.shape) == len(axes) == 1 and not is_none(axis), "average")
        require_equal(context, given.shape[0], array.shape[axes[0]])
        own_axes = [0]
    dtype = np.result_type(array.dtype, given.dtype, *[FLOAT64] * (array.dtype.kind in "biu"))
    with inside(context, "average", dtype):
        total = (
            Formula(context, given)
            .astype(dtype)
            .reduce("sum", own_axes, keeps and own_axes is axes)
        )
        if own_axes is not axes:
            given = aligned(
                context, given, [0 if a in axes else None for a in range(len(array.shape))]
            )
        has_zero = total.apply(np.equal, 0).reduce("any").symbol.value
        context.builder.check(context.builder.test("logical_not", has_zero))
        weighted = Formula(context, array).astype(dtype) * Formula(context, given).astype(dtype)
        return (weighted.reduce("sum", axes, keeps) / total).symbol
