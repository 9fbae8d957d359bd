"""The cost model: how long work takes, and from what size each transformation pays.

A *cost* is in additions of one float64 element in vector code, as `Op.cost` is. A *time* is in
nanoseconds. Any other size is in elements.
"""

from __future__ import annotations

from collections.abc import Iterable

from . import machine
from .ir.types import INT64
from .ops.vec import Vec
from .runtime import thread_count

# Sizes of a kernel
TINY = 32  # it is compiled into its caller, where its arrays can stay in registers
SMALL = 512  # it takes about as long as queueing it does
WORTH_A_SECOND_BODY = 2048
LARGE = 2**14  # it repays a transformation that makes the code much longer
BEYOND_L2, BEYOND_L3 = machine.L2_CACHE // 8, machine.L3_CACHE // 8

# Costs
ACCESS = 3  # of a load or a store
DIVISION = 5
RELOAD = 8  # a cheaper term is computed again, and not saved
HEAVY = 20  # an operation that is a long formula, or a call
MEMORY_BOUND = 28  # of an element; beyond it, saving loads and stores gains nothing
LIGHT = 48  # of an element; beyond it, one vector keeps the processor busy

# Iterations of the user's loops
FEWEST_ITERATIONS = 8  # for any fast path
GUESSED_ITERATIONS = 512
WORTH_A_FAST_PATH = 2**16  # additions or elements, over all iterations

# Times
WORTH_SHARING = 6_000  # among threads
WORTH_BALANCING = 200_000  # longer work is cut finer, in case one core is slow
WORTH_A_TEMPORARY = 32_000  # for an overlapping assignment, so that threads can share it
WEIGHT_BITS = 8  # a *weight* is an element's time, with so many binary places
_COST_PER_NANOSECOND = 32
_STRIDED_WEIGHT = 96  # of an access whose elements are not neighbours

# The numbers of private accumulators, each with the least time or size that it needs. They follow
# from sizes alone, so the number of threads changes no bit of a result.
BAND_ROWS = 48  # the fewest; a band's accumulators cost about as much as three of them
_BANDS = {2: WORTH_SHARING, 4: 100_000, 8: 400_000, 16: 1_600_000}
_HISTOGRAMS = {2: LARGE, 8: 2**17, 32: 2**22}


def weight(cost: int, itemsize: int, strided_accesses: int) -> int:
    arithmetic = (cost * itemsize << WEIGHT_BITS) // (8 * _COST_PER_NANOSECOND)
    return max(arithmetic, 1) + _STRIDED_WEIGHT * strided_accesses


def time_of(elements: Vec, weight: int) -> Vec:
    if elements.known is not None:
        return elements.like(elements.known * weight >> WEIGHT_BITS)
    return elements * weight >> WEIGHT_BITS


def _fewest_tasks() -> int:
    return min(1 << (max(thread_count(), 2) - 1).bit_length(), 32)


def most_tasks() -> int:
    return 8 * _fewest_tasks()


def task_count(elements: Vec, time: Vec, least_task: int, cuts_rows: bool) -> Vec:
    """A power of two. Even one thread takes several tasks, so that it releases the GIL. Narrow
    stripes of many rows would defeat the processor's prefetcher."""
    finest = _fewest_tasks() if cuts_rows else most_tasks()
    steps = (_fewest_tasks(), WORTH_SHARING), (finest, WORTH_BALANCING)
    return _greatest((n, (time >= least) & (elements >= least_task * n)) for n, least in steps)


def band_count(rows: Vec, time: Vec) -> Vec:
    return _greatest((n, (time >= least) & (rows >= n * BAND_ROWS)) for n, least in _BANDS.items())


def histogram_count(elements: Vec, size: Vec) -> Vec:
    """`size` is that of one histogram, in bytes."""
    return _greatest(
        (n, (elements >= least) & (size * n <= elements) & (size * n <= machine.L2_CACHE))
        for n, least in _HISTOGRAMS.items()
    )


def _greatest(choices: Iterable[tuple[int, Vec]]) -> Vec:
    """The last number whose condition holds, or else one."""
    chosen: Vec | int = 1
    for number, holds in choices:
        chosen = holds.select(holds.machine.constant(number, INT64, 1), chosen)
    assert isinstance(chosen, Vec)
    return chosen
