"""What pijit has done in this process."""

from __future__ import annotations

import collections
import sys

from .backend.records import frozen

COUNTS: collections.Counter[str] = collections.Counter()


@frozen
class Stats:
    captures: int  # graphs traced
    kernels_compiled: int  # pieces turned into machine code
    cache_hits: int  # pieces whose machine code existed already
    native_calls: int  # entries into machine code
    internal_errors: int  # bugs in pijit that were contained


def stats() -> Stats:
    """The counts for the whole process, as they are now."""
    runtime = sys.modules.get(f"{__package__}.backend.runtime._runtime")
    return Stats(
        COUNTS["captures"],
        COUNTS["kernels_compiled"],
        COUNTS["cache_hits"],
        runtime.native_calls() if runtime else 0,
        COUNTS["internal_errors"],
    )
