"""How much of the machine this process is meant to use."""

from __future__ import annotations

import contextlib
import functools
import os

_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def core_count() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1


@functools.cache
def default_thread_count() -> int:
    """Clusters and job schedulers share a machine out by affinity, or by these variables."""
    limits = (os.environ.get(name, "").partition(",")[0].strip() for name in _LIMITS)
    return min(
        [core_count(), *(int(limit) for limit in limits if limit.isdecimal() and int(limit))]
    )


def control_groups(
    memberships: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup"
) -> list[str]:
    """The folders that may hold a quota of processor time: our group's, and those above it."""
    folders: list[str] = []
    with contextlib.suppress(OSError), open(memberships, errors="surrogateescape") as lines:
        for line in lines:
            _, controllers, path = line.rstrip("\n").split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                steps = list(filter(None, path.split("/")))
                depths = range(len(steps) + 1)
                folders += (os.path.join(root, controllers, *steps[:depth]) for depth in depths)
    return [folder for folder in folders if os.path.isdir(folder)]
