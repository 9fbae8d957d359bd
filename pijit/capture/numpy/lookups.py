"""Functions that find elements, take them by index, or count them into bins."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...backend.exits import Cause
from ...backend.ir.graph import ONE, ZERO, Constant, Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import BOOL, FLOAT64, INT64, ScalarType
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..symbols import NONE, Array, Scalar, Symbol, Tuple, integer, is_integer, is_none
from . import host, positions
from .arguments import axis_of, flag, option
from .creation import sizes_of
from .indexing import assign
from .operands import as_array, as_operand, cast, require_equal, wrap
from .picking import Picking
from .positions import combined, compared, gather, provided
from .reductions import reduce_axes
from .table import MODELS, models

_SHORT_TABLE = 4096  # elements; checking that it is sorted costs less than a call of NumPy
_MOST_BINS = 2**28
_UNSIGNED = np.dtype(np.uint64)


def _flat(context: Context, a: Symbol) -> Array:
    array = as_array(a, "a vector")
    return array if len(array.shape) == 1 else as_array(MODELS["np.ravel"](context, array), "ravel")


def _vector(context: Context, symbol: Symbol, kinds: str) -> Value:
    array = as_array(MODELS["np.asarray"](context, symbol), "a vector")
    if len(array.shape) != 1 or array.dtype.kind not in kinds:
        raise refuse("a vector", array)
    return array.value


# Finding the true elements


def _coordinates(context: Context, a: Symbol) -> list[Value]:
    array = as_array(a, "nonzero")
    if not array.shape:
        raise refuse("nonzero", array)
    return positions.selected_positions(context, cast(context, array.value, BOOL), array.shape)


def _columns(context: Context, vectors: Sequence[Value], order: Sequence[int]) -> list[Array]:
    """A new matrix, and then its columns, which hold the vectors."""
    builder, (count,) = context.builder, vectors[0].shape
    matrix = builder.emit("empty", [], dense_type(INT64, [count, Constant(len(vectors))], order))
    columns = [
        Array(builder.view(matrix, [ZERO, Constant(number)], ((0, 1), (None, 1)), [count]))
        for number in range(len(vectors))
    ]
    for column, vector in zip(columns, vectors, strict=True):
        assign(context, column, vector)
    return [Array(matrix), *columns]


@models("np.nonzero", ".nonzero")
def nonzero(context: Context, a: Symbol) -> Symbol:
    vectors = _coordinates(context, a)
    return Tuple.of(*(_columns(context, vectors, ())[1:] if vectors[1:] else map(Array, vectors)))


@models("np.argwhere")
def argwhere(context: Context, a: Symbol) -> Symbol:
    return _columns(context, _coordinates(context, a), (1, 0))[0]


@models("np.flatnonzero")
def flatnonzero(context: Context, a: Symbol) -> Symbol:
    return Array(_coordinates(context, _flat(context, a))[0])


# Taking


def _index_array(context: Context, symbol: Symbol) -> Value:
    array = as_array(MODELS["np.asarray"](context, symbol), "an index")
    if not array.shape or array.dtype.kind == "b" or not np.can_cast(array.dtype, INT64):
        raise refuse("an index", array)
    return array.value


@models("np.take", ".take")
def take(
    context: Context, a: Symbol, indices: Symbol, axis: Symbol = NONE, *, mode: Symbol | None = None
) -> Symbol:
    array = _flat(context, a) if is_none(axis) else as_array(a, "take")
    along = 0 if is_none(axis) else axis_of(context, axis, len(array.shape))
    index, size, builder = _index_array(context, indices), array.shape[along], context.builder
    if (treatment := option(context, mode or "raise", ("raise", "clip", "wrap"))) != "raise":
        builder.check(builder.test("greater", size, 0))
        index = cast(context, index, INT64)
        if treatment == "wrap":
            index = combined(context, "remainder", index, builder.scalar("maximum", size, ONE))
        else:
            index = combined(context, "clip", index, ZERO, builder.subtract(size, ONE))
    return Array(Picking(context, array.value, {along: index}, along).read(in_c_order=True))


@models("np.take_along_axis")
def take_along_axis(context: Context, arr: Symbol, indices: Symbol, axis: Symbol) -> Symbol:
    array, index = as_array(arr, "take"), as_array(indices, "take")
    along = axis_of(context, axis, len(array.shape))
    is_usual = len(index.shape) == len(array.shape) and index.value.array.layout.is_c_ordered
    if not is_usual or index.dtype.kind not in "iu":
        raise refuse("take_along_axis", index)
    shape = [
        size if number == along else require_equal(context, size, array.shape[number])
        for number, size in enumerate(index.shape)
    ]
    each = [positions.iota(context, shape, number) for number in range(len(shape))]
    each[along] = positions.checked_indices(context, index.value, array.shape[along])
    return Array(gather(context, array.value, each, shape))


# Searching


def _shifted(context: Context, vector: Value, start: int) -> Value:
    """All of a vector that is not empty but its last element, or but its first."""
    length = context.builder.span_length(context.builder.subtract(vector.shape[0], ONE), 1)
    return context.builder.view(vector, [Constant(start)], ((0, 1),), [length])


def _require_sorted(context: Context, table: Value, keys: Value) -> None:
    """In any other table, what NumPy finds depends on its version and on the keys before."""
    builder, (size,) = context.builder, table.shape
    if size.high > max(_SHORT_TABLE, builder.product(keys.shape).low):
        raise Unsupported(Reason.ARGUMENTS, "a search")
    builder.check(builder.test("greater", size, 1))
    ascends = compared(context, "less_equal", *(_shifted(context, table, i) for i in (0, 1)))
    provided(context, ascends, ascends)


def _search(context: Context, table: Value, keys: Value, side: str) -> Value:
    """A scalar key gives a scalar."""
    builder = context.builder
    found = builder.emit(f"search_{side}", [table, keys], dense_type(INT64, keys.shape))
    return found if keys.is_array else builder.emit("load", [found], ScalarType(INT64))


def _searched(context: Context, sorted_: Symbol, values: Symbol, side: str) -> Symbol:
    table, keys = _vector(context, sorted_, "biuf"), as_operand(context, values, "a search").value
    dtype = np.result_type(table.dtype, keys.dtype)
    if dtype.kind == "c":
        raise refuse("a search", values)
    table, keys = cast(context, table, dtype), cast(context, keys, dtype)
    _require_sorted(context, table, keys)
    return wrap(_search(context, table, keys, side))


@models("np.searchsorted", ".searchsorted")
def searchsorted(context: Context, a: Symbol, v: Symbol, side: Symbol | None = None) -> Symbol:
    return _searched(context, a, v, option(context, side or "left", ("left", "right")))


@models("np.digitize")
def digitize(context: Context, x: Symbol, bins: Symbol, right: Symbol | None = None) -> Symbol:
    """Bins that decrease fail the check that the table is sorted."""
    is_right = right and flag(context, right)
    return _searched(context, bins, x, "left" if is_right else "right")


def _element(context: Context, vector: Value, index: Value) -> Value:
    if index.is_array:
        return gather(context, vector, [index], index.shape)
    return context.builder.emit("load", [vector, index], ScalarType(vector.dtype))


@models("np.interp")
def interp(
    context: Context, x: Symbol, xp: Symbol, fp: Symbol, left: Symbol = NONE, right: Symbol = NONE
) -> Symbol:
    """NumPy reports no floating-point errors here, and tries the other end if one gives NaN."""
    builder, apply = context.builder, partial(combined, context)
    knots, heights = (cast(context, _vector(context, v, "biuf"), FLOAT64) for v in (xp, fp))
    at = cast(context, as_operand(context, x, "interp").value, FLOAT64)
    last = builder.subtract(require_equal(context, knots.shape[0], heights.shape[0]), ONE)
    if context.exact:
        raise Unsupported(Reason.ARGUMENTS, "interp")
    _require_sorted(context, knots, at)
    ends = []
    for given, index in ((left, ZERO), (right, last)):
        if not (is_none(given) or isinstance(given, Scalar)):
            raise refuse("interp", given)
        end = given.value if isinstance(given, Scalar) else _element(context, heights, index)
        ends.append(cast(context, end, FLOAT64))
    upper = apply("clip", _search(context, knots, at, "right"), ONE, last)
    (x0, x1), (y0, y1) = (
        [_element(context, table, index) for index in (apply("subtract", upper, ONE), upper)]
        for table in (knots, heights)
    )
    slope = apply("divide", apply("subtract", y1, y0), apply("subtract", x1, x0))
    result, retried = (
        apply("add", apply("multiply", slope, apply("subtract", at, knot)), height)
        for knot, height in ((x0, y0), (x1, y1))
    )
    is_flat = compared(
        context,
        "logical_and",
        compared(context, "isnan", retried),
        compared(context, "equal", y0, y1),
    )
    result = apply(
        "where", compared(context, "isnan", result), apply("where", is_flat, y0, retried), result
    )
    # Each case overrides those before it. Only the first and the last interval have an outside.
    for test, knot, value in [
        ("equal", x0, y0),
        ("equal", x1, y1),
        ("less", x0, ends[0]),
        ("greater", x1, ends[1]),
        ("not_equal", at, at),
    ]:
        result = apply("where", compared(context, test, at, knot), value, result)
    if result.is_array:
        result = builder.emit("copy", [result], dense_type(FLOAT64, result.shape))
    return wrap(result)


# Counting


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
        each = cast(context, _vector(context, weights, "biuf"), FLOAT64)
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
    first, last = (_element(context, edges, index) for index in (ZERO, count))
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
    array = _flat(context, array)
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
        _require_sorted(context, (edges := bins).value, values)
        found = _search(context, edges.value, values, "right")
    else:
        raise refuse("histogram", array, bins)
    count = builder.span_length(builder.subtract(edges.shape[0], ONE), 1)
    is_last = compared(context, "equal", values, _element(context, edges.value, count))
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
    return _flat(context, given).value


def _density(context: Context, counts: Value, edges: Value) -> Value:
    """NumPy warns from its own lines if that is not finite."""
    apply = partial(combined, context)
    widths = apply("subtract", *(_shifted(context, edges, start) for start in (1, 0)))
    total = cast(context, reduce_axes(context, "sum", counts, [0], keeps=False), FLOAT64)
    density = apply("divide", apply("divide", cast(context, counts, FLOAT64), widths), total)
    is_finite = compared(context, "isfinite", apply("multiply", density, widths))
    return provided(context, is_finite, density)
