"""Sites: the places where compiled code is entered, and how they come by their versions."""

from __future__ import annotations

import time
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from .. import diagnostics
from ..backend.exits import Cause
from ..capture.breaks import (
    MAX_TRACED,
    MAX_VERSIONS,
    TRACES_PER_INSTRUCTION,
    Break,
    Exhausted,
    Reason,
    Unsupported,
)
from ..capture.graphs import Capture, capture, state_sources
from ..capture.history import History
from ..directives import GraphBreakError
from ..faults import containing_faults
from ..guards.table import GuardTable
from ..logs import log
from . import _hook, locks
from .collector import rare_collections
from .versions import ALWAYS_PLAIN, Version, build_version, pays_when_frequent

if TYPE_CHECKING:
    from .sessions import Record

_FREQUENT = 1000  # calls, after which code that saves little in each is compiled
# How often a full site makes room for edited code, and the seconds after which it may do so again.
_CLEARINGS, _EDITING_PACE = 4, 10.0


class Site(_hook.Site):
    def __init__(self, record: Record, index: int | None) -> None:
        self.record, self.index = record, index
        self.loops = [] if index is None else record.flow.loops_around(index)
        self.drops_arguments = any(
            slot < record.flow.argument_count for slot in record.flow.rebound
        )
        self.is_timed = record.session.journal is not None
        self.reset()

    def reset(self) -> None:
        flow = self.record.flow
        self.versions: tuple[Version, ...] = ()
        self.limits: list[Break] = []  # why it was given up
        self.capture_count = self.work = self.patience = 0
        self.is_frequent = self.record.session.is_explained
        self._waiting: list[Version] = []  # plain until it is frequent
        self._clearings: list[float] = []  # when
        varying = []
        if self.loops and self.index is not None:
            # What the loop assigns, and what is on the stack, will differ at the next entry.
            count, assigned = len(flow.local_names), flow.assigned_in(self.loops[0])
            sources = state_sources(flow, count + flow.depths[self.index])
            varying = [source for i, source in enumerate(sources) if i in assigned or i >= count]
        options = self.record.session.options
        self.history = History(options.dynamic, varying, options.device)

    def start_over(self) -> None:
        """Drop its versions, and keep what it has learnt."""
        self.versions, self.capture_count, self.work = (), 0, 0

    def observe(self, activation: tuple[Any, ...]) -> None:
        """Just after a break, its result is on top of the stack."""
        flow, index = self.record.flow, self.index
        if index and index not in flow.loops and flow.depths[index]:
            self.record.session.note_result(flow, index - 1, activation[-2])

    @property
    def place(self) -> tuple[str, int]:
        flow = self.record.flow
        line = (
            flow.code.co_firstlineno if self.index is None else flow.instructions[self.index].line
        )
        return flow.code.co_filename, line

    @property
    def borrowed_loop(self) -> int | None:
        """The outermost loop around it that is run apart from its frame."""
        return next((header for header in self.loops if header in self.record.borrowed), None)

    def wants_exit(self) -> bool:
        """Asked whenever one of its loops polls."""
        return False

    def charge(self, count: int = 1) -> None:
        self.record.charge(self.loops[-1] if self.loops else None, count)

    def miss(self, activation: tuple[Any, ...]) -> tuple[Version, ...]:
        """No version's guards hold. Gives the versions to try instead."""
        with locks.SITES:
            self.observe(activation)
            failures = [version.guards.failure(activation) for version in self.versions]
            if None in failures:
                return self.versions  # another thread has just compiled it
            failed_guard = failures[0] if failures else None
            if self.capture_count >= MAX_VERSIONS:
                self._drop_outdated(failures)
            if self.capture_count >= MAX_VERSIONS:
                self.give_up(Unsupported(Reason.RECOMPILES, failed_guard or "its guess"))
                self.add(ALWAYS_PLAIN)
                return self.versions
            try:
                with rare_collections():
                    return self.compile(activation, failed_guard)
            except RecursionError:
                return ()  # the user's stack is too deep for now

    def _drop_outdated(self, failures: list[str | None]) -> None:
        """Drop the versions for functions and classes that have been defined anew, unless that
        happens faster than a person edits."""
        now = time.monotonic()
        self._clearings = [then for then in self._clearings if now - then < _EDITING_PACE]
        pairs = zip(self.versions, failures, strict=False)
        kept = tuple(version for version, failure in pairs if failure not in _definitions(version))
        if len(kept) < len(self.versions) and len(self._clearings) < _CLEARINGS:
            self._clearings.append(now)
            self.capture_count -= len(self.versions) - len(kept)
            self.versions = kept

    def compile(self, activation: tuple[Any, ...], failed_guard: str | None) -> tuple[Version, ...]:
        version = ALWAYS_PLAIN
        own = TRACES_PER_INSTRUCTION * len(self.record.flow.instructions)
        allowance = self.history.allowance = MAX_TRACED + own
        with containing_faults():
            try:
                captured, entry = self.capture(activation, failed_guard)
            except Exhausted:
                self.give_up(Unsupported(Reason.TOO_INTRICATE, allowance))
                if self.record.session.options.fullgraph:
                    raise GraphBreakError(str(self.limits[-1])) from None
                self.add(ALWAYS_PLAIN)
                return self.versions
            version = self.build(captured, entry)
            if not (version.program or self.is_frequent) and pays_when_frequent(self, captured):
                self._waiting.append(version)
                self.patience = self.patience or _FREQUENT
        self.add(version)
        return (version,)

    def warm_up(self) -> None:
        """It has run plainly often enough. Drop the versions that have waited for that."""
        with locks.SITES:
            kept = tuple(version for version in self.versions if version not in self._waiting)
            self.capture_count -= len(self.versions) - len(kept)
            self.versions, self._waiting, self.is_frequent = kept, [], True

    def capture(
        self, activation: tuple[Any, ...], failed_guard: str | None
    ) -> tuple[Capture, diagnostics.Entry]:
        record, options = self.record, self.record.session.options
        entry = diagnostics.Entry(record.flow.code.co_qualname, *self.place, failed_guard)
        refuted = frozenset(record.refuted)
        within = None if self.borrowed_loop is None else record.flow.loops[self.borrowed_loop]
        is_native = options.target in ("llvm", "numba")  # a GPU's calls let go of the GIL
        start = record.flow, self.index, activation, self.history
        captured = capture(*start, options.exact, refuted, within, record.session.flows, is_native)
        entry.captured(captured)
        record.session.has_breaks |= bool(entry.breaks)
        if options.fullgraph and entry.breaks and self.index is None:
            raise GraphBreakError(str(entry.breaks[0]))
        return captured, entry

    def build(self, captured: Capture, entry: diagnostics.Entry) -> Version:
        """Any thread may do this."""
        with locks.COMPILER, rare_collections():
            version = build_version(self, captured, entry)
        entry.finished()
        if (journal := self.record.session.journal) is not None:
            journal.append((self, entry))
        return version

    def add(self, version: Version) -> None:
        with locks.SITES:
            self.capture_count += 1
            others = self.versions
            self.versions = (*others, version) if version is ALWAYS_PLAIN else (version, *others)

    def give_up(self, problem: Unsupported) -> None:
        self.limits.append(limit := Break.of(problem, *self.place))
        log("breaks", "%s", limit)

    def refute(self, table: GuardTable | None, speculation: Cause) -> None:
        """Drop a version whose speculation failed. That happens a bounded number of times, so it
        does not count against the limit."""
        with locks.SITES:
            kept = tuple(version for version in self.versions if version.guards is not table)
            self.capture_count -= (
                len(kept) < len(self.versions) and speculation not in self.record.refuted
            )
            self.versions = kept
            self.record.refuted.add(speculation)
            log("recompiles", "%s:%d: the speculation %s failed", *self.place, speculation.name)

    def interpret(
        self, function: FunctionType, state: tuple[Any, ...], is_observed: bool
    ) -> _hook.Resumption:
        """Go on in CPython. `is_observed`: a debugger or a coverage tool has been started."""
        assert self.index is not None
        self.charge()
        stops = frozenset[int]() if is_observed else ()
        return self.record.resume(function, self.index, list(state[:-1]), stops)


def _definitions(version: Version) -> set[str]:
    """The text of its guards on the code of functions, and on classes."""
    guards = version.guards.guards
    return {str(g) for g in guards if g.outline or (g.step and type(g.step.object) is CodeType)}
