"""What a guard on a class's version stands for.

CPython gives a class a new version at every assignment, and cloudpickle assigns all the entries of
a script's class again each time that it loads one. The tracer reads functions and objects from a
class through guards of their own, so the code is still right if the *outline* is the same: the
names, the types of their entries, and the entries that are plain constants.
"""

from __future__ import annotations

import contextlib
import functools
import types
import weakref
from collections.abc import Callable, Hashable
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

    @property
    def cls(self) -> type | None:
        return self._class()

    def version(self) -> int:
        """The class's present version if it still has this outline, and otherwise zero."""
        cls = self._class()
        return (
            _table.version_of(cls) if cls is not None and _entries_of(cls) == self._entries else 0
        )


def portable_outline(cls: type) -> list[object]:
    """Of a class's own entries, as another process would describe them."""
    return [(name, portable_sketch(entry)) for name, entry in vars(cls).items()]


def portable_sketch(entry: Any) -> Hashable:
    return _sketch(entry, name_of)


def name_of(cls: type) -> tuple[str, str]:
    """Its module's and its own. Its metaclass is not asked."""
    module = None
    with contextlib.suppress(AttributeError):
        module = vars(type)["__module__"].__get__(cls)
    return module if type(module) is str else "", vars(type)["__qualname__"].__get__(cls)


def _entries_of(cls: type) -> list[object]:
    bases = filter(can_change, cls.__mro__)
    entries = [{name: _sketch(entry, id) for name, entry in vars(base).items()} for base in bases]
    return [id(type(cls)), *map(id, cls.__mro__), *entries]


def _sketch(entry: Any, label: Callable[[type], Hashable]) -> Hashable:
    cls = type(entry)
    if cls is tuple or cls is frozenset:
        return label(cls), *(_sketch(item, label) for item in entry)
    if cls is staticmethod or cls is classmethod:
        return label(cls), _sketch(entry.__func__, label)
    if cls is types.FunctionType:
        return label(cls), entry.__module__
    if cls is functools.cached_property:
        return label(cls), entry.attrname
    if cls is int:
        return label(cls), hex(entry)
    if cls is types.BuiltinFunctionType and label is not id:  # its text may hold an address
        return label(cls), entry.__module__, entry.__qualname__
    return label(cls), repr(entry) if type(cls) is type and cls in _KNOWN_BY_TEXT else None
