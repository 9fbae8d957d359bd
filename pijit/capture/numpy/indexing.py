"""Subscripts of arrays. Integers and slices give elements and views; the rest is the host's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...backend.exits import Cause
from ...backend.ir import graph
from ...backend.ir.aliases import base_of, may_ignore_overlap
from ...backend.ir.graph import MAX_SIZE, ONE, ZERO, Value
from ...backend.ir.types import ScalarType
from .. import scalars
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..symbols import Array, Constant, Scalar, Slice, Symbol, Tuple, is_integer, is_none
from . import host
from .operands import as_operand, cast, convert_number, require_fit


@dataclass
class _Selection:
    starts: list[Value] = field(default_factory=list)
    axes: list[tuple[int | None, int]] = field(default_factory=list)
    shape: list[Value] = field(default_factory=list)
    is_element: bool = True

    def keep(self, start: Value, size: Value, step: int) -> None:
        self.starts.append(start)
        self.axes.append((len(self.shape), step))
        self.shape.append(size)
        self.is_element = False

    def view(self, context: Context, array: Array) -> Array:
        return Array(
            context.builder.view(array.value, self.starts, tuple(self.axes), self.shape),
            array.writeable,
        )


def element(context: Context, array: Array, indices: Sequence[Value]) -> Scalar:
    return Scalar(
        context.builder.emit("load", [array.value, *indices], ScalarType(array.dtype)), numpy=True
    )


def element_or_row(context: Context, array: Array, index: Value) -> Symbol:
    """`array[index]`, for an index that is in range."""
    if len(array.shape) == 1:
        return element(context, array, [index])
    selection = _Selection([index], [(None, 1)])
    for size in array.shape[1:]:
        selection.keep(ZERO, size, 1)
    return selection.view(context, array)


def _index_value(context: Context, symbol: Symbol) -> Value:
    assert isinstance(symbol, Scalar)
    return scalars.as_python(context, symbol).value


def _from_end(context: Context, index: Value, size: Value) -> Value:
    builder = context.builder
    is_negative = builder.test("less", index, 0)
    return (
        index
        if is_negative.known is False
        else builder.scalar("where", is_negative, builder.add(index, size), index)
    )


def checked_index(context: Context, symbol: Symbol, size: Value) -> Value:
    builder, index = context.builder, _index_value(context, symbol)
    is_unbounded = index.low < -MAX_SIZE and index.high > 0
    speculates = is_unbounded and Cause.NON_NEGATIVE not in context.refuted
    attributes = {"speculation": Cause.NON_NEGATIVE.name} if speculates else {}
    index = index if speculates else _from_end(context, index, size)
    if index.low >= 0:
        builder.check(builder.test("less", index, size))
    else:  # one unsigned comparison tests both ends
        unsigned = (scalars.cast(context, value, np.dtype(np.uint64)) for value in (index, size))
        builder.check(builder.test("less", *unsigned), **attributes)
    return index


def _slice(context: Context, parts: Sequence[Symbol], size: Value) -> tuple[Value, Value, int]:
    """The start, the length and the step."""
    builder = context.builder
    step = 1 if is_none(parts[2]) else context.known(parts[2], "a slice's step")
    if not 0 < abs(step) < MAX_SIZE:
        raise Unsupported(Reason.RAISES, "a slice's step is zero or huge")
    ends = (ZERO, size) if step > 0 else (graph.Constant(-1), builder.subtract(size, 1))

    def bound(symbol: Symbol, default: Value) -> Value:
        if is_none(symbol):
            return default
        index = _from_end(context, _index_value(context, symbol), size)
        return builder.scalar("minimum", builder.scalar("maximum", index, ends[0]), ends[1])

    start, stop = bound(parts[0], ends[step < 0]), bound(parts[1], ends[step > 0])
    distance = builder.subtract(stop, start) if step > 0 else builder.subtract(start, stop)
    return start, builder.span_length(distance, abs(step)), step


def _is_ellipsis(symbol: Symbol) -> bool:
    return isinstance(symbol, Constant) and symbol.value is ...


def _basic_items(context: Context, key: Symbol) -> list[Symbol] | None:
    items = (context.items(key) or []) if isinstance(key, Tuple) else [key]
    for item in items:
        if isinstance(item, Slice):
            if not all(
                is_none(x) or is_integer(x) for x in map(context.inputs.resolve, item.parts)
            ):
                raise refuse("a slice", *item.parts)
        elif not (is_integer(item) or is_none(item) or _is_ellipsis(item)):
            return None
    return items


def _select(context: Context, array: Array, items: Sequence[Symbol]) -> _Selection:
    ellipses = sum(map(_is_ellipsis, items))
    skipped = len(array.shape) - (len(items) - ellipses - sum(map(is_none, items)))
    if skipped < 0 or ellipses > 1:
        raise Unsupported(Reason.RAISES, "there are too many indices")
    selection, sizes = _Selection(is_element=not ellipses), iter(array.shape)
    for item in [*items] if ellipses else [*items, Constant(...)]:
        if _is_ellipsis(item):
            for _ in range(skipped):
                selection.keep(ZERO, next(sizes), 1)
        elif is_none(item):
            selection.shape.append(ONE)
            selection.is_element = False
        elif isinstance(item, Slice):
            selection.keep(
                *_slice(context, [context.inputs.resolve(part) for part in item.parts], next(sizes))
            )
        else:
            selection.starts.append(checked_index(context, item, next(sizes)))
            selection.axes.append((None, 1))
    return selection


def get_item(context: Context, array: Array, key: Symbol) -> Symbol:
    if (items := _basic_items(context, key)) is None:
        parts = context.items(key) or [key]
        has_mask = any(
            not isinstance(x, Array | Scalar | Slice | Constant)
            or (isinstance(x, Array | Scalar) and x.dtype.kind == "b")
            for x in parts
        )
        return host.run(context, "{}[{}]", array, key, by_data=has_mask)
    selection = _select(context, array, items)
    return (
        element(context, array, selection.starts)
        if selection.is_element
        else selection.view(context, array)
    )


def _require_writeable(array: Array) -> None:
    if not array.writeable:
        raise Unsupported(Reason.RAISES, "the array may be read-only")


def assign(context: Context, destination: Array, source: Value) -> None:
    """Write a value of the right dtype, which is known to fit."""
    _require_writeable(destination)
    context.builder.effect("assign", [destination.value, source])
    context.had_effect = True


def set_item(context: Context, array: Array, key: Symbol, value: Symbol) -> None:
    _require_writeable(array)
    items = _basic_items(context, key)
    selection = None if items is None else _select(context, array, items)
    if (
        not selection
        or not isinstance(value, Array | Scalar)
        or len(value.value.shape) > len(selection.shape)
    ):
        host.set_item(context, array, key, value)
        return
    operand = as_operand(context, value, "a store")
    if isinstance(operand, Scalar):
        source = convert_number(context, operand, array.dtype)
    else:
        require_fit(context, operand.value, selection.shape)
        source = cast(context, operand.value, array.dtype)
    if selection.is_element:
        context.builder.effect("store", [array.value, source, *selection.starts])
        context.had_effect = True
    elif (destination := selection.view(context, array)).value is not source:
        is_one_array = source.is_array and base_of(source) is base_of(array.value)
        if is_one_array and may_ignore_overlap(destination.value, source):
            host.set_item(context, array, key, value)
        else:
            assign(context, destination, source)
