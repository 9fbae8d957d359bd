"""A blueprint and an outline, as rows.

The graph's origins and texts are given, so that an entry holds nothing of the user's, and serves
any graph of the same structure.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....ir.graph import ABSENT, Constant, Node, Origin, Value
from ....ir.types import DTYPE_NAMES, DTYPES, ScalarType
from ....loops.nest import Access, Counter, Term
from ....loops.replay import Probe
from ....ops import OPS
from ....origins import HostCall, Named
from ....outline import HostOp, Kernel, Outline
from ....records import fields_of
from ....rows import Reader, Row, Writer
from ...native.blueprint import Blueprint, Poll

_RECORDS = (Access, Blueprint, Counter, HostCall, HostOp, Kernel, Named, Outline, Poll, Probe, Term)


def _node(name: str, dtypes: Any, attrs: Any, origins: tuple[Origin, ...]) -> Node:
    """A node on its own, which is enough to repeat its operation for a warning."""
    results = [Value(ScalarType(dtype)) for dtype in dtypes]
    return Node(OPS[name], [], results, dict(attrs), origins=origins)


_MAKERS: dict[str, Callable[..., Any]] = {cls.__name__: cls for cls in _RECORDS} | {
    "frozenset": frozenset,
    "dtype": DTYPES.__getitem__,
    "constant": Constant,
    "value": lambda: ABSENT,
    "node": _node,
}


def _row(item: Any) -> Row:
    if type(item) in _RECORDS:
        return type(item).__name__, *(getattr(item, name) for name in fields_of(type(item)))
    match item:
        case frozenset():
            return "frozenset", tuple(item)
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


def dumps(content: object, given: Sequence[Origin | str]) -> bytes:
    writer = Writer(_row, given)
    writer.write(content)
    return writer.data


def loads(data: bytes, given: Sequence[Origin | str]) -> Any:
    return Reader(data, _MAKERS, given).read()
