"""The C runtime: the call shim, the pools of threads and buffers, inner loops and draws."""

from . import _runtime

_threads = 1


def set_thread_count(count: int) -> None:
    global _threads
    _threads = count
    _runtime.set_thread_count(count)


def thread_count() -> int:
    return _threads
