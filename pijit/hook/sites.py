"""Sites: the places where compiled code is entered, and how they come by their versions."""

from __future__ import annotations

from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from .. import diagnostics
from ..backend import clock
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
from ..capture.history import History
from ..directives import GraphBreakError
from ..faults import containing_faults
from ..guards.sources import frame_items
from ..guards.table import GuardTable
from ..logs import log
from ..options import Environment
from ..stored.names import Outdated
from ..stored.shelves import Candidate, Shelf, Stage, encode
from . import _hook, locks
from .collector import rare_collections
from .trials import CallTrial
from .versions import ALWAYS_PLAIN, Compilation, Version, load, plain_version

if TYPE_CHECKING:
    from .sessions import Record

_FREQUENT = 1000  # calls, after which code that saves little in each is compiled
# How often a full site makes room for edited code, and the seconds after which it may do so again.
_CLEARINGS, _EDITING_PACE = 4, 10.0
_OVERDRAFT = 1.0  # seconds, for the first version of code with a loop, whose one run may be long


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
        self._waiting: list[Version] = []  # plain until it is frequent, or can be paid for
        self._compilations = self._refusals = 0
        self._awaits_calls = False
        self.trial: CallTrial | None = None
        self.is_resting, self.review_after = False, 0
        self.shelf = Shelf(self)
        self._clearings: list[float] = []  # when
        varying = []
        if self.index is not None:
            # What loops assign, and what is on the stack in one, will differ at the next entry.
            count, assigned = len(flow.local_names), set().union(*map(flow.assigned_in, flow.loops))
            depth = flow.depths[self.index] if self.loops else 0
            sources = frame_items(flow.local_names, count + depth)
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
    def location(self) -> tuple[str, int]:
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
                    entry = diagnostics.Entry(self.record.flow.code, *self.location, failed_guard)
                    return self.recall(activation, entry) or self.compile(activation, entry)
            except RecursionError:
                return ()  # the user's stack is too deep for now

    def _drop_outdated(self, failures: list[str | None]) -> None:
        """Drop the versions for functions and classes that have been defined anew, unless that
        happens faster than a person edits."""
        now = clock.monotonic()
        self._clearings = [then for then in self._clearings if now - then < _EDITING_PACE]
        pairs = zip(self.versions, failures, strict=False)
        kept = tuple(version for version, failure in pairs if failure not in _definitions(version))
        if len(kept) < len(self.versions) and len(self._clearings) < _CLEARINGS:
            self._clearings.append(now)
            self.capture_count -= len(self.versions) - len(kept)
            self.versions = kept

    @property
    def stage(self) -> Stage:
        refuted, calling = frozenset(map(int, self.record.refuted)), self.record.flow.calling_loops
        return Stage(self._compilations, self.is_frequent, refuted, frozenset(calling))

    def fits(self, stage: Stage) -> bool:
        """Whether a version that was compiled at that stage may be taken now."""
        return stage == self.stage

    def uses_shelf(self, entry: diagnostics.Entry) -> bool:
        session = self.record.session
        is_watched = session.is_explained or entry.shows_stages or entry.environment.compares
        return session.options.target == "llvm" and not is_watched

    def recall(self, activation: tuple[Any, ...], entry: diagnostics.Entry) -> tuple[Version, ...]:
        """A version that an earlier process has stored, if there is one."""
        if self.uses_shelf(entry):
            with containing_faults():
                for stage, candidate in self.shelf.candidates(activation, self.fits):
                    if versions := self.take(candidate, stage, activation, entry):
                        return versions
        return ()

    def take(
        self,
        candidate: Candidate,
        stage: Stage,
        activation: tuple[Any, ...],
        entry: diagnostics.Entry,
    ) -> tuple[Version, ...]:
        try:
            compilation = candidate.compilation(activation)
        except Outdated:
            return ()
        if not (version := load(self, compilation, entry)):
            return ()
        self.history.learn(compilation.premises.variation)
        self.record.refuted.update(map(Cause, stage.refuted))
        self.record.flow.calling_loops -= stage.calling_loops
        self.record.flow.calling_loops |= compilation.premises.calling_loops
        return self.accept(compilation, version, entry)

    def compile(self, activation: tuple[Any, ...], entry: diagnostics.Entry) -> tuple[Version, ...]:
        if not self._is_affordable():
            return self._wait_for_funds()
        with containing_faults():
            from . import compiling

            stage, own = self.stage, TRACES_PER_INSTRUCTION * len(self.record.flow.instructions)
            try:
                captured = compiling.capture(self, activation, entry, MAX_TRACED + own)
            except Exhausted as end:
                limit = Break.of(
                    Unsupported(Reason.TOO_INTRICATE, MAX_TRACED + own), *self.location
                )
                if self.record.session.options.fullgraph:
                    raise GraphBreakError(str(limit)) from None
                compilation = Compilation(compiling.premises_of(self, end.guards), limit=limit)
                self.store(stage, compilation, activation, entry)
                return self.accept(compilation, ALWAYS_PLAIN, None)
            compilation, version = compiling.build(self, captured, entry)
            self.store(stage, compilation, activation, entry)
            return self.accept(compilation, version, entry)
        self.add(ALWAYS_PLAIN)
        return self.versions

    def store(
        self,
        stage: Stage,
        compilation: Compilation,
        activation: tuple[Any, ...],
        entry: diagnostics.Entry,
    ) -> bytes | None:
        data = encode(self, activation, compilation) if self.uses_shelf(entry) else None
        if data:
            self.shelf.put(stage, data)
        return data

    def accept(
        self, compilation: Compilation, version: Version, entry: diagnostics.Entry | None
    ) -> tuple[Version, ...]:
        session = self.record.session
        session.has_breaks |= bool(compilation.breaks)
        self._compilations += 1
        if compilation.limit:
            self.note_limit(compilation.limit)
        if compilation.pays_when_frequent:
            self._waiting.append(version)
            self.patience, self._awaits_calls = self.patience or _FREQUENT, True
        if entry:
            entry.finished()
            if session.journal is not None:
                session.journal.append((self, entry))
        self.add(version)
        self.put_on_trial(compilation)
        return (version,)

    def put_on_trial(self, compilation: Compilation) -> None:
        """Its plain runs may give other last bits, so there has to be a doubt."""
        session = self.record.session
        is_doubtful = compilation.may_lose or (compilation.linkage and session.options.exact)
        is_asked_for = session.is_insistent or Environment.read().compares
        if self.index is None and is_doubtful and not is_asked_for:
            self.trial = CallTrial(self, 0)

    def review(self) -> None:
        """Its trial has timed enough calls."""
        if trial := self.trial:
            trial.advance()
            if trial.slowdown:
                self.condemn(trial.slowdown)

    def condemn(self, slowdown: float) -> None:
        """The version that ran last is slower than plain code."""
        with locks.SITES:
            self.give_up(Unsupported(Reason.SLOWER, slowdown))
            self.versions = tuple(
                plain_version(list(version.guards.guards)) if i == self.favourite else version
                for i, version in enumerate(self.versions)
            )

    def _is_affordable(self) -> bool:
        session = self.record.session
        if session.is_insistent:
            return True
        may_run_long = bool(self.record.flow.loops) and not self._compilations
        return session.account.balance + _OVERDRAFT * may_run_long > 0

    def _wait_for_funds(self) -> tuple[Version, ...]:
        """Run plainly, and ask again after twice as many runs as the last time."""
        if not self._refusals:
            self.give_up(Unsupported(Reason.OVERDRAWN))
        self.patience, self._refusals = min(2**self._refusals, _FREQUENT), self._refusals + 1
        self._waiting.append(version := plain_version([]))
        self.versions, self.capture_count = (*self.versions, version), self.capture_count + 1
        return (version,)

    def warm_up(self) -> None:
        """It has run plainly often enough. Drop the versions that have waited for that."""
        with locks.SITES:
            kept = tuple(version for version in self.versions if version not in self._waiting)
            self.capture_count -= len(self.versions) - len(kept)
            self.is_frequent |= self._awaits_calls
            self.versions, self._waiting = kept, []

    def add(self, version: Version) -> None:
        with locks.SITES:
            self.capture_count += 1
            others = self.versions
            self.versions = (*others, version) if version is ALWAYS_PLAIN else (version, *others)

    def give_up(self, problem: Unsupported) -> None:
        self.note_limit(Break.of(problem, *self.location))

    def note_limit(self, limit: Break) -> None:
        self.limits.append(limit)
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
            log("recompiles", "%s:%d: the speculation %s failed", *self.location, speculation.name)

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
