"""What exits call to make the objects that compiled code has held in parts."""

from __future__ import annotations

import array
import itertools
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any


def range_iterator(start: int, step: int, length: int, position: int, *span: int) -> Any:
    return iter(range(start + position * step, start + length * step, step))


def _placed(make: Callable[[Any], Any], sequence: Any, position: int, length: int) -> Any:
    """`__setstate__` would move an iterator that a shrinking list has left beyond its end. So the
    list has that length for a moment."""
    present = len(sequence)
    if has_shrunk := type(sequence) in (list, array.array) and present < length:
        sequence.extend([0] * (length - present))
    iterator = make(sequence)
    iterator.__setstate__(position)
    if has_shrunk:
        del sequence[present:]
    return iterator


def forward_iterator(sequence: Any, position: int) -> Any:
    return _placed(iter, sequence, position, position)


def backward_iterator(sequence: Any, position: int) -> Any:
    return _placed(reversed, sequence, position, position + 1)


def advanced_iterator(iterable: Any, keys: object, position: int) -> Any:
    iterator = iter(iterable)
    next(itertools.islice(iterator, position, position), None)
    return iterator


def zip_iterator(*iterators: Any) -> Any:
    return zip(*iterators, strict=False)


def column_iterator(rows: tuple[Any, ...], position: int) -> Any:
    return zip(*(forward_iterator(row, position) for row in rows), strict=False)


def map_iterator(function: Any, iterator: Any, *derived: object) -> Any:
    return map(function, iterator)


def view(mapping: Any, name: str) -> Any:
    return getattr(mapping, name)()


def formatted_with_names(pattern: str, names: tuple[str, ...], *values: Any) -> str:
    return pattern.format(*values[len(names) :], **dict(zip(names, values, strict=False)))


def function(
    owner: FunctionType, code: CodeType, defaults: Any, closure: Any, annotations: Any, named: Any
) -> Any:
    made: Any = FunctionType(code, owner.__globals__, None, defaults, closure)
    made.__kwdefaults__ = named
    if callable(annotations):
        made.__annotate__ = annotations
    elif annotations:
        made.__annotations__ = dict(zip(annotations[::2], annotations[1::2], strict=True))
    return made
