"""Arrays of indices, and the elements that they pick."""

from __future__ import annotations

from collections.abc import Sequence

from ...backend.ir.graph import Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import INT64
from ..context import Context


def iota(context: Context, shape: Sequence[Value], axis: int, order: Sequence[int] = ()) -> Value:
    """A new int64 array in which each element is its own index along an axis."""
    return context.builder.emit("iota", [], dense_type(INT64, shape, order), axis=axis)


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
