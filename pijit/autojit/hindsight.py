"""What earlier runs compiled, so that this one goes straight to the same graphs.

Samples fall differently each time, and what varies is found out only by compiling twice. So a run
without hindsight would be late, and would often miss the cache. Lessons are only hints: guards
decide what runs, as always.
"""

from __future__ import annotations

import marshal
import sys
from types import CodeType
from typing import NamedTuple

from ..backend import cache

_FORMAT = "lessons 1"


class Lesson(NamedTuple):
    """About one site that was compiled and kept."""

    varying: frozenset[str]  # the names of integers and sizes
    start: int | None  # of its place's span, if it was chosen and not just reached by an exit
    period: float  # as its place was probed


Lessons = dict[int | None, Lesson]  # of one code object, by the site's instruction


class Hindsight:
    def __init__(self) -> None:
        self._known: dict[bytes, Lessons] = {}

    def of(self, code: CodeType) -> Lessons:
        if (key := _key(code)) not in self._known:
            items = marshal.loads(stored).items() if (stored := cache.fetch(key)) else ()
            self._known[key] = {index: Lesson(*fields) for index, fields in items}
        return self._known[key]

    def note(self, code: CodeType, index: int | None, lesson: Lesson | None) -> None:
        """None takes a lesson back."""
        if self.of(code).get(index) != lesson:
            noted = self.of(code) | {index: lesson}
            self._known[_key(code)] = lessons = {at: each for at, each in noted.items() if each}
            cache.store(_key(code), marshal.dumps({at: (*each,) for at, each in lessons.items()}))


def _key(code: CodeType) -> bytes:
    """Edits to the rest of the file do not change it."""
    identity = sys.version, code.co_filename, code.co_qualname, code.co_code
    return cache.key_of(_FORMAT, ascii(identity))
