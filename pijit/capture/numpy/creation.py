"""New arrays: filled, copied, converted, or written out from numbers."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.sizes import most_elements
from ...backend.ir.types import FLOAT64, ArrayType, DType, Type
from .. import scalars
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..symbols import NONE, Array, Constant, Scalar, Symbol, is_integer, is_none
from .indexing import assign
from .operands import as_array, as_dtype, cast, convert_number, like, wrap

_MOST_ELEMENTS = 2**34  # larger arrays are left to NumPy, which may have to refuse them


def sizes_of(context: Context, shape: Symbol, allows_unknown: bool = False) -> list[Value]:
    items, builder = context.items(shape), context.builder
    sizes = []
    for item in [shape] if items is None else items:
        if not (isinstance(item, Scalar) and is_integer(item)):
            raise refuse("a shape", item)
        size = scalars.as_python(context, item).value
        if (
            not (allows_unknown and size.known == -1)
            and not 0 <= size.low <= size.high <= graph.MAX_SIZE
        ):
            builder.check_within(size, 0, _MOST_ELEMENTS)
            size = builder.scalar("minimum", builder.scalar("maximum", size, 0), _MOST_ELEMENTS)
        sizes.append(size)
    if most_elements(sizes) > _MOST_ELEMENTS and (sizes[1:] or sizes[0].known):
        total = functools.reduce(
            builder.multiply, (scalars.cast(context, s, FLOAT64) for s in sizes)
        )
        builder.check(builder.test("less_equal", total, graph.Constant(_MOST_ELEMENTS, FLOAT64)))
    return sizes


def _order(symbol: Symbol | None, default: str, allowed: str) -> str:
    order = symbol.value if isinstance(symbol, Constant) else default if symbol is None else None
    if order not in tuple(allowed):
        raise Unsupported(Reason.ARGUMENTS, "this order")
    return str(order)


def _laid_out(dtype: DType, shape: Sequence[Value], order: str) -> ArrayType:
    return dense_type(dtype, shape, range(len(shape))[:: -1 if order == "F" else 1])


def _dtype(symbol: Symbol | None, default: DType) -> DType:
    return default if symbol is None or is_none(symbol) else as_dtype(symbol)


def _like(array: Array, dtype: DType, order: Symbol | None, default: str = "K") -> Type:
    chosen = _order(order, default, "KCF")
    return like(array.value, dtype) if chosen == "K" else _laid_out(dtype, array.shape, chosen)


def _filled(context: Context, type: Type, fill: Symbol | int | None) -> Array:
    assert isinstance(type, ArrayType)
    if fill is None:
        return Array(context.builder.emit("empty", [], type))
    if isinstance(fill, int):
        value: Value = graph.Constant(fill, type.dtype)
    elif isinstance(fill, Scalar):
        value = convert_number(context, fill, type.dtype)
        context.inputs.has_special_values |= value.known is not None and not np.isfinite(
            value.known
        )
    else:
        raise refuse("full", fill)
    return Array(context.builder.emit("copy", [value], type))


def new(
    fill: int | None,
    context: Context,
    shape: Symbol,
    dtype: Symbol | None = None,
    order: Symbol | None = None,
) -> Symbol:
    type = _laid_out(_dtype(dtype, FLOAT64), sizes_of(context, shape), _order(order, "C", "CF"))
    return _filled(context, type, fill)


def new_like(
    fill: int | None,
    context: Context,
    a: Symbol,
    /,
    dtype: Symbol | None = None,
    order: Symbol | None = None,
) -> Symbol:
    array = as_array(a, "an array like another")
    return _filled(context, _like(array, _dtype(dtype, array.dtype), order), fill)


def full(
    context: Context,
    shape: Symbol,
    fill_value: Symbol,
    dtype: Symbol | None = None,
    order: Symbol | None = None,
) -> Symbol:
    own = fill_value.dtype if isinstance(fill_value, Scalar) else FLOAT64
    type = _laid_out(_dtype(dtype, own), sizes_of(context, shape), _order(order, "C", "CF"))
    return _filled(context, type, fill_value)


def full_like(
    context: Context,
    a: Symbol,
    fill_value: Symbol,
    dtype: Symbol | None = None,
    order: Symbol | None = None,
) -> Symbol:
    array = as_array(a, "full_like")
    return _filled(context, _like(array, _dtype(dtype, array.dtype), order), fill_value)


def fill(context: Context, a: Symbol, value: Symbol, /) -> Symbol:
    array = as_array(a, "fill")
    if not isinstance(value, Scalar):
        raise refuse("fill", value)
    assign(context, array, convert_number(context, value, array.dtype))
    return NONE


def _copied(
    context: Context, array: Array, dtype: DType, order: Symbol | None, default: str = "K"
) -> Array:
    return Array(
        context.builder.emit(
            "copy", [cast(context, array.value, dtype)], _like(array, dtype, order, default)
        )
    )


def copy_in_order(context: Context, a: Symbol, order: Symbol | None = None) -> Symbol:
    """The method `copy`, which gives C order. The function keeps the order."""
    array = as_array(a, "copy")
    return _copied(context, array, array.dtype, order, "C")


def copy(context: Context, a: Symbol, order: Symbol | None = None) -> Symbol:
    array = as_array(a, "copy")
    return _copied(context, array, array.dtype, order)


def astype(
    context: Context,
    a: Symbol,
    dtype: Symbol,
    order: Symbol | None = None,
    *,
    copy: Symbol | None = None,
) -> Symbol:
    wanted = as_dtype(dtype)
    if isinstance(a, Scalar):
        return wrap(cast(context, a.value, wanted))
    array = as_array(a, "astype")
    if copy and not context.known(copy, "copy", "b") and wanted == array.dtype:
        if order:
            raise Unsupported(Reason.ARGUMENTS, "astype")
        return array
    return _copied(context, array, wanted, order)


def asarray(context: Context, a: Symbol, dtype: Symbol | None = None) -> Symbol:
    if isinstance(a, Array) and _dtype(dtype, a.dtype) == a.dtype:
        return a
    return array(context, a, dtype)


def array(context: Context, object: Symbol, dtype: Symbol | None = None) -> Symbol:
    if isinstance(object, Array):
        return _copied(context, object, _dtype(dtype, object.dtype), None)
    shape, numbers = _nested_numbers(context, object)
    wanted = _dtype(dtype, np.result_type(*(n.dtype for n in numbers)) if numbers else FLOAT64)
    values = [convert_number(context, number, wanted) for number in numbers]
    result = context.builder.emit(
        "empty", [], dense_type(wanted, [graph.Constant(n) for n in shape])
    )
    for indices, value in zip(itertools.product(*map(range, shape)), values, strict=True):
        context.builder.effect("store", [result, value, *map(graph.Constant, indices)])
    return Array(result)


def _nested_numbers(context: Context, symbol: Symbol) -> tuple[tuple[int, ...], list[Scalar]]:
    if isinstance(symbol, Scalar):
        return (), [symbol]
    if (items := context.items(symbol)) is None:
        raise refuse("array", symbol)
    rows = [_nested_numbers(context, item) for item in items]
    shapes = {shape for shape, _ in rows} or {()}
    if len(shapes) > 1:
        raise Unsupported(Reason.RAISES, "the rows have different lengths")
    return (len(rows), *shapes.pop()), [number for _, numbers in rows for number in numbers]


def number(dtype: DType, context: Context, value: Symbol, /) -> Symbol:
    """A call of a scalar type, such as `np.float32(x)`."""
    if not isinstance(value, Scalar):
        raise refuse(dtype.name, value)
    return wrap(
        cast(context, value.value, dtype)
        if value.numpy is True
        else convert_number(context, value, dtype)
    )
