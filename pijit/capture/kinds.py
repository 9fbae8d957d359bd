"""Kinds: what the items of a live container, or an attribute of live instances, have been seen to
be. Compiled code expects no others, and checks that each time it fetches one."""

from __future__ import annotations

import enum
import functools
import itertools
import types
import weakref
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..backend.ir.layouts import is_writeable
from ..backend.ir.types import DType, is_native
from ..backend.records import frozen, replace
from ..guards import checks
from .symbols import Array, Mutable, Scalar, Symbol, Tuple, Unread, Variant, literal, type_of

_LARGEST_FIXED = 16  # a larger size is not expected to be the same in every array
_MOST_INSPECTED = 32  # items of one container
_DEEPEST = 3  # objects within objects
_UNKNOWN_SIZE = 6  # in a sample


@frozen
class Numbers:
    classes: frozenset[type]


@frozen
class Arrays:
    dtype: DType
    shape: tuple[int | None, ...]
    is_fortran: bool = False


@frozen
class Rows:
    """Tuples."""

    parts: tuple[Kind, ...]


@frozen
class Objects:
    """Instances of one class, which it does not keep alive."""

    reference: weakref.ref[type]

    @classmethod
    def of(cls, their_class: type) -> Objects:
        return cls(weakref.ref(their_class))

    @property
    def cls(self) -> type:
        found = self.reference()
        return object if found is None else found


MIXED = Objects.of(object)
Kind = Numbers | Arrays | Rows | Objects


def merged(one: Kind, other: Kind) -> Kind:
    match one, other:
        case Numbers(), Numbers():
            return Numbers(one.classes | other.classes)
        case Arrays(), Arrays() if len(one.shape) == len(other.shape):
            sizes = zip(one.shape, other.shape, strict=True)
            if replace(one, shape=other.shape) == other:
                return replace(one, shape=tuple(a if a == b else None for a, b in sizes))
        case Rows(), Rows() if len(one.parts) == len(other.parts):
            return Rows(tuple(map(merged, one.parts, other.parts)))
        case Objects(), _ if one.reference() is None:
            return other
    return one if one == other else MIXED


def _arrays(dtype: DType, shape: Iterable[int | None], is_fortran: bool = False) -> Arrays:
    sizes = (n if n is not None and n <= _LARGEST_FIXED else None for n in shape)
    return Arrays(dtype, tuple(sizes), is_fortran)


def kind_of_value(value: Any) -> Kind:
    if type(value) is np.ndarray:
        is_plain = is_native(value.dtype) and value.flags.forc and is_writeable(value)
        return _arrays(value.dtype, value.shape, value.flags.fnc) if is_plain else MIXED
    if type(value) is tuple:
        is_short = len(value) <= _LARGEST_FIXED
        return Rows(tuple(map(kind_of_value, value))) if is_short else Objects.of(tuple)
    return (
        Numbers(frozenset({type(value)}))
        if isinstance(literal(value), Scalar)
        else Objects.of(type(value))
    )


def kind_of(symbol: Symbol) -> Kind:
    if isinstance(symbol, Array):
        layout = symbol.value.array.layout
        is_plain = layout.dense and layout.is_c_ordered and symbol.writeable
        return _arrays(symbol.dtype, (size.known for size in symbol.shape)) if is_plain else MIXED
    if isinstance(symbol, Tuple) and symbol.is_plain:
        return Rows(tuple(map(kind_of, symbol.parts)))
    if isinstance(symbol, Variant):
        return functools.reduce(merged, map(kind_of, symbol.alternatives.values()))
    if isinstance(symbol, Scalar):
        return Numbers(frozenset(symbol.classes))
    return (
        kind_of_value(symbol.example)
        if isinstance(symbol, Unread)
        else Objects.of(type_of(symbol) or object)
    )


def is_data(kind: Kind) -> bool:
    return (
        all(map(is_data, kind.parts)) if isinstance(kind, Rows) else not isinstance(kind, Objects)
    )


def is_flat(kind: Kind) -> bool:
    """Whether it can be fetched with no look into any other object."""
    return (
        not isinstance(kind, Objects)
        or kind.cls in (str, types.NoneType)
        or issubclass(kind.cls, enum.Enum)
    )


def sample(kind: Kind) -> Any:
    """A small value of a kind of data. Of several classes of number, it has the widest."""
    if isinstance(kind, Arrays):
        return np.ones(
            [_UNKNOWN_SIZE if n is None else n for n in kind.shape],
            kind.dtype,
            "F" if kind.is_fortran else "C",
        )
    if isinstance(kind, Rows):
        return tuple(map(sample, kind.parts))
    assert isinstance(kind, Numbers)
    return max(kind.classes, key=lambda cls: (np.dtype(cls).num, cls.__module__))(1)


def attribute_key(cls: type, name: str) -> Hashable:
    return id(cls), name


def keys_of(site: Hashable) -> Hashable:
    """The key of the kind of a dict's keys, or of a set's members."""
    return site, dict.keys


def entry_key(site: Hashable, name: str) -> Hashable:
    """The key of the kind of what a dict holds under one name."""
    return site, dict.values, name


def attributes_of(instance: Any) -> dict[str, Any]:
    """What an instance holds in its dict and in its slots."""
    cls = type(instance)
    found = dict(checks.namespace_of(instance)) if cls.__dictoffset__ else {}
    for name, entry in (pair for base in cls.__mro__ for pair in vars(base).items()):
        if type(entry) is types.MemberDescriptorType and "__slots__" in vars(entry.__objclass__):
            try:
                found[name] = entry.__get__(instance)
            except AttributeError:
                continue
    return found


class Kinds:
    """By a container's site, or by an attribute's key. The containers that are found under a key
    have that key, in a tuple, for their site."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, Kind] = {}
        self._names: dict[Hashable, set[str]] = {}  # of the entries of each dict
        self.relied_on: set[Hashable] = set()  # by the trace under way
        self.is_outdated = False  # some of those have changed since

    def get(self, key: Hashable) -> Kind | None:
        self.relied_on.add(key)
        return self._seen.get(key)

    def peek(self, key: Hashable) -> Kind | None:
        return self._seen.get(key)

    def is_plain_data(self, key: Hashable, depth: int = 0) -> bool:
        """Whether it holds nothing but data and containers of data, whose deaths run no code."""
        kind = self.get(key)
        if isinstance(kind, Objects) and kind.cls in (list, tuple, dict) and depth < _DEEPEST:
            return self.is_plain_data((key,), depth + 1)
        parts = kind.parts if isinstance(kind, Rows) else [kind]
        return all(part and (is_data(part) or part == Objects.of(str)) for part in parts)

    def note(self, key: Hashable, kind: Kind | None) -> None:
        old = self._seen.get(key)
        if kind and (new := merged(old or kind, kind)) != old:
            self._seen[key] = new
            self.is_outdated |= key in self.relied_on

    def note_symbol(self, key: Hashable, symbol: Symbol) -> None:
        self.note(key, kind_of(symbol))
        if isinstance(symbol, Mutable):
            self.inherit((key,), symbol.site)
        elif symbol.source and hasattr(symbol, "example") and not isinstance(symbol, Scalar):
            self.note_values(key, [symbol.example])

    def inherit(self, site: Hashable, model: Hashable) -> None:
        """Note that a container may be the one from another site."""
        self.note(site, self.peek(model))
        self.note(keys_of(site), self.peek(keys_of(model)))
        for name in list(self._names.get(model, ())):
            self.note(self.entry(site, name), self.peek(entry_key(model, name)))

    def entry(self, site: Hashable, name: str) -> Hashable:
        self._names.setdefault(site, set()).add(name)
        return entry_key(site, name)

    def note_dict(self, site: Hashable, mapping: dict[Any, Any], depth: int = 0) -> None:
        self.note_values(site, mapping.values(), depth)
        self.note_values(keys_of(site), mapping, depth)
        for name, held in _some(mapping.items()):
            if type(name) is str:
                self.note_values(self.entry(site, name), [held], depth)

    def note_values(self, key: Hashable, values: Iterable[Any], depth: int = 0) -> None:
        for value in _some(values):
            self.note(key, kind_of_value(value))
            if depth < _DEEPEST and (type(value) is list or _is_long_tuple(value)):
                self.note_values((key,), value, depth + 1)
            elif depth < _DEEPEST and type(value) is dict:
                self.note_dict((key,), value, depth + 1)
            elif (
                depth < _DEEPEST
                and checks.can_change(type(value))
                and not issubclass(type(value), type)
            ):
                for name, held in attributes_of(value).items():
                    self.note_values(attribute_key(type(value), name), [held], depth + 1)


def _is_long_tuple(value: Any) -> bool:
    return type(value) is tuple and len(value) > _LARGEST_FIXED


def _some(values: Iterable[Any]) -> Sequence[Any]:
    if type(values) is list:
        return values[:: len(values) // _MOST_INSPECTED + 1] + values[-1:]
    return list(itertools.islice(values, _MOST_INSPECTED))
