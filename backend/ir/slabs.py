"""Parts of an array along its axes, and the filling of a new array part by part."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .builder import Builder, Operand, as_value
from .graph import ZERO, Value


class Span(NamedTuple):
    start: Operand
    size: Operand
    step: int = 1


Key = Mapping[int, Span | Operand]  # a slice or an index on some axes, and the whole of the others
Widths = Sequence[tuple[Value, Value]]  # of the borders before and after each axis


def slab(builder: Builder, array: Value, key: Key) -> Value:
    """The view for a key that is known to be in range."""
    items = [key.get(axis, Span(0, size)) for axis, size in enumerate(array.shape)]
    kept = itertools.count()
    axes = tuple((next(kept), x.step) if isinstance(x, Span) else (None, 1) for x in items)
    starts = [as_value(x.start if isinstance(x, Span) else x) for x in items]
    shape = [as_value(x.size) for x in items if isinstance(x, Span)]
    return builder.view(array, starts, axes, shape)


def fill(builder: Builder, destination: Value, source: Value) -> None:
    """Write to a new array that nothing has seen yet, so no checkpoint need follow."""
    if ZERO not in destination.shape:
        builder.effect("assign", [destination, source])


def fill_at(builder: Builder, array: Value, key: Key, source: Value) -> None:
    indices = [as_value(x) for _, x in sorted(key.items()) if not isinstance(x, Span)]
    if len(indices) == len(array.shape) and not source.is_array:
        builder.effect("store", [array, source, *indices])
    else:
        fill(builder, slab(builder, array, key), source)


def fill_padded(
    builder: Builder,
    padded: Value,
    source: Value,
    widths: Widths,
    borders: str | Sequence[tuple[Value, Value]],
) -> None:
    """Write an array and borders around it, by a mode of `np.pad` or with a number for each.
    One axis is done after another, so the corners come from borders that are already there."""
    spans = {axis: Span(widths[axis][0], size) for axis, size in enumerate(source.shape)}
    fill_at(builder, padded, spans, source)
    for axis in range(len(source.shape)):
        inside = spans.pop(axis)
        starts = ZERO, builder.add(inside.start, inside.size)
        for side, width in enumerate(widths[axis]):
            if width == ZERO:
                continue
            if isinstance(borders, str):
                repeated = _repeated(builder, borders, inside, width, is_after=bool(side))
                border = slab(builder, padded, spans | {axis: repeated})
            else:
                border = borders[axis][side]
            fill_at(builder, padded, spans | {axis: Span(starts[side], width)}, border)


def _repeated(builder: Builder, mode: str, inside: Span, width: Value, is_after: bool) -> Span:
    """The part of the interior that a border repeats."""
    first, end = inside.start, builder.add(inside.start, inside.size)
    if mode == "edge":
        return Span(builder.subtract(end, 1) if is_after else first, 1)
    if mode == "wrap":
        return Span(first if is_after else builder.subtract(end, width), width)
    skipped = int(mode == "reflect")
    if is_after:
        return Span(builder.subtract(end, 1 + skipped), width, -1)
    return Span(builder.add(first, builder.add(width, skipped - 1)), width, -1)
