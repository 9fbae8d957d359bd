"""Measure one kernel under one runner, in a process that has done nothing else."""

import dataclasses
import json
import pkgutil
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import memory, timing
from benchmarks.check import Outcome, first_difference
from benchmarks.kernel import Arguments, Case, Function
from benchmarks.measurement import Measurement
from benchmarks.runners import RUNNERS, Runner, UnsupportedKernelError


def measure(case: Case, runner: Runner, seconds: float) -> Measurement:
    try:
        function, arguments, result, first_call_seconds = _first_call(case, runner)
    except UnsupportedKernelError as error:
        return Measurement("unsupported", str(error))
    # Read now, before the reference and its temporaries enter this process.
    peak_bytes = memory.peak_bytes()
    want, overwritten = _reference(case)

    def difference(result: Any) -> str | None:
        got = Outcome(runner.fetch(result), tuple(map(runner.fetch, arguments)))
        return first_difference(want, got)

    def restore() -> None:
        for index, values in overwritten.items():
            runner.overwrite(arguments[index], values)

    if found := difference(result):
        return Measurement("wrong", f"first call: {found}")
    del result
    samples = timing.sample_times(function, arguments, restore if overwritten else None, seconds)
    restore()
    result, extra_bytes = memory.call_with_extra_bytes(function, arguments)
    if found := difference(result):
        return Measurement("wrong", f"steady call: {found}")
    restore()
    return Measurement(
        "ok",
        first_call_seconds=first_call_seconds,
        steady_seconds=timing.lower_quartile(samples),
        fastest_seconds=min(samples),
        median_seconds=statistics.median(samples),
        samples=len(samples),
        peak_bytes=peak_bytes,
        extra_bytes=extra_bytes,
        **runner.diagnose(function, arguments),
    )


def _first_call(case: Case, runner: Runner) -> tuple[Function, Arguments, Any, float]:
    """The compiled function, its arguments, its result, and the time from import to result."""
    arguments = case.inputs()
    memory.reset_peak()
    start = time.perf_counter()
    function = runner.compile(case.kernel)
    loading = time.perf_counter() - start
    arguments = runner.place(case.kernel, arguments)
    start = time.perf_counter()
    result = function(*arguments)
    return function, arguments, result, loading + time.perf_counter() - start


def _reference(case: Case) -> tuple[Outcome, dict[int, Any]]:
    """NumPy's outcome, and the original values of the arguments it changed, by position."""
    arguments = case.inputs()
    want = Outcome(case.kernel.function(*arguments), arguments)
    overwritten = {
        index: before
        for index, before in enumerate(case.inputs())
        if isinstance(before, np.ndarray) and not np.array_equal(before, arguments[index])
    }
    return want, overwritten


def main(kernel_address: str, size: str, runner_name: str, seconds: str, output: str) -> None:
    memory.settle_allocator()
    case = Case(pkgutil.resolve_name(kernel_address), size)
    measurement = measure(case, RUNNERS[runner_name], float(seconds))
    Path(output).write_text(json.dumps(dataclasses.asdict(measurement)))


if __name__ == "__main__":
    main(*sys.argv[1:])
