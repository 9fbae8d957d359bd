"""Memory layouts: of real arrays, of new ones, and of views."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .graph import Value
from .types import ArrayType, DType, Layout

AxisMap = tuple[tuple[int | None, int], ...]  # for each axis of the base: (view's axis, step)


def moving_axes(shape: Sequence[Value]) -> tuple[int, ...]:
    return tuple(axis for axis, size in enumerate(shape) if size.known != 1)


def is_broadcast(array: Value) -> bool:
    """Whether an axis of several elements stays in one place."""
    return len(array.array.layout.order) < len(moving_axes(array.shape))


def dense_type(dtype: DType, shape: Sequence[Value], order: Sequence[int] = ()) -> ArrayType:
    """The type of a new array, in C order unless `order` says otherwise."""
    moving = moving_axes(shape)
    layout = Layout(tuple(axis for axis in order or moving if axis in moving))
    return ArrayType(dtype, tuple(shape), layout)


def layout_of(array: np.ndarray[Any, Any]) -> Layout:
    moving = [axis for axis, size in enumerate(array.shape) if size != 1]
    order = sorted((a for a in moving if array.strides[a]), key=lambda a: -abs(array.strides[a]))
    dense, stride = len(order) == len(moving), array.itemsize
    for axis in reversed(order):
        dense = dense and array.strides[axis] == stride
        stride *= array.shape[axis]
    return Layout(tuple(order), dense, not order or array.strides[order[-1]] == array.itemsize)


def is_writeable(array: np.ndarray[Any, Any]) -> bool:
    """And silently so. The views of `np.broadcast_arrays` warn of a write, and even of being asked
    for `flags.writeable`; NumPy marks them in the sign bit."""
    return array.flags.num >= 0 and array.flags.writeable


def allocation_order(type: ArrayType) -> list[int]:
    """Every axis of a dense array, the slowest first. Axes of size one go where NumPy puts them."""
    order, axes = list(type.layout.order), range(len(type.shape))
    if type.layout.is_c_ordered:
        return list(axes)
    if order == sorted(order, reverse=True):
        return list(reversed(axes))
    return [axis for axis in axes if axis not in order] + order


def known_strides(array: Value) -> list[int | None]:
    """In bytes, where they are constants."""
    type, strides = array.array, list[int | None]([None] * len(array.shape))
    if node := array.made_by("view", "part", "restride"):
        base = known_strides(node.args[0])
        if node.name == "part":
            return base
        if node.name == "restride":
            pairs = zip(node.args[1:], node.attrs["axes"], strict=True)
            return [_times([base[a] for a in axes], step.known) for step, axes in pairs]
        steps = zip(base, node.attrs["axes"], strict=True)
        moving = {axis: _times([stride], step) for stride, (axis, step) in steps}
        return [moving.get(axis, 0) for axis in range(len(strides))]
    stride: int | None = type.dtype.itemsize if type.layout.unit else None
    for axis in reversed(type.layout.order):
        strides[axis] = stride
        stride = _times([stride], type.shape[axis].known) if type.layout.dense else None
    return strides


def _times(strides: Sequence[int | None], factor: int | None) -> int | None:
    known = [stride for stride in strides if stride is not None]
    return None if factor is None or len(known) < len(strides) else sum(known) * factor


def result_order(shape: Sequence[Value], operands: Sequence[Value]) -> tuple[int, ...]:
    """The order of a ufunc's result."""
    arrays = [operand.array for operand in operands if operand.is_array]
    if all(array.layout.is_c_ordered for array in arrays):
        return moving_axes(shape)
    return _iterator_order(
        tuple(1 if size.known == 1 else 2 for size in shape),
        tuple(
            tuple(axis + len(shape) - len(array.shape) for axis in array.layout.order)
            for array in arrays
        ),
    )


@functools.cache
def _iterator_order(shape: tuple[int, ...], orders: tuple[tuple[int, ...], ...]) -> tuple[int, ...]:
    """Ask NumPy's iterator how it lays out a result for operands in these orders."""
    operands: list[Any] = [miniature(shape, order, np.uint8) for order in orders]
    return layout_of(np.nditer([*operands, None]).operands[-1]).order


def miniature(shape: Sequence[int], order: Sequence[int], dtype: Any) -> np.ndarray[Any, Any]:
    """Zeros with sizes of one or two, which move through memory along the axes in `order`."""
    strides, itemsize = [0] * len(shape), np.dtype(dtype).itemsize
    for rank, axis in enumerate(reversed(order)):
        strides[axis] = itemsize << rank
    return np.ndarray(shape, dtype, bytes(itemsize << len(order)), strides=strides)


def _stride_ranks(array: Value) -> dict[int, int]:
    """Each moving axis's place in the order. The two axes of a sliding window share one."""
    order, windows = array.array.layout.order, array.made_by("restride")
    moves = [(windows.attrs["axes"][a], windows.args[1 + a]) if windows else a for a in order]
    return {axis: moves.index(move) for axis, move in zip(order, moves, strict=True)}


def unit_axes(array: Value) -> tuple[int, ...]:
    """The axes that are known to step by one element."""
    layout, ranks = array.array.layout, _stride_ranks(array)
    return tuple(a for a in layout.order if layout.unit and ranks[a] == ranks[layout.order[-1]])


def view_layout(array: Value, axes: AxisMap, shape: Sequence[Value]) -> Layout:
    base, moving, ranks = array.array, moving_axes(shape), _stride_ranks(array)
    kept = [(axis, *axes[axis]) for axis in base.layout.order if axes[axis][0] in moving]
    kept.sort(key=lambda entry: (ranks[entry[0]], -abs(entry[2]), entry[1]))
    order = tuple(view_axis for _, view_axis, _ in kept if view_axis is not None)
    unit = not kept or (kept[-1][0] in unit_axes(array) and kept[-1][2] == 1)
    # Dense means the fastest axes of the base, all but the slowest of them whole.
    dense = len(kept) == len(moving) and (
        not kept
        or (
            base.layout.dense
            and tuple(axis for axis, _, _ in kept) == base.layout.order[-len(kept) :]
            and all(step == 1 for _, _, step in kept)
            and all(base.shape[a] == shape[v] for a, v, _ in kept[1:] if v is not None)
        )
    )
    return Layout(order, dense, unit)
