"""New arrays: filled, copied, converted, or written out from numbers and other arrays."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.slabs import fill_at
from ...backend.ir.types import FLOAT64, ArrayType, DType, Type
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..symbols import NONE, Array, Range, Scalar, Symbol, is_none
from .arguments import (
    YES,
    as_number,
    bounded,
    dtype_or,
    flag,
    one_or_many,
    option,
    require,
    whole_number,
)
from .indexing import assign
from .operands import (
    MOST_ELEMENTS,
    Operand,
    as_array,
    as_dtype,
    cast,
    convert_number,
    like,
    require_equal,
    require_fit,
    require_room,
    wrap,
)
from .sequences import is_sequence, live_array, range_array
from .strides import is_contiguous, own_order
from .table import models


def sizes_of(context: Context, shape: Symbol, allows_unknown: bool = False) -> list[Value]:
    numbers = [whole_number(context, item) for item in one_or_many(context, shape)]
    sizes = [n if allows_unknown and n.known == -1 else as_size(context, n) for n in numbers]
    require_room(context, sizes)
    return sizes


def as_size(context: Context, number: Value) -> Value:
    is_size = 0 <= number.low <= number.high <= graph.MAX_SIZE
    return number if is_size else bounded(context, number, 0, MOST_ELEMENTS)


def require_elements(context: Context, array: Array) -> None:
    context.builder.check(context.builder.test("greater", context.builder.product(array.shape), 0))


def laid_out(dtype: DType, shape: Sequence[Value], order: str) -> ArrayType:
    return dense_type(dtype, shape, range(len(shape))[:: -1 if order == "F" else 1])


def copy_as(context: Context, value: Value, type: Type) -> Array:
    """A new array that a value of the right dtype is broadcast to. Once fused it costs nothing."""
    return Array(context.builder.emit("copy", [value], type))


def _like(context: Context, array: Array, dtype: DType, order: Symbol | str) -> Type:
    chosen = option(context, order, ("K", "A", "C", "F"))
    if chosen == "K":
        return like(array.value, dtype)
    return laid_out(dtype, array.shape, own_order(context, array) if chosen == "A" else chosen)


def element_of(context: Context, number: Scalar, dtype: DType) -> Value:
    """A number that an array is about to be filled with."""
    value = convert_number(context, number, dtype)
    context.inputs.has_special_values |= value.known is not None and not np.isfinite(value.known)
    return value


def _filled(context: Context, type: Type, fill: Symbol | int | None) -> Array:
    assert isinstance(type, ArrayType)
    if fill is None:
        return Array(context.builder.emit("empty", [], type))
    if isinstance(fill, int):
        return copy_as(context, graph.Constant(fill, type.dtype), type)
    if isinstance(fill, Scalar):
        return copy_as(context, element_of(context, fill, type.dtype), type)
    values = as_array(fill, "full").value
    require(np.can_cast(values.dtype, type.dtype), "full")
    require_fit(context, values, type.shape)
    return copy_as(context, cast(context, values, type.dtype), type)


def _new(
    fill: Symbol | int | None,
    context: Context,
    shape: Symbol,
    dtype: Symbol = NONE,
    order: Symbol | str = "C",
) -> Symbol:
    wanted = dtype_or(dtype, fill.dtype if isinstance(fill, Operand) else FLOAT64)
    type = laid_out(wanted, sizes_of(context, shape), option(context, order, ("C", "F")))
    return _filled(context, type, fill)


def _new_like(
    fill: Symbol | int | None,
    context: Context,
    a: Symbol,
    /,
    dtype: Symbol = NONE,
    order: Symbol | str = "K",
    *,
    shape: Symbol = NONE,
) -> Symbol:
    array = to_array(context, a)
    wanted = dtype_or(dtype, array.dtype)
    if is_none(shape):
        made = _filled(context, _like(context, array, wanted, order), fill)
    else:
        require(order == "K" and is_contiguous(context, array), "an array like another")
        made = _filled(context, dense_type(wanted, sizes_of(context, shape)), fill)
    if context.inputs.on_device:
        context.inputs.on_device.likenesses.append((array.value, made.value))
    return made


for _name, _fill in {"empty": None, "zeros": 0, "ones": 1}.items():
    models(f"np.{_name}")(functools.partial(_new, _fill))
    models(f"np.{_name}_like")(functools.partial(_new_like, _fill))


@models("np.full")
def _full(
    context: Context,
    shape: Symbol,
    fill_value: Symbol,
    dtype: Symbol = NONE,
    order: Symbol | str = "C",
) -> Symbol:
    return _new(fill_value, context, shape, dtype, order)


@models("np.full_like")
def _full_like(
    context: Context, a: Symbol, fill_value: Symbol, dtype: Symbol = NONE, order: Symbol | str = "K"
) -> Symbol:
    return _new_like(fill_value, context, a, dtype, order)


@models(".fill")
def _fill_in_place(context: Context, a: Symbol, value: Symbol, /) -> Symbol:
    array = as_array(a, "fill")
    assign(context, array, element_of(context, as_number(value, "fill"), array.dtype))
    return NONE


# Copies and conversions


def copied(
    context: Context, array: Array, order: Symbol | str = "K", dtype: DType | None = None
) -> Array:
    dtype = array.dtype if dtype is None else dtype
    return copy_as(context, cast(context, array.value, dtype), _like(context, array, dtype, order))


@models("np.copy")
def _copy(context: Context, a: Symbol, order: Symbol | str = "K") -> Symbol:
    return copied(context, to_array(context, a), order)


@models(".copy")
def _copy_method(context: Context, a: Symbol, /, order: Symbol | str = "C") -> Symbol:
    return copied(context, as_array(a, "copy"), order)


@models("np.copyto")
def _copy_to(context: Context, dst: Symbol, src: Symbol, *, where: Symbol | None = None) -> Symbol:
    destination = as_array(dst, "copyto")
    mask = as_array(where, "copyto").value if where else None
    if isinstance(src, Scalar) and destination.dtype == FLOAT64 and src.dtype.kind in "bif":
        value = element_of(context, src, FLOAT64)
    else:
        source = as_array(src, "copyto")
        require(np.can_cast(source.dtype, destination.dtype, "same_kind"), "copyto")
        require(not mask or source.dtype == destination.dtype, "copyto")  # a cast may warn
        require_fit(context, source.value, destination.shape)
        value = cast(context, source.value, destination.dtype)
    if mask:
        require(mask.dtype.kind == "b" != destination.dtype.kind, "copyto")  # or they may overlap
        require_fit(context, mask, destination.shape)
    assign(context, destination, value, mask)
    return NONE


@models(".astype")
def _astype(
    context: Context, a: Symbol, /, dtype: Symbol, order: Symbol | str = "K", *, copy: Symbol = YES
) -> Symbol:
    wanted = as_dtype(dtype)
    if isinstance(a, Scalar):
        return wrap(cast(context, a.value, wanted))
    array = as_array(a, "astype")
    if flag(context, copy):
        return copied(context, array, order, wanted)
    return converted(context, array, dtype, order)


def converted(
    context: Context, a: Symbol, dtype: Symbol = NONE, order: Symbol | str = "K"
) -> Array:
    chosen = option(context, order, ("K", "C", "F"))
    if (
        isinstance(a, Array)
        and dtype_or(dtype, a.dtype) == a.dtype
        and (chosen == "K" or is_contiguous(context, a, chosen))
    ):
        return a
    return array_from(context, a, dtype, chosen)


def _in_order(order: str, context: Context, a: Symbol, dtype: Symbol = NONE) -> Symbol:
    array = converted(context, a, dtype, order)
    require(array.shape, "ascontiguousarray")
    return array


models("np.ascontiguousarray")(functools.partial(_in_order, "C"))
models("np.asfortranarray")(functools.partial(_in_order, "F"))


def to_array(context: Context, symbol: Symbol) -> Array:
    """An argument that NumPy would pass through `asarray`."""
    return converted(context, symbol)


def array_like(context: Context, symbol: Symbol) -> Symbol:
    """A list or a tuple as an array. Anything else is left as it is."""
    return to_array(context, symbol) if is_sequence(symbol) else symbol


def array_from(context: Context, object: Symbol, dtype: Symbol, order: Symbol | str) -> Array:
    """Always a new one."""
    if isinstance(object, Array):
        return copied(context, object, order, dtype_or(dtype, object.dtype))
    chosen = option(context, order, ("K", "C", "F"))
    counts, leaves = _nested(context, object, None if is_none(dtype) else as_dtype(dtype))
    if not counts and isinstance(made := leaves[0], Array):
        return copied(context, made, "F") if chosen == "F" else made
    dtypes = [leaf.dtype for leaf in leaves] or [FLOAT64]
    wanted = dtype_or(dtype, functools.reduce(np.promote_types, dtypes))  # in turn, as NumPy does
    shape = [*map(graph.Constant, counts), *common_shape(context, leaves)]
    result = context.builder.emit("empty", [], laid_out(wanted, shape, chosen))
    values = [
        convert_number(context, x, wanted)
        if isinstance(x, Scalar)
        else cast(context, x.value, wanted)
        for x in leaves
    ]
    for indices, value in zip(itertools.product(*map(range, counts)), values, strict=True):
        fill_at(context.builder, result, dict(enumerate(indices)), value)
    return Array(result)


def common_shape(context: Context, operands: Sequence[Operand]) -> list[Value]:
    """Check that operands have one and the same shape."""
    shapes = [operand.value.shape for operand in operands]
    if len(set(map(len, shapes))) > 1:
        raise Unsupported(Reason.RAISES, "the arrays have different shapes")
    agree = functools.partial(require_equal, context)
    return [functools.reduce(agree, sizes) for sizes in zip(*shapes, strict=True)]


def _nested(
    context: Context, symbol: Symbol, dtype: DType | None
) -> tuple[tuple[int, ...], list[Operand]]:
    """The lengths of nested tuples and lists, and the numbers or arrays inside them. A live list
    counts as an array."""
    if isinstance(symbol, Operand):
        return (), [symbol]
    if isinstance(symbol, Range):
        return (), [range_array(context, symbol, dtype)]
    if (items := context.items(symbol)) is None:
        return (), [live_array(context, symbol, dtype)]
    rows = [_nested(context, item, dtype) for item in items]
    counts = {counts for counts, _ in rows} or {()}
    if len(counts) > 1:
        raise Unsupported(Reason.RAISES, "the rows have different lengths")
    return (len(rows), *counts.pop()), [leaf for _, leaves in rows for leaf in leaves]


def number(dtype: DType, context: Context, value: Symbol, /) -> Symbol:
    """A call of a scalar type, such as `np.float32(x)`."""
    if isinstance(value, Array) and value.shape:
        return value if value.dtype == dtype else copied(context, value, "K", dtype)
    if not isinstance(value, Scalar):
        raise refuse(dtype.name, value)
    return wrap(
        cast(context, value.value, dtype)
        if value.numpy is True
        else convert_number(context, value, dtype)
    )
