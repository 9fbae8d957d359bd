"""Start worker processes, hand them cases, and say what became of each."""

import compileall
import contextlib
import importlib.util
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.kernel import Case, Kernel
from benchmarks.measurement import Measurement
from benchmarks.reference import Reference
from benchmarks.runners import Runner

ROOT = Path(__file__).resolve().parent.parent
CACHE_VARIABLES = ("PIJIT_CACHE_DIR", "NUMBA_CACHE_DIR")
LOG_LINES_KEPT = 20


def byte_compile_pijit() -> None:
    """Give a checkout the .pyc files that pip gave the peers, so that first calls compare."""
    spec = importlib.util.find_spec("pijit")
    for location in (spec and spec.submodule_search_locations) or ():
        for folder, _, _ in os.walk(location, followlinks=True):
            compileall.compile_dir(folder, maxlevels=0, quiet=2)


class Worker:
    """One process of one runner, started with empty caches."""

    def __init__(self, runner: Runner) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="benchmark-")
        self._log = Path(self._scratch.name, "log")
        self._channel, far_end = multiprocessing.Pipe()
        command = ["-X", "faulthandler", "-m", "benchmarks.worker", runner.name]
        with far_end, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, *command, str(far_end.fileno())],
                cwd=ROOT,
                env=_environment(self._scratch.name),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                pass_fds=[far_end.fileno()],
                process_group=0,
            )

    def measure(
        self, case: Case, reference: Reference, seconds: float, timeout: float
    ) -> Measurement:
        try:
            self._channel.send((case.kernel.address, case.size, reference, seconds))
            if not self._channel.poll(timeout):
                return Measurement("timeout", f"no result after {timeout:g} s")
            measurement: Measurement = self._channel.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            ending = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
            lines = self._log.read_text(errors="replace").strip().splitlines()
            return Measurement("failed", "\n".join([ending, *lines[-LOG_LINES_KEPT:]]))
        return measurement

    def close(self) -> None:
        # The worker's whole group, or a compiler it started would disturb the next timing.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._channel.close()
        self._scratch.cleanup()


class Crew:
    """The workers, each kept for its runner's lifetime. Only one works at a time."""

    def __init__(self, seconds: float, timeout: float) -> None:
        self._seconds, self._timeout = seconds, timeout
        self._workers: dict[Runner, Worker] = {}
        self._kernel: Kernel | None = None

    def measure(self, case: Case, runners: Iterable[Runner]) -> Iterator[tuple[str, Measurement]]:
        """The runners follow each other closely, so that a drift in speed reaches them all."""
        if case.kernel is not self._kernel:
            self._dismiss(runner for runner in self._workers if runner.lifetime == "kernel")
            self._kernel = case.kernel
        with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
            reference = Reference(Path(folder))
            reference.compute(case)
            for runner in runners:
                if runner not in self._workers:
                    self._workers[runner] = Worker(runner)
                found = self._workers[runner].measure(case, reference, self._seconds, self._timeout)
                if runner.lifetime == "case" or found.status in ("failed", "timeout"):
                    self._dismiss([runner])
                yield runner.name, found

    def close(self) -> None:
        self._dismiss(self._workers)

    def _dismiss(self, runners: Iterable[Runner]) -> None:
        for runner in list(runners):
            self._workers.pop(runner).close()


def _environment(scratch: str) -> dict[str, str]:
    # PIJIT=1 would compile the NumPy baseline, and PIJIT_STRICT add the verifier to first calls.
    environment = {k: v for k, v in os.environ.items() if k not in ("PIJIT", "PIJIT_STRICT")}
    environment.update(dict.fromkeys(CACHE_VARIABLES, scratch))
    environment.update(JAX_PLATFORMS="cpu", JAX_ENABLE_COMPILATION_CACHE="false")
    # PyTorch keeps its own cache, but no pool of compilers beside the next runner's timing.
    environment.update(TORCHINDUCTOR_COMPILE_THREADS="1")
    return environment
