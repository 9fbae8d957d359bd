"""Sites: the places where compiled code is entered, and the policy for giving them up.

A session holds what one decorated function has compiled: a record for each code object that it
has reached, and in each record a site for the call and for each place where code resumes.
"""

from __future__ import annotations

import os
import threading
from types import FunctionType
from typing import Any

from .. import diagnostics
from ..backend.exits import Cause
from ..capture.breaks import MAX_VERSIONS, Break, Reason, Unsupported
from ..capture.calls import is_library, is_traceable
from ..capture.flow import Flow
from ..capture.graphs import capture, state_sources
from ..capture.inputs import History
from ..directives import GraphBreakError
from ..guards.table import GuardTable
from ..options import Options
from . import _hook
from .resume import resume_code
from .versions import Version, build_version, plain_version

_EXIT_COST = 8000  # nanoseconds to leave compiled code and enter it again, for each frame
_EXITS_PER_REVIEW = 200
_ALWAYS_PLAIN = plain_version(GuardTable([], []))
_lock = threading.RLock()


def _reset_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_reset_lock)


class Session:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.records: dict[int, Record] = {}  # by the address of the code, which each keeps alive
        self.limits: list[Break] = []  # the sites that were given up, and why
        self.journal: list[diagnostics.Entry] | None = None  # while `explain` is listening

    def record_of(self, flow: Flow) -> Record:
        return self.records.get(id(flow.code)) or self.records.setdefault(
            id(flow.code), Record(self, flow)
        )

    def entry_of(self, function: FunctionType) -> Site | None:
        code = function.__code__
        if record := self.records.get(id(code)):
            return record.entry
        if not is_traceable(code):
            return None
        with diagnostics.containing_faults():
            flow = Flow(code)
            return self.record_of(flow).entry if flow.is_reducible else None
        return None

    def callee_entry(self, function: FunctionType) -> Site | None:
        return None if is_library(function.__code__) else self.entry_of(function)

    def reset(self) -> None:
        self.limits.clear()
        for record in self.records.values():
            record.reset()


class Record(dict[int, "Site"]):
    """One code object's sites, by instruction."""

    def __init__(self, session: Session, flow: Flow) -> None:
        self.session, self.flow = session, flow
        self.entry = Site(self, None)
        self.reset()

    def __bool__(self) -> bool:
        return True

    def __missing__(self, index: int) -> Site:
        return self.setdefault(index, Site(self, index))

    def reset(self) -> None:
        self.clear()
        self.entry.reset()
        self.refuted: set[Cause] = set()
        self.retired: set[int | None] = set()  # what runs plainly: loops by header, or the rest
        # By loop: its exits, and its work at the last review.
        self.accounts: dict[int | None, list[int]] = {}
        self._codes: dict[tuple[Any, ...], Any] = {}

    def is_retired(self, index: int) -> bool:
        loops = self.flow.loops_around(index)
        return (loops[-1] if loops else None) in self.retired

    def resume(
        self,
        function: FunctionType,
        index: int,
        state: list[Any],
        stops: tuple[int, ...],
        pending: Any = None,
        watches_callees: bool = False,
    ) -> _hook.Resumption:
        flow = self.flow
        key = index, stops, pending is not None, len(state)
        if key not in self._codes:
            loops = [body for header, body in flow.loops.items() if header in self.retired]
            loop_ends = [after for body in loops for i in body for after in flow.successors(i)]
            active = {
                stop for stop in (*stops, *flow.loops, *loop_ends) if not self.is_retired(stop)
            }
            depth = len(state) - len(flow.local_names)
            self._codes[key] = resume_code(flow, index, depth, active, pending is not None)
        runner = FunctionType(
            self._codes[key], function.__globals__, None, (None,), function.__closure__
        )
        callees = self.session.callee_entry if watches_callees else None
        return _hook.Resumption(function, runner, state, pending, self, callees)

    def interrupt(
        self, function: FunctionType, index: int, state: tuple[Any, ...], error: BaseException
    ) -> _hook.Resumption:
        """Raise an exception in a frame that had stopped for compiled code to take over."""
        return self.resume(function, index, list(state[:-1]), (), error)

    def charge(self, header: int | None) -> None:
        """Count an exit in a loop, or outside all loops, and now and then see if the work paid."""
        account = self.accounts.get(header) or self.accounts.setdefault(header, [0, 0])
        account[0] += 1
        if account[0] % _EXITS_PER_REVIEW or header in self.retired:
            return
        sites = [
            site
            for index, site in list(self.items())
            if header is None or index in self.flow.loops[header]
        ]
        work = sum(site.work for site in sites) + (self.entry.work if header is None else 0)
        if work - account[1] < _EXITS_PER_REVIEW * _EXIT_COST:
            self.retire(header)
        account[1] = work

    def retire(self, header: int | None) -> None:
        site = self.entry if header is None else self[header]
        site.give_up(Unsupported(Reason.STORM))
        site.versions = (_ALWAYS_PLAIN,)
        self.retired.add(header)
        self._codes = {}


class Site(_hook.Site):
    def __init__(self, record: Record, index: int | None) -> None:
        self.record, self.index = record, index
        self.loops = [] if index is None else record.flow.loops_around(index)
        self.reset()

    def reset(self) -> None:
        flow = self.record.flow
        self.versions: tuple[Version, ...] = ()
        self.capture_count = self.work = 0
        varying = []
        if self.loops and self.index is not None:
            # What the loop assigns, and what is on the stack, will differ at the next entry.
            count, assigned = len(flow.local_names), flow.assigned_in(self.loops[0])
            sources = state_sources(flow, count + flow.depths[self.index])
            varying = [source for i, source in enumerate(sources) if i in assigned or i >= count]
        self.history = History(self.record.session.options.dynamic, varying)

    @property
    def place(self) -> tuple[str, int]:
        flow = self.record.flow
        line = (
            flow.code.co_firstlineno if self.index is None else flow.instructions[self.index].line
        )
        return flow.code.co_filename, line

    def charge(self) -> None:
        self.record.charge(self.loops[-1] if self.loops else None)

    def miss(self, activation: tuple[Any, ...]) -> tuple[Version, ...]:
        """No version's guards hold. Gives the versions to try instead."""
        with _lock:
            failures = [version.guards.failure(activation) for version in self.versions]
            if None in failures:
                return self.versions  # another thread has just compiled it
            if self.capture_count >= MAX_VERSIONS:
                self.give_up(
                    Unsupported(Reason.RECOMPILES, failures[0] if failures else "its guess")
                )
                self.versions += (_ALWAYS_PLAIN,)
                return self.versions
            version = _ALWAYS_PLAIN
            try:
                with diagnostics.containing_faults():
                    version = self.compile(activation, failures[0] if failures else None)
            except RecursionError:
                return ()  # the user's stack is too deep for now
            self.capture_count += 1
            self.versions = (
                (*self.versions, version) if version is _ALWAYS_PLAIN else (version, *self.versions)
            )
            return (version,)

    def compile(self, activation: tuple[Any, ...], failed_guard: str | None) -> Version:
        record, session = self.record, self.record.session
        entry = diagnostics.Entry(record.flow.code.co_qualname, *self.place, failed_guard)
        options, refuted = session.options, frozenset(record.refuted)
        captured = capture(
            record.flow, self.index, activation, self.history, options.exact, refuted
        )
        entry.captured(captured)
        if options.fullgraph and entry.breaks:
            raise GraphBreakError(str(entry.breaks[0]))
        version = build_version(self, captured, entry)
        entry.finished()
        if session.journal is not None:
            session.journal.append(entry)
        return version

    def give_up(self, problem: Unsupported) -> None:
        self.record.session.limits.append(limit := Break.of(problem, *self.place))
        diagnostics.log("breaks", "%s", limit)

    def refute(self, table: GuardTable | None, speculation: Cause) -> None:
        """Drop a version whose speculation failed. That happens a bounded number of times, so it
        does not count against the limit."""
        with _lock:
            kept = tuple(version for version in self.versions if version.guards is not table)
            self.capture_count -= (
                len(kept) < len(self.versions) and speculation not in self.record.refuted
            )
            self.versions = kept
            self.record.refuted.add(speculation)
            diagnostics.log(
                "recompiles", "%s:%d: the speculation %s failed", *self.place, speculation.name
            )

    def interpret(self, function: FunctionType, state: tuple[Any, ...]) -> _hook.Resumption:
        assert self.index is not None
        self.charge()
        return self.record.resume(function, self.index, list(state[:-1]), ())
