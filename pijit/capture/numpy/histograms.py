"""Functions that count elements into bins."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...backend.exits import Cause
from ...backend.ir.graph import ONE, ZERO, Constant, Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import FLOAT64, INT64
from ..context import Context, refuse
from ..symbols import NONE, Array, Symbol, Tuple, integer, is_integer, is_none
from . import host, positions
from .arguments import flag
from .creation import sizes_of
from .lookups import flattened, vector_of
from .operands import as_array, cast, require_equal
from .positions import combined, compared, provided
from .reductions import reduce_axes
from .searches import element_of, require_sorted, search, shifted
from .table import models

_MOST_BINS = 2**28
_UNSIGNED = np.dtype(np.uint64)


def _tally(context: Context, size: Value, bins: Value, weights: Value) -> Value:
    builder, dtype = context.builder, weights.dtype
    totals = builder.emit("copy", [Constant(0, dtype)], dense_type(dtype, [size]))
    weights = positions.spread_over(context, weights, bins.shape)
    order = {} if context.exact else {"any_order": True}
    builder.effect("scatter", [totals, weights, bins], combine="add", checked=True, **order)
    return totals


@models("np.bincount")
def bincount(
    context: Context, x: Symbol, /, weights: Symbol = NONE, minlength: Symbol | None = None
) -> Symbol:
    builder, given = context.builder, as_array(x, "bincount")
    if len(given.shape) != 1 or not np.can_cast(given.dtype, INT64):
        raise refuse("bincount", given)
    if minlength and not is_integer(minlength):
        raise refuse("bincount", minlength)
    (size,), bins = sizes_of(context, minlength) if minlength else [ZERO], given.value
    builder.check(builder.test("greater", bins.shape[0], 0))
    # As unsigned, a negative element is the greatest of all.
    unsigned = np.dtype(f"u{given.dtype.itemsize}")
    may_lie_beyond = given.dtype.kind != "u" or np.iinfo(unsigned).max >= size.low
    if may_lie_beyond and minlength and size.high > 1 and Cause.NON_NEGATIVE not in context.refuted:
        # Whoever gives a length seldom means less, and that saves a pass over the elements.
        bins = cast(context, bins, INT64)
        fits = compared(context, "less", *(cast(context, x, _UNSIGNED) for x in (bins, size)))
        bins = provided(context, fits, bins, speculation=Cause.NON_NEGATIVE.name)
    elif may_lie_beyond:
        top = reduce_axes(context, "max", cast(context, bins, unsigned), [0], keeps=False)
        most = min(_MOST_BINS, np.iinfo(unsigned).max >> (given.dtype.kind == "i"))
        builder.check(builder.test("less_equal", top, Constant(most, unsigned)))
        top = cast(context, builder.scalar("minimum", top, Constant(most, unsigned)), INT64)
        size = builder.scalar("maximum", builder.add(top, ONE), size)
    each: Value = ONE
    if not is_none(weights):
        each = cast(context, vector_of(context, weights, "biuf"), FLOAT64)
        require_equal(context, each.shape[0], bins.shape[0])
    return Array(_tally(context, size, cast(context, bins, INT64), each))


def _uniform_edges(
    context: Context, array: Array, values: Value, bins: Symbol, range: Symbol
) -> Array:
    """NumPy makes them, and so raises its own errors. It needs only the least and the greatest
    element, and with a range, none."""
    builder = context.builder
    if is_none(range) and not context.exact:
        builder.check(builder.test("greater", values.shape[0], 0))
        ends = [
            reduce_axes(context, name, array.value, [0], keeps=False) for name in ("min", "max")
        ]
        array = Array(builder.emit("empty", [], dense_type(array.dtype, [Constant(2)])))
        for index, end in enumerate(ends):
            builder.effect("store", [array.value, end, Constant(index)])
    elif not is_none(range):
        array = Array(builder.emit("empty", [], dense_type(array.dtype, [ZERO])))
    edges = as_array(
        host.call(context, "np.histogram_bin_edges", [array, bins, range], {}), "edges"
    )
    if edges.dtype != FLOAT64:  # NumPy then tests the range in another precision
        raise refuse("histogram", array)
    return edges


def _uniform_search(context: Context, edges: Value, values: Value) -> Value:
    """How many edges are not above each value; none for NaN. The width of a bin gives the nearest
    edge, unless rounding is felt at that scale."""
    builder, apply = context.builder, partial(combined, context)
    count = builder.subtract(edges.shape[0], ONE)
    first, last = (element_of(context, edges, index) for index in (ZERO, count))
    zero, most = Constant(0, FLOAT64), cast(context, count, FLOAT64)
    scale = apply("divide", most, apply("subtract", last, first))
    reach = apply(
        "multiply", apply("add", apply("absolute", first), apply("absolute", last)), scale
    )
    builder.check(compared(context, "less", reach, Constant(2.0**46, FLOAT64)))
    builder.check(compared(context, "less_equal", count, Constant(_MOST_BINS)))
    place = apply("multiply", apply("subtract", values, first), scale)
    place = apply("where", compared(context, "greater", place, zero), place, zero)
    place = apply("where", compared(context, "less", place, most), place, most)
    step = apply("divide", apply("subtract", last, first), most)

    def edge(number: Value) -> Value:
        """As `linspace` computes it, which is faster than looking it up."""
        inner = apply("add", apply("multiply", number, step), first)
        return apply("where", compared(context, "less", number, most), inner, last)

    numbers = cast(context, positions.iota(context, edges.shape, 0, [0]), FLOAT64)
    are_equal = compared(context, "equal", edge(numbers), edges)
    builder.check(reduce_axes(context, "all", are_equal, [0], keeps=False))
    nearest = apply("rint", place)
    is_past = compared(context, "greater_equal", values, edge(nearest))
    found = apply("where", is_past, apply("add", nearest, Constant(1, FLOAT64)), nearest)
    return cast(context, apply("cast", found, dtype=np.dtype(np.int32)), INT64)  # as vectors can


@models("np.histogram")
def histogram(
    context: Context,
    a: Symbol,
    bins: Symbol | None = None,
    range: Symbol = NONE,
    density: Symbol = NONE,
    weights: Symbol = NONE,
) -> Symbol:
    """Whatever lies outside the edges is counted too, in a bin at either end."""
    builder, array, bins = context.builder, as_array(a, "histogram"), bins or integer(10)
    each, is_density = (
        _weights(context, weights, array),
        not is_none(density) and flag(context, density),
    )
    array = flattened(context, array)
    if array.dtype.kind not in "iuf" or (each.is_array and (is_density or not is_integer(bins))):
        raise refuse("histogram", array, bins)
    values = cast(context, array.value, FLOAT64)
    if is_integer(bins):
        edges = _uniform_edges(context, array, values, bins, range)
        found = _uniform_search(context, edges.value, values)
    elif (
        isinstance(bins, Array)
        and len(bins.shape) == 1
        and bins.dtype == FLOAT64
        and is_none(range)
    ):
        require_sorted(context, (edges := bins).value, values)
        found = search(context, edges.value, values, "right")
    else:
        raise refuse("histogram", array, bins)
    count = builder.span_length(builder.subtract(edges.shape[0], ONE), 1)
    is_last = compared(context, "equal", values, element_of(context, edges.value, count))
    found = combined(context, "where", is_last, count, found)
    totals = _tally(context, builder.add(count, 2), found, each)
    inside = builder.view(totals, [ONE], ((0, 1),), [count])
    counts = builder.emit("copy", [inside], dense_type(each.dtype, [count]))
    return Tuple.of(Array(_density(context, counts, edges.value) if is_density else counts), edges)


def _weights(context: Context, weights: Symbol, array: Array) -> Value:
    if is_none(weights):
        return ONE
    given = as_array(weights, "histogram")
    # NumPy adds them a block at a time.
    if given.dtype != FLOAT64 or len(given.shape) != len(array.shape) or context.exact:
        raise refuse("histogram", given)
    for size, wanted in zip(given.shape, array.shape, strict=True):
        require_equal(context, size, wanted)
    return flattened(context, given).value


def _density(context: Context, counts: Value, edges: Value) -> Value:
    """NumPy warns from its own lines if that is not finite."""
    apply = partial(combined, context)
    widths = apply("subtract", *(shifted(context, edges, start) for start in (1, 0)))
    total = cast(context, reduce_axes(context, "sum", counts, [0], keeps=False), FLOAT64)
    density = apply("divide", apply("divide", cast(context, counts, FLOAT64), widths), total)
    is_finite = compared(context, "isfinite", apply("multiply", density, widths))
    return provided(context, is_finite, density)
