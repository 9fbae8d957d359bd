"""What became of each place in earlier runs, so that this one need not find out again.

Samples fall differently each time, so a run without hindsight would be late, and would often choose
places that are not in the cache. Lessons are only hints: guards decide what runs, as always.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
from collections.abc import Iterable
from types import CodeType
from typing import Any, NamedTuple

from ..backend import cache
from .places import Place

_PACKAGE = os.path.dirname(__file__)
_LEAST_RESPITE, _RESPITE = 10.0, 10  # seconds, and times those that a place had run when it failed


class Lesson(NamedTuple):
    period: float  # as the place was probed
    refusal: str | None = None  # why it came to nothing
    until: float = 0.0  # in the place's seconds: when it is worth another try
    files: tuple[tuple[str, object], ...] = ()  # with their stamps; an edit may have mended it
    is_hopeless: bool = False


def lesson_of(place: Place) -> Lesson | None:
    if not (fields := _lessons(place.code).get((place.span.start, place.is_loop))):
        return None
    lesson = Lesson(*fields)
    return lesson if all(_stamp(name) == stamp for name, stamp in lesson.files) else None


def note_success(place: Place) -> None:
    _note(place, Lesson(place.period))


def note_failure(place: Place, reason: str, files: Iterable[str]) -> None:
    stamps = tuple((name, _stamp(name)) for name in sorted({*files, _PACKAGE}))
    until = max(_RESPITE * place.seconds, _LEAST_RESPITE)
    _note(place, Lesson(place.period, reason, until, stamps, place.is_hopeless))


def _note(place: Place, lesson: Lesson) -> None:
    lessons, key = _lessons(place.code), (place.span.start, place.is_loop)
    if lessons.get(key) != lesson:
        cache.store(_key(place.code), marshal.dumps(lessons | {key: tuple(lesson)}))


def _lessons(code: CodeType) -> dict[tuple[int, bool], tuple[Any, ...]]:
    return dict(marshal.loads(stored)) if (stored := cache.fetch(_key(code))) else {}


def _stamp(filename: str) -> object:
    with contextlib.suppress(OSError, ValueError):
        return cache.stamp(os.stat(filename))
    return None


def _key(code: CodeType) -> bytes:
    """Edits to the rest of the file do not change it."""
    identity = sys.version, code.co_filename, code.co_qualname, code.co_code
    return cache.key_of("lessons", *Lesson._fields, ascii(identity))
