"""Check and time kernels under NumPy, pijit and the peers that are installed."""

import argparse
import contextlib
import dataclasses
import importlib.metadata
import importlib.util
import json
import math
import os
import platform
from pathlib import Path
from typing import Any

from benchmarks import chart, tables
from benchmarks.kernel import FIXED, LARGE, SIZES, SMALL, Case
from benchmarks.kernels import all_kernels
from benchmarks.launch import byte_compile_pijit, launch
from benchmarks.limits import Limits, measure_limits
from benchmarks.measurement import Measurement
from benchmarks.runners import PEERS, RUNNERS, Runner
from benchmarks.summary import KernelSummary, summarise_kernel, summarise_suites


def main(argv: list[str] | None = None) -> int:
    """Returns 1 unless every run of pijit gave NumPy's answer."""
    options, cases = _parse(argv)
    if options.list:
        print("\n".join(f"{case.kernel.group:<21}{case.label}" for case in cases))
        return 0
    with_pijit = RUNNERS["pijit"] in options.runners
    if with_pijit:
        byte_compile_pijit()
    print(tables.LEGEND, flush=True)
    limits = measure_limits() if any(case.work for case in cases) else None
    if limits:
        print(tables.limits_line(limits), end="\n\n")
    print(tables.MEASUREMENT_HEADER, flush=True)
    results = [_run(case, limits, options) for case in cases]
    suites = summarise_suites(results)
    if with_pijit:
        print(f"\n{tables.kernel_table(results)}\n\n{tables.suite_table(suites)}")
    if options.json:
        document = {
            "machine": _machine(options.runners),
            "limits": limits and dataclasses.asdict(limits),
            "kernels": [dataclasses.asdict(result) for result in results],
            "suites": [dataclasses.asdict(suite) for suite in suites],
        }
        options.json.write_text(json.dumps(document, indent=2) + "\n")
    if options.chart:
        options.chart.write_text(chart.draw(results, f"{_processor()}, {os.cpu_count()} CPUs"))
    return int(with_pijit and any(suite.measured < suite.kernels for suite in suites))


def _run(case: Case, limits: Limits | None, options: argparse.Namespace) -> KernelSummary:
    measured: dict[str, Measurement] = {}
    for runner in options.runners:
        if runner.accepts(case.kernel):
            measurement = launch(case, runner, options.seconds, options.timeout)
            label = "" if measured else case.label
            print(tables.measurement_row(label, runner.name, measurement), flush=True)
            measured[runner.name] = measurement
    return summarise_kernel(case, measured, limits)


def _parse(argv: list[str] | None) -> tuple[argparse.Namespace, list[Case]]:
    known = all_kernels()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("-k", action="append", metavar="WORD", help="kernels whose name has WORD (repeatable)")
    groups = sorted({kernel.group for kernel in known})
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
    add("--seconds", type=_seconds, default=0.5, help="steady timing per process (default: 0.5)")
    add("--timeout", type=_seconds, default=180.0, help="seconds per process (default: 180)")
    add("--json", type=_file, metavar="FILE", help="also write the results to FILE")
    add("--chart", type=_file, metavar="FILE", help="also draw the array kernels in FILE, as SVG")
    add("--list", action="store_true", help="name the selected kernels and run nothing")
    options = parser.parse_args(argv)
    cases = [
        Case(kernel, size)
        for size in dict.fromkeys(options.size or (SMALL, LARGE, FIXED))
        for kernel in known
        if size in kernel.extents
        and kernel.group in (options.group or groups)
        and any(word in kernel.name for word in options.k or [""])
        and any(runner.accepts(kernel) for runner in options.runners)
    ]
    if not cases:
        parser.error("no kernel fits these options; --list names them all")
    if options.chart and not {RUNNERS["numpy"], RUNNERS["pijit"]} <= set(options.runners):
        parser.error("--chart needs the runners numpy and pijit")
    if options.chart and all(case.size == FIXED for case in cases):
        parser.error("--chart needs an array kernel")
    return options, cases


def _available(runner: Runner) -> bool:
    """A missing peer is left out, but a missing pijit is a failure to report."""
    return runner.name not in PEERS or importlib.util.find_spec(runner.package) is not None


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


def _file(text: str) -> Path:
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"cannot write a file at {text}")
    return path


def _machine(runners: list[Runner]) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in ("numpy", *(runner.package for runner in runners)):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return {
        "platform": platform.platform(),
        "processor": _processor(),
        "cpus": os.cpu_count(),
        "versions": versions,
    }


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
