"""Functions that find the true elements, or take elements by index."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...backend.ir.graph import ONE, ZERO, Constant, Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import BOOL, INT64
from ..context import Context, refuse
from ..symbols import NONE, Array, Symbol, Tuple, is_none
from . import positions
from .arguments import axis_of, option
from .indexing import assign
from .operands import as_array, cast, require_equal
from .picking import Picking
from .positions import combined, gather
from .table import MODELS, models


def flattened(context: Context, a: Symbol) -> Array:
    array = as_array(a, "a vector")
    return array if len(array.shape) == 1 else as_array(MODELS["np.ravel"](context, array), "ravel")


def vector_of(context: Context, symbol: Symbol, kinds: str) -> Value:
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
    return Array(_coordinates(context, flattened(context, a))[0])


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
    array = flattened(context, a) if is_none(axis) else as_array(a, "take")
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
