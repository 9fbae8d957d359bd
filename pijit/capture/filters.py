"""What becomes of the warnings of calls that capture makes for itself."""

from __future__ import annotations

import warnings
from _thread import get_ident
from collections.abc import Callable
from typing import Any


class _OneThread:
    """Stands for a filter's pattern."""

    def __init__(self) -> None:
        self.thread: int | None = get_ident()

    def match(self, message: str) -> bool:
        return get_ident() == self.thread


def with_warnings(action: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it, and ignore its warnings or make them errors. `catch_warnings` would catch other
    threads' too, and have those that the program has shown once shown again."""
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    entry = action, (pattern := _OneThread()), Warning, None, 0
    try:
        filters.insert(0, entry)
        return function(*arguments)
    finally:
        pattern.thread = None  # for any copy that another thread has made
        if entry in filters:
            filters.remove(entry)
