"""Tuples, lists and deques: subscripts, concatenation and repetition."""

from __future__ import annotations

import array
import functools
from collections import deque
from collections.abc import Sequence

from ...backend.ir.graph import Value
from ...backend.ir.types import INT64
from ...guards.sources import Item
from ..breaks import (
    MAX_ALTERNATIVES,
    MAX_OBJECT_ALTERNATIVES,
    MAX_UNROLLED,
    MAX_VERSIONS,
    SHORT_LOOP,
    Reason,
    Unsupported,
)
from ..context import Context, refuse
from ..inlining import Result, polyfill
from ..iterators import Iterator
from ..kinds import Numbers, Objects, entry_key, kind_of, merged
from ..symbols import (
    Array,
    Cursor,
    Holder,
    Key,
    List,
    LongTuple,
    Outside,
    Range,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    Variant,
    identity_of,
    is_integer,
    is_none,
    type_of,
)
from . import fetches, live, polyfills, scalars, typed_arrays
from .iteration import iterate, known_items

_MOST_SELECTED = 16  # items of a list that an unknown index chooses among


def is_sequence(symbol: Symbol) -> bool:
    return isinstance(symbol, Tuple) or type_of(symbol) in (list, deque, tuple, array.array)


def holder_of(context: Context, container: Symbol) -> Holder:
    holder = context.holder(container)
    assert holder
    return holder


def replace_items(context: Context, container: Symbol, items: Sequence[Symbol]) -> None:
    holder = holder_of(context, container)
    if isinstance(holder, Outside):
        if len(items) != len(holder.example):
            raise context.outside.make_live(holder)
        for index, item in enumerate(items):
            if item.source != Item(holder.source, index):
                context.lifetimes.before_overwriting(holder, index)
        holder.written.add(Key.WHOLE)
    context.state.hold(holder, Key.WHOLE, Tuple.of(*items))


def _like(context: Context, model: Symbol, items: list[Symbol]) -> Symbol:
    """A new list, or a tuple. CPython gives the very tuple where it would only copy one."""
    if not isinstance(model, Tuple):
        return context.new_list(items)
    return model if model.is_plain and tuple(items) == model.parts else Tuple.of(*items)


# Subscripts


def picked(context: Context, container: Symbol, key: Symbol) -> Result | None:
    """By a branch for each item, if there is no other way: functions or slices, for example."""
    items = context.parts(container) if _is_unknown_index(key) and not key.source else None
    if (
        not items
        or len(items) > MAX_ALTERNATIVES + MAX_OBJECT_ALTERNATIVES
        or (any(x.count <= MAX_UNROLLED for x in context.open_loops) and live.may_become_known(key))
        or _are_alike(context, items)
        or (context.holder(container) and _are_worth_fetching(context, key, items))
    ):
        return None
    assert isinstance(key, Scalar)
    return polyfill(context, polyfills.picked, container, scalars.as_python(context, key))


def get_item(context: Context, container: Symbol, key: Symbol) -> Symbol:
    _refuse_floats(key)
    if isinstance(container, Range):
        return _of_range(context, container, key)
    if (items := context.parts(container)) is None:
        return _live_item(context, container, key)
    holder = context.holder(container)
    if holder and _is_unknown_span(context, key):
        live.before_unknown_key(context, holder, key)
        return _live_item(context, container, key)
    if isinstance(key, Slice):
        part = items[_span(context, key)]
        return _like(context, container, part)
    is_long = bool(holder and context.open_loops) and len(items) > _MOST_SELECTED
    if _is_unknown_index(key) and _are_alike(context, items) and not is_long:
        found, *others = items
        for item, is_chosen in zip(others, _choices(context, key, len(items))[1:], strict=True):
            found = _select(context, is_chosen, item, found)
        return found
    if (
        holder
        and _is_unknown_index(key)
        and (_are_alike(context, items) or _are_worth_fetching(context, key, items))
    ):
        live.before_unknown_key(context, holder, key)
        return _live_item(context, container, key)
    return items[_position(context, key, len(items))]


def _refuse_floats(key: Symbol) -> None:
    if isinstance(key, Scalar) and key.dtype.kind in "fc":
        raise Unsupported(Reason.RAISES, "an index is no integer")


def _of_range(context: Context, span: Range, key: Symbol) -> Symbol:
    if not (isinstance(key, Scalar) and is_integer(key)):
        raise refuse("a subscript", span, key)
    builder, iterator = context.builder, iterate(context, span)
    index, count = scalars.as_python(context, key).value, iterator.remaining(context)
    index = builder.scalar(
        "where", builder.test("less", index, 0), builder.add(index, count), index
    )
    builder.check_within(index, 0, builder.subtract(count, 1))
    return iterator.advanced(context, index).item(context)


def _are_worth_fetching(context: Context, key: Symbol, items: Sequence[Symbol]) -> bool:
    """Whether they are of one kind, and neither unrolling a loop nor a version for each value of an
    input would make the index known."""
    kinds = list(map(kind_of, items))
    if key.source:
        is_curable = len(items) < MAX_VERSIONS
    else:
        most = SHORT_LOOP if Objects.of(list) in kinds else MAX_UNROLLED
        is_short = any(loop.count <= most for loop in context.open_loops[-1:])
        is_curable = is_short and live.may_become_known(key)
    return bool(kinds) and not is_curable and fetches.is_fetchable(functools.reduce(merged, kinds))


def _live_item(context: Context, container: Symbol, key: Symbol) -> Symbol:
    if not context.holder(container):
        raise refuse("a subscript", container, key)
    if isinstance(key, Slice) and _is_span(context, key) and type_of(container) in (list, tuple):
        cls, operands = List if type_of(container) is list else LongTuple, (container, *key.parts)
        return live.new_list(context, "runtime.sliced", *operands, like=[container], cls=cls)
    if not (isinstance(key, Scalar) and is_integer(key)):
        raise refuse("a subscript", container, key)
    return fetches.item(context, container, key)


def _is_span(context: Context, key: Symbol) -> bool:
    return isinstance(key, Slice) and all(
        is_none(bound) or is_integer(bound) for bound in map(context.inputs.resolve, key.parts)
    )


def _is_unknown_span(context: Context, key: Symbol) -> bool:
    """Whether its bounds are computed, so that no guard could fix them."""
    bounds = map(context.inputs.resolve, key.parts) if isinstance(key, Slice) else ()
    return _is_span(context, key) and any(_is_unknown_index(x) and not x.source for x in bounds)


def needs_listing(context: Context, container: Symbol, key: Symbol, value: Symbol) -> bool:
    """Whether a slice of a list is given an iterable that only a list could stand for."""
    value = context.inputs.resolve(value)
    if not (type_of(container) is list and _is_span(context, key)):
        return False
    is_known = context.parts(container) is not None and not _is_unknown_span(context, key)
    is_iterable = isinstance(value, Array | Cursor | Iterator | Range) or type_of(value) is tuple
    return is_iterable and not (is_known and known_items(context, value) is not None)


def set_item(context: Context, container: Symbol, key: Symbol, value: Symbol) -> None:
    _refuse_floats(key)
    holder = holder_of(context, container)
    if not isinstance(key, Slice):
        live.note_item(context, holder, value)
    if isinstance(key, Scalar):
        kinds, place = context.inputs.history.kinds, entry_key(holder.site, key.value.known)
        if kinds.peek(place):
            kinds.note_symbol(place, value)
    items = context.parts(container)
    if (
        items is not None
        and _is_unknown_index(key)
        and not context.inputs.history.grows(holder.site)
    ):
        if len(items) <= _MOST_SELECTED and _are_alike(context, [*items, value]):
            pairs = zip(_choices(context, key, len(items)), items, strict=True)
            return replace_items(
                context,
                container,
                [_select(context, is_chosen, value, old) for is_chosen, old in pairs],
            )
        live.before_unknown_key(context, holder, key)
    if context.is_live(holder) and is_integer(key):
        return _change_at(context, "setitem", container, key, value)
    if _is_unknown_span(context, key):
        live.before_unknown_key(context, holder, key)
    if (
        _is_span(context, key)
        and type_of(value := context.inputs.resolve(value)) is type_of(container) is list
        and None in (context.parts(container), context.parts(value))
    ):
        live.become(context, holder)
        live.note_items(context, holder, value)
        return live.change(context, "operator.setitem", container, key, _copied(context, value))
    items = context.parts(container)
    if items is None:
        raise Unsupported(Reason.STORE, f"an item of {container.describe()}")
    if isinstance(key, Slice):
        span, more = _span(context, key), known_items(context, context.inputs.resolve(value))
        if more is None or (span.step not in (None, 1) and len(items[span]) != len(more)):
            raise Unsupported(Reason.STORE, "this slice of a list")
        items[span] = more
    else:
        items[_position(context, key, len(items))] = value
    return replace_items(context, container, items)


def delete_item(context: Context, container: Symbol, key: Symbol) -> None:
    live.before_growing(context, holder_of(context, container), [])
    if (items := context.parts(container)) is None:
        if not (is_integer(key) or (_is_span(context, key) and type_of(container) is list)):
            raise Unsupported(Reason.STORE, "this slice of a list")
        return _change_at(context, "delitem", container, key)
    del items[
        _span(context, key) if isinstance(key, Slice) else _position(context, key, len(items))
    ]
    return replace_items(context, container, items)


def _change_at(context: Context, name: str, container: Symbol, key: Symbol, *value: Symbol) -> None:
    is_index = isinstance(key, Scalar) and type_of(container) is list
    key = scalars.as_python(context, key) if isinstance(key, Scalar) else key
    function = f"list.__{name}__" if is_index else f"operator.{name}"
    live.change(context, function, container, key, *value)


def _span(context: Context, key: Slice) -> slice:
    bounds = [context.inputs.resolve(part) for part in key.parts]
    span = slice(*(None if is_none(x) else context.known(x, "a slice of a list") for x in bounds))
    if span.step == 0:
        raise Unsupported(Reason.RAISES, "a slice's step is zero")
    return span


def _is_unknown_index(key: Symbol) -> bool:
    return isinstance(key, Scalar) and is_integer(key) and key.value.known is None


def _are_alike(context: Context, symbols: Sequence[Symbol]) -> bool:
    """Whether they are numbers of one dtype, or tuples whose columns are alike."""
    symbols = [context.inputs.resolve(symbol) for symbol in symbols]
    rows = [x.parts for x in symbols if isinstance(x, Tuple) and x.is_plain]
    if len(rows) == len(symbols) and len(set(map(len, rows))) == 1:
        return all(_are_alike(context, column) for column in zip(*rows, strict=True))
    dtypes = [x.dtype for x in symbols if isinstance(x, Scalar)]
    return len(dtypes) == len(symbols) and len(set(dtypes)) == 1


def _select(context: Context, condition: Value, chosen: Symbol, other: Symbol) -> Symbol:
    """One of two symbols that are alike."""
    chosen, other = context.inputs.resolve(chosen), context.inputs.resolve(other)
    if isinstance(chosen, Scalar) and isinstance(other, Scalar):
        return scalars.select(context, condition, chosen, other)
    assert isinstance(chosen, Tuple) and isinstance(other, Tuple)
    pairs = zip(chosen.parts, other.parts, strict=True)
    made = Tuple.of(*(_select(context, condition, *pair) for pair in pairs))
    tag = context.builder.scalar("cast", condition, dtype=INT64)
    made.identity = Variant(tag, {0: identity_of(other), 1: identity_of(chosen)})
    return made


def _choices(context: Context, key: Symbol, count: int) -> list[Value]:
    """For each position in a sequence, whether an index names it."""
    assert isinstance(key, Scalar)
    builder, index = context.builder, scalars.as_python(context, key).value
    builder.check_within(index, -count, count - 1)
    index = builder.scalar(
        "where", builder.test("less", index, 0), builder.add(index, count), index
    )
    return [builder.test("equal", index, position) for position in range(count)]


def _position(context: Context, key: Symbol, count: int) -> int:
    index: int = context.known(key, "an index into a tuple or list")
    if not -count <= index < count:
        raise Unsupported(Reason.RAISES, "an index is out of range")
    return index


# Operators


def are_of_any_numbers(context: Context, *sequences: Symbol) -> bool:
    """Whether they are lists of numbers, and some are live."""
    holders = [holder_of(context, x) for x in sequences if type_of(x) is list]
    kinds = [context.kind_in(holder) for holder in holders if context.is_live(holder)]
    if not kinds or len(holders) < len(sequences):
        return False
    kinds += [kind_of(item) for x in sequences for item in context.parts(x) or ()]
    return all(isinstance(kind, Numbers) for kind in kinds)


def concatenate(context: Context, left: Symbol, right: Symbol) -> Symbol:
    first, second = context.parts(left), context.parts(right)
    if isinstance(left, Tuple) != isinstance(right, Tuple) or not (
        isinstance(right, Tuple) or type_of(right) is list
    ):
        raise refuse("+", left, right)
    if first is not None and second is not None and len(first + second) <= MAX_UNROLLED:
        return _like(context, left if first else right, first + second)
    if isinstance(left, Tuple):
        raise refuse("+", left, right)
    operands = _copied(context, left), _copied(context, right)
    return live.new_list(context, "runtime.concatenated", *operands, like=[left, right])


def _copied(context: Context, container: Symbol) -> Symbol:
    """A list for a host operation to read, so that the original need not become live."""
    items = context.parts(container)
    return container if items is None else context.new_list(items)


def repeat(context: Context, sequence: Symbol, times: Symbol) -> Symbol:
    items = context.parts(sequence)
    is_repeatable = items is not None or type_of(sequence) in (list, array.array)
    if not (is_repeatable and isinstance(times, Scalar) and times.classes == [int]):
        raise refuse("*", sequence, times)
    if type_of(sequence) is array.array:
        return typed_arrays.repeat(context, sequence, times)
    count = times.value.known
    if items is not None and (
        isinstance(sequence, Tuple) or (count is not None and len(items) * count <= MAX_UNROLLED)
    ):
        items *= min(context.known(times, "a repetition"), MAX_UNROLLED + 1)
        if len(items) > MAX_UNROLLED:
            raise refuse("*", sequence, times)
        return _like(context, sequence, items)
    return live.new_list(
        context, "runtime.repeated", _copied(context, sequence), times, like=[sequence]
    )
