"""Iterators that were already running when compiled code was entered."""

from __future__ import annotations

import array
from collections.abc import Iterable
from types import GeneratorType

import numpy as np

from ...backend.ir.builder import as_value
from ...guards.sources import Argument, Pickled
from ..breaks import Reason, Unsupported
from ..context import Context
from ..iterators import Iterator
from ..symbols import Object, Range, Scalar, Symbol, Tuple, integer, is_none
from . import covers, mapped
from .iteration import enumerated, indexer, iterate, number_in, sequence_length, zipped

_INDEXED: tuple[Iterable[object], ...] = (np.empty(1), (), [], "a", "\xe9", array.array("d"))
_FORWARD: tuple[type, ...] = tuple(type(iter(sequence)) for sequence in _INDEXED)
_BACKWARD: tuple[type, ...] = (reversed, type(reversed([])))
_REOPENED = (mapped.RANGE_ITERATOR, zip, enumerate, map, *_FORWARD, *_BACKWARD)


def _reduced(context: Context, iterator: Object) -> list[Symbol]:
    """The tuple of an iterator's arguments, and then its state."""
    assert iterator.source
    reduced = context.inputs.read(Pickled(iterator.source), iterator.example.__reduce__())
    return (context.items(reduced) or [])[1:]


def _pickled(context: Context, iterator: Object) -> list[Symbol]:
    """An iterator's arguments and state."""
    arguments, *state = _reduced(context, iterator)
    if (items := context.items(arguments)) is None:
        raise Unsupported(Reason.ITERATION, f"a long {iterator.describe()}")
    return [*items, *(item for item in state if not is_none(item))]


def reopened(context: Context, symbol: Symbol) -> Iterator:
    """The iterator of a loop, from the stack."""
    if (
        isinstance(symbol, Object)
        and isinstance(symbol.source, Argument)
        and context.owns_iterators()
    ):
        return _reopen(context, symbol)
    raise Unsupported(Reason.ITERATION, symbol.describe())


def _reopen(context: Context, symbol: Symbol) -> Iterator:
    cls = type(symbol.example) if isinstance(symbol, Object) else None
    if isinstance(symbol, Object) and cls is GeneratorType:
        return mapped.delegated(context, symbol)
    if not isinstance(symbol, Object) or cls not in _REOPENED:
        raise Unsupported(Reason.ITERATION, symbol.describe())
    if cls is map:
        arguments, *state = _reduced(context, symbol)
        if state or not (isinstance(arguments, Tuple) and len(arguments.parts) == 2):
            raise Unsupported(Reason.ITERATION, symbol.describe())
        function, inner = arguments.parts
        return mapped.mapped(context, function, _reopen(context, context.inputs.resolve(inner)))
    builder, parts = context.builder, _pickled(context, symbol)
    if cls is zip:
        iterators = [_reopen(context, part) for part in parts if not isinstance(part, Scalar)]
        return zipped(context, iterators, strict=len(iterators) < len(parts))
    if cls is enumerate and isinstance(parts[1], Scalar):
        return enumerated(context, _reopen(context, parts[0]), parts[1].value)
    if cls is mapped.RANGE_ITERATOR and isinstance(parts[0], Range):
        start, stop, step = parts[0].parts
        step = integer(context.known(step, "a range's step"))
        skipped = (
            builder.multiply(number_in(parts[1]), number_in(step)) if parts[1:] else as_value(0)
        )
        start = integer(builder.scalar("checked_add", number_in(start), skipped))
        return iterate(context, Range(range, (start, stop, step)))
    if cls in _FORWARD + _BACKWARD:
        sequence, index = parts[0], parts[1] if parts[1:] else integer(0 if cls in _FORWARD else -1)
        if cls in _FORWARD and (items := covers.items_from(context, sequence, index)):
            builder.check(builder.test("greater_equal", number_in(index), 0))
            return items
        length = sequence_length(context, sequence)
        if context.parts(sequence) is not None:
            index = integer(context.known(index, "a position"))
        builder.check_within(
            number_in(index), -(cls in _BACKWARD), builder.subtract(length, int(cls in _BACKWARD))
        )
        index = integer(
            builder.scalar("minimum", builder.scalar("maximum", number_in(index), -1), length)
        )
        return indexer(sequence, index, backwards=cls in _BACKWARD)
    raise Unsupported(Reason.ITERATION, symbol.describe())
