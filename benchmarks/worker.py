"""A process that measures cases under one runner, as the harness asks for them."""

import pkgutil
import statistics
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

from benchmarks import memory, timing
from benchmarks.check import Outcome, first_difference
from benchmarks.kernel import Case
from benchmarks.measurement import Measurement
from benchmarks.reference import Reference
from benchmarks.runners import RUNNERS, Runner, UnsupportedKernelError


def measure(
    case: Case, reference: Reference, runner: Runner, seconds: float, *, cold: bool
) -> Measurement:
    """A first call and a peak mean something only if the process is new, or ``cold``."""
    arguments = reference.inputs()
    memory.reset_peak()
    start = time.perf_counter()
    try:
        function = runner.compile(case.kernel)
    except UnsupportedKernelError as error:
        return Measurement("unsupported", str(error))
    loading = time.perf_counter() - start
    arguments = runner.place(case.kernel, arguments)
    start = time.perf_counter()
    result = function(*arguments)
    first_call_seconds = loading + time.perf_counter() - start
    # Read now, before NumPy's answer enters this process.
    peak_bytes = memory.peak_bytes()
    want, overwritten = reference.answer()

    def difference(result: Any) -> str | None:
        got = Outcome(runner.fetch(result), tuple(map(runner.fetch, arguments)))
        return first_difference(want, got, runner.is_exact)

    def restore() -> None:
        for index, values in overwritten.items():
            runner.overwrite(arguments[index], values)

    if found := difference(result):
        return Measurement("wrong", f"first call: {found}")
    del result
    samples = timing.sample_times(function, arguments, restore if overwritten else None, seconds)
    extra_bytes = None
    if not runner.is_peer:
        restore()
        result, extra_bytes = memory.call_with_extra_bytes(function, arguments)
        if found := difference(result):
            return Measurement("wrong", f"steady call: {found}")
        restore()
    return Measurement(
        "ok",
        first_call_seconds=first_call_seconds if cold else None,
        steady_seconds=timing.lower_quartile(samples),
        fastest_seconds=min(samples),
        median_seconds=statistics.median(samples),
        samples=len(samples),
        peak_bytes=peak_bytes if cold else None,
        extra_bytes=extra_bytes,
        **runner.diagnose(function, arguments),
    )


def serve(runner: Runner, harness: Connection) -> None:
    memory.settle_allocator()
    cold = runner.lifetime != "run"
    while True:
        address, size, reference, seconds = harness.recv()
        case = Case(pkgutil.resolve_name(address), size)
        harness.send(measure(case, reference, runner, seconds, cold=cold))
        cold = False


if __name__ == "__main__":
    serve(RUNNERS[sys.argv[1]], Connection(int(sys.argv[2])))
