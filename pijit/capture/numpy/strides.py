"""What is known of an array's strides, which decide between a view and a copy, and the order of a
result in memory."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...backend.ir.graph import ONE, Value
from ...backend.ir.layouts import layout_of, moving_axes
from ..breaks import Reason, Unsupported
from ..context import Context
from ..symbols import Array, Scalar


def stand_in(array: Array | Scalar) -> np.ndarray[Any, Any]:
    """A tiny array of zeros with the same dtype, order and axes of size one."""
    if isinstance(array, Scalar):
        return np.zeros((), array.dtype)
    layout, itemsize = array.value.array.layout, array.dtype.itemsize
    strides, stride = [0] * len(array.shape), itemsize * (1 if layout.dense else 2)
    for axis in reversed(layout.order):
        strides[axis], stride = stride, 2 * stride
    shape = [1 if size == ONE else 2 for size in array.shape]
    return np.ndarray(shape, array.dtype, bytes(stride), strides=strides)


def order_given_by(function: Callable[..., Any], *arrays: Array | Scalar) -> tuple[int, ...]:
    """Ask NumPy how a function lays out its result. Axes that do not move come first."""
    try:
        result = np.asarray(function(*map(stand_in, arrays)))
    except ValueError:  # also where one size is known to be 1, and another only may be
        raise Unsupported(Reason.RAISES, "the shapes do not agree") from None
    order = layout_of(result).order
    return (*(axis for axis in range(result.ndim) if axis not in order), *order)


def stride_of(context: Context, array: Value, axis: int) -> Value | None:
    """The stride of an axis that moves, in elements, if it follows from how the array was made."""
    layout, builder = array.array.layout, context.builder
    if layout.dense:
        return builder.product(
            [array.shape[a] for a in layout.order[layout.order.index(axis) + 1 :]]
        )
    if layout.unit and axis == layout.order[-1]:
        return ONE
    view = array.made_by("view", "restride")
    if view and view.name == "view":
        moves = [(a, step) for a, (target, step) in enumerate(view.attrs["axes"]) if target == axis]
    else:
        moves = [(a, view.args[1 + axis]) for a in view.attrs["axes"][axis]] if view else []
    if view and len(moves) == 1 and (stride := stride_of(context, view.args[0], moves[0][0])):
        return builder.multiply(stride, moves[0][1])
    return None


def continues(context: Context, array: Value, outer: int, inner: int | None) -> bool | None:
    """Whether one step along `outer` is a whole row along `inner`, or without that, one element.
    None if that is not known. Only True holds where a size is zero or one."""
    layout, builder = array.array.layout, context.builder
    order = (*layout.order, None)
    if outer not in order or inner not in order:
        return outer not in order and inner not in order
    if layout.dense or order.index(outer) > order.index(inner):
        return (outer, inner) in itertools.pairwise(order)
    stride = stride_of(context, array, outer)
    faster = ONE if inner is None else stride_of(context, array, inner)
    if stride is None or faster is None:
        return None
    whole_row = faster if inner is None else builder.multiply(faster, array.shape[inner])
    known: bool | None = builder.test("equal", stride, whole_row).known
    return known


def require_long_axes(context: Context, array: Array) -> None:
    """Check that no size that varies is zero or one, for which NumPy ignores the stride."""
    for size in array.shape:
        if size != ONE:
            context.builder.check(context.builder.test("greater", size, 1))


def is_contiguous(context: Context, array: Array, order: str = "C") -> bool:
    """The flag that NumPy would have. Where only NumPy can tell, the call is left to it."""
    axes = moving_axes(array.shape)[:: -1 if order == "F" else 1]
    pairs = itertools.pairwise((*axes, None))
    links = [continues(context, array.value, outer or 0, inner) for outer, inner in pairs]
    if all(links) or any(size.known == 0 for size in array.shape):
        return True
    if False not in links:
        raise Unsupported(Reason.ARGUMENTS, "an array whose strides are not known")
    require_long_axes(context, array)
    return False


def own_order(context: Context, array: Array) -> str:
    """What the order "A" stands for."""
    if array.value.array.layout.is_c_ordered:
        return "C"
    return "F" if is_contiguous(context, array, "F") and not is_contiguous(context, array) else "C"
