"""What became of each region in earlier runs, so that this one need not find out again.

Samples fall differently each time, so a run without these entries would be late, and would often
choose regions that are not in the cache. They are only hints: guards decide what runs, as always.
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
from .regions import CodeRegion

_PACKAGE = os.path.dirname(__file__)
_LEAST_RESPITE, _RESPITE = 10.0, 10  # seconds, and times those that a region had run when it failed


class ProfileEntry(NamedTuple):
    period: float  # as the region was probed
    refusal: str | None = None  # why it came to nothing
    until: float = 0.0  # in the region's seconds: when it is worth another try
    files: tuple[tuple[str, object], ...] = ()  # with their stamps; an edit may have mended it
    is_hopeless: bool = False


def entry_of(region: CodeRegion) -> ProfileEntry | None:
    if not (fields := _entries(region.code).get((region.span.start, region.is_loop))):
        return None
    entry = ProfileEntry(*fields)
    return entry if all(_stamp(name) == stamp for name, stamp in entry.files) else None


def note_success(region: CodeRegion) -> None:
    _note(region, ProfileEntry(region.period))


def note_failure(region: CodeRegion, reason: str, files: Iterable[str]) -> None:
    stamps = tuple((name, _stamp(name)) for name in sorted({*files, _PACKAGE}))
    until = max(_RESPITE * region.seconds, _LEAST_RESPITE)
    _note(region, ProfileEntry(region.period, reason, until, stamps, region.is_hopeless))


def _note(region: CodeRegion, entry: ProfileEntry) -> None:
    entries, key = _entries(region.code), (region.span.start, region.is_loop)
    if entries.get(key) != entry:
        cache.store(_key(region.code), marshal.dumps(entries | {key: tuple(entry)}))


def _entries(code: CodeType) -> dict[tuple[int, bool], tuple[Any, ...]]:
    return dict(marshal.loads(stored)) if (stored := cache.fetch(_key(code))) else {}


def _stamp(filename: str) -> object:
    with contextlib.suppress(OSError, ValueError):
        return cache.stamp(os.stat(filename))
    return None


def _key(code: CodeType) -> bytes:
    """Edits to the rest of the file do not change it."""
    identity = sys.version, code.co_filename, code.co_qualname, code.co_code
    return cache.key_of("profile", *ProfileEntry._fields, ascii(identity))
