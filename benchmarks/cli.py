"""Check and time kernels under NumPy, pijit and the peers that are installed."""

import argparse
import contextlib
import importlib.util
import math
from pathlib import Path

from benchmarks import tables
from benchmarks.kernel import FIXED, LARGE, SIZES, SMALL, Case
from benchmarks.kernels import all_cases
from benchmarks.launch import Crew, byte_compile_pijit
from benchmarks.limits import measure_limits
from benchmarks.results import Results
from benchmarks.runners import RUNNERS, Runner


def main(argv: list[str] | None = None) -> int:
    """Returns 1 unless every run of pijit gave NumPy's answer."""
    options, cases = _parse(argv)
    if options.list:
        print("\n".join(f"{case.kernel.group:<21}{case.label}" for case in cases))
        return 0
    if any(runner.package == "pijit" for runner in options.runners):
        byte_compile_pijit()
    results: Results = options.results
    results.note_versions(runner.package for runner in options.runners)
    print(tables.LEGEND, flush=True)
    if any(case.work for case in cases):
        results.limits = measure_limits().or_better(results.limits)
        print(tables.limits_line(results.limits), end="\n\n")
    print(tables.MEASUREMENT_HEADER, flush=True)
    with contextlib.closing(Crew(options.seconds, options.timeout)) as crew:
        for case in cases:
            done = results.of(case) if options.resume else {}
            runners = [r for r in options.runners if r.accepts(case.kernel) and r.name not in done]
            label = case.label
            for runner, measurement in crew.measure(case, runners) if runners else ():
                print(tables.measurement_row(label, runner, measurement), flush=True)
                results.add(case, runner, measurement)
                results.save()
                label = ""
    kernels = results.kernels(cases)
    for rows in tables.all_tables(kernels):
        print(f"\n{tables.aligned(rows)}")
    ours = [name for name, runner in RUNNERS.items() if runner.package == "pijit"]
    tried = (results.of(case).get(name) for case in cases for name in ours)
    return int(any(measurement and measurement.status != "ok" for measurement in tried))


def _parse(argv: list[str] | None) -> tuple[argparse.Namespace, list[Case]]:
    known = all_cases()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("-k", action="append", metavar="WORD", help="kernels whose name has WORD (repeatable)")
    groups = sorted({case.kernel.group for case in known})
    add("--group", action="append", choices=groups, help="kernels of this group (repeatable)")
    add(
        "--size",
        action="append",
        choices=(*SIZES, FIXED),
        help="cases of this size (repeatable; default: all but tiny)",
    )
    add(
        "--runners",
        type=_runners,
        default=[runner for runner in RUNNERS.values() if _available(runner)],
        metavar="NAME,...",
        help=f"among {', '.join(RUNNERS)} (default: all that are installed)",
    )
    add("--seconds", type=_seconds, default=0.3, help="steady timing of each case (default: 0.3)")
    add("--timeout", type=_seconds, default=120.0, help="seconds for each case (default: 120)")
    add_json_option(parser)
    add("--resume", action="store_true", help="skip the measurements that FILE already has")
    add("--list", action="store_true", help="name the selected kernels and run nothing")
    options = parser.parse_args(argv)
    cases = [
        case
        for case in known
        if case.size in (options.size or (SMALL, LARGE, FIXED))
        and case.kernel.group in (options.group or groups)
        and any(word in case.kernel.name for word in options.k or [""])
        and any(runner.accepts(case.kernel) for runner in options.runners)
    ]
    if not cases:
        parser.error("no kernel fits these options; --list names them all")
    if options.resume and not options.results.path:
        parser.error("--resume needs --json")
    return options, cases


def _available(runner: Runner) -> bool:
    """A missing peer is left out, but a missing pijit is a failure to report."""
    return not runner.is_peer or importlib.util.find_spec(runner.package) is not None


def _runners(text: str) -> list[Runner]:
    names = dict.fromkeys(text.split(","))
    for name in names:
        if name not in RUNNERS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(RUNNERS)}")
        if not _available(RUNNERS[name]):
            raise argparse.ArgumentTypeError(f"{RUNNERS[name].package} is not installed")
    return [RUNNERS[name] for name in names]


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text)) < math.inf:
            return seconds
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")


def writable_file(text: str) -> Path:
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"cannot write a file at {text}")
    return path


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json",
        dest="results",
        type=_results_to_extend,
        default=Results(),
        metavar="FILE",
        help="add each result to FILE as it comes, in place of an earlier one of the same case",
    )


def saved_results(text: str) -> Results:
    try:
        return Results.read(Path(text))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise argparse.ArgumentTypeError(f"cannot read results from {text}: {error!r}") from None


def _results_to_extend(text: str) -> Results:
    new = Results(writable_file(text))
    results = saved_results(text) if Path(text).exists() else new
    if results.machine != new.machine:
        raise argparse.ArgumentTypeError(f"{text} was measured on {results.machine}")
    return results
