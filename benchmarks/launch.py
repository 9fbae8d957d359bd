"""Start a worker process with empty caches, and say what became of it."""

import compileall
import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.kernel import Case
from benchmarks.measurement import Measurement
from benchmarks.runners import Runner

ROOT = Path(__file__).resolve().parent.parent
CACHE_VARIABLES = ("PIJIT_CACHE_DIR", "NUMBA_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR")
LOG_LINES_KEPT = 20


def byte_compile_pijit() -> None:
    """Give a checkout the .pyc files that pip gave the peers, so that first calls compare."""
    spec = importlib.util.find_spec("pijit")
    for location in (spec and spec.submodule_search_locations) or ():
        for folder, _, _ in os.walk(location, followlinks=True):
            compileall.compile_dir(folder, maxlevels=0, quiet=2)


def launch(case: Case, runner: Runner, seconds: float, timeout: float) -> Measurement:
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        output, log = Path(scratch, "measurement.json"), Path(scratch, "log")
        arguments = [case.kernel.address, case.size, runner.name, str(seconds), str(output)]
        try:
            status = _run_worker(arguments, _environment(scratch), log, timeout)
        except subprocess.TimeoutExpired:
            return Measurement("timeout", f"no result after {timeout:g} s")
        if status == 0 and output.exists():
            return Measurement(**json.loads(output.read_text()))
        ending = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
        lines = log.read_text(errors="replace").strip().splitlines()
        return Measurement("failed", "\n".join([ending, *lines[-LOG_LINES_KEPT:]]))


def _environment(scratch: str) -> dict[str, str]:
    # Strict, so that a bug in pijit is a failure and not a slow row.
    environment = {"PIJIT_STRICT": "1", **os.environ}
    # PIJIT=1 would compile the NumPy baseline, and PIJIT=0 nothing at all.
    environment.pop("PIJIT", None)
    environment.update(dict.fromkeys(CACHE_VARIABLES, scratch))
    environment.update(JAX_PLATFORMS="cpu", JAX_ENABLE_COMPILATION_CACHE="false")
    return environment


def _run_worker(
    arguments: list[str], environment: dict[str, str], log: Path, timeout: float
) -> int:
    with log.open("wb") as stream:
        worker = subprocess.Popen(
            [sys.executable, "-X", "faulthandler", "-m", "benchmarks.worker", *arguments],
            cwd=ROOT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stream,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
    try:
        return worker.wait(timeout)
    finally:
        # The worker's whole group, or a compiler it started would disturb the next timing.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()
