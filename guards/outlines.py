"""What a guard on a class's version stands for.

CPython gives a class a new version at every assignment, and cloudpickle assigns all the entries of
a script's class again each time that it loads one. The tracer reads functions and objects from a
class through guards of their own, so the code is still right if the *outline* is the same: the
names, the types of their entries, and the entries that are plain constants.
"""

from __future__ import annotations

import functools
import types
import weakref
from collections.abc import Hashable
from typing import Any

from . import _table
from .sources import Step

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_KNOWN_BY_TEXT = (
    bool,
    float,
    str,
    types.BuiltinFunctionType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    type(Step.code),  # a field of a named tuple
)


def can_change(cls: type) -> bool:
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


class Outline:
    """Of a class as it is now. It keeps nothing of the class alive."""

    def __init__(self, cls: type) -> None:
        self._class, self._entries = weakref.ref(cls), _entries_of(cls)

    def version(self) -> int:
        """The class's present version if it still has this outline, and otherwise zero."""
        cls = self._class()
        return (
            _table.version_of(cls) if cls is not None and _entries_of(cls) == self._entries else 0
        )


def _entries_of(cls: type) -> list[object]:
    bases = filter(can_change, cls.__mro__)
    entries = [{name: _sketch(entry) for name, entry in vars(base).items()} for base in bases]
    return [id(type(cls)), *map(id, cls.__mro__), *entries]


def _sketch(entry: Any) -> Hashable:
    cls = type(entry)
    if cls is tuple or cls is frozenset:
        return id(cls), *map(_sketch, entry)
    if cls is staticmethod or cls is classmethod:
        return id(cls), _sketch(entry.__func__)
    if cls is types.FunctionType:
        return id(cls), entry.__module__
    if cls is functools.cached_property:
        return id(cls), entry.attrname
    if cls is int:
        return id(cls), entry
    return id(cls), repr(entry) if type(cls) is type and cls in _KNOWN_BY_TEXT else None
