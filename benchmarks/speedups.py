"""Decorated and warm beside plain, in one process: what the workloads and the idioms share."""

import argparse
import importlib
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks import memory, tables, timing
from benchmarks.check import Outcome, first_difference
from benchmarks.kernel import Arguments, Function

# A loop takes some thousands of breaks to get its call-outs, and a callback a thousand calls.
WARMING_CALLS, WARMING_SECONDS = 4, 0.02
ROUNDS = 3
LEAST_SPEEDUP = 0.95


class Workload(NamedTuple):
    """It leaves its inputs as they are. `use` gives what is timed, from the function."""

    name: str
    function: Function
    make_inputs: Callable[[np.random.Generator], Arguments]
    use: Callable[[Function], Function] = lambda function: function


class Speedup(NamedTuple):
    plain_seconds: float
    decorated_seconds: float
    difference: str | None

    @property
    def ratio(self) -> float:
        return self.plain_seconds / self.decorated_seconds


def measure(workload: Workload, seconds: float) -> Speedup:
    """The two take turns, for about `seconds` each. The answer of the first call is checked, and
    that of one after the timing."""
    decorated = importlib.import_module("pijit").pijit(workload.function)
    plain, ours = workload.use(workload.function), workload.use(decorated)
    given, arguments = (workload.make_inputs(np.random.default_rng(0)) for _ in range(2))
    want = Outcome(plain(*given), ())
    difference = first_difference(want, Outcome(ours(*arguments), ()))
    calls, start = 1, time.perf_counter()
    while calls < WARMING_CALLS or time.perf_counter() - start < WARMING_SECONDS:
        ours(*arguments)
        calls += 1
    samples: dict[Function, list[float]] = {plain: [], ours: []}
    for _ in range(ROUNDS):
        for function, seen in samples.items():
            seen += timing.sample_times(function, arguments, None, seconds / ROUNDS)
    difference = difference or first_difference(want, Outcome(ours(*arguments), ()))
    plain_seconds, decorated_seconds = map(timing.lower_quartile, samples.values())
    return Speedup(plain_seconds, decorated_seconds, difference)


def run(workloads: Sequence[Workload], seconds: float, argv: list[str] | None) -> int:
    """Prints a row for each. Returns 1 if an answer differs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", action="append", metavar="WORD", help="those whose name has WORD")
    words = parser.parse_args(argv).k or [""]
    if not (chosen := [w for w in workloads if any(word in w.name for word in words)]):
        parser.error("no name has any of these words")
    memory.settle_allocator()
    row = f"{{:<{max(len(workload.name) for workload in chosen)}}}{{:>10}}{{:>10}}{{:>9}}"
    print(row.format("", "plain", "pijit", "speedup"))
    right = {}
    for workload in chosen:
        found = measure(workload, seconds)
        if found.difference:
            print(f"{workload.name}  WRONG  {found.difference}", flush=True)
            continue
        right[workload.name] = found.ratio
        durations = map(tables.duration, (found.plain_seconds, found.decorated_seconds))
        print(row.format(workload.name, *durations, tables.times(found.ratio)), flush=True)
    losses = sorted((name for name in right if right[name] < LEAST_SPEEDUP), key=right.__getitem__)
    mean = statistics.geometric_mean(right.values()) if right else None
    print(f"\n{len(right)} of {len(chosen)} right, geomean {tables.times(mean)}")
    print(f"{len(losses)} below {LEAST_SPEEDUP}x")
    for name in losses:
        print(f"  {tables.times(right[name])}  {name}")
    return int(len(right) < len(chosen))
