"""Sites that leave compiling to the helper, and only once running plainly has cost time."""

from __future__ import annotations

import contextlib
import functools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import diagnostics
from ..backend import cache
from ..backend.exits import Cause
from ..capture.breaks import Break, Exhausted, Reason, Unsupported
from ..faults import containing_faults
from ..guards.table import GuardTable
from ..hook import locks
from ..hook.sessions import Record
from ..hook.sites import Site
from ..hook.trials import CallTrial
from ..hook.versions import ALWAYS_PLAIN, Compilation, Version
from ..options import Environment
from ..stored.names import Outdated
from ..stored.shelves import Candidate, Stage, encode
from . import profile_cache
from .helper import Job, Move, Send, report_fault
from .regions import CodeRegion
from .replacement import Lender

if TYPE_CHECKING:
    from ..capture.graphs import Capture
    from .hot_sessions import HotSession

_PRICE = 0.01  # the seconds of plain running that earn a version
_LEAST_PERIOD_WITH_BREAK = 10e-6  # seconds; leaving and entering again take a good part of that
# Drafts that may fail, in all and in a row with nothing found to vary; and the calls that test one.
_MOST_DRAFTS, _MOST_FRUITLESS, _CALLS_PER_DRAFT = 8, 2, 10
# Instructions that a capture may trace: at first, and for each second that the site has run plainly
# or is known to have left. Compiling those takes half of that second.
_ALLOWANCE, _ALLOWANCE_PER_SECOND = 20_000, 2000
_BACK_OFF = 3  # times the seconds that would have paid for a failed try, before the next
_LONG_RUN = 3.0  # seconds, which pay for trying code that has breaks and no arrays
_TRIES = 3  # at which a stored version may yet fit, before one is compiled
# Of the time that is known to lie ahead, if it all goes to small NumPy calls with no break.
_RISK = 0.15
_HOOK_TOLL = 100  # nanoseconds that the frame hook adds to a call


class Refusal(NamedTuple):
    reason: str
    hint: str
    respite: float | None = None  # the seconds of plain running before another try, if any

    @classmethod
    def of(cls, problem: Unsupported, respite: float | None = None) -> Refusal:
        return cls(str(problem), problem.reason.value[1], respite)


class HotSite(Site):
    """Code is entered long after its capture. So a chosen region's capture is only a *draft* until
    its guards have held again. A function may have several versions, and gets one more try. A loop
    is no use unless one version fits its iterations."""

    def __init__(self, record: Record, index: int | None, session: HotSession) -> None:
        super().__init__(record, index)
        self.session, self.helper, self.is_timed = session, session.planner.helper, True
        self.lender: Lender | None = None  # of a chosen loop
        self.job: Job | None = None
        self.heat = 0.0  # seconds that samples have found in its plain code
        self.is_urgent = False  # whether compiled code keeps leaving for it
        self.has_newer_code = False  # than a running loop is in
        self.compile_seconds = 0.0  # of its latest version
        self._region: CodeRegion | None = None  # if it was chosen, and not just reached by an exit
        self._price: float | None = None  # of its next version, in seconds of plain running
        self._paid_time = 0  # the plain time that has earned versions already
        self._tries_left = _TRIES
        self.is_withdrawn = False
        self._is_waiting = False  # for the helper, or for funds
        self._draft: GuardTable | None = None
        self._checks_left = self._failed_drafts = self._fruitless_drafts = self._deliveries = 0
        self._captured: tuple[Capture, diagnostics.Entry, Stage] | None = None  # a draft made here
        self._helpers_work: tuple[Any, ...] | None = None  # for the entry of the next version
        self._must_compile = False  # the helper has made a version that it could not hand over
        self._was_too_dear = False  # its capture had breaks, and the account could not pay for it

    def take_on(self, region: CodeRegion, job: Job | None) -> None:
        self.heat, self._region, self.job = region.seconds, region, job
        self._price = 0.0  # being chosen has paid for the first version
        if self.index is not None:
            self.lender = self.lender or Lender(self, self.index, region)

    @property
    def is_chosen(self) -> bool:
        return self._region is not None

    @property
    def _is_brief(self) -> bool:
        """Whether a call or an iteration is too short to pay for a break."""
        return self._region is not None and self._region.period < _LEAST_PERIOD_WITH_BREAK

    @property
    def is_spent(self) -> bool:
        return bool(self.versions) and not any(version.program for version in self.versions)

    @property
    def is_due(self) -> bool:
        """Whether it has something to do at its next miss."""
        if self._is_waiting:
            return bool(self._draft) or self._move is not Move.WAIT
        if self._price is None:
            self._price = 0.0 if self.shelf.entries() else _PRICE
        return self.is_urgent or self._cost >= self._price

    @property
    def _move(self) -> Move:
        may_borrow = not self._region or bool(self._region.array_seconds)
        return self.helper.move(self.job, may_borrow, self._was_too_dear)

    @property
    def wants_trap(self) -> bool:
        if self.is_spent or (self.is_withdrawn and self.helper.is_working):
            return False
        return bool(self.versions) or self.is_due

    def withdraw(self) -> None:
        """Leave its code to the interpreter, and a loop to its frame, while the helper works."""
        self.is_withdrawn = True
        if self.lender:
            self.lender.call_in()

    @property
    def _cost(self) -> float:
        return max(self.heat, (self.plain_time - self._paid_time) / 1e9)

    # Entering and leaving

    def version_for(self, activation: tuple[Any, ...]) -> Version | None:
        return next((v for v in self.versions if not v.guards.failure(activation)), None)

    def wants_exit(self) -> bool:
        if is_called_in := bool(self.lender and self.lender.review()):
            self.session.leaving = self
        return is_called_in

    def put_on_trial(self, compilation: Compilation) -> None:
        is_call = self._region and not self.lender
        if is_call and compilation.linkage and not Environment.read().compares:
            self.trial = CallTrial(self, _HOOK_TOLL, is_hasty=True)

    def review(self) -> None:
        super().review()
        self._forgive()

    def condemn(self, slowdown: float) -> None:
        self.give_up(Unsupported(Reason.SLOWER, slowdown))
        self.stop_compiling()

    def stop_compiling(self) -> None:
        with locks.SITES:
            for header in self.record.flow.loops:
                if self.index is None or header in self.record.flow.loops[self.index]:
                    self.record.stop_compiling(header)
            self.record.stop_compiling(self.index)
            self.session.planner.set_traps()

    def _forgive(self) -> None:
        self.heat, self._paid_time = 0.0, self.plain_time

    def refute(self, table: GuardTable | None, speculation: Cause) -> None:
        """A loop with no version would stop at its header in vain."""
        super().refute(table, speculation)
        if self.lender and not self.versions:
            self.is_urgent = True
            self.withdraw()

    def note_limit(self, limit: Break) -> None:
        super().note_limit(limit)
        if self._region:
            self.session.planner.note_failure(self._region, limit.reason)

    # Coming by versions

    def miss(self, activation: tuple[Any, ...]) -> tuple[Version, ...]:
        self.observe(activation)
        if self._is_waiting and (trial := (self.lender or self).trial):
            trial.pardon()
        if not self.is_due or locks.is_busy():
            return ()
        with locks.SITES:
            with containing_faults():
                self._read_news(activation)
                self._check_draft(activation)
            versions = super().miss(activation) if self.is_due or self.versions else ()
            if self._region:
                self.session.planner.set_traps()
            return versions

    def fits(self, stage: Stage) -> bool:
        """Which version runs depends on time anyway, so the latest will do."""
        own = self.stage
        return stage.refuted >= own.refuted and stage.calling_loops >= own.calling_loops

    def recall(self, activation: tuple[Any, ...], entry: diagnostics.Entry) -> tuple[Version, ...]:
        if self._helpers_work:
            entry.take_over(*self._helpers_work)
            self._helpers_work = None
        with self.session.account.spending(float):
            return super().recall(activation, entry)

    def compile(self, activation: tuple[Any, ...], entry: diagnostics.Entry) -> tuple[Version, ...]:
        if self._draft or not self.is_due:
            return ()
        if (
            self._tries_left and self.shelf.entries()
        ):  # a loop's first iteration may be unlike the rest
            self._tries_left -= 1
            return ()
        self._is_waiting = True
        move = Move.COMPILE if self._captured or self._must_compile else self._move
        if move is Move.START:
            work = functools.partial(self.work_for_program, activation, entry.failed_guard)
            self.job = self.helper.start(work)
            self.session.withdraw_losers()
        elif move is Move.COMPILE:
            self._end_job()
            with containing_faults():
                return self._compile_here(activation, entry)
            self.add(ALWAYS_PLAIN)
            return self.versions
        return ()

    def _compile_here(
        self, activation: tuple[Any, ...], entry: diagnostics.Entry
    ) -> tuple[Version, ...]:
        from ..hook import compiling

        if not self._captured:
            stage = self.stage
            if isinstance(captured := self._capture(activation, entry), Refusal):
                self._refuse(captured)
                return self.versions
            if entry.breaks and not (
                self._must_compile or self._was_too_dear or self.helper.is_rich
            ):
                self._was_too_dear = True  # another such capture would use up the funds again
                self._refuse(Refusal.of(Unsupported(Reason.COSTLY), _LONG_RUN))
                return self.versions
            self._captured = captured, entry, stage
            if self._needs_draft:
                self._draft, self._checks_left = GuardTable(captured.guards, []), 1
                return ()
        (captured, entry, stage), self._captured = self._captured, None
        compilation, version = compiling.build(self, captured, entry)
        self.store(stage, compilation, activation, entry)
        return self.accept(compilation, version, entry)

    def work_for_program(
        self, activation: tuple[Any, ...], failed_guard: str | None, send: Send
    ) -> None:
        """In the helper."""
        from ..hook import compiling

        entry, stage = (
            diagnostics.Entry(self.record.flow.code, *self.location, failed_guard),
            self.stage,
        )
        if isinstance(captured := self._capture(activation, entry), Refusal):
            return send(("refused", *captured))
        premises = compiling.premises_of(self, captured.guards)
        if self._needs_draft and (draft := encode(self, activation, Compilation(premises))):
            send(("draft", draft, not entry.breaks))
        compilation, _ = compiling.build(self, captured, entry)
        data = self.store(stage, compilation, activation, entry)
        if self._region and compilation.linkage:
            profile_cache.note_success(self._region)
        return send(("done", cache.outgoing, data, entry.summary()))

    def _capture(self, activation: tuple[Any, ...], entry: diagnostics.Entry) -> Capture | Refusal:
        from ..hook import compiling

        seconds = self._cost + self.session.account.foreseen
        allowance = _ALLOWANCE + seconds * _ALLOWANCE_PER_SECOND
        try:
            captured = compiling.capture(self, activation, entry, allowance)
        except Exhausted:
            respite = _BACK_OFF * allowance / _ALLOWANCE_PER_SECOND
            return Refusal.of(Unsupported(Reason.COSTLY), respite)
        if self._is_brief and entry.breaks and not captured.repeats:
            return Refusal.of(Unsupported(Reason.BRIEF, entry.breaks[0]))
        if self._region and not (self.versions or entry.breaks or compiling.pays(self, captured)):
            return Refusal.of(Unsupported(Reason.NO_GAIN))
        is_doubtful = self._region and not self._region.array_seconds and seconds < _LONG_RUN
        if is_doubtful and entry.breaks:
            return Refusal.of(Unsupported(Reason.UNPROMISING), _LONG_RUN)
        return captured

    @property
    def _needs_draft(self) -> bool:
        if not self._region or self.is_urgent or self._must_compile:
            return False
        return math.isfinite(self._region.period) if self.lender else not self._failed_drafts

    def _read_news(self, activation: tuple[Any, ...]) -> None:
        while self.job and self.job.news:
            match self.job.news.pop(0):
                case "draft", data, is_whole:
                    if is_whole and self._region:
                        self.session.account.raise_risk(_RISK * self._region.promise)
                    self._examine(activation, data, 1 if self.lender else _CALLS_PER_DRAFT)
                case "done", entries, data, work:
                    cache.incoming.update(entries)
                    self.shelf.expect(data or b"")
                    self._must_compile = not (data and self._examine(activation, data, 0))
                    self._helpers_work, self.job = None if self._must_compile else work, None
                    self._is_waiting, self._price = False, 0.0
                    self.capture_count += 1  # until it is taken, lest none ever fits
                    self._deliveries += 1
                case "refused", *fields:
                    self._refuse(Refusal(*fields))
                case "fault", text:
                    self._refuse(Refusal.of(Unsupported(Reason.DECLINED, "pijit has failed on it")))
                    report_fault(text)
                case _:
                    self.job = None

    def _examine(self, activation: tuple[Any, ...], data: bytes, checks: int) -> bool:
        """Learn what the helper has, and test its guards so many times. Gives whether its entry
        could be read."""
        with contextlib.suppress(Outdated):
            candidate = Candidate(self, activation, data)
            if self.history.learn(candidate.premises.variation):
                self._fruitless_drafts = 0
            if checks:
                self._draft, self._checks_left = candidate.table, checks
            return True
        return False

    def _check_draft(self, activation: tuple[Any, ...]) -> None:
        if not self._draft:
            return
        self._checks_left -= 1
        if failure := self._draft.failure(activation):
            self._failed_drafts += 1
            self._fruitless_drafts += 1
            self._captured = None
            self._end_job()
            if self._fruitless_drafts > _MOST_FRUITLESS or self._failed_drafts > _MOST_DRAFTS:
                self._refuse(Refusal.of(Unsupported(Reason.RESTLESS, failure)))
        if failure or not self._checks_left or self._helpers_work:
            self._draft = None
        self._is_waiting &= not self._captured

    def _end_job(self) -> None:
        self.helper.end(self.job)
        self.job = None

    def _refuse(self, refusal: Refusal) -> None:
        """A region that has no version yet gives up its site for a respite, so that those inside it
        have their turn."""
        self._end_job()
        self._is_waiting = self.is_urgent = self._must_compile = False
        if refusal.respite is None:
            self.note_limit(Break(*self.location, refusal.reason, refusal.hint))
            self.add(ALWAYS_PLAIN)
            return
        self._price = self._cost + refusal.respite
        if self._region and not self.versions:
            self.session.planner.refuse(self._region, refusal.reason, refusal.respite)

    def accept(
        self, compilation: Compilation, version: Version, entry: diagnostics.Entry | None
    ) -> tuple[Version, ...]:
        self._end_job()
        self._forgive()
        self.is_withdrawn = False
        self.capture_count -= min(self._deliveries, 1)
        self._deliveries -= min(self._deliveries, 1)
        self._is_waiting = self.is_urgent = self._must_compile = False
        self._draft = self._captured = None
        self._failed_drafts = self._fruitless_drafts = 0
        self._tries_left = _TRIES
        self._price, self.compile_seconds = _PRICE, entry.seconds if entry else 0.0
        if self._region and compilation.linkage:
            profile_cache.note_success(self._region)
        self.session.polisher.watch(self, version.program)
        return super().accept(compilation, version, entry)
