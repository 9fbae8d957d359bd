"""The two locks, in the order in which they are taken.

A fork waits for both, so that a child never inherits a half-done import or LLVM's own lock.
"""

import os
from _thread import RLock

SITES = RLock()  # for loading the tracer, for capture, and for changing a site's versions
COMPILER = RLock()  # for the passes and the targets, which may run in the background

around_forks = getattr(os, "register_at_fork", lambda **_: None)  # some systems have no fork


def are_held_here() -> bool:
    return any(lock._is_owned() for lock in (SITES, COMPILER))  # type: ignore[attr-defined]


def _acquire() -> None:
    SITES.acquire()
    COMPILER.acquire()


def _release() -> None:
    COMPILER.release()
    SITES.release()


around_forks(before=_acquire, after_in_parent=_release, after_in_child=_release)
