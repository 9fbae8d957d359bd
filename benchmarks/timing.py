"""The steady time of a call, on a machine whose speed drifts."""

import time
import timeit
from collections.abc import Callable

from benchmarks.kernel import Arguments, Function

# A slow call is sampled this often, unless that would take several times the seconds asked for.
ENOUGH_SAMPLES, PATIENCE = 5, 2.5
BATCH_SECONDS = 1e-3
CALLS_PER_PASS = 16


def sample_times(
    function: Function, arguments: Arguments, restore: Callable[[], None] | None, seconds: float
) -> list[float]:
    """Seconds per call, sampled for about ``seconds``.

    ``restore`` runs untimed before every call. Without it, short calls are timed in batches.
    """
    start = time.perf_counter()
    timer, passes, calls = _timer(function, arguments, 1), 1, 1
    samples: list[float] = []
    if restore is None and (once := timer.timeit(1)) >= BATCH_SECONDS / CALLS_PER_PASS:
        samples.append(once)
    elif restore is None:
        timer = _timer(function, arguments, CALLS_PER_PASS)
        while timer.timeit(passes) < BATCH_SECONDS:
            passes *= 2
        calls = passes * CALLS_PER_PASS

    def wants_more() -> bool:
        allowed = seconds * (PATIENCE if len(samples) < ENOUGH_SAMPLES else 1)
        return not samples or time.perf_counter() - start < allowed

    while wants_more():
        if restore is not None:
            restore()
        samples.append(timer.timeit(passes) / calls)
    return samples


def lower_quartile(samples: list[float]) -> float:
    """Interference only adds time, yet the minimum would reward one lucky call."""
    return sorted(samples)[len(samples) // 4]


def _timer(function: Function, arguments: Arguments, calls_per_pass: int) -> timeit.Timer:
    """Times calls written out with local names: no closure, unpacking or loop between them."""
    names = "".join(f"a{index}, " for index in range(len(arguments)))
    return timeit.Timer(
        stmt="; ".join([f"f({names})"] * calls_per_pass),
        setup=f"f, {names} = operands",
        globals={"operands": (function, *arguments)},
    )
