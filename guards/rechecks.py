"""The guards that a running program tests again, after other code has had a turn."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from .checks import Guard
from .sources import Argument, Code, Image, Pickled, Source
from .table import GuardTable

# These may cease to hold of one and the same object.
_OF_STATE = (
    *(Code.FLOAT_POLICY, Code.HAS_KEYS, Code.HAS_LENGTH, Code.HAS_TYPE_VERSION),
    *(Code.IS_ALIGNED, Code.IS_ARRAY, Code.IS_CLASS_VERSION, Code.LACKS),
)


class Rechecks(NamedTuple):
    """They start from what the first test loaded, since some of that cannot be loaded again: the
    frame's items, what its iterators run over, and the entries that the program writes itself."""

    guards: list[Guard]
    written: set[tuple[Source, Hashable]]

    @classmethod
    def of(cls, guards: Sequence[Guard], written: set[tuple[Source, Hashable]]) -> Rechecks:
        return cls(list(filter(cls([], written)._may_fail, guards)), written)

    def needed(self, loaded: Sequence[Source]) -> list[Source]:
        """What the first test must load besides."""
        tested = (source for guard in self.guards for source in (guard.source, *guard.others))
        return [root for source in (*tested, *loaded) for root in self._root_of(source)]

    def table(self, loaded: Sequence[Source]) -> GuardTable:
        """It takes what was loaded, and gives what is there now."""
        given = {source: i for i, source in enumerate(loaded) if self._is_given(source)}
        return GuardTable(self.guards, loaded, given)

    def _is_given(self, source: Source) -> bool:
        if (
            isinstance(source, Argument)
            or _is_in_iterator(source)
            or _is_in_iterator(source.parent)
        ):
            return True
        if isinstance(source, Image) and source.parent and _is_in_iterator(source.parent.parent):
            return True
        is_entry = source.step.code in (Code.ITEM, Code.ATTRIBUTE)
        return is_entry and (source.parent, source.step.object) in self.written

    def _root_of(self, source: Source | None) -> Iterator[Source]:
        while source and not self._is_given(source):
            source = source.parent
        yield from [source] if source else ()

    def _may_fail(self, guard: Guard) -> bool:
        code, subject = (guard.step.code, guard.step.object) if guard.step else (None, None)
        if code == Code.DIE_UNSEEN or _is_in_iterator(guard.source):
            return False
        if code == Code.LACKS and (guard.source, subject) in self.written:
            return False
        return code in _OF_STATE or not all(map(self._is_given, (guard.source, *guard.others)))


def _is_in_iterator(source: Source | None) -> bool:
    """Whether it is one of the tuples, or the position, that an iterator is pickled as."""
    return isinstance(source, Pickled) or bool(source and isinstance(source.parent, Pickled))
