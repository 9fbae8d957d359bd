"""How far a running `for` loop has to go."""

from __future__ import annotations

import sys
from typing import Any

_SIZED: tuple[type, ...] = (type(iter(range(0))), type(iter([])), type(iter(())))
_BY_INDEX = type(iter(type("Sequence", (), {"__getitem__": None})()))


def iterations_left(iterator: Any) -> int | None:
    """None unless that can be had without running any of the user's code."""
    cls = type(iterator)
    if cls is enumerate or cls is zip:
        return next(map(iterations_left, iterator.__reduce__()[1]), None)
    if cls is _BY_INDEX:
        array_class = getattr(sys.modules.get("numpy"), "ndarray", None)
        is_sized = type(iterator.__reduce__()[1][0]) is array_class
    else:
        is_sized = any(cls is sized for sized in _SIZED)
    return int(iterator.__length_hint__()) if is_sized else None
