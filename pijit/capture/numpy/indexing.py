"""Subscripts of arrays. Integers and slices give elements and views; `picking` does the rest."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from ...backend.exits import Cause
from ...backend.ir import graph
from ...backend.ir.aliases import base_of, is_fresh, may_ignore_overlap
from ...backend.ir.graph import MAX_SIZE, ONE, ZERO, Value
from ...backend.ir.layouts import dense_type, result_order
from ...backend.ir.types import ScalarType
from ...backend.records import field, record
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..python import scalars
from ..symbols import (
    MISSING,
    NONE,
    Array,
    Constant,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    is_integer,
    is_none,
    type_of,
)
from . import host
from .operands import (
    Operand,
    as_operand,
    attempt,
    cast,
    cast_within_call,
    convert_number,
    require_fit,
    require_strict_order,
)
from .picking import Picking
from .table import MODELS

_MOST_NODES_SEARCHED = 200  # for the making of an array that is written


@record
class _Selection:
    starts: list[Value] = field(default_factory=list)
    axes: list[tuple[int | None, int]] = field(default_factory=list)
    shape: list[Value] = field(default_factory=list)
    arrays: dict[int, Value] = field(default_factory=dict)  # index arrays, by their axes of `shape`
    is_element: bool = True

    def keep(self, start: Value, size: Value, step: int) -> None:
        self.starts.append(start)
        self.axes.append((len(self.shape), step))
        self.shape.append(size)
        self.is_element = False

    def view(self, context: Context, array: Array) -> Array:
        if any(abs(step) > 1 for _, step in self.axes):
            require_strict_order(context, array.value)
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
    speculates &= not context.inputs.on_device  # Python may be unable to index a device's array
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


def _key_items(context: Context, key: Symbol) -> list[Symbol] | None:
    """The parts of a subscript, with lists made into arrays. None if one is left to the host."""
    items = []
    for item in (context.items(key) or []) if isinstance(key, Tuple) else [key]:
        if isinstance(item, Slice):
            ends = tuple(_end_of_slice(context, end) for end in item.parts)
            if not all(is_none(end) or is_integer(end) for end in ends):
                raise refuse("a slice", *item.parts)
            item = item.with_parts(ends)
        elif not (is_integer(item) or is_none(item) or _is_ellipsis(item)):
            item = _index_array(context, item)
        if item is MISSING:
            return None
        items.append(item)
    return items


def _end_of_slice(context: Context, end: Symbol) -> Symbol:
    end = context.inputs.resolve(end)
    return as_operand(context, end, "a slice") if isinstance(end, Array) else end


def _index_array(context: Context, item: Symbol) -> Symbol:
    if context.items(item):
        item = attempt(context, lambda: MODELS["np.array"](context, item)) or item
    return item if isinstance(item, Array) and item.shape and item.dtype.kind in "biu" else MISSING


def _axes_taken(item: Symbol) -> int:
    if isinstance(item, Array) and item.dtype.kind == "b":
        return len(item.shape)
    return not (is_none(item) or _is_ellipsis(item))


def _select(context: Context, array: Array, items: Sequence[Symbol]) -> _Selection:
    ellipses = sum(map(_is_ellipsis, items))
    skipped = len(array.shape) - sum(map(_axes_taken, items))
    if skipped < 0 or ellipses > 1:
        raise Unsupported(Reason.RAISES, "there are too many indices")
    selection, sizes = _Selection(is_element=not ellipses), iter(array.shape)
    for item in [*items] if ellipses else [*items, Constant(...)]:
        if isinstance(item, Array):
            selection.arrays[len(selection.shape)] = item.value
        if _is_ellipsis(item) or isinstance(item, Array):
            for _ in range(_axes_taken(item) or skipped):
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


def _has_arrays(items: Sequence[Symbol]) -> bool:
    return any(isinstance(item, Array) for item in items)


def _picking(context: Context, array: Array, items: Sequence[Symbol]) -> Picking:
    """The index arrays' axes stay in place if nothing but integers stands between those arrays,
    nor between them and the integers. Otherwise they come first."""
    selection = _select(context, array, items)
    numbers = [i for i, item in enumerate(items) if isinstance(item, Array | Scalar)]
    place = min(selection.arrays) if numbers[-1] - numbers[0] < len(numbers) else 0
    is_whole = all(isinstance(item, Array) or _is_ellipsis(item) for item in items)
    view = array if is_whole else selection.view(context, array)
    return Picking(context, view.value, selection.arrays, place)


def picking(context: Context, array: Array, key: Symbol) -> Picking:
    """For a subscript that must have an index array or a mask."""
    if not (items := _key_items(context, key)) or not _has_arrays(items):
        raise refuse("an index", key)
    return _picking(context, array, items)


def get_item(context: Context, array: Array, key: Symbol) -> Symbol:
    if (items := _key_items(context, key)) is None:
        parts = context.items(key) or [key]
        has_mask = any(
            not isinstance(x, Array | Scalar | Slice | Constant)
            or (isinstance(x, Array | Scalar) and x.dtype.kind == "b")
            for x in parts
        )
        return host.run(context, "{}[{}]", array, key, by_data=has_mask)
    if _has_arrays(items):
        return Array(_picking(context, array, items).read())
    selection = _select(context, array, items)
    return (
        element(context, array, selection.starts)
        if selection.is_element
        else selection.view(context, array)
    )


def require_writeable(array: Array) -> None:
    if not array.writeable:
        raise Unsupported(Reason.RAISES, "the array may be read-only")


def note_write(context: Context, array: Value) -> None:
    """A write is an effect, unless a failure would go back to before its array was made."""
    maker = base_of(array).node if is_fresh(base_of(array)) else None
    recent = itertools.islice(reversed(context.builder.region.nodes), _MOST_NODES_SEARCHED)
    found = next((node for node in recent if node is maker or node.name == "checkpoint"), None)
    context.had_effect |= found is None or found is not maker


def assign(context: Context, destination: Array, source: Value, mask: Value | None = None) -> None:
    """Write a value of the right dtype, everywhere or in a mask. Both are known to fit."""
    require_writeable(destination)
    array, operands = destination.value, [source]
    if mask:
        type = dense_type(array.dtype, array.shape, result_order(array.shape, [array]))
        operands = [context.builder.emit("where", [mask, source, array], type), mask]
    context.builder.effect("assign", [array, *operands])
    note_write(context, destination.value)


def set_item(context: Context, array: Array, key: Symbol, value: Symbol) -> None:
    require_writeable(array)
    items = _key_items(context, key)
    if items is not None and not _has_arrays(items) and type_of(value) in (list, tuple):
        is_done = bool(attempt(context, lambda: _set_row(context, array, items, value)))
    elif items is None or not isinstance(value, Array | Scalar):
        is_done = False
    elif _has_arrays(items):
        is_done = bool(attempt(context, lambda: _set_picked(context, array, items, value)))
    else:
        is_done = _set_selected(context, array, _select(context, array, items), value)
    if not is_done:
        host.set_item(context, array, key, value)


def _set_row(context: Context, array: Array, items: Sequence[Symbol], row: Symbol) -> Symbol:
    """Of numbers. NumPy would copy arrays one by one, and so might read what it has written."""
    if not all(isinstance(item, Scalar) for item in context.items(row) or ()):
        raise refuse("a store", row)
    values = MODELS["np.array"](context, row, Constant(array.dtype))
    assert isinstance(values, Array)
    if not _set_selected(context, array, _select(context, array, items), values):
        raise refuse("a store", row)
    return NONE


def _set_picked(context: Context, array: Array, items: Sequence[Symbol], value: Symbol) -> Symbol:
    picked, operand = _picking(context, array, items), as_operand(context, value, "a store")
    if isinstance(operand, Scalar):
        source = convert_number(context, operand, array.dtype)
    else:
        source = cast_within_call(context, operand.value, array.dtype)
    if selection := picked.selection(source):
        assign(context, Array(picked.view), *selection)
    else:
        picked.scatter(source)
        note_write(context, array.value)
    return NONE


def _set_selected(context: Context, array: Array, selection: _Selection, value: Operand) -> bool:
    """False if it is left to the host."""
    if len(value.value.shape) > len(selection.shape):
        return False
    operand = as_operand(context, value, "a store")
    if isinstance(operand, Scalar):
        source = convert_number(context, operand, array.dtype)
    else:
        require_fit(context, operand.value, selection.shape)
        source = cast(context, operand.value, array.dtype)
    if selection.is_element:
        context.builder.effect("store", [array.value, source, *selection.starts])
        note_write(context, array.value)
    elif (destination := selection.view(context, array)).value is not source:
        is_one_array = source.is_array and base_of(source) is base_of(array.value)
        if is_one_array and may_ignore_overlap(destination.value, source):
            return False
        assign(context, destination, source)
    return True
