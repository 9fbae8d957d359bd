"""Measure a script as a whole process: plainly, under ``PIJIT=1``, and with a decorator added."""

import difflib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.launch import LOG_LINES_KEPT, ROOT

RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class RunError(Exception):
    """A run that failed, took too long, or printed something else than the plain one."""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    output: str


@dataclass(frozen=True)
class Unedited:
    """The fastest run of each kind."""

    plain: Run
    empty_cache: Run
    warm_cache: Run


@dataclass(frozen=True)
class Decorated:
    plain_seconds: float
    run_seconds: float  # without importing pijit and compiling
    compile_seconds: float
    breaks: list[str]


def run_python(arguments: Sequence[str], variables: Mapping[str, str], timeout: float) -> Run:
    inherited = {name: value for name, value in os.environ.items() if name != "PIJIT"}
    environment = {**inherited, **variables}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=ROOT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
        )
        watchdog = threading.Timer(timeout, process.kill)
        watchdog.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)  # `Popen.wait` would lose the usage
        finally:
            watchdog.cancel()
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            late = seconds >= timeout
            ending = f"no result after {timeout:g} s" if late else f"status {process.returncode}"
            raise RunError("\n".join([ending, *errors.read().splitlines()[-LOG_LINES_KEPT:]]))
        return Run(seconds, usage.ru_maxrss * RSS_UNIT, output.read())


def _require_same_output(plain: Run, other: Run, label: str) -> None:
    if plain.output != other.output:
        lines = difflib.unified_diff(
            plain.output.splitlines(), other.output.splitlines(), "plain", label, n=0, lineterm=""
        )
        raise RunError("\n".join(["the output differs", *list(lines)[:LOG_LINES_KEPT]]))


def measure_unedited(script: Path, repeats: int, timeout: float) -> Unedited:
    """The kinds of run take turns, so that a drift in the machine's speed reaches them all."""
    rounds = []
    for _ in range(repeats):
        runs = [run_python([str(script)], {}, timeout)]
        with tempfile.TemporaryDirectory(prefix="benchmark-") as cache:
            for label in ("empty cache", "warm cache"):
                command = ["-m", "pijit", "run", str(script)]
                runs.append(run_python(command, {"PIJIT_CACHE_DIR": cache}, timeout))
                _require_same_output(runs[0], runs[-1], label)
        rounds.append(runs)
    return Unedited(*(min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True)))


def measure_decorated(
    script: Path, functions: Sequence[str], repeats: int, timeout: float
) -> Decorated:
    rounds = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
            result = Path(scratch, "result.json")
            command = ["-m", "benchmarks.decorated", str(result), str(script)]
            plain = run_python(command, {}, timeout)
            plain_seconds = json.loads(result.read_text())["run_seconds"]
            variables = {"PIJIT_CACHE_DIR": scratch, "PIJIT_LOG": "breaks,timing"}
            variables["PIJIT_EXACT"] = os.environ.get("PIJIT_EXACT", "1")  # as for a whole program
            compiled = run_python([*command, *functions], variables, timeout)
            _require_same_output(plain, compiled, "decorated")
            rounds.append(Decorated(plain_seconds, **json.loads(result.read_text())))
    return Decorated(
        min(measured.plain_seconds for measured in rounds),
        min(measured.run_seconds for measured in rounds),
        min(measured.compile_seconds for measured in rounds),
        rounds[0].breaks,
    )
