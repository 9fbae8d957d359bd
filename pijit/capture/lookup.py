"""Looking at the program's objects without running their code.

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
