"""Keeps the cycle collector out of the compiler's way. `collector.c` says why, and when."""

import contextlib
from collections.abc import Iterator

from ._hook import postpone_collections, resume_collections


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    has_postponed = postpone_collections()
    try:
        yield
    finally:
        if has_postponed:
            resume_collections()
