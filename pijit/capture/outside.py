"""What objects from outside held at the entry, and the guards on which of them are one object."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from ..guards import checks
from ..guards.sources import Attribute, Item, LastItem, Source
from .breaks import MAX_UNROLLED, Reason, Retrace, Unsupported
from .inputs import Inputs, is_plain_key
from .samples import sample_of_value
from .symbols import MISSING, Constant, Holder, Key, Outside, Symbol, Tuple, Unread


class Outsiders:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self._by_address: dict[int, Outside] = {}

    def storage(self, source: Source, example: Any) -> Outside:
        """Sources that lead to one object now are guarded to stay so, and share their storage."""
        if not (found := self._by_address.get(id(example))):
            found = self._by_address[id(example)] = Outside(example, source)
            found.is_live = self._is_live(source, example)
        if found.source != source:
            self.inputs.guard(checks.is_alias(source, found.source))
        return found

    def _is_live(self, source: Source, example: Any) -> bool:
        history = self.inputs.history
        if isinstance(example, list | set):
            length = len(example)
            return (
                history.varies((source, len), length)
                or length > MAX_UNROLLED
                or history.grows(source)
            )
        return history.grows(source)

    def make_live(self, holder: Holder) -> Retrace | Unsupported:
        """What to raise so that a container is a real object from the start of the graph."""
        is_new = holder.site is not None and self.inputs.history.note_growth(holder.site)
        return Retrace() if is_new else Unsupported(Reason.UNSTABLE)

    def has(self, storage: Outside, key: Any) -> bool:
        """Whether the key is there now. It is not guarded."""
        if isinstance(storage.example, dict):
            return key in storage.example
        try:
            object.__getattribute__(storage.example, key)
        except (AttributeError, ValueError):  # the second is a cell's
            return False
        return True

    def source_of(self, storage: Outside, key: Any) -> Source:
        return (Item if isinstance(storage.example, dict) else Attribute)(storage.source, key)

    def initial(self, storage: Outside, key: Any) -> Symbol:
        if key not in storage.initial:
            read = {Key.WHOLE: self._whole, Key.LAST: self._last}.get(key)
            storage.initial[key] = read(storage) if read else self._entry(storage, key)
        return storage.initial[key]

    def _entry(self, storage: Outside, key: Any) -> Symbol:
        example = storage.example
        if not self.has(storage, key):
            self.inputs.guard(checks.lacks(storage.source, key))
            return MISSING
        self.inputs.guard(checks.exists(source := self.source_of(storage, key)))
        value = example[key] if isinstance(example, dict) else object.__getattribute__(example, key)
        return Unread(value, source=source)

    def sample(self, storage: Outside) -> Any:
        """Of the items of a container that has some."""
        example = storage.example
        last = next(reversed(example.values() if isinstance(example, dict) else example))
        if (sample := sample_of_value(last)) is not None and isinstance(example, list):
            self.inputs.guard(checks.has_type(LastItem(storage.source), type(last)))
        return sample

    def _last(self, storage: Outside) -> Symbol:
        """MISSING says only that it is not known."""
        return (
            Unread(storage.example[-1], source=LastItem(storage.source))
            if storage.example
            else MISSING
        )

    def _whole(self, storage: Outside) -> Symbol:
        """A list's items, or the keys of a dict or a set."""
        if isinstance(storage.example, list):
            return Tuple.of(*self.inputs.items(storage.source, storage.example))
        if len(storage.example) > MAX_UNROLLED or not all(map(is_plain_key, storage.example)):
            raise Unsupported(Reason.ITERATION, f"this {type(storage.example).__name__}")
        keys = tuple(storage.example)
        if self.inputs.history.varies((storage.source, len), len(keys), times=3):
            raise self.make_live(storage)
        self.inputs.guard(checks.has_keys(storage.source, keys))
        return Constant(keys)

    def guard_sharing(self) -> None:
        """What is written must not turn out to be what something else has read or written."""
        others = [s for s in self._by_address.values() if s.initial or s.written or s.is_live]
        for storage in [storage for storage in others if storage.written]:
            others.remove(storage)
            if rivals := [other.source for other in others if _conflict(storage, other)]:
                self.inputs.guard(checks.is_distinct(storage.source, rivals))


def _conflict(written: Outside, other: Outside) -> bool:
    if type(written.example) is not type(other.example):
        return False
    touched: set[Hashable] = {*other.initial, *other.written}
    is_whole = other.is_live or Key.WHOLE in touched or Key.WHOLE in written.written
    return is_whole or not touched.isdisjoint(written.written)
