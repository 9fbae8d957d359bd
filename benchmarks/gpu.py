"""pijit, CuPy, JAX and torch.compile on arrays that stay on a GPU: `python -m benchmarks.gpu`.

Several processes compile side by side, and check each answer against NumPy's. When all are done,
they take turns to time their cases.
"""

import argparse
import functools
import importlib
import multiprocessing
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from benchmarks import tables, timing
from benchmarks.check import Outcome, first_difference
from benchmarks.gpu_runners import GPU_RUNNERS, GpuRunner
from benchmarks.kernel import FIXED, LARGE, SMALL, TINY, Arguments, Case, Function
from benchmarks.kernels import all_cases, stencils
from benchmarks.reference import copies

GROUPS = ("elementwise", "reductions", "stencils", "overhead")
CALLS = 20  # between two waits for the device
COPY_BYTES = 1 << 30
LAUNCHES = 10_000
Times = dict[str, float]  # seconds for each call, by runner; none if it failed or was wrong


def seconds_per_call(
    call: Callable[[], Any], finish: Callable[[Any], Any], seconds: float
) -> float:
    def batch() -> None:
        for _ in range(CALLS - 1):
            call()
        finish(call())

    return timing.lower_quartile(timing.sample_times(batch, (), lambda: None, seconds)) / CALLS


def checked(case: Case, runner: GpuRunner, inputs: Arguments, want: Outcome) -> Function | None:
    try:
        function, arguments = runner.compile(case.kernel), runner.place(case.kernel, inputs)
        result = runner.finish(case.kernel, function(*arguments))
        problem = first_difference(want, Outcome(runner.fetch(result), runner.fetch(arguments)))
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
    if problem:
        print(f"{case.label}, {runner.name}: {problem[:300]}", flush=True)
    return None if problem else function


def prepare(case: Case, runners: Sequence[str]) -> tuple[Arguments, dict[str, Function]]:
    arguments = copies(inputs := case.inputs())
    want = Outcome(case.kernel.function(*arguments), arguments)
    functions = {name: checked(case, GPU_RUNNERS[name], inputs, want) for name in runners}
    importlib.import_module("cupy").get_default_memory_pool().free_all_blocks()
    return inputs, {name: function for name, function in functions.items() if function}


def time_case(
    case: Case, inputs: Arguments, functions: dict[str, Function], seconds: float
) -> Times:
    times = {}
    for name, function in functions.items():
        runner = GPU_RUNNERS[name]
        call = functools.partial(function, *runner.place(case.kernel, inputs))
        times[name] = seconds_per_call(call, functools.partial(runner.finish, case.kernel), seconds)
    importlib.import_module("cupy").get_default_memory_pool().free_all_blocks()
    return times


def work(labels: list[str], options: argparse.Namespace, ready: Any, turn: Any) -> dict[str, Times]:
    cases = [case for case in all_cases() if case.label in labels]
    try:
        prepared = [prepare(case, options.runners) for case in cases]
    finally:
        ready.wait()
    with turn:
        pairs = zip(cases, prepared, strict=True)
        return {case.label: time_case(case, *made, options.seconds) for case, made in pairs}


def copy_bandwidth(seconds: float) -> float:
    """Bytes read and written in a second."""
    cupy = importlib.import_module("cupy")
    source = cupy.arange(COPY_BYTES // 8)
    copy = functools.partial(cupy.copyto, cupy.empty_like(source), source)
    wait = cupy.cuda.runtime.deviceSynchronize
    return 2 * COPY_BYTES / seconds_per_call(copy, lambda _: wait(), seconds)


def launch_times(seconds: float) -> Iterator[list[str]]:
    """Of time loops on so few elements that launching is all that they do."""

    def in_place(u: Any) -> None:
        stencils.jacobi_1d.function(u[0], u[1], LAUNCHES // 2)

    def into_new_arrays(u: Any) -> Any:
        for _ in range(LAUNCHES):
            u = 0.5 * u + 1.0
        return u

    cupy, pijit = importlib.import_module("cupy"), importlib.import_module("pijit").pijit

    def seconds_per_launch(loop: Function, library: Any) -> float:
        compiled, u = pijit(loop, device="cuda", fullgraph=True), library.ones((2, 1000))
        compiled(u)
        wait = cupy.cuda.runtime.deviceSynchronize
        samples = timing.sample_times(lambda: (compiled(u), wait()), (), lambda: None, seconds)
        return timing.lower_quartile(samples) / LAUNCHES

    yield ["a launch in a loop", "CuPy arguments", "NumPy arguments"]
    for loop in (in_place, into_new_arrays):
        times = [tables.duration(seconds_per_launch(loop, library)) for library in (cupy, np)]
        yield [loop.__name__.replace("_", " "), *times]


def rows(
    cases: list[Case], times: dict[str, Times], peers: list[str], bandwidth: float
) -> Iterator[list[str]]:
    """Each peer's time is given as a multiple of pijit's."""
    yield [cases[0].suite, "pijit", "of bandwidth", *peers]
    ratios: dict[str, list[float]] = {peer: [] for peer in peers}
    for case in cases:
        found = times[case.label]
        own = found.get("pijit")
        share = case.work.bytes / own / bandwidth if case.work and own else None
        slower = {peer: found[peer] / own for peer in peers if own and peer in found}
        for peer, ratio in slower.items():
            ratios[peer].append(ratio)
        cells = [tables.times(slower.get(peer)) for peer in peers]
        yield [case.kernel.name, tables.duration(own), tables.share(share), *cells]
    means = [statistics.geometric_mean(each) if each else None for each in ratios.values()]
    yield ["geometric mean", "", "", *map(tables.times, means)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("kernels", nargs="*", help=f"kernels or groups (default: {GROUPS})")
    parser.add_argument("--runners", nargs="+", choices=GPU_RUNNERS, default=list(GPU_RUNNERS))
    parser.add_argument("--seconds", type=float, default=0.05, help="for each timing")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes that compile")
    options = parser.parse_args()
    chosen = set(options.kernels or GROUPS)
    cases = [c for c in all_cases() if c.size != TINY and chosen & {c.kernel.name, c.kernel.group}]
    if not cases:
        parser.error(f"no kernel or group is called {' or '.join(chosen)}")
    jobs = min(options.jobs, len(cases))
    shares = [[case.label for case in cases[first::jobs]] for first in range(jobs)]

    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", TORCHINDUCTOR_COMPILE_THREADS="1")
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(jobs, context) as pool:
        shared = options, manager.Barrier(jobs), manager.Lock()
        futures = [pool.submit(work, labels, *shared) for labels in shares]
        times = {label: found for future in futures for label, found in future.result().items()}

    bandwidth = copy_bandwidth(options.seconds)
    name = importlib.import_module("cupy").cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{name}, which copies {bandwidth / 1e12:.2f} TB/s\n")
    peers = [runner for runner in options.runners if runner != "pijit"]
    for size in (SMALL, LARGE, FIXED):
        if sized := [case for case in cases if case.size == size]:
            print(tables.markdown(list(rows(sized, times, peers, bandwidth))), end="\n\n")
    print(tables.markdown(list(launch_times(options.seconds))))


if __name__ == "__main__":
    main()
