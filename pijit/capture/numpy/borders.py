"""`roll` and `pad`. Both split the range into slices, and neither takes a modulo per element."""

from __future__ import annotations

import itertools

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import ONE, ZERO, Value
from ...backend.ir.slabs import fill_padded
from ...backend.passes.rolls import WIDEST_BORDER
from ..context import Context
from ..symbols import NONE, Array, Scalar, Symbol, is_none
from .arguments import INT_0, axes_or_all, axis_of, one_or_many, option, require, whole_number
from .creation import as_size, element_of, laid_out, to_array
from .operands import cast, like, require_room
from .reshapes import flat, reshaped
from .strides import own_order
from .table import models

_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def _within_one_turn(context: Context, shift: Value, size: Value) -> Value:
    """An equal shift, from 0 to the size. A small constant stays one, and may be negative."""
    builder = context.builder
    if shift.known is not None and size.known is not None:
        turn = max(size.known, 1)
        return graph.Constant((shift.known + turn // 2) % turn - turn // 2)
    if shift.known is not None and abs(shift.known) <= WIDEST_BORDER:
        builder.check(builder.test("greater_equal", size, abs(shift.known)))
        return shift
    return builder.scalar("remainder", shift, builder.scalar("maximum", size, 1))


def _rolled(context: Context, array: Array, shifts: dict[int, Value]) -> Array:
    operands = [
        _within_one_turn(context, shifts.get(axis, ZERO), size) if size != ONE else ZERO
        for axis, size in enumerate(array.shape)
    ]
    type = like(array.value, array.dtype)
    return Array(context.builder.emit("roll", [array.value, *operands], type))


@models("np.roll")
def _roll(context: Context, a: Symbol, shift: Symbol, axis: Symbol = NONE) -> Symbol:
    array = to_array(context, a)
    source = flat(context, array) if is_none(axis) else array
    amounts = [whole_number(context, amount) for amount in one_or_many(context, shift)]
    given = one_or_many(context, INT_0 if is_none(axis) else axis)
    axes = [axis_of(context, item, len(source.shape)) for item in given]
    require(len(set(axes)) == len(axes) and len(amounts) in (1, len(axes)), "roll")
    rolled = _rolled(context, source, dict(zip(axes, itertools.cycle(amounts))))
    return rolled if source is array else reshaped(context, rolled, array.shape)


def _fft_shift(sign: int, context: Context, x: Symbol, axes: Symbol = NONE) -> Symbol:
    array, builder = to_array(context, x), context.builder
    require(array.shape, "fftshift")
    shifts = {
        axis: builder.multiply(builder.scalar("floor_divide", array.shape[axis], 2), sign)
        for axis in axes_or_all(context, axes, len(array.shape))
    }
    return _rolled(context, array, shifts)


models("np.fft.fftshift")(lambda context, x, axes=NONE: _fft_shift(1, context, x, axes))
models("np.fft.ifftshift")(lambda context, x, axes=NONE: _fft_shift(-1, context, x, axes))


def _pairs(context: Context, symbol: Symbol, rank: int) -> list[tuple[Scalar, Scalar]]:
    """A number before and one after each axis, broadcast from those that are given."""
    rows = one_or_many(context, symbol)
    is_one_row = all(isinstance(row, Scalar) for row in rows)
    table = [rows] if is_one_row else [one_or_many(context, row) for row in rows]
    numbers = [[x for x in row if isinstance(x, Scalar)] for row in table]
    is_regular = is_one_row or not any(isinstance(row, Scalar) for row in rows)
    require(is_regular and numbers == table and len(table) in (1, rank), "pad")
    require({len(row) for row in table} in ({1}, {2}), "pad")
    return [(row[0], row[-1]) for row in numbers] * (1 if len(table) == rank else rank)


def _constants(context: Context, values: Symbol, array: Array) -> list[tuple[Value, Value]]:
    """NumPy makes one array of them first, which gives them one dtype."""
    pairs = _pairs(context, values, len(array.shape))
    common = np.result_type(*(number.dtype for pair in pairs for number in pair))

    def element(number: Scalar) -> Value:
        return element_of(context, Scalar(cast(context, number.value, common), True), array.dtype)

    return [(element(before), element(after)) for before, after in pairs]


@models("np.pad")
def _pad(
    context: Context,
    array: Symbol,
    pad_width: Symbol,
    mode: Symbol | str = "constant",
    *,
    constant_values: Symbol | None = None,
) -> Symbol:
    source, builder, kind = to_array(context, array), context.builder, option(context, mode, _MODES)
    require(source.shape and (kind == "constant" or not constant_values), "pad")
    shape, widths = [], []
    for size, pair in zip(source.shape, _pairs(context, pad_width, len(source.shape)), strict=True):
        require(all(width.dtype.kind == "i" for width in pair), "pad")
        before, after = (as_size(context, whole_number(context, width)) for width in pair)
        if kind != "constant":  # a wider border repeats the array more than once
            widest = builder.scalar("maximum", before, after)
            needed = ONE if kind == "edge" else builder.add(widest, int(kind == "reflect"))
            builder.check(builder.test("greater_equal", size, needed))
        widths.append((before, after))
        shape.append(builder.add(size, builder.add(before, after)))
    require_room(context, shape)
    borders = _constants(context, constant_values or INT_0, source) if kind == "constant" else kind
    padded = builder.emit("empty", [], laid_out(source.dtype, shape, own_order(context, source)))
    fill_padded(builder, padded, source.value, widths, borders)
    return Array(padded)
