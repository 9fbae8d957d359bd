"""Iterators. Each kind knows how many items remain and can step ahead by any number of them, so a
loop over any of them is a counted loop."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backend.ir.builder import Operand, as_value
from ..backend.ir.graph import MAX_SIZE, Value
from ..backend.ir.sizes import linear_form
from ..guards.sources import Argument
from .breaks import Reason, Unsupported
from .context import Context
from .numpy.indexing import element_or_row
from .state import State
from .symbols import Array, Compound, Object, Range, Scalar, Symbol, Tuple, integer, is_none


def _value(symbol: Symbol) -> Value:
    assert isinstance(symbol, Scalar)
    return symbol.value


@dataclass(eq=False)
class Iterator(Compound):
    """It never changes: a step gives a new symbol. That is sound because it lives only on the
    stack, where nothing else can refer to it."""

    has_item: bool = False  # the loop around it has made sure

    @property
    def is_static(self) -> bool:
        """Whether its items can be had only at known positions."""
        return any(isinstance(part, Iterator) and part.is_static for part in self.parts)

    def remaining(self, context: Context) -> Value:
        raise NotImplementedError

    def item(self, context: Context) -> Symbol:
        raise NotImplementedError

    def stepped(self, context: Context, count: Value) -> tuple[Symbol, ...]:
        raise NotImplementedError

    def advanced(self, context: Context, count: Operand, has_item: bool = False) -> Iterator:
        return type(self)(self.build, self.stepped(context, as_value(count)), has_item)


class _Counter(Iterator):
    """Its parts are a range's start, step and length, the position, and bounds on its items."""

    def remaining(self, context: Context) -> Value:
        return context.builder.subtract(_value(self.parts[2]), _value(self.parts[3]))

    def stepped(self, context: Context, count: Value) -> tuple[Symbol, ...]:
        return (
            *self.parts[:3],
            integer(context.builder.add(_value(self.parts[3]), count)),
            *self.parts[4:],
        )

    def item(self, context: Context) -> Symbol:
        builder = context.builder
        start, step, _, position, low, high = map(_value, self.parts)
        value = builder.add(start, builder.multiply(position, step))
        if value is not start and value.known is None and position.known is None:
            # It depends on the loop's index, so it exists only where there is an item.
            value.low, value.high = max(value.low, low.known), min(value.high, high.known)
            if step.known is not None:  # an item of a range cannot have wrapped
                value.form = linear_form(start).plus(linear_form(position).scaled(step.known))
        return integer(value)


def _build_counter(start: int, step: int, length: int, position: int, *span: int) -> Any:
    return iter(range(start + position * step, start + length * step, step))


def range_length(context: Context, span: Range) -> Value:
    builder, (start, stop, step) = context.builder, map(_value, span.parts)
    if step.known is not None and abs(step.known) < MAX_SIZE:
        ends = (stop, start) if step.known > 0 else (start, stop)
        return builder.span_length(builder.scalar("checked_subtract", *ends), abs(step.known))
    distance = builder.scalar("checked_subtract", stop, start)
    negated = builder.scalar("floor_divide", builder.scalar("checked_subtract", 0, distance), step)
    return builder.scalar("maximum", builder.scalar("checked_subtract", 0, negated), 0)


def _over_range(context: Context, span: Range, backwards: bool) -> Iterator:
    builder, (start, stop, step) = context.builder, map(_value, span.parts)
    length = range_length(context, span)
    ascending, descending = (start.low, stop.high - 1), (stop.low + 1, start.high)
    ends = ascending if step.low > 0 else descending if step.high < 0 else ascending + descending
    if backwards:
        last = builder.scalar("checked_multiply", builder.subtract(length, 1), step)
        start = builder.scalar("checked_add", start, last)
        step = builder.scalar("checked_subtract", 0, step)
    span_ends = max(min(ends), -(2**63)), min(max(ends), 2**63 - 1)
    parts: tuple[Operand, ...] = start, step, length, 0, *span_ends
    return _Counter(_build_counter, tuple(map(integer, parts)))


def _build_forward(sequence: Any, position: int) -> Any:
    iterator = iter(sequence)
    iterator.__setstate__(position)
    return iterator


def _build_backward(sequence: Any, position: int) -> Any:
    iterator: Any = reversed(sequence)
    iterator.__setstate__(position)
    return iterator


class _Indexer(Iterator):
    """Its parts are an array, a tuple or a list, and the next index."""

    @property
    def is_static(self) -> bool:
        return not isinstance(self.parts[0], Array)

    @property
    def step(self) -> int:
        return 1 if self.build is _build_forward else -1

    def remaining(self, context: Context) -> Value:
        builder, index = context.builder, _value(self.parts[1])
        length = _length(context, self.parts[0])
        if self.step > 0:
            return builder.scalar("maximum", builder.subtract(length, index), 0)
        has_shrunk = self.is_static and index.known >= length.known
        return as_value(0) if has_shrunk else builder.add(index, 1)

    def stepped(self, context: Context, count: Value) -> tuple[Symbol, ...]:
        offset = context.builder.multiply(count, self.step)
        return self.parts[0], integer(context.builder.add(_value(self.parts[1]), offset))

    def item(self, context: Context) -> Symbol:
        sequence, index = self.parts[0], _value(self.parts[1])
        if isinstance(sequence, Array):
            return element_or_row(context, sequence, index)
        item: Symbol = (context.items(sequence) or [])[index.known]
        return item


def _length(context: Context, sequence: Symbol) -> Value:
    if isinstance(sequence, Array) and sequence.shape:
        return sequence.shape[0]
    if (items := context.items(sequence)) is None:
        raise Unsupported(Reason.ITERATION, sequence.describe())
    return as_value(len(items))


def _build_zip(*iterators: Any) -> Any:
    return zip(*iterators, strict=False)


class _Zip(Iterator):
    def iterators(self) -> list[Iterator]:
        return [part for part in self.parts if isinstance(part, Iterator)]

    def remaining(self, context: Context) -> Value:
        counts = (iterator.remaining(context) for iterator in self.iterators())
        return functools.reduce(functools.partial(context.builder.scalar, "minimum"), counts)

    def stepped(self, context: Context, count: Value) -> tuple[Symbol, ...]:
        return tuple(iterator.advanced(context, count) for iterator in self.iterators())

    def item(self, context: Context) -> Symbol:
        return Tuple.of(*(iterator.item(context) for iterator in self.iterators()))


class _Enumerate(Iterator):
    """Its parts are an iterator and the next number."""

    @property
    def inner(self) -> Iterator:
        assert isinstance(self.parts[0], Iterator)
        return self.parts[0]

    def remaining(self, context: Context) -> Value:
        return self.inner.remaining(context)

    def stepped(self, context: Context, count: Value) -> tuple[Symbol, ...]:
        return self.inner.advanced(context, count), integer(
            context.builder.add(_value(self.parts[1]), count)
        )

    def item(self, context: Context) -> Symbol:
        return Tuple.of(self.parts[1], self.inner.item(context))


def iterate(context: Context, symbol: Symbol, backwards: bool = False) -> Iterator:
    if isinstance(symbol, Iterator) and not backwards:
        return symbol
    if isinstance(symbol, Range):
        return _over_range(context, symbol, backwards)
    length = _length(context, symbol)
    if backwards:
        return _Indexer(_build_backward, (symbol, integer(context.builder.subtract(length, 1))))
    return _Indexer(_build_forward, (symbol, integer(0)))


def zipped(context: Context, iterators: list[Iterator], strict: bool) -> Iterator:
    """Once the lengths are known to agree, a strict zip is a plain one."""
    counts = [iterator.remaining(context) for iterator in iterators]
    for count in counts[1:] if strict else ():
        context.builder.check(context.builder.test("equal", count, counts[0]))
    return _Zip(_build_zip, tuple(iterators))


def enumerated(context: Context, iterator: Iterator, start: Value) -> Iterator:
    context.builder.scalar("checked_add", start, iterator.remaining(context))  # fails past 64 bits
    return _Enumerate(enumerate, (iterator, integer(start)))


def all_items(context: Context, symbol: Symbol, limit: int) -> list[Symbol]:
    iterator = iterate(context, symbol)
    count = iterator.remaining(context).known
    if count is None or count > limit:
        raise Unsupported(Reason.ITERATION, symbol.describe())
    return [iterator.advanced(context, index).item(context) for index in range(count)]


# Iterators that were already running when compiled code was entered

_RANGE_ITERATOR = type(iter(range(0)))
_FORWARD: tuple[type, ...] = (type(iter(np.empty(1))), type(iter(())), type(iter([])))
_BACKWARD: tuple[type, ...] = (reversed, type(reversed([])))
_REOPENED = (_RANGE_ITERATOR, zip, enumerate, *_FORWARD, *_BACKWARD)


def _pickled(context: Context, iterator: Object) -> list[Symbol]:
    """An iterator's arguments and state."""
    _, arguments, *state = context.items(context.inputs.reduced(iterator)) or []
    return [*(context.items(arguments) or []), *(item for item in state if not is_none(item))]


def as_iterator(context: Context, state: State) -> Iterator:
    """The iterator on top of the stack."""
    context.state = state
    symbol = context.inputs.resolve(state.frame.stack[-1])
    if isinstance(symbol, Iterator):
        return symbol
    if (
        isinstance(symbol, Object)
        and isinstance(symbol.source, Argument)
        and context.owns_iterators()
    ):
        return _reopen(context, symbol)
    raise Unsupported(Reason.ITERATION, symbol.describe())


def _reopen(context: Context, symbol: Symbol) -> Iterator:
    cls = type(symbol.example) if isinstance(symbol, Object) else None
    if not isinstance(symbol, Object) or cls not in _REOPENED:
        raise Unsupported(Reason.ITERATION, symbol.describe())
    builder, parts = context.builder, _pickled(context, symbol)
    if cls is zip:
        iterators = [_reopen(context, part) for part in parts if not isinstance(part, Scalar)]
        return zipped(context, iterators, strict=len(iterators) < len(parts))
    if cls is enumerate and isinstance(parts[1], Scalar):
        return enumerated(context, _reopen(context, parts[0]), parts[1].value)
    if cls is _RANGE_ITERATOR and isinstance(parts[0], Range):
        start, stop, step = parts[0].parts
        step = integer(context.known(step, "a range's step"))
        skipped = builder.multiply(_value(parts[1]), _value(step)) if parts[1:] else as_value(0)
        start = integer(builder.scalar("checked_add", _value(start), skipped))
        return _over_range(context, Range(range, (start, stop, step)), backwards=False)
    if cls in _FORWARD + _BACKWARD:
        sequence, index = parts[0], parts[1] if parts[1:] else integer(0 if cls in _FORWARD else -1)
        length = _length(context, sequence)
        if not isinstance(sequence, Array):
            index = integer(context.known(index, "a position"))
        builder.check_within(
            _value(index), -(cls in _BACKWARD), builder.subtract(length, int(cls in _BACKWARD))
        )
        index = integer(
            builder.scalar("minimum", builder.scalar("maximum", _value(index), -1), length)
        )
        return _Indexer(_build_forward if cls in _FORWARD else _build_backward, (sequence, index))
    raise Unsupported(Reason.ITERATION, symbol.describe())
