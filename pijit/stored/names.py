"""Finds, in another process, the objects that a version knows by their identity.

Such an object is stored as the place where it is found, with a *fingerprint* of all that the tracer
takes for granted once it knows which object it has. Its *relatives*, such as the bases of a class,
are stored likewise, and must be related in the same way again.
"""

from __future__ import annotations

import enum
import importlib
import sys
from collections.abc import Iterator
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, NamedTuple

import numpy as np

from ..backend import cache
from ..backend.rows import Makers, Row
from ..guards.checks import can_change, namespace_of
from ..guards.outlines import name_of, portable_outline, portable_sketch

_PACKAGE = __name__.partition(".")[0]
_NAMESPACE, _WRAPPED = "__dict__", "__wrapped__"
_DESCRIPTORS = (MethodDescriptorType, WrapperDescriptorType)
_KEYED = ("builtins", "numpy")  # the cache's key has their versions
_NAMES = ("__module__", "__name__", "__qualname__")
_ABSENT = object()


class Unnamed(Exception):
    """No other process could find the object."""


class Outdated(Exception):
    """The object is not in this process, or is not what it was."""


class Identical(NamedTuple):
    """Marks an object for which an equal one will not do."""

    value: Any


def is_own(module: object) -> bool:
    """Of a module's name."""
    return type(module) is str and module.partition(".")[0] == _PACKAGE


def row_of(value: Any) -> Row:
    if _is_member(value):
        return "member", Identical(type(value)), value._name_, _fingerprint(value)
    module, path = next((p for p in _places_of(value) if _at(*p) is value), ("", ()))
    if not module:
        raise Unnamed(name_of(type(value)))
    if is_own(module):
        return "own", module, path
    return "named", module, path, _fingerprint(value), *map(Identical, _relatives(value))


class Finder:
    """Makes the rows of one entry. Objects that were distinct must be so again."""

    def __init__(self) -> None:
        self.makers: Makers = {"own": self._own, "named": self._named, "member": self._member}
        self._found: set[int] = set()

    def _own(self, module: str, path: tuple[str, ...]) -> Any:
        importlib.import_module(module)
        return _at(module, path)

    def _named(self, module: str, path: tuple[str, ...], fingerprint: bytes, *related: Any) -> Any:
        value = _at(module, path)
        if value is _ABSENT or list(map(id, _relatives(value))) != list(map(id, related)):
            raise Outdated(module, path)
        return self._checked(value, fingerprint)

    def _member(self, cls: Any, name: str, fingerprint: bytes) -> Any:
        if name not in cls._member_map_:
            raise Outdated(name)
        return self._checked(cls._member_map_[name], fingerprint)

    def _checked(self, value: Any, fingerprint: bytes) -> Any:
        if id(value) in self._found or _fingerprint(value) != fingerprint:
            raise Outdated(name_of(type(value)))
        self._found.add(id(value))
        return value


def _is_member(value: object) -> bool:
    cls = type(value)
    return issubclass(cls, enum.Enum) and any(value is x for x in cls._member_map_.values())


def _at(module: str, path: tuple[str, ...]) -> Any:
    """No code of the user's runs. A class that is not where its name says is sought among all."""
    value = sys.modules.get(module, _ABSENT)
    for name in path:
        if name == _NAMESPACE and issubclass(type(value), ModuleType):
            value = namespace_of(value)
        elif name == _WRAPPED and not (can_change(type(value)) or issubclass(type(value), type)):
            value = getattr(value, _WRAPPED, _ABSENT)
        elif name.startswith("class "):
            value = _class_named(module, name.removeprefix("class "))
        else:
            value = _entries(value).get(name, _ABSENT)
    return value


def _entries(value: Any) -> Any:
    if issubclass(type(value), ModuleType):
        return namespace_of(value)
    return vars(type)["__dict__"].__get__(value) if issubclass(type(value), type) else {}


def _class_named(module: str, name: str) -> Any:
    """The latest of them."""
    found, seen, pending = _ABSENT, set[int](), [object]
    for cls in pending:
        if name_of(cls) == (module, name):
            found = cls
        pending += [each for each in type.__subclasses__(cls) if id(each) not in seen]
        seen.update(map(id, type.__subclasses__(cls)))
    return found


def _places_of(value: Any) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Where it may be, the likeliest first."""
    cls = type(value)
    if issubclass(cls, ModuleType):
        yield str(namespace_of(value).get("__name__")), ()
    elif cls is dict:
        yield str(value.get("__name__")), (_NAMESPACE,)
    elif issubclass(cls, type):
        yield name_of(value)[0], tuple(name_of(value)[1].split("."))
    elif cls in _DESCRIPTORS:
        yield from ((at, (*path, value.__name__)) for at, path in _places_of(value.__objclass__))
    elif not can_change(cls):
        is_builtin = cls is BuiltinFunctionType and type(value.__self__) is ModuleType
        module = value.__self__.__name__ if is_builtin else getattr(value, "__module__", "")
        path = tuple(str(getattr(value, "__qualname__", "")).split("."))
        yield from [(str(module), path), (str(module), (*path, _WRAPPED))]
    # Only what has a name of its own can be told from another of its class that a program has put
    # in its place.
    has_name = issubclass(cls, type) or (callable(value) and not can_change(cls))
    for module, each in list(sys.modules.items()):
        if has_name or module.partition(".")[0] in (_PACKAGE, "numpy", *sys.stdlib_module_names):
            yield from ((module, (key,)) for key, x in list(_entries(each).items()) if x is value)
    if issubclass(cls, type):
        yield name_of(value)[0], (f"class {name_of(value)[1]}",)


def _relatives(value: Any) -> tuple[object, ...]:
    cls = type(value)
    if issubclass(cls, type):
        return (cls, *value.__mro__[1:]) if can_change(value) else ()
    is_bound = cls in (BuiltinFunctionType, MethodType) and value.__self__ is not None
    is_bound = is_bound and type(value.__self__).__module__ != "pybind11_builtins"  # its own record
    return (cls, value.__self__) if is_bound else (cls,)


def _fingerprint(value: Any) -> bytes:
    cls = type(value)
    parts: list[object] = []
    if issubclass(cls, type):
        parts = [*name_of(value), can_change(value)]
        if can_change(value) or name_of(value)[0].partition(".")[0] not in _KEYED:
            parts.append(portable_outline(value))
        if issubclass(value, enum.Enum):
            parts += [(name, _fingerprint(each)) for name, each in value._member_map_.items()]
    elif issubclass(cls, enum.Enum):
        parts = [portable_sketch(vars(value).get(name)) for name in ("_name_", "_value_")]
    elif cls is dict or issubclass(cls, ModuleType):
        parts = [portable_sketch((_entries(value) or value).get("__name__"))]
    elif not can_change(cls):
        parts = [portable_sketch(getattr(value, name, None)) for name in _NAMES]
        if cls is np.ufunc:
            parts += [value.types, value.signature, value.identity]
        if type(function := getattr(value, "__wrapped__", value)) is FunctionType:
            code = function.__code__
            parts += [code.co_filename, code.co_qualname, code.co_code, code.co_names]
    return cache.key_of(ascii(parts))
