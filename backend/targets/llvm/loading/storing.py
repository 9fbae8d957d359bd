"""A blueprint and an outline, as rows.

The graph's origins and texts are given, so that an entry serves any graph of the same structure.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....origins import HostCall, Named
from ....outline import HostOp, Kernel, Outline
from ....rows import Reader, Row, Writer, record_makers, record_row
from ...native.blueprint import Blueprint, Poll

_RECORDS = (Blueprint, HostCall, HostOp, Kernel, Named, Outline, Poll)


def dumps(content: object, given: Sequence[Any]) -> bytes:
    from . import stored_error_sites

    def row(item: Any) -> Row:
        if type(item) in _RECORDS:
            return record_row(item)
        return "error_sites", stored_error_sites.dumps(item(), given)  # a blueprint's one function

    (writer := Writer(row, given)).write(content)
    return writer.data


def loads(data: bytes, given: Sequence[Any]) -> Any:
    def error_sites(data: bytes) -> Any:
        """Few programs ever warn, and error sites need all of the IR."""

        def load() -> Any:
            from . import stored_error_sites

            return stored_error_sites.loads(data, given)

        return load

    makers = {**record_makers(_RECORDS), "error_sites": error_sites}
    return Reader(data, makers, given).read()
