"""Views in which an element appears many times: broadcasts and windows."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ...backend.ir import graph
from ...backend.ir.graph import ONE, ZERO, Value
from ...backend.ir.layouts import dense_type, moving_axes
from ...backend.ir.types import BOOL, ArrayType, Layout
from ..context import Context
from ..symbols import NONE, Array, Symbol, Tuple, integer, is_none
from . import host
from .arguments import YES, axis_of, flag, one_or_many, require, sequence
from .creation import sizes_of, to_array
from .operands import as_array, broadcast, require_fit, require_room
from .table import models

_MOST_AXES = 32
_WIDEST_STRIDE = 2**28  # bytes; times any size that fits in memory, it cannot overflow
Along = Sequence[tuple[int, ...]]  # for each axis of a view, the array's axes that it moves along


def restrided(
    context: Context, array: Array, along: Along, shape: Sequence[Value], writeable: bool = False
) -> Array:
    """A view that takes single steps. An axis lies in memory where its slowest source does."""
    source = array.value.array.layout
    ranks = {
        axis: min(places)
        for axis in moving_axes(shape)
        if (places := [source.order.index(a) for a in along[axis] if a in source.order])
    }
    order = tuple(sorted(ranks, key=ranks.__getitem__))
    is_unit = not order or (source.unit and tuple(along[order[-1]]) == source.order[-1:])
    layout = Layout(order, dense=not moving_axes(shape), unit=is_unit)
    type = ArrayType(array.dtype, tuple(shape), layout)
    view = _view(context, array, [ONE] * len(shape), along, type, writeable)
    return Array(view, writeable and array.writeable)


def _view(
    context: Context,
    array: Array,
    steps: Sequence[Value],
    along: Along,
    type: ArrayType,
    writeable: bool,
) -> Value:
    flags = {} if writeable else {"read_only": True}
    return context.builder.emit("restride", [array.value, *steps], type, axes=tuple(along), **flags)


@models("np.broadcast_to")
def _broadcast_to(context: Context, array: Symbol, shape: Symbol) -> Symbol:
    source, sizes = to_array(context, array), sizes_of(context, shape)
    require_fit(context, source.value, sizes)
    own = [() if size == ONE else (axis,) for axis, size in enumerate(source.shape)]
    return restrided(context, source, [()] * (len(sizes) - len(own)) + own, sizes)


@models("np.broadcast_shapes")
def _broadcast_shapes(context: Context, *args: Symbol) -> Symbol:
    shapes = [sizes_of(context, shape) for shape in args]
    require(all(len(shape) <= _MOST_AXES for shape in shapes), "broadcast_shapes")
    sizes = broadcast(context, [Value(dense_type(BOOL, shape)) for shape in shapes]) if args else ()
    require_room(context, sizes)
    return Tuple.of(*map(integer, sizes))


@models("np.broadcast_arrays")
def _broadcast_arrays(context: Context, *args: Symbol) -> Symbol:
    """Those of the full shape come back as they are. NumPy makes the views of the others, which
    warn when they are written to."""
    arrays = [to_array(context, symbol) for symbol in args]
    require(arrays, "broadcast_arrays")
    full = max(arrays, key=lambda array: (len(array.shape), -array.shape.count(ONE)))
    for array in arrays:
        pairs = zip(array.shape[::-1], full.shape[::-1], strict=False)
        require(all(size in (ONE, wanted) for size, wanted in pairs), "broadcast_arrays")
    widened = functools.partial(host.run, context, "np.broadcast_arrays({}, {})[0]")
    return Tuple.of(*(x if x.shape == full.shape else widened(x, full) for x in arrays))


@models("np.lib.stride_tricks.sliding_window_view")
def _sliding_window_view(
    context: Context, x: Symbol, window_shape: Symbol, axis: Symbol = NONE
) -> Symbol:
    array, builder, windows = to_array(context, x), context.builder, sizes_of(context, window_shape)
    shape, axes = list(array.shape), list(range(len(array.shape)))
    if not is_none(axis):
        axes = [axis_of(context, item, len(shape)) for item in one_or_many(context, axis)]
    require(len(axes) == len(windows), "sliding_window_view")
    for along, window in zip(axes, windows, strict=True):
        builder.check_within(window, 1, shape[along])
        spare = builder.scalar("maximum", builder.subtract(shape[along], window), 0)
        shape[along] = builder.add(spare, 1)
    require_room(context, shape + windows)
    return restrided(context, array, [(a,) for a in (*range(len(shape)), *axes)], shape + windows)


@models("np.lib.stride_tricks.as_strided")
def _as_strided(
    context: Context, x: Symbol, shape: Symbol, strides: Symbol, *, writeable: Symbol = YES
) -> Symbol:
    """For constant strides that stay inside a dense array."""
    array, builder, sizes = as_array(x, "as_strided"), context.builder, sizes_of(context, shape)
    own, itemsize = array.value.array.layout, array.dtype.itemsize
    gaps = [context.known(stride, "a stride") for stride in sequence(context, strides)]
    require(own.dense and own.order and len(gaps) == len(sizes), "as_strided")
    require(all(0 <= gap < _WIDEST_STRIDE and gap % itemsize == 0 for gap in gaps), "as_strided")
    steps = [graph.Constant(gap // itemsize) for gap in gaps]
    last: Value = ZERO
    for size, step in zip(sizes, steps, strict=True):
        last = builder.add(last, builder.multiply(builder.subtract(size, 1), step))
    builder.check(builder.test("less", last, builder.product(array.shape)))
    order = tuple(sorted((a for a in moving_axes(sizes) if gaps[a]), key=lambda a: -gaps[a]))
    layout = Layout(order, not moving_axes(sizes), not order or gaps[order[-1]] == itemsize)
    type, along = ArrayType(array.dtype, tuple(sizes), layout), [own.order[-1:]] * len(sizes)
    view = _view(context, array, steps, along, type, flag(context, writeable))
    return Array(view, writeable=False)  # its elements may overlap
