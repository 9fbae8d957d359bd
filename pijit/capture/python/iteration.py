"""The kinds of iterator: over ranges, sequences and dicts, and `zip` and `enumerate` of those."""

from __future__ import annotations

import array
import enum
import functools
from collections import Counter, defaultdict
from typing import Any

from ...backend.ir.builder import Operand, as_value
from ...backend.ir.graph import MAX_SIZE, Value
from ...backend.ir.sizes import linear_form
from ...guards.checks import can_change
from ...hook import builders
from .. import heap
from ..breaks import MAX_UNROLLED, Reason, Unsupported
from ..context import Context
from ..extensions import Extensible
from ..iterators import Iterator
from ..kinds import Kind, Objects, Rows
from ..lookup import defines
from ..numpy.indexing import element_or_row
from ..state import State
from ..symbols import (
    Array,
    Constant,
    Cursor,
    Generator,
    Instance,
    Key,
    List,
    LongTuple,
    Object,
    Opaque,
    Polyfill,
    Range,
    Scalar,
    Set,
    Symbol,
    Tuple,
    View,
    integer,
    rewritten,
    type_of,
)
from . import fetches, live, typed_arrays

_INDEXED = (list, tuple, str, array.array)


def number_in(symbol: Symbol) -> Value:
    assert isinstance(symbol, Scalar)
    return symbol.value


class _Counter(Iterator):
    """Its parts are a range's start, step and length, the position, and bounds on its items."""

    counts = True

    def remaining(self, context: Context) -> Value:
        return context.builder.subtract(number_in(self.parts[2]), number_in(self.parts[3]))

    def stepped(self, context: Context, count: Value, has_item: bool) -> tuple[Symbol, ...]:
        return (
            *self.parts[:3],
            integer(context.builder.add(number_in(self.parts[3]), count)),
            *self.parts[4:],
        )

    def item(self, context: Context) -> Symbol:
        builder = context.builder
        start, step, _, position, low, high = map(number_in, self.parts)
        value = builder.add(start, builder.multiply(position, step))
        if self.has_item and value is not start and value.known is None:
            # It depends on the loop's index, so it exists only where there is an item.
            value.low, value.high = max(value.low, low.low), min(value.high, high.high)
            if step.known is not None:  # an item of a range cannot have wrapped
                value.form = linear_form(start).plus(linear_form(position).scaled(step.known))
        return integer(value)


def range_length(context: Context, span: Range) -> Value:
    builder, (start, stop, step) = context.builder, map(number_in, span.parts)
    if step.known is not None and abs(step.known) < MAX_SIZE:
        ends = (stop, start) if step.known > 0 else (start, stop)
        return builder.span_length(builder.scalar("checked_subtract", *ends), abs(step.known))
    distance = builder.scalar("checked_subtract", stop, start)
    negated = builder.scalar("floor_divide", builder.scalar("checked_subtract", 0, distance), step)
    return builder.scalar("maximum", builder.scalar("checked_subtract", 0, negated), 0)


def _over_range(context: Context, span: Range, backwards: bool) -> Iterator:
    builder, (start, stop, step) = context.builder, map(number_in, span.parts)
    length = range_length(context, span)
    ascending, descending = (start.low, stop.high - 1), (stop.low + 1, start.high)
    ends = ascending if step.low > 0 else descending if step.high < 0 else ascending + descending
    if backwards:
        last = builder.scalar("checked_multiply", builder.subtract(length, 1), step)
        start = builder.scalar("checked_add", start, last)
        step = builder.scalar("checked_subtract", 0, step)
    span_ends = max(min(ends), -(2**63)), min(max(ends), 2**63 - 1)
    parts: tuple[Operand, ...] = start, step, length, 0, *span_ends
    return _Counter(builders.range_iterator, tuple(map(integer, parts)))


class _Indexer(Iterator):
    """Its parts are an array, a sequence or a string, and the next index."""

    def is_static(self, context: Context) -> bool:
        return context.parts(self.parts[0]) is not None

    def is_counted(self, context: Context) -> bool:
        return isinstance(self.parts[0], Array | Tuple)

    @property
    def step(self) -> int:
        return 1 if self.build is builders.forward_iterator else -1

    def remaining(self, context: Context) -> Value:
        builder, index = context.builder, number_in(self.parts[1])
        length = sequence_length(context, self.parts[0])
        if self.step > 0:
            return builder.scalar("maximum", builder.subtract(length, index), 0)
        left = builder.add(index, 1)
        return (
            left
            if self.is_counted(context)
            else builder.scalar("where", builder.test("less", index, length), left, 0)
        )

    def stepped(self, context: Context, count: Value, has_item: bool) -> tuple[Symbol, ...]:
        offset = context.builder.multiply(count, self.step)
        return self.parts[0], integer(context.builder.add(number_in(self.parts[1]), offset))

    def item(self, context: Context) -> Symbol:
        sequence, index = self.parts[0], number_in(self.parts[1])
        if isinstance(sequence, Array):
            return element_or_row(context, sequence, index)
        if type_of(sequence) is str:
            return Opaque(live.made_by(context, "operator.getitem", *self.parts), "")
        if type_of(sequence) is array.array:
            return typed_arrays.get_item(context, *self.parts)
        if (items := context.parts(sequence)) is None:
            return fetches.item(context, sequence, self.parts[1])
        return items[_known_position(index)]


def _known_position(index: Value) -> int:
    if index.known is None:
        raise Unsupported(Reason.NOT_CONSTANT, "a position in a list or a dict")
    return int(index.known)


def indexer(sequence: Symbol, index: Symbol, backwards: bool) -> Iterator:
    return _Indexer(
        builders.backward_iterator if backwards else builders.forward_iterator, (sequence, index)
    )


def sequence_length(context: Context, sequence: Symbol) -> Value:
    if isinstance(sequence, Array) and sequence.shape:
        return sequence.shape[0]
    if (items := context.parts(sequence)) is not None:
        return as_value(len(items))
    if type_of(sequence) not in _INDEXED:
        raise Unsupported(Reason.ITERATION, sequence.describe())
    return live.length(context, sequence)


class _Keys(Iterator):
    """Its parts are a dict, a view of one, a set or a string, then its keys, and the position."""

    @property
    def keys(self) -> tuple[Any, ...]:
        if not isinstance(self.parts[1], Constant):
            raise Unsupported(Reason.UNSTABLE)
        keys: tuple[Any, ...] = self.parts[1].value
        return keys

    @property
    def fixed(self) -> Symbol:
        return self.parts[0].parts[0] if isinstance(self.parts[0], View) else self.parts[0]

    def is_static(self, context: Context) -> bool:
        return True

    def remaining(self, context: Context) -> Value:
        return context.builder.subtract(len(self.keys), number_in(self.parts[2]))

    def stepped(self, context: Context, count: Value, has_item: bool) -> tuple[Symbol, ...]:
        return *self.parts[:2], integer(context.builder.add(number_in(self.parts[2]), count))

    def item(self, context: Context) -> Symbol:
        key, view = self.keys[_known_position(number_in(self.parts[2]))], self.parts[0]
        if not isinstance(view, View) or (kind := view_kind(view)) == "keys":
            return context.inputs.own(key)
        holder = context.holder(self.fixed)
        assert holder
        value = heap.require(context, holder, key)
        return value if kind == "values" else Tuple.of(context.inputs.own(key), value)


class _LiveKeys(_Keys):
    """Its keys are a live list. No key can come or go while it exists."""

    def is_static(self, context: Context) -> bool:
        return False

    def is_counted(self, context: Context) -> bool:
        return False

    def remaining(self, context: Context) -> Value:
        return context.builder.subtract(
            live.length(context, self.parts[1]), number_in(self.parts[2])
        )

    def item(self, context: Context) -> Symbol:
        view, place = self.parts[0], (self.parts[1], self.parts[2])
        if not isinstance(view, View) or (kind := view_kind(view)) == "keys":
            return fetches.item(context, *place)
        key = Opaque(live.made_by(context, "list.__getitem__", *place))
        value = fetches.item(context, self.fixed, key, "dict.get")
        return value if kind == "values" else Tuple.of(fetches.item(context, *place), value)


def view_kind(view: View) -> str:
    assert isinstance(view.parts[1], Constant)
    return str(view.parts[1].value)


def members(context: Context, symbol: Symbol) -> tuple[Any, ...] | None:
    """The keys of a dict or a set, or the characters of a string, in order, if they are known."""
    if isinstance(symbol, Constant) and type(symbol.value) in (str, frozenset):
        return tuple(symbol.value)
    holder = (
        context.holder(symbol) if type_of(symbol) in (dict, defaultdict, set, frozenset) else None
    )
    if not holder or context.is_live(holder):
        return None
    if isinstance(holder, Set):
        recipe = context.whole(holder)
        assert isinstance(recipe, Constant)
        return tuple(recipe.value())
    return tuple(heap.keys(context, holder))


class _Zip(Iterator):
    def remaining(self, context: Context) -> Value:
        counts = [iterator.remaining(context) for iterator in self.inner] or [integer(0).value]
        return functools.reduce(functools.partial(context.builder.scalar, "minimum"), counts)

    def stepped(self, context: Context, count: Value, has_item: bool) -> tuple[Symbol, ...]:
        return tuple(iterator.advanced(context, count, has_item) for iterator in self.inner)

    def item(self, context: Context) -> Symbol:
        return Tuple.of(*(iterator.item(context) for iterator in self.inner))


class _Columns(Iterator):
    """`zip(*rows)`. Its parts are a long tuple of lists or of tuples, and the next index."""

    def _kind(self, context: Context) -> Kind | None:
        assert isinstance(self.parts[0], LongTuple)
        return context.kind_in(self.parts[0])

    def is_static(self, context: Context) -> bool:
        return isinstance(self._kind(context), Rows)

    def is_counted(self, context: Context) -> bool:
        return False

    def remaining(self, context: Context) -> Value:
        builder = context.builder
        width = live.number(context, "runtime.shortest", self.parts[0], like=0).value
        if isinstance(kind := self._kind(context), Rows):
            builder.check(builder.test("equal", width, len(kind.parts)))
            width = as_value(len(kind.parts))
        return builder.scalar("maximum", builder.subtract(width, number_in(self.parts[1])), 0)

    def stepped(self, context: Context, count: Value, has_item: bool) -> tuple[Symbol, ...]:
        return self.parts[0], integer(context.builder.add(number_in(self.parts[1]), count))

    def item(self, context: Context) -> Symbol:
        kinds, (rows, index) = context.inputs.history.kinds, self.parts
        assert isinstance(rows, LongTuple)
        real = live.made_by(context, "runtime.column", rows, index)
        column = context.make(LongTuple(), {Key.OBJECT: Opaque(real)})
        if isinstance(kind := self._kind(context), Rows):
            position = _known_position(number_in(index))
            column.site = column.site, position
            kinds.note(column.site, next(iter(kind.parts[position:]), None))
        else:
            kinds.note(column.site, kinds.get((rows.site,)))
        return column


def columns(context: Context, rows: Symbol) -> Iterator | None:
    """What `zip(*rows)` gives, if they are a live sequence of lists or of tuples."""
    holder = context.holder(rows) if type_of(rows) in (list, tuple) else None
    kind = context.kind_in(holder) if holder and context.is_live(holder) else None
    if kind == Objects.of(list):
        fetches.make_all_live(context, list)
    elif not (isinstance(kind, Rows) or kind == Objects.of(tuple)):
        return None
    copied = live.new_list(context, "tuple", rows, like=[rows], cls=LongTuple)
    return _Columns(builders.column_iterator, (copied, integer(0)))


class _Enumerate(Iterator):
    """Its parts are an iterator and the next number."""

    def remaining(self, context: Context) -> Value:
        return self.inner[0].remaining(context)

    def stepped(self, context: Context, count: Value, has_item: bool) -> tuple[Symbol, ...]:
        return self.inner[0].advanced(context, count, has_item), integer(
            context.builder.add(number_in(self.parts[1]), count)
        )

    def item(self, context: Context) -> Symbol:
        return Tuple.of(self.parts[1], self.inner[0].item(context))


@Extensible
def iterate(context: Context, symbol: Symbol, backwards: bool = False) -> Iterator:
    if isinstance(symbol, Iterator) and not backwards:
        return symbol
    if isinstance(symbol, Range):
        return _over_range(context, symbol, backwards)
    if isinstance(symbol, Constant) and type(symbol.value) is enum.EnumType:
        symbol = Tuple.of(*map(context.inputs.own, symbol.value))
    container = symbol.parts[0] if isinstance(symbol, View) else symbol
    if (
        not backwards
        and (keys := members(context, container)) is not None
        and len(keys) <= MAX_UNROLLED
    ):
        context.iterated.add(context.holder(container))
        if type_of(container) in (set, frozenset):  # whose order depends on the process
            context.inputs.history.ask(hash, keys)
        return _Keys(builders.advanced_iterator, (symbol, Constant(keys), integer(0)))
    holder = context.holder(container) if type_of(container) not in _INDEXED else None
    if not backwards and holder:
        if not _runs_to_its_end(context):
            raise Unsupported(Reason.ITERATION, f"part of a {container.describe()} of any length")
        live.become(context, holder)
        context.iterated.add(holder)
        return _LiveKeys(
            builders.advanced_iterator,
            (symbol, fetches.listed_keys(context, container), integer(0)),
        )
    if type_of(symbol) is list:
        live.before_looping(context, symbol)
    length = sequence_length(context, symbol)
    return indexer(
        symbol, integer(context.builder.subtract(length, 1) if backwards else 0), backwards
    )


def _runs_to_its_end(context: Context) -> bool:
    """Whether the iterator now being made is likely to give every item, and so to repay a copy."""
    frame = context.frame
    flow, header = frame.flow, frame.index + 1
    if flow.instructions[header].starts_with("FOR_ITER"):
        body = flow.loops.get(header, set())
        onward = {after for index in body - {header} for after in flow.successors(index)}
        return bool(body) and all(after in body or flow.leads_to_raise(after) for after in onward)
    is_asked_for = any(isinstance(s, Constant) and s.value is iter for s in context.consumed)
    return not is_asked_for or isinstance(frame.function, Polyfill)


def zipped(context: Context, iterators: list[Iterator], strict: bool) -> Iterator:
    """Once the lengths are known to agree, a strict zip is a plain one."""
    if strict and not all(i.is_counted(context) or i.is_static(context) for i in iterators):
        raise Unsupported(Reason.ARGUMENTS, "zip")
    counts = [iterator.remaining(context) for iterator in iterators] if strict else []
    for count in counts[1:]:
        context.builder.check(context.builder.test("equal", count, counts[0]))
    return _Zip(builders.zip_iterator, tuple(iterators))


def enumerated(context: Context, iterator: Iterator, start: Value) -> Iterator:
    context.builder.scalar("checked_add", start, iterator.remaining(context))  # fails past 64 bits
    return _Enumerate(enumerate, (iterator, integer(start)))


def spent(state: State, iterator: Symbol) -> Symbol:
    """An iterator that has come to its end, and stays there whatever is added to its lists."""
    state.fill(empty := List(), {Key.WHOLE: Tuple.of()})

    def emptied(part: Symbol) -> Symbol | None:
        may_grow = isinstance(part, _Columns) or (
            isinstance(part, _Indexer) and type_of(part.parts[0]) in (list, array.array)
        )
        return indexer(empty, integer(0), backwards=False) if may_grow else None

    return rewritten(iterator, emptied)


def is_lazy(symbol: Symbol) -> bool:
    """Whether asking for its items changes it, or runs the user's code."""
    if isinstance(symbol, Instance | Object) and (cls := type_of(symbol)):
        return can_change(cls) and cls is not Counter and defines(cls, "__iter__")
    return isinstance(symbol, Generator | Cursor)


def known_items(context: Context, symbol: Symbol) -> list[Symbol] | None:
    """An iterable's items, or None if it takes a loop to get them."""
    if is_lazy(symbol):
        return None
    if (parts := context.parts(symbol)) is not None:
        return parts
    holder = context.holder(symbol.parts[0] if isinstance(symbol, View) else symbol)
    if holder and context.is_live(holder):
        return None
    iterator = iterate(context, symbol)
    count = iterator.remaining(context).known
    if count is None or count > MAX_UNROLLED:
        return None
    return [iterator.advanced(context, index).item(context) for index in range(count)]
