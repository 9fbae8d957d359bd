"""Kinds: what the items of a live container, or an attribute of live instances, have been seen to
be. Compiled code expects no others, and checks that each time it fetches one."""

from __future__ import annotations

import enum
import functools
import itertools
import types
import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..backend.ir.layouts import is_writeable
from ..backend.ir.types import DType, is_native
from ..backend.records import frozen, replace
from ..guards import checks
from .lookup import find
from .symbols import Array, Mutable, Scalar, Symbol, Tuple, Unread, Variant, literal, type_of

T = TypeVar("T")
_LARGEST_FIXED = 16  # a larger size is not expected to be the same in every array
_MOST_INSPECTED = 32  # items of one container
_DEEPEST = 3  # objects within objects
_MOST_LINKED = 100  # objects that are inspected besides, in a tree or a chain
_MOST_MEMBERS = 6  # of a union
_SEQUENCE_METHODS = ("__getitem__", "__len__", "__iter__", "__contains__", "__getattribute__")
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


@frozen
class Either(Objects):
    """A union: objects of several classes, and at most one kind of data. Its class is `object`."""

    members: tuple[Kind, ...]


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
    return one if one == other else _union(one, other)


def _union(one: Kind, other: Kind) -> Kind:
    members = list(members_of(one))
    for kind in members_of(other):
        old = next((i for i, member in enumerate(members) if is_data(member)), None)
        if old is not None and is_data(kind):
            if is_data(one) and is_data(other):
                return MIXED
            members[old] = merged(members[old], kind)
        elif kind not in members:
            members.append(kind)
    are_told_apart = all(is_data(m) or (type(m) is Objects and m != MIXED) for m in members)
    if not are_told_apart or len(members) > _MOST_MEMBERS:
        return MIXED
    return Either(MIXED.reference, tuple(members)) if members[1:] else members[0]


def members_of(kind: Kind) -> list[Kind]:
    """Without the classes that have died."""
    members = kind.members if isinstance(kind, Either) else (kind,)
    return [m for m in members if not isinstance(m, Objects) or m.reference() is not None]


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


def can_be_live(cls: type) -> bool:
    return cls in (list, tuple, dict, types.NoneType) or is_plain_class(cls)


def is_plain_class(cls: type) -> bool:
    """Whether its instances are their attributes and nothing more, and may die at any time."""
    is_python = (
        all(checks.can_change(base) for base in cls.__mro__[:-1]) or cls is types.SimpleNamespace
    )
    is_python &= cls is not object
    return is_python and not issubclass(cls, type) and not callable(find(cls, "__del__"))


def are_like_objects(items: Collection[Any]) -> bool:
    """Whether they are instances of few classes, and one loop would serve for them all."""
    classes = set(map(type, items))
    are_few = len(classes) <= min(len(items) // 2, _MOST_MEMBERS)
    return are_few and all(map(is_plain_class, classes)) and all(map(holds_only_fetchable, items))


def holds_only_fetchable(value: Any, depth: int = 0) -> bool:
    """Whether it, and all that it leads to nearby, could be read if it were live."""
    if is_flat(kind_of_value(value)) or depth > _DEEPEST:
        return True
    if not can_be_live(type(value)):
        return False
    held = value.values() if type(value) is dict else value
    held = held if type(value) in (list, tuple, dict) else attributes_of(value).values()
    return all(holds_only_fetchable(x, depth + 1) for x in _some(held)[: _DEEPEST * 4])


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


def is_record(kinds: Iterable[Kind]) -> bool:
    """Whether a list of such items is short, and has a kind for each place but none for all."""
    some = list(itertools.islice(kinds, _LARGEST_FIXED + 1))
    return 0 < len(some) <= _LARGEST_FIXED and functools.reduce(merged, some) == MIXED


def attribute_key(cls: type, name: str) -> Hashable:
    return id(cls), name


def keys_of(site: Hashable) -> Hashable:
    """The key of the kind of a dict's keys, or of a set's members."""
    return site, dict.keys


def entry_key(site: Hashable, name: str | int) -> Hashable:
    """The key of the kind of what a dict holds under one name, or a short list at one place."""
    return site, dict.values, name


def is_named_tuple(cls: type) -> bool:
    """Whether its instances are their items and nothing more."""
    if (
        not issubclass(cls, tuple)
        or cls is tuple
        or cls.__dictoffset__
        or not checks.can_change(cls)
    ):
        return False
    return all(getattr(cls, name) is getattr(tuple, name) for name in _SEQUENCE_METHODS)


def fields_of(cls: type) -> tuple[str, ...]:
    """Of a named tuple that is its items and nothing more. Any other class has none."""
    fields = find(cls, "_fields") if is_named_tuple(cls) else ()
    return fields if type(fields) is tuple and not callable(find(cls, "__del__")) else ()


def attributes_of(instance: Any) -> dict[str, Any]:
    """What an instance holds in its dict and in its slots, or as its fields."""
    cls = type(instance)
    if fields := fields_of(cls):
        return dict(zip(fields, instance, strict=False))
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
        self._names: dict[Hashable, set[str | int]] = {}  # of the entries of each dict
        self.relied_on: set[Hashable] = set()  # by the trace under way
        self._in_loop: set[Hashable] | None = None  # or by that of its outermost open loop
        self._of_last_loop: set[Hashable] = set()
        self._is_loop_outdated = False
        self._path: list[type] = []  # the classes of the instances that are being inspected
        self._links_left = 0
        self.inspected: dict[int, int] = {}  # by the trace under way: the depth, by address
        self.is_outdated = False  # some of those have changed since

    def get(self, key: Hashable) -> Kind | None:
        (self.relied_on if self._in_loop is None else self._in_loop).add(key)
        return self._seen.get(key)

    def peek(self, key: Hashable) -> Kind | None:
        return self._seen.get(key)

    def is_plain_data(self, key: Hashable, depth: int = 0) -> bool:
        """Whether nothing but data and containers of data have been seen there."""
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
            self._is_loop_outdated |= key in (self._in_loop or ())

    def trace_loop(self, trace: Callable[[], T]) -> tuple[T, bool]:
        """Gives also whether the loop has relied on what has changed since. It is then to be traced
        again, as it mostly is anyway, and the code before it need not be."""
        self._in_loop, self._is_loop_outdated = set(), False
        try:
            traced = trace()
            self._of_last_loop = self._in_loop
            return traced, self._is_loop_outdated
        finally:
            self._in_loop = None

    def keep_loop(self) -> None:
        self.relied_on |= self._of_last_loop

    def note_symbol(self, key: Hashable, symbol: Symbol) -> None:
        self.note(key, kind_of(symbol))
        if isinstance(symbol, Mutable):
            self.inherit((key,), symbol.site)
        elif isinstance(symbol, Tuple) and (cls := type_of(symbol)) and cls is not tuple:
            for name, part in zip(fields_of(cls), symbol.parts, strict=False):
                self.note_symbol(attribute_key(cls, name), part)
        elif symbol.source and hasattr(symbol, "example") and not isinstance(symbol, Scalar):
            self.note_values(key, [symbol.example])

    def inherit(self, site: Hashable, model: Hashable) -> None:
        """Note that a container may be the one from another site."""
        self.note(site, self.peek(model))
        self.note(keys_of(site), self.peek(keys_of(model)))
        for name in list(self._names.get(model, ())):
            self.note(self.entry(site, name), self.peek(entry_key(model, name)))

    def entry(self, site: Hashable, name: str | int) -> Hashable:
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
                for index, held in enumerate(value if is_record(map(kind_of_value, value)) else ()):
                    self.note_values(self.entry((key,), index), [held], depth + 1)
            elif depth < _DEEPEST and type(value) is dict:
                self.note_dict((key,), value, depth + 1)
            elif (
                depth < _DEEPEST
                and (checks.can_change(type(value)) or type(value) is types.SimpleNamespace)
                and not issubclass(type(value), type)
            ):
                self._note_instance(value, depth)

    def _note_instance(self, instance: Any, depth: int) -> None:
        """The leaves of a tree differ from its upper nodes, so links are followed further."""
        if self.inspected.get(id(instance), _DEEPEST) <= depth:
            return
        self.inspected[id(instance)] = depth
        if not self._path:
            self._links_left = _MOST_LINKED
        is_link = type(instance) in self._path[-1:] and len(self._path) < _MOST_INSPECTED
        if is_link and self._links_left:
            self._links_left, depth = self._links_left - 1, 0
        self._path.append(type(instance))
        try:
            for name, held in attributes_of(instance).items():
                self.note_values(attribute_key(type(instance), name), [held], depth + 1)
        finally:
            self._path.pop()


def _is_long_tuple(value: Any) -> bool:
    return type(value) is tuple and len(value) > _LARGEST_FIXED


def _some(values: Iterable[Any]) -> Sequence[Any]:
    if type(values) is list:
        return values[:: len(values) // _MOST_INSPECTED + 1] + values[-1:]
    return list(itertools.islice(values, _MOST_INSPECTED))
