"""Sites that compile in the background, and only once running plainly from them has cost time."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from .. import diagnostics
from ..capture.breaks import Reason, Unsupported
from ..capture.flow import Flow
from ..capture.graphs import Capture
from ..guards.table import GuardTable
from ..hook import _hook, locks
from ..hook.offsets import ending_of, offsets_of
from ..hook.sessions import Record, Session, Stops
from ..hook.sites import Site
from ..hook.versions import ALWAYS_PLAIN, Version
from ..options import Environment, Options
from .places import Place
from .trials import CallTrial, LoopTrial, Trial
from .worker import Job, Worker

# A site earns a version by running plainly for as long as its last one held the program up.
_LEAST_PRICE = 0.04  # seconds
_MOST_DRAFTS = 2


class Loan(NamedTuple):
    """How a loop is borrowed from a running frame. `borrow.c` reads the fields by position."""

    header: int
    sites: Record
    hand_backs: dict[int, int]  # the offsets of the instructions at which the frame goes on
    ending: CodeType


class HotSession(Session):
    def __init__(self, options: Options, worker: Worker, on_change: Callable[[], None]) -> None:
        """`on_change` is called when a site begins or ceases to want its trap."""
        super().__init__(options)
        self.worker, self.on_change = worker, on_change
        self.callees = None  # one that is hot gets its own trap
        self.leaving: HotSite | None = None  # whose loop is being left for a rest

    def new_record(self, flow: Flow) -> Record:
        return HotRecord(self, flow)

    def new_site(self, record: Record, index: int | None) -> Site:
        return HotSite(record, index, self)

    def program_seconds(self) -> float:
        records = list(self.records.values())
        return sum(site.program_time for each in records for site in each.sites_in(None)) / 1e9

    def adopt(self, place: Place) -> None:
        """Give a hot place its site, which compiles when control next comes by."""
        place.refusal = "pijit failed to read its code"
        with locks.SITES, diagnostics.containing_faults():
            known = self.records.get(id(place.code))
            record = known or self.record_of(Flow(place.code))
            site = self._loop_site(record, place) if place.is_loop else record.entry
            if not (record.flow.is_reducible and isinstance(site, HotSite)):
                place.refusal = "its control flow is too tangled"
                return
            site.heat, site.comes_round_soon = (
                place.seconds,
                not place.is_loop or math.isfinite(place.period),
            )
            if not Environment.read().compares:  # which is slow on purpose
                site.trial = LoopTrial(site, place.period) if place.is_loop else CallTrial(site)
            place.site, place.refusal = site, None

    def _loop_site(self, record: Record, place: Place) -> Site | None:
        offsets = offsets_of(record.flow)
        header = offsets.index(place.span.start)
        if (body := record.flow.loops.get(header)) is None:
            return None
        site = record[header]
        assert isinstance(site, HotSite)
        hand_backs = {index: offset for index, offset in enumerate(offsets) if index not in body}
        site.loan = Loan(header, record, hand_backs, ending_of(place.code))
        record.lend(header)
        return site


class HotRecord(Record):
    session: HotSession

    def resume(
        self,
        function: FunctionType,
        index: int,
        state: list[Any],
        stops: Stops,
        *rest: Any,
        **named: Any,
    ) -> _hook.Resumption:
        """A loop that is left for a rest stops at nothing but its own header."""
        if site := self.session.leaving:
            stops = frozenset(site.loops[-1:] if site.record is self else ())
            self.session.leaving = None if site.record is self else site
        return super().resume(function, index, state, stops, *rest, **named)

    def retire(self, header: int | None) -> None:
        """Exits cannot pay while what follows them is not compiled. So that comes first."""
        untried = [
            site
            for site in self.sites_in(header)
            if isinstance(site, HotSite)
            and site.plain_runs
            and not (site.versions or site.is_urgent)
        ]
        for site in untried:
            site.is_urgent = True
        if not untried:
            super().retire(header)


class HotSite(Site):
    def __init__(self, record: Record, index: int | None, session: HotSession) -> None:
        super().__init__(record, index)
        self.session, self.is_timed = session, True
        self.loan: Loan | None = None
        self.trial: Trial | None = None
        self.heat = 0.0  # seconds that samples have found in its plain code
        self.is_urgent = False  # whether the program waits for its next version
        self.comes_round_soon = False
        self._draft: tuple[Capture, diagnostics.Entry] | None = None
        self._failed_drafts = 0
        self._price = _LEAST_PRICE
        self._job: Job | None = None
        self._paid_time = 0  # the plain time that has earned versions already

    @property
    def is_spent(self) -> bool:
        programs = [version.program for version in self.versions]
        return ALWAYS_PLAIN in self.versions or (len(programs) > 0 and not any(programs))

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
        return next((v for v in self.versions if v.table(*activation) is not None), None)

    def miss(self, activation: tuple[Any, ...]) -> tuple[Version, ...]:
        worker = self.session.worker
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
        """Code is entered long after its capture. So where the next call or pass comes soon, a
        capture is only a draft until its guards have held a second time."""
        if self._job:
            return ()
        with diagnostics.containing_faults():
            draft, self._draft = self._draft, None
            if failure := draft and GuardTable(draft[0].guards, []).failure(activation):
                draft, self._failed_drafts = None, self._failed_drafts + 1
            if self.loan and self._failed_drafts > _MOST_DRAFTS:
                self.give_up(Unsupported(Reason.RESTLESS, failure))
            else:
                is_final = draft or self.is_urgent or not self.comes_round_soon
                draft = draft or self.capture(activation, failed_guard)
                if is_final or (self._failed_drafts and not self.loan):
                    self._submit(*draft)
                else:
                    self._draft = draft
                return ()
        self.add(ALWAYS_PLAIN)
        self.session.on_change()
        return self.versions

    def _submit(self, captured: Capture, entry: diagnostics.Entry) -> None:
        job = self._job = Job(lambda: self._finish(captured, entry), self._cost)
        self._failed_drafts = 0
        self.session.on_change()
        self.session.worker.submit(job)

    def _finish(self, captured: Capture, entry: diagnostics.Entry) -> None:
        version, job, start = ALWAYS_PLAIN, self._job, time.thread_time()
        assert job

        def on_source() -> None:
            self._price = max(_LEAST_PRICE, time.thread_time() - start)
            job.needs_no_gil.set()

        entry.on_source = on_source
        try:
            with diagnostics.containing_faults():
                version = self.build(captured, entry)
        finally:
            self.add(version)
            self._forgive()
            self._job, self.is_urgent = None, False
            self.session.on_change()
