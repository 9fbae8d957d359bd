"""Diagonals and triangles: views along a diagonal, and selections by row and column."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import ZERO, Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.slabs import Span, fill, slab
from ...backend.ir.types import BOOL, FLOAT64, INT64
from ..context import Context
from ..symbols import NONE, Array, Symbol, Tuple, integer, is_none
from .arguments import INT_0, INT_1, LAST, as_number, axes_of, dtype_or, offset_of, require
from .creation import copy_as, element_of, sizes_of, to_array
from .formulas import Formula, inside
from .indexing import assign
from .operands import as_array, cast, require_room
from .positions import iota
from .strides import order_given_by
from .table import models
from .ufuncs import compute
from .windows import restrided


def _diagonal_view(
    context: Context, array: Array, offset: Value, plane: Sequence[int], writeable: bool = False
) -> Array:
    builder = context.builder
    skips = (builder.scalar("maximum", x, 0) for x in (builder.subtract(0, offset), offset))
    starts = [
        builder.scalar("minimum", skip, array.shape[a])
        for skip, a in zip(skips, plane, strict=True)
    ]
    room = (builder.subtract(array.shape[a], start) for start, a in zip(starts, plane, strict=True))
    length = builder.scalar("maximum", builder.scalar("minimum", *room), 0)
    key = {axis: Span(start, length) for axis, start in zip(plane, starts, strict=True)}
    square = Array(slab(builder, array.value, key), array.writeable)
    others = [axis for axis in range(len(array.shape)) if axis not in plane]
    along = [*((axis,) for axis in others), tuple(plane)]
    return restrided(context, square, along, [*(array.shape[a] for a in others), length], writeable)


@models("np.diagonal", ".diagonal")
def _diagonal(
    context: Context,
    a: Symbol,
    /,
    offset: Symbol = INT_0,
    axis1: Symbol = INT_0,
    axis2: Symbol = INT_1,
) -> Array:
    array = to_array(context, a)
    plane = axes_of(context, Tuple.of(axis1, axis2), len(array.shape))
    return _diagonal_view(context, array, offset_of(context, offset), plane)


@models("np.trace", ".trace")
def _trace(
    context: Context,
    a: Symbol,
    /,
    offset: Symbol = INT_0,
    axis1: Symbol = INT_0,
    axis2: Symbol = INT_1,
) -> Symbol:
    diagonal = _diagonal(context, a, offset, axis1, axis2)
    with inside(context, "trace", diagonal.dtype):
        return Formula(context, diagonal).reduce("sum", [-1]).symbol


@models("np.linalg.diagonal")
def _last_diagonal(context: Context, x: Symbol, /, *, offset: Symbol = INT_0) -> Symbol:
    return _diagonal(context, x, offset, integer(-2), LAST)


@models("np.linalg.trace")
def _last_trace(context: Context, x: Symbol, /, *, offset: Symbol = INT_0) -> Symbol:
    return _trace(context, x, offset, integer(-2), LAST)


@models("np.diag")
def _diag(context: Context, v: Symbol, k: Symbol = INT_0) -> Symbol:
    array, builder = to_array(context, v), context.builder
    require(len(array.shape) in (1, 2), "diag")
    if len(array.shape) == 2:
        return _diagonal(context, array, k)
    offset, (length,) = offset_of(context, k), array.shape
    shape = [builder.add(length, builder.scalar("absolute", offset))] * 2
    require_room(context, shape)
    matrix = copy_as(context, graph.Constant(0, array.dtype), dense_type(array.dtype, shape))
    fill(builder, _diagonal_view(context, matrix, offset, (0, 1), True).value, array.value)
    return matrix


@models("np.fill_diagonal")
def _fill_diagonal(context: Context, a: Symbol, val: Symbol) -> Symbol:
    array = as_array(a, "fill_diagonal")
    require(len(array.shape) == 2, "fill_diagonal")
    diagonal = _diagonal_view(context, array, ZERO, (0, 1), writeable=True)
    assign(context, diagonal, element_of(context, as_number(val, "fill_diagonal"), array.dtype))
    return NONE


def _compared(
    context: Context, comparison: str, shape: Sequence[Value], k: Symbol, order: Sequence[int] = ()
) -> Value:
    """For each element of a stack of matrices, how its own diagonal compares with the k-th."""
    row, column = (iota(context, shape, len(shape) + axis, order) for axis in (-2, -1))
    diagonal = compute(context, "subtract", [column, row], INT64)
    return compute(context, comparison, [diagonal, offset_of(context, k)], BOOL)


def _pattern(
    comparison: str,
    context: Context,
    N: Symbol,
    M: Symbol = NONE,
    k: Symbol = INT_0,
    dtype: Symbol = NONE,
) -> Symbol:
    shape = sizes_of(context, Tuple.of(N, N if is_none(M) else M))
    return Array(cast(context, _compared(context, comparison, shape, k), dtype_or(dtype, FLOAT64)))


models("np.eye")(functools.partial(_pattern, "equal"))
models("np.tri")(functools.partial(_pattern, "less_equal"))
models("np.identity")(lambda context, n, dtype=NONE: _pattern("equal", context, n, dtype=dtype))


def _triangle(comparison: str, context: Context, m: Symbol, k: Symbol = INT_0) -> Symbol:
    array = to_array(context, m)
    require(len(array.shape) >= 2, "a triangle")
    order = order_given_by(np.triu, array)
    kept = _compared(context, comparison, array.shape, k, order)
    operands = [kept, array.value, graph.Constant(0, array.dtype)]
    return Array(
        context.builder.emit("where", operands, dense_type(array.dtype, array.shape, order))
    )


models("np.triu")(functools.partial(_triangle, "greater_equal"))
models("np.tril")(functools.partial(_triangle, "less_equal"))
