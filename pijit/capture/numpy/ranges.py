"""Evenly spaced values and grids, computed from each element's position with NumPy's own steps."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import ONE, Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.slabs import fill_at
from ...backend.ir.types import BOOL, FLOAT64, INT64, DType
from ..context import Context, refuse
from ..symbols import NONE, Array, Scalar, Slice, Symbol, Tuple, is_none, literal
from .arguments import INT_0, INT_1, NO, YES, as_number, dtype_or, flag, offset_of, option, require
from .creation import as_size, copy_as, sizes_of, to_array
from .formulas import Formula, inside
from .operands import as_dtype, cast, convert_number, require_room, wrap
from .positions import iota
from .reshapes import flat
from .selections import common_dtype
from .shapes import aligned
from .table import models
from .ufuncs import compute


def _reals(function: str, *symbols: Symbol) -> list[Scalar]:
    return [as_number(symbol, function, "if") for symbol in symbols]


def _widened(context: Context, numbers: Sequence[Scalar]) -> list[Value]:
    """As int64 if all are integers, and otherwise as float64. None is large enough to round."""
    require(all(x.dtype in (INT64, FLOAT64) for x in numbers), "a range")
    values = [x.value if x.dtype.kind == "f" else offset_of(context, x) for x in numbers]
    is_whole = all(value.dtype == INT64 for value in values)
    return values if is_whole else [cast(context, value, FLOAT64) for value in values]


def _count(context: Context, start: Value, stop: Value, step: Value) -> Value:
    """`ceil((stop - start) / step)`, which may be negative."""
    builder = context.builder
    zero, distance = graph.Constant(0, step.dtype), builder.subtract(stop, start)
    builder.check(builder.test("not_equal", step, zero))
    if step == ONE:
        return distance
    if step.dtype == INT64:
        back = builder.scalar("floor_divide", builder.subtract(start, stop), step)
        return builder.subtract(0, back)
    steps = builder.scalar("divide", distance, step)
    builder.check(
        builder.test("equal", *(builder.test("equal", x, zero) for x in (steps, distance)))
    )
    return cast(context, builder.scalar("ceil", steps), INT64)


def _progression(context: Context, index: Value, first: Value, step: Value) -> Value:
    """`first + index * step`, with no errors."""
    values = cast(context, index, step.dtype)
    if step.known != 1:
        values = compute(context, "multiply", [values, step], step.dtype)
    is_needless = first.known == 0 and (step.known or 0) > 0
    return values if is_needless else compute(context, "add", [values, first], step.dtype)


def _with_element(
    context: Context, values: Value, index: Value, at: Value, element: Value
) -> Value:
    is_there = compute(context, "equal", [index, at], BOOL)
    return compute(context, "where", [is_there, element, values], values.dtype)


@models("np.arange")
def _arange(
    context: Context,
    first: Symbol,
    /,
    stop: Symbol = NONE,
    step: Symbol = INT_1,
    dtype: Symbol = NONE,
) -> Symbol:
    builder, ends = context.builder, (INT_0, first) if is_none(stop) else (first, stop)
    start, end, stride = _widened(context, _reals("arange", *ends, step))
    wanted = dtype_or(dtype, start.dtype)
    require(wanted.kind == "f" or (wanted.kind in "iu" and start.dtype == INT64), "arange")
    count = builder.scalar("maximum", _count(context, start, end, stride), 0)
    index = iota(context, [as_size(context, count)], 0)
    # NumPy stores the first two elements, and takes the step for the rest from them.
    head = [convert_number(context, Scalar(x), wanted) for x in (start, builder.add(start, stride))]
    if wanted.kind != "f":
        return Array(cast(context, _progression(context, index, start, stride), wanted))
    delta = builder.subtract(head[1], head[0])
    values = _progression(context, index, head[0], delta)
    for position, element in enumerate(head):
        computed = builder.add(builder.multiply(graph.Constant(position, wanted), delta), head[0])
        if computed != element:
            values = _with_element(context, values, index, graph.Constant(position), element)
    return Array(values)


@models("np.linspace")
def _linspace(
    context: Context,
    start: Symbol,
    stop: Symbol,
    num: Symbol | None = None,
    endpoint: Symbol = YES,
    retstep: Symbol = NO,
    dtype: Symbol = NONE,
) -> Symbol:
    builder, ends, is_closed = (
        context.builder,
        _reals("linspace", start, stop),
        flag(context, endpoint),
    )
    (count,) = sizes_of(context, Tuple.of(num or literal(50)))
    own = common_dtype([*ends, Scalar(graph.Constant(1, FLOAT64))])
    first, last = (cast(context, x.value, own, errors={}) for x in ends)
    intervals, zero = builder.subtract(count, int(is_closed)), graph.Constant(0, own)
    delta = builder.subtract(last, first)
    step = builder.scalar("divide", delta, convert_number(context, Scalar(intervals), own))
    # NumPy has other steps for these cases, and only near the largest floats can there be an error.
    context.float_policy()
    builder.check(builder.test("greater", intervals, 0))
    builder.check(builder.test("equal", *(builder.test("equal", x, zero) for x in (step, delta))))
    reach = builder.add(*(builder.scalar("absolute", x) for x in (first, last)))
    builder.check(builder.test("less", reach, graph.Constant(np.finfo(own).max / 4, own)))
    index = iota(context, [count], 0)
    values = _progression(context, index, first, step)
    if is_closed:
        values = _with_element(context, values, index, intervals, last)
    if (wanted := dtype_or(dtype, own)).kind in "iu":
        values = compute(context, "floor", [values], own)
    result = Array(cast(context, values, wanted, context.errors() and {"errors": "check"}))
    return Tuple.of(result, wrap(step)) if flag(context, retstep) else result


# Grids


def _line(shape: Sequence[Value], axis: int) -> list[Value]:
    return [size if position == axis else ONE for position, size in enumerate(shape)]


@models("np.meshgrid")
def _meshgrid(
    context: Context, *xi: Symbol, sparse: Symbol = NO, indexing: Symbol | str = "xy"
) -> Symbol:
    lines = [flat(context, to_array(context, x)) for x in xi]
    places = list(range(len(lines)))
    if option(context, indexing, ("xy", "ij")) == "xy":
        places[:2] = places[1::-1]
    shape = [lines[place].shape[0] for place in places]
    require_room(context, shape)
    grids = []
    for line, place in zip(lines, places, strict=True):
        spread = aligned(context, line, [0 if a == place else None for a in range(len(shape))])
        sizes = _line(shape, place) if flag(context, sparse) else shape
        grids.append(copy_as(context, spread.value, dense_type(line.dtype, sizes)))
    return Tuple.of(*grids)


def _stacked(context: Context, grids: Sequence[Value], dtype: DType) -> Array:
    shape = [graph.Constant(len(grids)), *grids[0].shape]
    result = context.builder.emit("empty", [], dense_type(dtype, shape))
    for number, grid in enumerate(grids):
        fill_at(context.builder, result, {0: number}, grid)
    return Array(result)


def _positions(context: Context, shape: Sequence[Value], is_sparse: bool) -> list[Value]:
    require(shape, "a grid")
    return [iota(context, _line(shape, a) if is_sparse else shape, a) for a in range(len(shape))]


@models("np.indices")
def _indices(
    context: Context, dimensions: Symbol, dtype: Symbol | None = None, sparse: Symbol = NO
) -> Symbol:
    wanted, is_sparse = as_dtype(dtype) if dtype else INT64, flag(context, sparse)
    require(not isinstance(dimensions, Scalar) and wanted.kind in "iuf", "indices")
    positions = _positions(context, sizes_of(context, dimensions), is_sparse)
    grids = [cast(context, grid, wanted) for grid in positions]
    return Tuple.of(*map(Array, grids)) if is_sparse else _stacked(context, grids, wanted)


def _grid_axis(context: Context, item: Symbol) -> tuple[Value, Formula, Formula, bool]:
    """The size, start and step for a slice, and whether it asks for floats."""
    if not isinstance(item, Slice):
        raise refuse("a grid", item)
    given = [context.inputs.resolve(part) for part in item.parts]
    start, stop = _reals("a grid", INT_0 if is_none(given[0]) else given[0], given[1])
    step = INT_1 if is_none(given[2]) else given[2]
    first, last = Formula(context, start), Formula(context, stop)
    if isinstance(step, Scalar) and step.dtype.kind == "c":  # so many points, both ends included
        count = abs(context.known(step, "a number of points", "c"))
        require(2 <= count <= graph.MAX_SIZE, "a grid")
        _widened(context, [start, stop])
        return graph.Constant(int(count)), first, (last - first) / float(int(count) - 1), True
    values = _widened(context, [start, stop, *_reals("a grid", step)])
    size = as_size(context, _count(context, *values))
    return size, first, Formula.of(context, step), values[0].dtype == FLOAT64


def _grid(is_sparse: bool, context: Context, key: Symbol) -> Symbol:
    items = context.items(key) if isinstance(key, Tuple) else None
    require(items, "a grid")
    shape, starts, steps, floats = zip(*(_grid_axis(context, x) for x in items or ()), strict=True)
    require_room(context, shape)
    dtype, grids = FLOAT64 if any(floats) else INT64, []
    with inside(context, "a grid", dtype):
        for grid, start, step in zip(
            _positions(context, shape, is_sparse), starts, steps, strict=True
        ):
            grids.append((Formula(context, Array(grid)).astype(dtype) * step + start).symbol.value)
    return Tuple.of(*map(Array, grids)) if is_sparse else _stacked(context, grids, dtype)


models("np.mgrid[]")(functools.partial(_grid, False))
models("np.ogrid[]")(functools.partial(_grid, True))
