"""Finite differences and the trapezoidal rule, as arithmetic on shifted views."""

from __future__ import annotations

import numpy as np

from ...backend.ir.graph import ONE
from ...backend.ir.layouts import dense_type
from ...backend.ir.slabs import Span, fill_at, slab
from ...backend.ir.types import FLOAT64
from ..context import Context
from ..symbols import NONE, Array, Scalar, Symbol, Tuple, integer, is_none, literal
from .arguments import INT_1, LAST, axes_or_all, axis_of, require
from .creation import copy_as, to_array
from .formulas import Formula, inside
from .joining import concatenate
from .operands import as_array, cast, like
from .shapes import rearranged, sliced
from .table import models

_HIGHEST_ORDER = 8


def _neighbours(context: Context, array: Array, axis: int) -> tuple[Formula, Formula]:
    """`array[1:]` and `array[:-1]`."""
    builder, size = context.builder, array.shape[axis]
    count = builder.scalar("maximum", builder.subtract(size, 1), 0)
    later = sliced(context, array, axis, builder.subtract(size, count), count)
    return Formula(context, later), Formula(context, sliced(context, array, axis, 0, count))


def _difference(context: Context, array: Array, axis: int) -> Array:
    later, earlier = _neighbours(context, array, axis)
    result = later.apply(np.not_equal if array.dtype.kind == "b" else np.subtract, earlier)
    return as_array(result.symbol, "diff")


def _end(context: Context, given: Symbol, array: Array, axis: int) -> Symbol:
    """What `prepend` or `append` adds. A number is broadcast to one layer."""
    if not isinstance(given, Scalar):
        return given
    require(array.value.array.layout.is_c_ordered, "diff")
    shape = [ONE if position == axis else size for position, size in enumerate(array.shape)]
    return copy_as(context, given.value, dense_type(given.dtype, shape))


@models("np.diff")
def _diff(
    context: Context,
    a: Symbol,
    n: Symbol = INT_1,
    axis: Symbol = LAST,
    prepend: Symbol | None = None,
    append: Symbol | None = None,
) -> Symbol:
    array, order = to_array(context, a), context.known(n, "the order of a difference")
    require(0 < order <= _HIGHEST_ORDER, "diff")
    along = axis_of(context, axis, len(array.shape))
    if prepend or append:
        pieces = [_end(context, x, array, along) for x in (prepend, array, append) if x]
        array = concatenate(context, Tuple.of(*pieces), integer(along))
    for _ in range(order):
        array = _difference(context, array, along)
        if array.value.node and "errors" in array.value.node.attrs:
            array.value.node.attrs["through"] = "np.diff"
    return array


def _slope(context: Context, array: Array, axis: int, spacing: Formula, edge_order: int) -> Array:
    builder, size = context.builder, array.shape[axis]
    dtype = array.dtype if array.dtype.kind in "fc" else FLOAT64
    builder.check(builder.test("greater", size, edge_order))
    inner, last = builder.scalar("maximum", builder.subtract(size, 2), 0), builder.subtract(size, 1)
    result = builder.emit("empty", [], like(array.value, dtype))

    def at(place: Span) -> Formula:
        return Formula(context, Array(slab(builder, array.value, {axis: place}))).astype(dtype)

    def write(place: Span, slopes: Formula) -> None:
        fill_at(builder, result, {axis: place}, cast(context, slopes.symbol.value, dtype))

    write(Span(1, inner), (at(Span(2, inner)) - at(Span(0, inner))) / (2.0 * spacing))
    ends = (0, 0, (-1.5, 2.0, -0.5)), (last, builder.subtract(last, edge_order), (0.5, -2.0, 1.5))
    for place, first, weights in ends:
        f = [at(Span(builder.add(first, k), 1)) for k in range(edge_order + 1)]
        if edge_order == 1:
            write(Span(place, 1), (f[1] - f[0]) / spacing)
        else:
            a, b, c = (weight / spacing for weight in weights)
            write(Span(place, 1), a * f[0] + b * f[1] + c * f[2])
    return Array(result)


@models("np.gradient")
def _gradient(
    context: Context, f: Symbol, *spacings: Symbol, axis: Symbol = NONE, edge_order: Symbol = INT_1
) -> Symbol:
    array, order = to_array(context, f), context.known(edge_order, "edge_order")
    axes = axes_or_all(context, axis, len(array.shape))
    steps = list(spacings or [literal(1.0)])
    require(axes and order in (1, 2) and array.dtype.kind != "b", "gradient")
    require(len(steps) in (1, len(axes)), "gradient")
    require(all(isinstance(s, Scalar) and s.dtype.kind in "iuf" for s in steps), "gradient")
    with inside(context, "gradient", FLOAT64):
        slopes = [
            _slope(context, array, along, Formula.of(context, step), order)
            for along, step in zip(axes, steps * len(axes), strict=False)
        ]
    return Tuple.of(*slopes) if slopes[1:] else slopes[0]


@models("np.trapezoid")
def _trapezoid(
    context: Context, y: Symbol, x: Symbol = NONE, dx: Symbol | None = None, axis: Symbol = LAST
) -> Symbol:
    heights = to_array(context, y)
    rank = len(heights.shape)
    along = axis_of(context, axis, rank)
    with inside(context, "trapezoid", FLOAT64):
        if is_none(x):
            require(not dx or isinstance(dx, Scalar), "trapezoid")
            widths = Formula.of(context, dx or literal(1.0))
        else:
            places = to_array(context, x)
            if len(places.shape) == 1:
                places = rearranged(
                    context, places, [0 if a == along else None for a in range(rank)]
                )
            require(len(places.shape) == rank, "trapezoid")
            widths = Formula(context, _difference(context, places, along))
        later, earlier = _neighbours(context, heights, along)
        return (widths * (later + earlier) / 2.0).reduce("sum", [along]).symbol
