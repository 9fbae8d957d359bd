"""Sites that compile in the background, and only once running plainly from them has cost time."""

from __future__ import annotations

import math
import time
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import diagnostics
from ..capture.breaks import Exhausted, Reason, Unsupported
from ..capture.graphs import Capture
from ..faults import containing_faults
from ..guards.table import GuardTable
from ..hook import _hook
from ..hook.sessions import Record
from ..hook.sites import Site
from ..hook.versions import ALWAYS_PLAIN, Version
from ..options import Environment
from .hindsight import Lesson
from .places import Place
from .trials import CallTrial, LoopTrial, Trial
from .worker import Job

if TYPE_CHECKING:
    from .hot_sessions import HotSession

# A site earns a version by running plainly for these seconds, or for half as long as the passes
# took for its last one.
_LEAST_PRICE, _PRICE_IN_HINDSIGHT = 0.04, 0.005
_LEAST_PERIOD_WITH_BREAK = 10e-6  # seconds; leaving and entering again take a good part of that
_MOST_DRAFTS = 2
# Traced instructions that a second of plain running pays for: compiling them takes half of that.
_ALLOWANCE_PER_SECOND = 2000
_LEAST_ALLOWANCE = 1500
_BACK_OFF = 3  # times the seconds that would have paid for a failed try, before the next


class Loan(NamedTuple):
    """How a loop is borrowed from a running frame. `borrow.c` reads the fields by position."""

    header: int
    sites: Record
    hand_backs: dict[int, int]  # the offsets of the instructions at which the frame goes on
    ending: CodeType


class HotSite(Site):
    def __init__(self, record: Record, index: int | None, session: HotSession) -> None:
        self._lesson = session.hindsight.of(record.flow.code).get(index)
        super().__init__(record, index)
        self.session, self.is_timed = session, True
        self.loan: Loan | None = None
        self.trial: Trial | None = None
        self.heat = 0.0  # seconds that samples have found in its plain code
        self.is_urgent = False  # whether the program waits for its next version
        self.period: float | None = None  # seconds from one call or pass to the next, if probed
        self._draft: tuple[Capture, diagnostics.Entry] | None = None
        self._failed_drafts = 0
        self.compile_seconds = 0.0  # of its latest version
        self._price = _PRICE_IN_HINDSIGHT if self._lesson else _LEAST_PRICE
        self._place: Place | None = None  # if it was chosen, and not just reached by an exit
        self._job: Job | None = None
        self._paid_time = 0  # the plain time that has earned versions already

    def reset(self) -> None:
        super().reset()
        self.history.foreseen = self._lesson.varying if self._lesson else ()

    def take_on(self, place: Place) -> None:
        self.heat, self.period, self._place = place.seconds, place.period, place
        if self.loan and self._is_brief:
            self.record.flow.brief_loops.add(self.loan.header)
        self._price = 0.0  # being chosen has paid for the first version
        if not Environment.read().compares:  # which is slow on purpose
            self.trial = LoopTrial(self, place.period) if place.is_loop else CallTrial(self)

    @property
    def _is_brief(self) -> bool:
        """Whether a call or an iteration is too short to pay for a break."""
        return self.period is not None and self.period < _LEAST_PERIOD_WITH_BREAK

    @property
    def is_spent(self) -> bool:
        return bool(self.versions) and not any(version.program for version in self.versions)

    @property
    def wants_trap(self) -> bool:
        return not (self._job or self.is_spent)

    @property
    def _cost(self) -> float:
        return max(self.heat, (self.plain_time - self._paid_time) / 1e9)

    def arrive(self, function: FunctionType, state: tuple[Any, ...]) -> Loan | None:
        """A plain frame is at this loop's header. With a loan, compiled code takes over."""
        if function.__code__ is not self.record.flow.code:
            return None
        activation = (function, *state)
        version = self._version_for(activation)
        if not version and self.miss(activation):
            version = self._version_for(activation)
        if not (version and version.program):
            return None
        if isinstance(self.trial, LoopTrial):
            self.trial.enter(self._iterator_in(state))
        return self.loan

    def _iterator_in(self, state: tuple[Any, ...]) -> object:
        is_for = self.record.flow.instructions[self.loops[-1]].starts_with("FOR_ITER")
        return state[-2] if is_for else None

    def wants_exit(self) -> bool:
        if isinstance(self.trial, LoopTrial) and self.trial.wants_exit():
            self.session.leaving = self
        return self.is_resting and self.index is not None

    def interpret(
        self, function: FunctionType, state: tuple[Any, ...], is_observed: bool
    ) -> _hook.Resumption:
        if is_observed or not (self.is_resting and isinstance(self.trial, LoopTrial)):
            return super().interpret(function, state, is_observed)
        self.trial.advance(self._iterator_in(state))
        self._accept_verdict(self.trial)
        header = self.loops[-1]
        return self.record.resume(function, header, list(state[:-1]), frozenset([header]))

    def review(self) -> None:
        if isinstance(self.trial, CallTrial) and not self.trial.is_over:
            self.trial.advance()
            self._accept_verdict(self.trial)

    def _accept_verdict(self, trial: Trial) -> None:
        if trial.slowdown:
            self.give_up(Unsupported(Reason.SLOWER, trial.slowdown))
            for header in self.record.flow.loops:
                if self.index is None or header in self.record.flow.loops[self.index]:
                    self.record.stop_compiling(header)
            self.record.stop_compiling(self.index)
            self.session.on_change()
        if trial.is_over:
            self._forgive()

    def _forgive(self) -> None:
        self.heat, self._paid_time = 0.0, self.plain_time

    def _version_for(self, activation: tuple[Any, ...]) -> Version | None:
        return next((v for v in self.versions if not v.guards.failure(activation)), None)

    def miss(self, activation: tuple[Any, ...]) -> tuple[Version, ...]:
        worker = self.session.worker
        self.observe(activation)
        if not self._job and (self.is_urgent or self._cost >= self._price):
            if versions := super().miss(activation):
                return versions
            if (started := self._job) and worker.program_holds_gil:
                worker.wait(started.needs_no_gil)
        if (job := self._job) and self.is_urgent:
            worker.wait(job.done)
            return self.versions
        return ()

    def compile(self, activation: tuple[Any, ...], failed_guard: str | None) -> tuple[Version, ...]:
        if self._job:
            return ()
        with containing_faults():
            allowance = self.history.allowance = self._allowance()
            try:
                if not (objection := self._prepare(activation, failed_guard)):
                    return ()
            except Exhausted:
                self._put_off(allowance)
                return ()
            self.give_up(objection)
        self.add(ALWAYS_PLAIN)
        self.session.on_change()
        return self.versions

    def _allowance(self) -> float:
        """What an earlier run compiled is likely to be in the cache."""
        if self._lesson:
            return math.inf
        left = self._place.seconds_left if self._place else 0.0
        seconds = self._cost + (left if math.isfinite(left) else 0.0)
        return max(self.session.credit, _LEAST_ALLOWANCE) + seconds * _ALLOWANCE_PER_SECOND

    def _put_off(self, allowance: float) -> None:
        """A place that has no version yet gives up its site meanwhile, so that those inside it
        have their turn."""
        self.session.credit -= allowance
        self._price, self.is_urgent = _BACK_OFF * allowance / _ALLOWANCE_PER_SECOND, False
        if self._place and not self.versions:
            self._place.site, self._place.refusal = None, str(Unsupported(Reason.COSTLY))
            self._place.refused_until = self._place.seconds + self._price
            self.session.on_change()

    def _prepare(self, activation: tuple[Any, ...], failed_guard: str | None) -> Unsupported | None:
        """Code is entered long after its capture. So a chosen place's capture is only a draft until
        its guards hold a second time. A function may have several versions, and gets one more try.
        A loop is no use unless one version fits its passes."""
        draft, self._draft = self._draft, None
        if draft and (failure := GuardTable(draft[0].guards, []).failure(activation)):
            draft, self._failed_drafts = None, self._failed_drafts + 1
            if self._failed_drafts > _MOST_DRAFTS:
                return Unsupported(Reason.RESTLESS, failure)
        captured, entry = draft or self.capture(activation, failed_guard)
        if not draft and self.period is not None and not self.is_urgent:
            if self._is_brief and entry.breaks and not captured.repeats:
                self.limits += entry.breaks
                return Unsupported(Reason.STORM)
            if math.isfinite(self.period) if self.loan else not self._failed_drafts:
                self._draft = captured, entry
                return None
        self._submit(captured, entry)
        return None

    def _submit(self, captured: Capture, entry: diagnostics.Entry) -> None:
        job = self._job = Job(lambda: self._finish(captured, entry), self._cost)
        self._failed_drafts = 0
        self.session.on_change()
        self.session.worker.submit(job)

    def _finish(self, captured: Capture, entry: diagnostics.Entry) -> None:
        version, job, start = ALWAYS_PLAIN, self._job, time.thread_time()
        assert job

        def on_source() -> None:
            self._price = (time.thread_time() - start) / 2
            job.leave_python()

        entry.on_source = on_source
        try:
            with containing_faults():
                version = self.build(captured, entry)
                if version.program:
                    span_start = self._place.span.start if self._place else None
                    self._note(Lesson(self.history.varying_names(), span_start, self.period or 0))
        finally:
            self.add(version)
            self._forgive()
            self._job, self.is_urgent, self.compile_seconds = None, False, entry.seconds
            self._price = max(self._price, _LEAST_PRICE)
            self.session.on_change()

    def give_up(self, problem: Unsupported) -> None:
        super().give_up(problem)
        self._note(None)

    def _note(self, lesson: Lesson | None) -> None:
        self.session.hindsight.note(self.record.flow.code, self.index, lesson)
