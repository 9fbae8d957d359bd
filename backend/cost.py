"""How long a nest takes, and so into how many tasks it is cut for the threads."""

from __future__ import annotations

from .nest.ir import Nest
from .nest.sum_order import tree_of
from .ops.lanes import Lane
from .runtime import thread_count

_COST_PER_NANOSECOND = 32  # a cost is in additions of one float64 element, in vectors
WORTH_SHARING = 6_000  # nanoseconds
_WORTH_BALANCING = 200_000  # longer kernels are cut finer, in case one core is slow
_STRIDED = 96  # 256ths of a nanosecond, for an access whose elements are not neighbours


def weight_of(nest: Nest) -> int:
    """An element's time, in 256ths of a nanosecond."""
    itemsize = max(term.dtype.itemsize for term in nest.terms)
    strided = sum(not a.is_contiguous and a.axes[-1] is not None for a in nest.accesses)
    return max(256 * nest.cost * itemsize // (8 * _COST_PER_NANOSECOND), 1) + _STRIDED * strided


def _fewest_tasks() -> int:
    return min(1 << (max(thread_count(), 2) - 1).bit_length(), 32)


def most_tasks() -> int:
    return 8 * _fewest_tasks()


def task_count(nest: Nest, elements: Lane, time: Lane) -> Lane:
    """A power of two. Even one thread takes several tasks, so that it releases the GIL."""
    # Narrow stripes of many rows would defeat the processor's prefetcher.
    cuts_rows = nest.split == len(nest.loops) - 1 > 0
    finest = _fewest_tasks() if cuts_rows else most_tasks()
    least_task = 2 * tree_of(nest.phases[0]).leaf  # no subtree of a sum is smaller than a leaf
    tasks = time.like(1)
    for least_time, count in ((WORTH_SHARING, _fewest_tasks()), (_WORTH_BALANCING, finest)):
        tasks = ((time >= least_time) & (elements >= least_task * count)).select(count, tasks)
    return tasks
