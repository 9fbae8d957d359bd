"""A run's measurements as JSON. Everything that is shown can be worked out from them again."""

import contextlib
import importlib.metadata
import json
import os
import platform
from collections.abc import Iterable
from pathlib import Path

from benchmarks.kernel import Case
from benchmarks.limits import Limits
from benchmarks.measurement import Measurement
from benchmarks.summary import KernelSummary, summarise_kernel


class Results:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.machine = f"{_processor()}, {os.cpu_count()} CPUs"
        self.versions = {"python": platform.python_version()}
        self.limits: Limits | None = None
        # By the case's label, and then by runner.
        self.measurements: dict[str, dict[str, Measurement]] = {}
        # By kernel: the time on ten times the data, over the time on the data.
        self.scaling: dict[str, float] = {}

    @classmethod
    def read(cls, path: Path) -> "Results":
        document, results = json.loads(path.read_text()), cls(path)
        results.machine, results.versions = document["machine"], document["versions"]
        results.limits = document["limits"] and Limits(**document["limits"])
        results.scaling = document["scaling"]
        for label, runners in document["measurements"].items():
            results.measurements[label] = {r: Measurement(**m) for r, m in runners.items()}
        return results

    def save(self) -> None:
        """An interruption leaves the last whole file."""
        if self.path:
            document = {name: value for name, value in vars(self).items() if name != "path"}
            draft = self.path.with_name(f"{self.path.name}.part")
            draft.write_text(json.dumps(document, indent=1, default=vars) + "\n")
            draft.replace(self.path)

    def note_versions(self, packages: Iterable[str]) -> None:
        for package in ("numpy", *packages):
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                self.versions[package] = importlib.metadata.version(package)

    def of(self, case: Case) -> dict[str, Measurement]:
        return self.measurements.get(case.label, {})

    def add(self, case: Case, runner: str, measurement: Measurement) -> None:
        self.measurements.setdefault(case.label, {})[runner] = measurement

    def kernels(self, cases: Iterable[Case]) -> list[KernelSummary]:
        """Those of the cases that pijit has tried."""
        tried = (case for case in cases if "pijit" in self.of(case))
        return [summarise_kernel(case, self.of(case), self.limits) for case in tried]


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
