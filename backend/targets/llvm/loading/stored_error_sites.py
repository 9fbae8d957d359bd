"""A program's error sites, as rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....ir.graph import ABSENT, Constant, Node, Value
from ....ir.origin import Origin
from ....ir.types import DTYPE_NAMES, DTYPES, ScalarType
from ....nest.ir import Access, Counter, Term
from ....nest.replay import FpErrorSite
from ....ops import OPS
from ....rows import Makers, Reader, Row, Writer, record_makers, record_row

_RECORDS = (Access, Counter, FpErrorSite, Term)


def _node(name: str, dtypes: Any, attrs: Any, origins: tuple[Origin, ...]) -> Node:
    """A node on its own, which is enough to repeat its operation for a warning."""
    results = [Value(ScalarType(dtype)) for dtype in dtypes]
    return Node(OPS[name], [], results, dict(attrs), origins=origins)


_MAKERS: Makers = {
    **record_makers(_RECORDS),
    "dtype": DTYPES.__getitem__,
    "constant": Constant,
    "value": lambda: ABSENT,
    "node": _node,
}


def _row(item: Any) -> Row:
    if type(item) in _RECORDS:
        return record_row(item)
    match item:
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


def dumps(error_sites: list[FpErrorSite], given: Sequence[Any]) -> bytes:
    (writer := Writer(_row, given)).write(error_sites)
    return writer.data


def loads(data: bytes, given: Sequence[Any]) -> Any:
    return Reader(data, _MAKERS, given).read()
