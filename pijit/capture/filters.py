"""What becomes of the warnings of calls that capture makes for itself."""

from __future__ import annotations

import contextlib
import warnings
from _thread import get_ident
from collections.abc import Iterator
from typing import Any


class _OneThread:
    """Stands for a filter's pattern."""

    def __init__(self) -> None:
        self.thread: int | None = get_ident()

    def match(self, message: str) -> bool:
        return get_ident() == self.thread


@contextlib.contextmanager
def own_warnings(action: str) -> Iterator[None]:
    """Ignore them, or make them errors. `catch_warnings` would catch other threads' too, and have
    those that the program has shown once shown again."""
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    entry = action, (pattern := _OneThread()), Warning, None, 0
    try:
        filters.insert(0, entry)
        yield
    finally:
        pattern.thread = None  # for any copy that another thread has made
        with contextlib.suppress(ValueError):
            filters.remove(entry)
