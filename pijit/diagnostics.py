"""Logs, dumps and counts of each compilation."""

from __future__ import annotations

from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from .backend import clock
from .backend.outline import HostOp, Kernel, Outline
from .capture.breaks import Break
from .counters import COUNTS
from .logs import log
from .options import Environment

if TYPE_CHECKING:
    from .backend.ir.graph import Graph
    from .capture.graphs import Capture
    from .dumps import Dump
    from .guards.checks import Guard
    from .hook.versions import Compilation


class Timing(NamedTuple):
    stage: str
    seconds: float

    def __str__(self) -> str:
        return f"{self.stage:14}{1000 * self.seconds:8.2f} ms"


class Entry:
    """The story of one compilation."""

    def __init__(self, code: CodeType, filename: str, line: int, failed_guard: str | None) -> None:
        self.name, self.title = code.co_qualname, f"{code.co_qualname} at {filename}:{line}"
        self.environment, self.failed_guard = Environment.read(), failed_guard
        self.verifies = self.environment.strict
        self.graph: Graph | None = None
        self.breaks: list[Break] = []
        self._guards: list[Guard] = []
        self.kernels: list[Kernel] = []
        self.host_ops: list[HostOp] = []
        self._outline: Outline | None = None
        self._counter: str | None = None  # that its kernels count towards, if it has machine code
        self._times: list[Timing] = []
        self._dump: Dump | None = None
        self._start = clock.monotonic()

    @property
    def seconds(self) -> float:
        """The sum of the stages so far."""
        return sum(timing.seconds for timing in self._times)

    @property
    def guards(self) -> list[str]:
        return list(map(str, self._guards))

    @property
    def has_program(self) -> bool:
        return self._outline is not None

    @property
    def shows_stages(self) -> bool:
        return bool(self.environment.dump_folder) or "code" in self.environment.topics

    def _log(self, topic: str, *lines: object) -> None:
        if topic in self.environment.topics and lines:
            log(topic, "%s:" + "\n  %s" * len(lines), self.title, *lines)

    def captured(self, capture: Capture) -> None:
        COUNTS["captures"] += 1
        if folder := self.environment.dump_folder:
            from .dumps import Dump

            self._dump = Dump(folder, self.name)
        self.graph = capture.graph
        self._describe(capture.breaks(), capture.guards)
        self.observe("capture", capture.graph, clock.monotonic() - self._start)

    def loaded(self, compilation: Compilation) -> None:
        """Another process has done the capture."""
        self.host_ops = compilation.host_ops
        self._describe(compilation.breaks, compilation.premises.guards)

    def summary(self) -> tuple[list[tuple[str, float]], str | None]:
        """For `take_over` in another process."""
        return [(stage, seconds) for stage, seconds in self._times], self._counter

    def take_over(self, times: list[tuple[str, float]], counter: str | None) -> None:
        """The version that is about to be loaded is the helper's work, and counts as compiled."""
        COUNTS["captures"] += 1
        self._times[:0], self._counter = [Timing(*each) for each in times], counter

    def _describe(self, breaks: list[Break], guards: list[Guard]) -> None:
        self.breaks, self._guards = breaks, guards
        if guard := self.failed_guard:
            self._log("recompiles", f"compiled again, as it no longer holds that {guard}")
        self._log("breaks", *breaks)
        self._log("guards", *guards)

    def observe(self, stage: str, output: Any, seconds: float) -> None:
        self._times.append(Timing(stage, seconds))
        if stage in ("machine-code", "recall") and not self._counter:
            self._counter = "cache_hits" if output.was_cached else "kernels_compiled"
        elif isinstance(output, str):
            self._log("code", output)
        if self._dump:
            self._dump.stage(stage, output)

    def compiled(self, outline: Outline) -> None:
        self._outline, self.host_ops = outline, outline.host_ops
        if self._counter:
            self.kernels = outline.kernels
            COUNTS[self._counter] += len(self.kernels)

    def finished(self) -> None:
        self._log("partition", *self.kernels, *self.host_ops)
        # The total also holds imports, checks and, in the background, the wait for a turn.
        times = [*self._times, Timing("total", clock.monotonic() - self._start)]
        self._log("timing", *times)
        if self._dump and self.graph:
            self._dump.finish(self.graph, times)
