"""The lock for capturing, compiling and changing a site's versions.

A fork waits for it, so that a child never inherits a half-done import or LLVM's own lock.
"""

import os
from _thread import RLock

from ._hook import is_taken

SITES = RLock()

around_forks = getattr(os, "register_at_fork", lambda **_: None)  # some systems have no fork
around_forks(before=SITES.acquire, after_in_parent=SITES.release, after_in_child=SITES.release)


def is_busy() -> bool:
    """Whether another thread has it. A trap does not wait for that one, which may be in a signal
    handler or a finaliser that waits in turn."""
    return is_taken(SITES)
