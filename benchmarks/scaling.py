"""How much longer pijit takes on ten times the data, once neither size fits in a cache.

The kernels are those whose work grows as their data do, and is mostly the moving of it.
"""

import argparse
import bisect
import statistics

import numpy as np

import pijit
from benchmarks import tables, timing
from benchmarks.cli import add_json_option
from benchmarks.kernel import LARGE, SMALL, Arguments, Case, Kernel
from benchmarks.kernels import all_kernels

GROWTH = 10
MOST_FLOPS_PER_BYTE = 1.0
SECONDS = 0.15


def streams(kernel: Kernel) -> bool:
    # A table's rows are as many as they are long, so its work is quadratic though it has no flops.
    if not kernel.count_work or kernel.group == "dynamic_programming":
        return False
    work = kernel.count_work(kernel.extents[LARGE])
    return work.flops <= MOST_FLOPS_PER_BYTE * work.bytes


def extent_for(kernel: Kernel, input_bytes: float) -> int:
    """The least extent whose inputs have about this size."""
    count = kernel.count_work
    assert count is not None
    moved_per_input = count(kernel.extents[SMALL]).bytes / _bytes(Case(kernel, SMALL).inputs())
    wanted = input_bytes * moved_per_input
    return bisect.bisect_left(range(1 << 40), wanted, key=lambda n: count(n).bytes)


def seconds_per_byte(kernel: Kernel, input_bytes: float) -> float:
    arguments = kernel.make_inputs(np.random.default_rng(0), extent_for(kernel, input_bytes))
    pijit.reset()  # Or the second size would be symbolic, and the first not.
    function = pijit.pijit(kernel.function)
    function(*arguments)
    return min(timing.sample_times(function, arguments, None, SECONDS)) / _bytes(arguments)


def _bytes(arguments: Arguments) -> int:
    return sum(a.nbytes for a in arguments if isinstance(a, np.ndarray))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    add = parser.add_argument
    add("-k", action="append", metavar="WORD", help="kernels whose name has WORD (repeatable)")
    add("--megabytes", type=float, default=128, help="the smaller inputs' size (default: 128)")
    add_json_option(parser)
    options = parser.parse_args(argv)
    words = options.k or [""]
    kernels = [k for k in all_kernels() if streams(k) and any(word in k.name for word in words)]
    if not kernels:
        parser.error("no memory-bound kernel fits these words")
    if not 0.01 <= options.megabytes <= 1e5:
        parser.error("--megabytes must be between 0.01 and 100000")
    size, ratios = options.megabytes * 1e6, []
    print(f"time on {GROWTH * options.megabytes:g} MB over time on {options.megabytes:g} MB")
    for kernel in kernels:
        before, after = (seconds_per_byte(kernel, factor * size) for factor in (1, GROWTH))
        ratios.append(GROWTH * after / before)
        options.results.scaling[kernel.name] = ratios[-1]
        options.results.save()
        print(f"{kernel.name:<32}{tables.times(ratios[-1]):>8}", flush=True)
    median, worst = tables.times(statistics.median(ratios)), tables.times(max(ratios))
    print(f"median of {len(ratios)}: {median}; worst: {worst}")


if __name__ == "__main__":
    main()
