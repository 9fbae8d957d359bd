"""What objects from outside held at the entry, and the guards on which of them are one object."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from typing import Any

from ..backend.ir.graph import Node
from ..guards import checks
from ..guards.sources import Attribute, Builtins, Globals, Item, Literal, Namespace, Source
from .breaks import (
    MAX_ALTERNATIVES,
    MAX_OBJECT_ALTERNATIVES,
    MAX_UNROLLED,
    MAX_UNROLLED_OBJECTS,
    SHORT_LOOP,
    Grown,
    Reason,
    Retrace,
    Unsupported,
)
from .inputs import Inputs, is_plain_key
from .kinds import Numbers, are_like_objects, attributes_of, is_flat, keys_of, kind_of_value
from .lookup import ABSENT
from .symbols import MISSING, Constant, Holder, Key, Mutable, Outside, Symbol, Tuple, Unread

_MOST_KEPT_APART = MAX_ALTERNATIVES + MAX_OBJECT_ALTERNATIVES - 1  # by a join, beside None


class Outsiders:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        inputs.history.kinds.inspected.clear()
        self.known_classes: set[int] = set()  # the addresses of those with an instance in the heap
        self.fetched_names: set[Hashable] = set()  # of live instances' attributes
        self.assigned_names: set[Hashable] = set()
        self.answers: dict[Hashable, dict[Node, Any]] = {}  # of live instances, by the last node
        self._grown: set[Hashable] = set()  # the sites that this trace has found to be live
        self._inspected: set[Outside] = set()
        self._by_address: dict[int, Outside] = {}

    def storage(self, source: Source, example: Any) -> Outside:
        """Sources that lead to one object now are guarded to stay so, and share their storage."""
        if not (found := self._by_address.get(id(example))):
            if example is getattr(vars(warnings)["_showwarnmsg_impl"], "__self__", None):
                raise Unsupported(Reason.ESCAPED, "the record of warnings")  # they add to it
            found = self._by_address[id(example)] = Outside(
                example, source, issubclass(type(example), dict)
            )
            found.is_live = self._is_live(found)
            if not found.is_live and not _holds_names(source):
                self.known_classes.add(id(type(example)))
        if found.source != source:
            self.inputs.guard(checks.is_alias(source, found.source))
        return found

    def _is_live(self, storage: Outside) -> bool:
        history, source, example = self.inputs.history, storage.source, storage.example
        if not issubclass(type(example), list | set):
            is_fetchable = history.grows(id(type(example))) and not _holds_names(source)
            return history.grows(source) or (storage.is_dict and is_fetchable)
        varies = history.varies((source, len), length := len(example))
        is_long = length > MAX_UNROLLED or (
            length > MAX_UNROLLED_OBJECTS and (_are_records(example) or _are_long_rows(example))
        )
        is_long |= length > _MOST_KEPT_APART and are_like_objects(example)
        return varies or is_long or history.grows(source) or history.grows(id(type(example)))

    def owed_to(self, example: Any) -> Outside | None:
        """The storage of a list that the heap has writes for."""
        storage = self._by_address.get(id(example)) if type(example) is list else None
        return storage if storage and storage.written and not storage.is_live else None

    def written_entries(self) -> list[tuple[Outside, Hashable]]:
        """All that the heap has had writes for."""
        return [(s, key) for s in self._by_address.values() if not s.is_live for key in s.written]

    def make_live(self, holder: Holder) -> Retrace | Unsupported:
        """What to raise so that a container is a real object from the start of the graph."""
        if holder.site is not None and self.inputs.history.note_growth(holder.site):
            self._grown.add(holder.site)
        if holder.site not in self._grown:
            return Unsupported(Reason.UNSTABLE)
        return Grown(holder) if isinstance(holder, Mutable) else Retrace()

    def present(self, storage: Outside, key: Any) -> Any:
        """What is under the key now, or ABSENT. It is not guarded."""
        if storage.is_dict:
            return storage.example.get(key, ABSENT)
        try:
            return object.__getattribute__(storage.example, key)
        except (AttributeError, ValueError):  # the second is a cell's
            return ABSENT

    def has(self, storage: Outside, key: Any) -> bool:
        return self.present(storage, key) is not ABSENT

    def source_of(self, storage: Outside, key: Any) -> Source:
        return (Item if storage.is_dict else Attribute)(storage.source, key)

    def initial(self, storage: Outside, key: Any) -> Symbol:
        if key not in storage.initial:
            storage.initial[key] = (
                self._whole(storage) if key is Key.WHOLE else self._entry(storage, key)
            )
        return storage.initial[key]

    def _entry(self, storage: Outside, key: Any) -> Symbol:
        if (value := self.present(storage, key)) is ABSENT:
            self.inputs.guard(checks.lacks(storage.source, key))
            return MISSING
        self.inputs.guard(checks.exists(source := self.source_of(storage, key)))
        return Unread(value, source=source)

    def inspect(self, storage: Outside) -> None:
        """Note the kinds of a live container's items. A guard on the last brings a new trace, and
        a new look, if they change."""
        example = storage.example
        if storage not in self._inspected and example:
            self._inspected.add(storage)
            kinds = self.inputs.history.kinds
            if storage.is_dict:
                kinds.note_dict(storage.site, example)
            else:
                is_set = issubclass(type(example), set | frozenset)
                kinds.note_values(keys_of(storage.site) if is_set else storage.site, example)
            kind = kinds.peek(storage.site)
            is_one_class = not isinstance(kind, Numbers) or len(kind.classes) == 1
            if type(example) is list and is_one_class and checks.has_version(type(example[-1])):
                self.inputs.guard(checks.has_type(Item(storage.source, -1), type(example[-1])))

    def _whole(self, storage: Outside) -> Symbol:
        """A list's items, or the keys of a dict or a set."""
        if issubclass(type(storage.example), list):
            return Tuple.of(*self.inputs.items(storage.source, storage.example))
        if len(storage.example) > MAX_UNROLLED or not all(map(is_plain_key, storage.example)):
            raise self.make_live(storage)
        keys = tuple(storage.example)
        times = 3 if all(type(key) is str for key in keys) else 1  # names soon stop coming
        if self.inputs.history.varies((storage.source, len), len(keys), times):
            raise self.make_live(storage)
        self.inputs.guard(checks.has_keys(storage.source, keys))
        return Constant(keys)

    def guard_sharing(self) -> None:
        """What is written must not turn out to be what something else has read or written. Any dict
        may be the `__dict__` of a live instance, and no guard can tell."""
        for storage in self._by_address.values():
            is_shared = self.fetched_names & storage.written or self.assigned_names.intersection(
                [*storage.initial, *storage.written]
            )
            may_be_theirs = storage.is_dict and not _holds_names(storage.source)
            if is_shared and may_be_theirs and isinstance(self.make_live(storage), Retrace):
                raise Retrace
        others = [s for s in self._by_address.values() if s.initial or s.written or s.is_live]
        for storage in [storage for storage in others if storage.written]:
            others.remove(storage)
            if rivals := [
                other.source
                for other in others
                if _conflict(storage, other) or _conflict(other, storage)
            ]:
                self.inputs.guard(checks.is_distinct(storage.source, rivals))


def _holds_names(source: Source) -> bool:
    """Whether it leads to attributes, variables or modules, which no container is taken to hold."""
    return isinstance(source, Namespace | Globals | Builtins | Literal)


def _are_records(items: Any) -> bool:
    """Whether they are instances of one class that hold no other objects."""
    cls = type(first := next(iter(items)))
    if (
        not checks.can_change(cls)
        or isinstance(first, tuple | type)
        or any(type(x) is not cls for x in items)
    ):
        return False
    return all(is_flat(kind_of_value(x)) for x in attributes_of(first).values())


def _are_long_rows(items: Any) -> bool:
    """Whether they are lists of numbers, each of which would take a retrace to become live."""
    return all(
        type(row) is list and len(row) > SHORT_LOOP and isinstance(kind_of_value(row[0]), Numbers)
        for row in items
    )


def _conflict(written: Outside, other: Outside) -> bool:
    if not written.written or type(written.example) is not type(other.example):
        return False
    touched: set[Hashable] = {*other.initial, *other.written}
    is_whole = other.is_live or Key.WHOLE in touched or Key.WHOLE in written.written
    return is_whole or not touched.isdisjoint(written.written)
