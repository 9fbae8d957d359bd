"""Arrays of indices, and the elements that they pick."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...backend.exits import Cause
from ...backend.ir.graph import ZERO, Constant, Value, integer_range
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import BOOL, INDEX, INT64, DType
from ..context import Context
from .operands import cast, result_type

_UNSIGNED = np.dtype(np.uint64)


def combined(context: Context, name: str, *values: Value, dtype: DType | None = None) -> Value:
    """An elementwise operation that has no floating-point errors to report. Its dtype is by
    default its last operand's."""
    type = result_type(context, dtype or values[-1].dtype, values)
    return context.builder.emit(name, values, type)


def compared(context: Context, name: str, *values: Value) -> Value:
    return combined(context, name, *values, dtype=BOOL)


def provided(context: Context, condition: Value, value: Value, **attributes: Any) -> Value:
    """The value, after a check that the condition holds for every element."""
    if not condition.is_array:
        context.builder.check(condition, **attributes)
        return value
    type = result_type(context, value.dtype, [value, condition])
    return context.builder.emit("provided", [condition, value], type, **attributes)


def spread_over(context: Context, value: Value, shape: Sequence[Value]) -> Value:
    """A value that broadcasts to a shape, as an array of that shape."""
    if value.is_array and value.shape == tuple(shape):
        return value
    return context.builder.emit("copy", [value], dense_type(value.dtype, shape))


def iota(context: Context, shape: Sequence[Value], axis: int, order: Sequence[int] = ()) -> Value:
    """A new int64 array in which each element is its own index along an axis."""
    return context.builder.emit("iota", [], dense_type(INT64, shape, order), axis=axis)


def checked_indices(context: Context, indices: Value, size: Value, writes: bool = False) -> Value:
    """Integers as int64 indices of an axis, counted from its start. One out of range fails.

    A write waits for every check before it anyway, so its indices need not be stored by theirs.
    """
    low, high = integer_range(indices.dtype)
    indices = cast(context, indices, INT64)
    if low == 0 and high < size.low:
        return indices
    may_be_negative = low < 0 or high >= 2**63
    speculates = may_be_negative and Cause.NON_NEGATIVE not in context.refuted
    counts_from_end = may_be_negative and not speculates
    # One unsigned comparison tests both ends, after the size is added if the lower is negative.
    ends = [combined(context, "add", v, size) if counts_from_end else v for v in (indices, size)]
    is_in_range = compared(context, "less", *(cast(context, end, _UNSIGNED) for end in ends))
    attributes = {"speculation": Cause.NON_NEGATIVE.name} if speculates else {}
    if writes:
        provided(context, is_in_range, is_in_range, **attributes)
    else:
        indices = provided(context, is_in_range, indices, **attributes)
    if not counts_from_end:
        return indices
    wrap = combined(context, "where", compared(context, "less", indices, ZERO), size, ZERO)
    return combined(context, "add", indices, wrap)


def gather(
    context: Context,
    array: Value,
    indices: Sequence[Value],
    shape: Sequence[Value],
    order: Sequence[int] = (),
) -> Value:
    """A new array of `array[indices]`. There is an index for each axis, an int64 array or scalar
    that is known to be in range and to broadcast to the shape."""
    return context.builder.emit("gather", [array, *indices], dense_type(array.dtype, shape, order))


def count_selected(context: Context, mask: Value) -> Value:
    """How many elements of a mask are true, as a size."""
    builder = context.builder
    axes = tuple(axis for axis, size in enumerate(mask.shape) if size.known != 1)
    ones = cast(context, mask, INT64)
    if axes:
        count = builder.emit("sum", [ones], INDEX, axes=axes)
    else:
        count = builder.emit("load", [ones, *[ZERO] * len(mask.shape)], INDEX)
    # The bounds give it the interval of a size.
    most = Constant(builder.product(mask.shape).high)
    return builder.scalar("minimum", builder.scalar("maximum", count, 0), most)


def compress(context: Context, values: Value, mask: Value, count: Value) -> Value:
    """`values[mask]`, for two arrays whose shapes are known to be equal."""
    return context.builder.emit("compress", [values, mask], dense_type(values.dtype, [count]))


def selected_positions(context: Context, mask: Value, shape: Sequence[Value]) -> list[Value]:
    """For each axis, the indices of a mask's true elements. The shape is equal to the mask's."""
    count, axes = count_selected(context, mask), range(len(shape))
    return [compress(context, iota(context, shape, axis), mask, count) for axis in axes]
