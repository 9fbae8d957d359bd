"""Arrays made of several others, or of one several times: each piece is written to its slice."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...backend.ir.builder import Operand as Index
from ...backend.ir.graph import ONE, ZERO, Value
from ...backend.ir.layouts import dense_type, moving_axes
from ...backend.ir.slabs import Span, fill_at
from ..context import Context, refuse
from ..symbols import NONE, Array, Scalar, Symbol, Tuple, is_none
from .arguments import (
    INT_0,
    as_number,
    axis_of,
    bounded,
    dtype_or,
    offset_of,
    one_or_many,
    require,
    whole_number,
)
from .creation import (
    as_size,
    common_shape,
    copied,
    element_of,
    laid_out,
    require_elements,
    to_array,
)
from .operands import Operand, as_array, cast, convert_number, require_equal, require_room, wrap
from .reshapes import flat, written_as
from .selections import common_dtype
from .shapes import Sources, aligned, rearranged, sliced, widening
from .strides import order_given_by, own_order
from .table import models


def _rank(operand: Operand) -> int:
    return len(operand.value.shape)


def _pieces(context: Context, symbol: Symbol) -> list[Operand]:
    if not (items := context.items(symbol)):
        raise refuse("concatenate", symbol)
    return [item if isinstance(item, Scalar) else to_array(context, item) for item in items]


def _joined(
    context: Context,
    function: Callable[[Sequence[Any]], Any],
    pieces: Sequence[Operand],
    sources: Callable[[int], Sources],
    axis: int,
    dtype: Symbol = NONE,
) -> Array:
    """Concatenate pieces, each with the axes that `sources` gives for its rank. NumPy's own
    `function` is asked for the order."""
    builder, wanted = context.builder, dtype_or(dtype, np.result_type(*(x.dtype for x in pieces)))
    shapes = [[ONE if a is None else x.value.shape[a] for a in sources(_rank(x))] for x in pieces]
    require(all(len(shape) == len(shapes[0]) > axis for shape in shapes), "concatenate")
    require(is_none(dtype) or all(np.can_cast(x.dtype, wanted) for x in pieces), "concatenate")
    agree = functools.partial(require_equal, context)
    shape = [
        functools.reduce(builder.add if position == axis else agree, sizes)
        for position, sizes in enumerate(zip(*shapes, strict=True))
    ]
    require_room(context, shape)
    type = dense_type(wanted, shape, order_given_by(lambda *x: function(x), *pieces))
    result = builder.emit("empty", [], type)
    start: Value = ZERO
    for piece, sizes in zip(pieces, shapes, strict=True):
        added = [position for position, a in enumerate(sources(_rank(piece))) if a is None]
        key: dict[int, Span | Index] = dict.fromkeys(added, 0)
        key[axis] = start if axis in added else Span(start, sizes[axis])
        fill_at(builder, result, key, cast(context, piece.value, wanted))
        start = builder.add(start, sizes[axis])
    return Array(result)


@models("np.concatenate")
def concatenate(
    context: Context, arrays: Symbol, /, axis: Symbol = INT_0, *, dtype: Symbol = NONE
) -> Array:
    pieces = _pieces(context, arrays)
    if is_none(axis):
        require(all(isinstance(x, Array) or x.numpy is True for x in pieces), "concatenate")
        lines = [flat(context, x) if isinstance(x, Array) else x for x in pieces]
        return _joined(context, np.hstack, lines, functools.partial(widening, 1), 0, dtype)
    along = axis_of(context, axis, _rank(pieces[0]))
    return _joined(context, lambda x: np.concatenate(x, along), pieces, range, along, dtype)


@models("np.append")
def _append(context: Context, arr: Symbol, values: Symbol, axis: Symbol = NONE) -> Symbol:
    pieces = (wrap(x.value) if isinstance(x, Scalar) else x for x in (arr, values))
    return concatenate(context, Tuple.of(*pieces), axis)


@models("np.stack")
def _stack(
    context: Context, arrays: Symbol, axis: Symbol = INT_0, *, dtype: Symbol = NONE
) -> Symbol:
    pieces = _pieces(context, arrays)
    rank = len(common_shape(context, pieces))
    along = axis_of(context, axis, rank + 1)
    sources = (*range(along), None, *range(along, rank))
    return _joined(context, lambda x: np.stack(x, along), pieces, lambda _: sources, along, dtype)


@models("np.vstack")
def _vstack(context: Context, tup: Symbol, *, dtype: Symbol = NONE) -> Symbol:
    sources = functools.partial(widening, 2)
    return _joined(context, np.vstack, _pieces(context, tup), sources, 0, dtype)


@models("np.hstack")
def _hstack(context: Context, tup: Symbol, *, dtype: Symbol = NONE) -> Symbol:
    pieces, sources = _pieces(context, tup), functools.partial(widening, 1)
    return _joined(context, np.hstack, pieces, sources, int(_rank(pieces[0]) > 1), dtype)


@models("np.dstack")
def _dstack(context: Context, tup: Symbol) -> Symbol:
    return _joined(context, np.dstack, _pieces(context, tup), functools.partial(widening, 3), 2)


def _as_columns(rank: int) -> Sources:
    return (*range(rank), *[None] * (2 - rank))


@models("np.column_stack")
def _column_stack(context: Context, tup: Symbol) -> Symbol:
    return _joined(context, np.column_stack, _pieces(context, tup), _as_columns, 1)


@models("np.block")
def _block(context: Context, arrays: Symbol) -> Symbol:
    """For a list of lists of matrices in C order, and of vectors and numbers."""

    def listed(symbol: Symbol) -> list[Symbol]:
        if isinstance(symbol, Tuple) or not (items := context.items(symbol)):
            raise refuse("block", symbol)
        return items

    def piece(symbol: Symbol) -> Operand:
        if isinstance(symbol, Scalar):
            return symbol
        array = as_array(symbol, "block")
        is_plain = array.value.array.layout.order == moving_axes(array.shape)
        require(len(array.shape) <= 2 and is_plain, "block")
        return array

    rows = [list(map(piece, listed(row))) for row in listed(arrays)]
    sources = functools.partial(widening, 2)
    bands = [_joined(context, lambda x: np.block([list(x)]), row, sources, 1) for row in rows]
    return _joined(context, np.vstack, bands, sources, 0)


def _promoted(context: Context, key: Symbol, most_axes: int) -> list[Operand]:
    """The items of a subscript of `r_` or `c_`, where Python's numbers are weak."""
    pieces = _pieces(context, key if isinstance(key, Tuple) else Tuple.of(key))
    require(all(_rank(piece) <= most_axes for piece in pieces), "r_ or c_")
    dtype = common_dtype(pieces)
    return [
        Scalar(convert_number(context, x, dtype), True) if isinstance(x, Scalar) else x
        for x in pieces
    ]


@models("np.r_[]")
def _rows(context: Context, key: Symbol) -> Symbol:
    return _joined(
        context, np.hstack, _promoted(context, key, 1), functools.partial(widening, 1), 0
    )


@models("np.c_[]")
def _columns(context: Context, key: Symbol) -> Symbol:
    return _joined(context, lambda x: np.c_[tuple(x)], _promoted(context, key, 2), _as_columns, 1)


def _spliced(context: Context, array: Array, axis: int, index: Symbol, new: Scalar | None) -> Array:
    """A copy with a number inserted before an index, or else without what is at that index."""
    builder, size, grows = context.builder, array.shape[axis], int(new is not None)
    position = offset_of(context, index)
    builder.check_within(position, builder.subtract(0, size), builder.add(size, grows - 1))
    is_negative = builder.test("less", position, 0)
    head = bounded(
        context, builder.scalar("where", is_negative, builder.add(position, size), position)
    )
    length = builder.scalar("maximum", builder.add(size, 2 * grows - 1), 0)
    tail = builder.scalar("maximum", builder.subtract(length, builder.add(head, grows)), 0)
    shape = [length if a == axis else other for a, other in enumerate(array.shape)]
    result = builder.emit("empty", [], laid_out(array.dtype, shape, own_order(context, array)))
    if new:
        fill_at(builder, result, {axis: head}, element_of(context, new, array.dtype))
    moved = builder.add(head, grows), builder.add(head, 1 - grows), tail
    for start, origin, count in ((ZERO, ZERO, head), moved):
        piece = sliced(context, array, axis, origin, count)
        fill_at(builder, result, {axis: Span(start, count)}, piece.value)
    return Array(result)


def _along(context: Context, symbol: Symbol, axis: Symbol) -> tuple[Array, int]:
    """With no axis, the array is taken as flat."""
    array = to_array(context, symbol)
    if is_none(axis):
        return flat(context, array), 0
    return array, axis_of(context, axis, len(array.shape))


@models("np.insert")
def _insert(
    context: Context, arr: Symbol, obj: Symbol, values: Symbol, axis: Symbol = NONE
) -> Symbol:
    return _spliced(context, *_along(context, arr, axis), obj, as_number(values, "insert"))


@models("np.delete")
def _delete(context: Context, arr: Symbol, obj: Symbol, axis: Symbol = NONE) -> Symbol:
    return _spliced(context, *_along(context, arr, axis), obj, None)


# Repetition


def _repeated(context: Context, array: Array, counts: Sequence[Value], is_tiled: bool) -> Array:
    """The array is broadcast along a new axis before each of its own, or else after."""
    step = 1 if is_tiled else -1
    pairs = list(zip(counts, array.shape, strict=True))
    parts = [size for pair in pairs for size in pair[::step]]
    require_room(context, parts)
    sources = [source for axis in range(len(pairs)) for source in (None, axis)[::step]]
    type = dense_type(array.dtype, [context.builder.product(pair) for pair in pairs])
    return written_as(context, aligned(context, array, sources).value, parts, type)


@models("np.tile")
def _tile(context: Context, A: Symbol, reps: Symbol) -> Symbol:
    array = to_array(context, A)
    counts = [as_size(context, whole_number(context, n)) for n in one_or_many(context, reps)]
    if (missing := len(counts) - len(array.shape)) > 0:
        array = rearranged(context, array, [*[None] * missing, *range(len(array.shape))])
    if set(counts) <= {ONE}:
        return copied(context, array)
    is_larger = any(count.low > 1 for count in counts)  # else it may be a copy in the same order
    require(is_larger or array.value.array.layout.is_c_ordered, "tile")
    require_elements(context, array)  # or else NumPy gives a view
    return _repeated(context, array, [ONE] * -missing + counts, is_tiled=True)


@models("np.repeat", ".repeat")
def _repeat(context: Context, a: Symbol, /, repeats: Symbol, axis: Symbol = NONE) -> Symbol:
    count = as_size(context, whole_number(context, repeats))
    array, along = _along(context, a, axis)
    counts = [count if position == along else ONE for position in range(len(array.shape))]
    return _repeated(context, array, counts, is_tiled=False)
