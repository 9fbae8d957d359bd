"""Logs, dumps and counts of each compilation."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from .backend.ir.graph import Graph
from .backend.outline import HostOp, Kernel, Outline, host_ops_of
from .capture.breaks import Break
from .counters import COUNTS
from .logs import log
from .options import Environment

if TYPE_CHECKING:
    from .capture.graphs import Capture


class Timing(NamedTuple):
    stage: str
    seconds: float

    def __str__(self) -> str:
        return f"{self.stage:14}{1000 * self.seconds:8.2f} ms"


class Entry:
    """The story of one compilation."""

    def __init__(self, name: str, filename: str, line: int, failed_guard: str | None) -> None:
        self.name, self.title = name, f"{name} at {filename}:{line}"
        self.environment, self.failed_guard = Environment.read(), failed_guard
        self.verifies = self.environment.strict
        self.graph: Graph | None = None
        self.breaks: list[Break] = []
        self.guards: list[str] = []
        self.kernels: list[Kernel] = []
        self.host_ops: list[HostOp] = []
        self._outline: Outline | None = None
        self._counter: str | None = None  # that its kernels count towards, if it has machine code
        self._times: list[Timing] = []
        self.on_source: Callable[[], None] = lambda: None  # called once a target has written code
        self._dump = None
        if folder := self.environment.dump_folder:
            from .dumps import Dump

            self._dump = Dump(folder, name)
        self._start = time.perf_counter()
        if failed_guard:
            self._log("recompiles", f"compiled again, as it no longer holds that {failed_guard}")

    @property
    def seconds(self) -> float:
        """The sum of the stages so far."""
        return sum(timing.seconds for timing in self._times)

    @property
    def has_program(self) -> bool:
        return self._outline is not None

    @property
    def shows_stages(self) -> bool:
        return bool(self._dump) or "code" in self.environment.topics

    def _log(self, topic: str, *lines: object) -> None:
        if topic in self.environment.topics and lines:
            log(topic, "%s:" + "\n  %s" * len(lines), self.title, *lines)

    def captured(self, capture: Capture) -> None:
        COUNTS["captures"] += 1
        self.graph, self.breaks = capture.graph, capture.breaks()
        self.guards = [str(guard) for guard in capture.guards]
        self._log("breaks", *self.breaks)
        self._log("guards", *self.guards)
        self.observe("capture", capture.graph, time.perf_counter() - self._start)

    def observe(self, stage: str, output: Any, seconds: float) -> None:
        self._times.append(Timing(stage, seconds))
        if stage in ("machine-code", "recall"):
            self._counter = "cache_hits" if output.was_cached else "kernels_compiled"
        elif isinstance(output, str):
            self._log("code", output)
            self.on_source()
        if self._dump:
            self._dump.stage(stage, output)

    def compiled(self, outline: Outline) -> None:
        self._outline = outline
        if self._counter:
            self.kernels = outline.kernels
            COUNTS[self._counter] += len(self.kernels)

    def finished(self) -> None:
        assert self.graph
        self.host_ops = self._outline.host_ops if self._outline else host_ops_of(self.graph)
        self._log("partition", *self.kernels, *self.host_ops)
        # The total also holds imports, checks and, in the background, the wait for a turn.
        times = [*self._times, Timing("total", time.perf_counter() - self._start)]
        self._log("timing", *times)
        if self._dump:
            self._dump.finish(self.graph, times)
