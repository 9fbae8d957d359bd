"""Time ordinary scripts as whole processes, and check that their output stays the same."""

import argparse
import statistics
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from benchmarks.launch import byte_compile_pijit
from benchmarks.processes import RunError, measure_decorated, measure_unedited

FOLDER = Path(__file__).with_name("programs")
# Each program's outermost hot functions, which --decorated decorates.
HOT_FUNCTIONS = {
    "boosted_trees": ["_grow"],
    "call_centre": ["run"],
    "catchment_calibration": ["hbv"],
    "cliff_learning": ["run_episode"],
    "conjugate_gradient": ["main"],
    "dam_break": ["advance"],
    "delivery_route": ["anneal", "two_opt"],
    "dose_response": ["metropolis"],
    "ecg_monitor": ["worker"],
    "echo_canceller": ["run"],
    "epidemic_scenarios": ["rk4"],
    "gaussian_mixture": ["fit"],
    "image_pipeline": ["capture", "process"],
    "ising_metropolis": ["measure"],
    "kalman_tracking": ["run_filter"],
    "lattice_boltzmann": ["moments", "equilibrium"],
    "mlp_adam": ["main"],
    "option_pricing": ["heston_step"],
    "ray_tracer": ["render"],
    "read_alignment": ["smith_waterman", "viterbi"],
    "robot_arm": ["follow"],
    "spiking_network": ["dv_dt"],
    "star_cluster": ["main"],
    "text_search": ["add", "search"],
    "truss_sizing": ["optimise"],
    "vortex_wake": ["simulate"],
}
WITHOUT_ARRAYS = {"text_search"}  # it shows the cost of pijit, and is left out of the means
ROW = "{:<22}{:>9}{:>13}{:>13}{:>14}"


def _unedited(script: Path, options: argparse.Namespace) -> tuple[list[float], str]:
    measured = measure_unedited(script, options.repeats, options.timeout)
    plain, runs = measured.plain, (measured.empty_cache, measured.warm_cache)
    speedups = [plain.seconds / run.seconds for run in runs]
    extra = (max(run.peak_bytes for run in runs) - plain.peak_bytes) / 1e6
    cells = f"{plain.seconds:.2f} s", *_times(speedups), f"{extra:+.0f} MB"
    return speedups, ROW.format(script.stem, *cells)


def _decorated(script: Path, options: argparse.Namespace) -> tuple[list[float], str]:
    functions = HOT_FUNCTIONS[script.stem]
    measured = measure_decorated(script, functions, options.repeats, options.timeout)
    plain, running, compiling = (
        measured.plain_seconds,
        measured.run_seconds,
        measured.compile_seconds,
    )
    speedups = [plain / (running + compiling), plain / running]
    row = ROW.format(script.stem, f"{plain:.2f} s", *_times(speedups), f"{compiling:.2f} s")
    return speedups, "\n    break at ".join([row, *measured.breaks])


def _times(speedups: Sequence[float]) -> list[str]:
    return [f"{speedup:.2f}x" for speedup in speedups]


def main(argv: list[str] | None = None) -> int:
    """Returns 1 unless every program printed what it prints plainly."""
    options, scripts = _parse(argv)
    byte_compile_pijit()
    if options.decorated:
        measure, titles = _decorated, ("in all", "compiled", "compile time")
    else:
        measure, titles = _unedited, ("empty cache", "warm cache", "peak memory")
    print(ROW.format("program", "plain", *titles), flush=True)
    table, failed = [], False
    for script in scripts:
        try:
            speedups, row = measure(script, options)
        except RunError as error:
            failed, row = True, f"{script.stem:<22}FAILED\n{textwrap.indent(str(error), '    ')}"
        else:
            table += [speedups] * (script.stem not in WITHOUT_ARRAYS)
        print(row, flush=True)
    for label, combine in (("geomean", statistics.geometric_mean), ("worst", min)) if table else ():
        columns = [combine(column) for column in zip(*table, strict=True)]
        print(ROW.format(f"{label} of {len(table)}", "", *_times(columns), "").rstrip())
    return int(failed)


def _parse(argv: list[str] | None) -> tuple[argparse.Namespace, list[Path]]:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.whole_programs", description=__doc__
    )
    add = parser.add_argument
    add("-k", action="append", metavar="WORD", help="programs whose name has WORD (repeatable)")
    add("--decorated", action="store_true", help="put @pijit on the hot functions, not PIJIT=1")
    add("--repeats", type=int, default=3, help="take the fastest of this many runs (default: 3)")
    add("--timeout", type=float, default=120.0, help="seconds per process (default: 120)")
    options = parser.parse_args(argv)
    if options.repeats < 1 or not options.timeout > 0:
        parser.error("--repeats and --timeout must be positive")
    names = [name for name in HOT_FUNCTIONS if any(word in name for word in options.k or [""])]
    if not names:
        parser.error(f"no program fits: they are {', '.join(HOT_FUNCTIONS)}")
    return options, [FOLDER / f"{name}.py" for name in names]


if __name__ == "__main__":
    sys.exit(main())
