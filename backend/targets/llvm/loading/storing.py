"""Turns a blueprint and an outline into plain data, and back.

The data is a table with a row for each object: the name of one of the makers below, and its
arguments. A list of one number among those stands for an earlier row. The first rows are not
stored: they are the graph's origins and texts, so that an entry holds nothing of the user's, and
serves any graph of the same structure.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....ir.graph import ABSENT, Constant, Node, Origin, Value
from ....ir.structure import Structure
from ....ir.types import DTYPE_NAMES, DTYPES, ScalarType
from ....loops.nest import Access, Counter, Term
from ....loops.replay import Probe
from ....ops import OPS
from ....origins import HostCall, Named
from ....outline import HostOp, Kernel, Outline
from ....records import fields_of
from ...native.blueprint import Blueprint, Poll

_RECORDS = (Access, Blueprint, Counter, HostCall, HostOp, Kernel, Named, Outline, Poll, Probe, Term)
_LITERALS = {type(None), bool, int, float, complex, bytes, frozenset}


def _node(name: str, dtypes: Any, attrs: Any, origins: tuple[Origin, ...]) -> Node:
    """A node on its own, which is enough to repeat its operation for a warning."""
    results = [Value(ScalarType(dtype)) for dtype in dtypes]
    return Node(OPS[name], [], results, dict(attrs), origins=origins)


_MAKERS: dict[str, Callable[..., Any]] = {cls.__name__: cls for cls in _RECORDS} | {
    "list": lambda *items: list(items),
    "dtype": DTYPES.__getitem__,
    "constant": Constant,
    "value": lambda: ABSENT,
    "node": _node,
}


def _row(item: Any) -> Sequence[Any]:
    if type(item) in _RECORDS:
        return type(item).__name__, *(getattr(item, name) for name in fields_of(type(item)))
    match item:
        case list():
            return "list", *item
        case np.dtype():
            return "dtype", DTYPE_NAMES[item]
        case Constant():
            return "constant", item.known, item.dtype
        case Value():
            return ("value",)
        case Node():
            dtypes = tuple(result.dtype for result in item.results)
            return "node", item.name, dtypes, tuple(item.attrs.items()), item.origins
    raise TypeError(f"{item!r} cannot be stored")


def dumps(content: object, structure: Structure) -> bytes:
    given = {item: number for number, item in enumerate([*structure.origins, *structure.texts])}
    numbers: dict[int, int] = {}  # by address; `content` keeps each alive
    rows: list[tuple[Any, ...]] = []

    def plain(item: Any) -> Any:
        cls = type(item)
        if cls is tuple:
            return tuple(map(plain, item))
        if cls is Origin or (cls is str and item in given):
            return [given[item]]
        if cls is str or cls in _LITERALS:
            return item
        if id(item) not in numbers:
            maker, *arguments = _row(item)
            rows.append((maker, *map(plain, arguments)))
            numbers[id(item)] = len(given) + len(rows) - 1
        return [numbers[id(item)]]

    return marshal.dumps((plain(content), rows))


def loads(data: bytes, structure: Structure) -> Any:
    content, rows = marshal.loads(data)
    made: list[Any] = [*structure.origins, *structure.texts]

    def real(item: Any) -> Any:
        if type(item) is tuple:
            return tuple(map(real, item))
        return made[item[0]] if type(item) is list else item

    for maker, *arguments in rows:
        made.append(_MAKERS[maker](*map(real, arguments)))
    return real(content)
