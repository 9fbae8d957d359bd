"""The C runtime: the call shim, the pools of threads and buffers, inner loops and draws."""

import os
import sys

from ..cores import control_groups, default_thread_count
from . import _runtime

_threads = 1
_numpy_core = sys.modules["numpy._core._multiarray_umath"].__file__ or ""
_runtime.follow_limits(os.fsencode(_numpy_core), list(map(os.fsencode, control_groups())))


def set_thread_count(count: int) -> None:
    """The most that a kernel uses. `thread_limits.c` may allow it fewer."""
    global _threads
    _threads = count
    _runtime.set_thread_count(count, default_thread_count())


def thread_count() -> int:
    return _threads
