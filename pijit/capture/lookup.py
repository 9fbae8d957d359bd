"""Looking at the program's objects without running their code, or making them warn.

A class is looked into as CPython does for its instances, which is without its metaclass.
"""

from __future__ import annotations

from typing import Any

ABSENT = object()


def find(cls: type, name: str, start: int = 0) -> Any:
    """The entry of a class or of its nearest base, or ABSENT."""
    for entries in map(vars, cls.__mro__[start:]):
        if name in entries:
            return entries[name]
    return ABSENT


def defines(cls: type, name: str) -> bool:
    return find(cls, name) is not ABSENT


def is_writeable(array: Any) -> bool:
    """The sign bit marks a view from `np.broadcast_arrays`. It warns when it is asked this."""
    return bool(array.flags.num >= 0 and array.flags.writeable)
