"""Iterators that were already running when compiled code was entered."""

from __future__ import annotations

import numpy as np

from ...backend.ir.builder import as_value
from ...guards.sources import Argument, Pickled
from ..breaks import Reason, Unsupported
from ..context import Context
from ..iterators import Iterator
from ..symbols import Object, Range, Scalar, Symbol, integer, is_none
from .iteration import enumerated, indexer, iterate, number_in, sequence_length, zipped

_RANGE_ITERATOR = type(iter(range(0)))
_FORWARD: tuple[type, ...] = (type(iter(np.empty(1))), type(iter(())), type(iter([])))
_BACKWARD: tuple[type, ...] = (reversed, type(reversed([])))
_REOPENED = (_RANGE_ITERATOR, zip, enumerate, *_FORWARD, *_BACKWARD)


def _pickled(context: Context, iterator: Object) -> list[Symbol]:
    """An iterator's arguments and state."""
    assert iterator.source
    reduced = context.inputs.read(Pickled(iterator.source), iterator.example.__reduce__())
    _, arguments, *state = context.items(reduced) or []
    return [*(context.items(arguments) or []), *(item for item in state if not is_none(item))]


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
        skipped = (
            builder.multiply(number_in(parts[1]), number_in(step)) if parts[1:] else as_value(0)
        )
        start = integer(builder.scalar("checked_add", number_in(start), skipped))
        return iterate(context, Range(range, (start, stop, step)))
    if cls in _FORWARD + _BACKWARD:
        sequence, index = parts[0], parts[1] if parts[1:] else integer(0 if cls in _FORWARD else -1)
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
