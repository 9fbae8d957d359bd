"""The lock for capturing, compiling and changing a site's versions.

A fork waits for it, so that a child never inherits a half-done import or LLVM's own lock.
"""

import os
from _thread import RLock

SITES = RLock()

around_forks = getattr(os, "register_at_fork", lambda **_: None)  # some systems have no fork
around_forks(before=SITES.acquire, after_in_parent=SITES.release, after_in_child=SITES.release)
