"""Views in which an element appears many times: broadcasts and sliding windows."""

from __future__ import annotations

from collections.abc import Sequence

from ...backend.ir.graph import ONE, Value
from ...backend.ir.layouts import moving_axes
from ...backend.ir.types import ArrayType, Layout
from ..context import Context
from ..symbols import NONE, Array, Symbol, is_none
from .arguments import axis_of, one_or_many, require
from .creation import require_room, sizes_of, to_array
from .operands import require_fit
from .table import models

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
    operands, type = (
        [array.value, *[ONE] * len(shape)],
        ArrayType(array.dtype, tuple(shape), layout),
    )
    flags = {} if writeable else {"read_only": True}
    view = context.builder.emit("restride", operands, type, axes=tuple(along), **flags)
    return Array(view, writeable and array.writeable)


@models("np.broadcast_to")
def _broadcast_to(context: Context, array: Symbol, shape: Symbol) -> Symbol:
    source, sizes = to_array(context, array), sizes_of(context, shape)
    require_fit(context, source.value, sizes)
    own = [() if size == ONE else (axis,) for axis, size in enumerate(source.shape)]
    return restrided(context, source, [()] * (len(sizes) - len(own)) + own, sizes)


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
