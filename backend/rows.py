"""Turns objects into plain data and back, with nothing evaluated on the way.

The data is a table with a row for each object: a literal, or the name of a *maker* and the numbers
of the earlier rows that are its arguments. The first rows may be *given* to both sides, and are
not stored.
"""

from __future__ import annotations

import functools
import marshal
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from .records import fields_of, restored

Row = Sequence[Any]  # the name of a maker, and then its arguments
Makers = Mapping[str, Callable[..., Any]]

_LITERALS = {type(None), type(...), bool, int, float, complex, str, bytes}
_CONTAINERS: Makers = {
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "dict": lambda *parts: dict(zip(*parts, strict=True)),
}


class Writer:
    def __init__(self, row_of: Callable[[Any], Row], given: Sequence[Hashable] = ()) -> None:
        """`row_of` describes anything but a literal, a tuple, a list, a set or a frozenset."""
        self._row_of = row_of
        self._given = {item: number for number, item in enumerate(given)}
        self._given_types = set(map(type, given))
        self._count = len(given)
        self._numbers: dict[int, tuple[int, object]] = {}  # by the address of what each keeps alive
        self._sections: list[bytes] = []
        self._rows: list[tuple[Any, ...]] = []

    def write(self, content: object) -> None:
        """A section, which can be read without those that follow."""
        self._sections.append(marshal.dumps((self._number(content), self._rows)))
        self._rows = []

    @property
    def data(self) -> bytes:
        return marshal.dumps(self._sections)

    def _number(self, item: Any) -> int:
        cls = type(item)
        if cls in self._given_types and item in self._given:
            return self._given[item]
        if id(item) not in self._numbers:
            if self._is_literal(item):
                self._rows.append((None, item))
            else:
                maker, *parts = (
                    (cls.__name__, *item)
                    if cls in (tuple, list, set, frozenset)
                    else self._row_of(item)
                )
                self._rows.append((maker, tuple(map(self._number, parts))))
            self._numbers[id(item)] = self._count, item
            self._count += 1
        return self._numbers[id(item)][0]

    def _is_literal(self, item: Any) -> bool:
        if type(item) is tuple:
            return all(map(self._is_literal, item))
        return type(item) in _LITERALS and item not in self._given


def dict_row(mapping: Mapping[Any, Any]) -> Row:
    return "dict", tuple(mapping), tuple(mapping.values())


def record_row(item: object) -> Row:
    return type(item).__name__, *(getattr(item, name) for name in fields_of(type(item)))


def record_makers(classes: Sequence[type]) -> Makers:
    return {cls.__name__: functools.partial(restored, cls) for cls in classes}


class Reader:
    def __init__(self, data: bytes, makers: Makers, given: Sequence[object] = ()) -> None:
        self._sections, self._makers = iter(marshal.loads(data)), {**_CONTAINERS, **makers}
        self.made = list(given)

    def read(self) -> Any:
        """The next section."""
        content, rows = marshal.loads(next(self._sections))
        made, makers, earlier = self.made, self._makers, self.made.__getitem__
        for maker, rest in rows:
            made.append(makers[maker](*map(earlier, rest)) if maker else rest)
        return made[content]
