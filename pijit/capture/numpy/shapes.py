"""Transposes, reshapes and the other views that need no index."""

from __future__ import annotations

from collections.abc import Sequence

from ...backend.ir import graph
from ...backend.ir.graph import ONE, ZERO, Value
from ...backend.ir.layouts import dense_type
from ..breaks import Reason, Unsupported
from ..context import Context
from ..symbols import Array, Symbol, Tuple, is_none
from .creation import copy_in_order, sizes_of
from .operands import as_array, require_equal


def axis_of(context: Context, symbol: Symbol, rank: int) -> int:
    axis: int = context.known(symbol, "an axis")
    if not -rank <= axis < rank:
        raise Unsupported(Reason.RAISES, "an axis is out of range")
    return axis % rank


def axes_of(context: Context, symbol: Symbol, rank: int) -> list[int]:
    items = context.items(symbol)
    axes = [axis_of(context, item, rank) for item in ([symbol] if items is None else items)]
    if len(set(axes)) < len(axes):
        raise Unsupported(Reason.RAISES, "an axis is repeated")
    return axes


def rearranged(context: Context, array: Array, sources: Sequence[int | None]) -> Array:
    """The view with these axes of the array. None adds an axis, and one left out has size 1."""
    axes = tuple((sources.index(a) if a in sources else None, 1) for a in range(len(array.shape)))
    shape = [ONE if axis is None else array.shape[axis] for axis in sources]
    return Array(
        context.builder.view(array.value, [ZERO] * len(axes), axes, shape), array.writeable
    )


def transpose(context: Context, a: Symbol, axes: Symbol | None = None, *more: Symbol) -> Symbol:
    array = as_array(a, "transpose")
    rank = len(array.shape)
    if not axes or (is_none(axes) and not more):
        return rearranged(context, array, range(rank)[::-1])
    order = axes_of(context, Tuple.of(axes, *more) if more else axes, rank)
    if sorted(order) != list(range(rank)):
        raise Unsupported(Reason.RAISES, "the axes do not match the array")
    return rearranged(context, array, order)


def swapaxes(context: Context, a: Symbol, axis1: Symbol, axis2: Symbol) -> Symbol:
    array = as_array(a, "swapaxes")
    order = list(range(len(array.shape)))
    first, second = (axis_of(context, axis, len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return rearranged(context, array, order)


def expand_dims(context: Context, a: Symbol, axis: Symbol) -> Symbol:
    array = as_array(a, "expand_dims")
    sources: list[int | None] = list(range(len(array.shape)))
    sources.insert(axis_of(context, axis, len(sources) + 1), None)
    return rearranged(context, array, sources)


def _reshaped(context: Context, array: Array, shape: Sequence[Value]) -> Array:
    """Whether NumPy gives a view or a copy of any other array depends on its strides."""
    layout = array.value.array.layout
    if not (layout.dense and layout.is_c_ordered):
        raise Unsupported(Reason.ARGUMENTS, "reshape")
    return Array(
        context.builder.emit("reshape", [array.value], dense_type(array.dtype, shape)),
        array.writeable,
    )


def reshape(context: Context, a: Symbol, /, shape: Symbol, *more: Symbol) -> Symbol:
    array, builder = as_array(a, "reshape"), context.builder
    sizes = sizes_of(context, Tuple.of(shape, *more) if more else shape, allows_unknown=True)
    total = builder.product(array.shape)
    if sizes.count(graph.Constant(-1)) == 1:
        position = sizes.index(graph.Constant(-1))
        others, remaining = sizes[:position] + sizes[position + 1 :], list(array.shape)
        for size in others[:]:
            if size in remaining and size.low > 0:
                others.remove(size)
                remaining.remove(size)
        divisor = builder.product(others)
        builder.check(builder.test("greater", divisor, 0))
        known = builder.product(remaining)
        sizes[position] = (
            known if divisor == ONE else builder.scalar("floor_divide", known, divisor)
        )
    if any(size.low < 0 for size in sizes):
        raise Unsupported(Reason.RAISES, "the shape is not valid")
    require_equal(context, builder.product(sizes), total)
    return _reshaped(context, array, sizes)


def ravel(context: Context, a: Symbol) -> Symbol:
    array = as_array(a, "ravel")
    return _reshaped(context, array, [context.builder.product(array.shape)])


def flatten(context: Context, a: Symbol) -> Symbol:
    return copy_in_order(context, ravel(context, a))
