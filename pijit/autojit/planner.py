"""Turns samples into decisions, and keeps the traps set where compiled code is to be entered."""

from __future__ import annotations

import collections
import time
from threading import main_thread
from typing import TYPE_CHECKING

from ..hook import _hook, locks
from ..options import Environment, Options
from .choice import Counter, Path, Probe, hottest
from .places import Atlas, Place, Sample
from .worker import Job, Worker

if TYPE_CHECKING:
    from .hot_sites import HotSession

# In seconds.
_BUSY_TICK, _IDLE_TICK = 0.004, 0.025
HOT = 0.06  # of plain running before anything is compiled, which itself takes a few times that
_PROBE = 0.02
_HALF_LIFE = 1.0  # of heat, so that code which takes under 4% of the time never gets hot
_UNDOUBTED = 8.0  # after which trying costs so small a part that code need not look numeric


class Planner:
    def __init__(self, environment: Environment) -> None:
        self.atlas, self.worker = Atlas(environment.included), Worker(self._tick)
        self._options = Options.of({}, environment)
        self._session: HotSession | None = None
        self._heat: dict[Path, float] = collections.defaultdict(float)
        self._probe: Probe | None = None
        self._chosen: list[Place] = []
        self._awaited: dict[Place, _hook.Site] = {}  # while the compiler is being imported
        self._is_on = False
        self._clocks = _clocks()

    def start(self) -> None:
        self._is_on = True
        self.worker.start()

    def stop(self) -> None:
        self._is_on = False
        self.worker.stop()
        self.set_traps()

    def set_traps(self) -> None:
        """They lapse unless they are hit, so this is repeated while plain code runs near one."""
        traps = self._probe.traps() if self._probe else {}
        traps |= self._awaited
        traps |= {p: p.site for p in self._chosen if p.site and p.site.wants_trap}
        items = list(traps.items()) if self._is_on else []
        _hook.catch_calls(tuple((p.code, site) for p, site in items if not p.is_loop))
        _hook.catch_loops(tuple((p.code, at, site) for p, site in items for at in p.span.turns))

    def _tick(self) -> float:
        before, self._clocks = self._clocks, _clocks()
        seconds = min(
            2 * _IDLE_TICK, *(now - then for then, now in zip(before, self._clocks, strict=True))
        )
        samples = [
            (sample, thread == main_thread().ident)
            for thread, frames in _hook.sample_stacks()
            if (sample := self.atlas.locate(frames))
        ]
        self._cool(seconds)
        is_near_trap = False
        for sample, is_main in samples:
            is_near_trap |= self._account(sample, is_main, seconds / len(samples))
        for place in self._chosen:
            if place.site:
                place.site.review()
        if self._probe:
            self._review(self._probe, seconds)
        else:
            self._look_for_heat()
        if is_near_trap or self._probe:
            self.set_traps()
        is_busy = self._probe or self._chosen or any(sample.is_numeric for sample, _ in samples)
        return _BUSY_TICK if is_busy and seconds > _BUSY_TICK / 10 else _IDLE_TICK

    def _cool(self, seconds: float) -> None:
        factor = 0.5 ** (seconds / _HALF_LIFE)
        for path in list(self._heat):
            self._heat[path] *= factor
            if self._heat[path] < HOT / 10_000:
                del self._heat[path]

    def _account(self, sample: Sample, is_main: bool, seconds: float) -> bool:
        """Gives whether the sample is in code that should be running compiled."""
        for place in sample.path:
            place.seconds += seconds
            place.numeric_seconds += seconds * sample.is_numeric
        path = tuple(place for place in sample.path if is_main or not place.is_loop)
        spent = [depth for depth, place in enumerate(path) if place.is_spent]
        path = path[max(spent, default=-1) + 1 :]  # what inlines it would fare no better
        if sites := [place.site for place in path if place.site]:
            sites[0].heat += seconds
            return True
        sample.path[-1].own_seconds += seconds
        if path and (sample.is_numeric or path[-1].seconds > _UNDOUBTED):
            self._heat[path] += seconds
        return False

    def _look_for_heat(self) -> None:
        if sum(self._heat.values()) >= HOT:
            path, depth, heat = hottest(self._heat)
            if heat >= HOT:
                self._probe = Probe(path, depth, self.set_traps)

    def _review(self, probe: Probe, seconds: float) -> None:
        probe.seconds += seconds
        if probe.seconds < _PROBE:
            return
        if place := probe.choice():
            self._heat = collections.defaultdict(
                float, {p: s for p, s in self._heat.items() if place not in p}
            )
            job = Job(lambda: self._adopt(place), place.seconds)
            if self.worker.program_holds_gil:
                self._awaited = {place: Counter(lambda _: self.worker.wait(job.done))}
            self.worker.submit(job)
        self._probe = None
        self.set_traps()

    def _adopt(self, place: Place) -> None:
        try:
            with locks.SITES:
                if not self._session:
                    from .hot_sites import HotSession

                    self._session = HotSession(self._options, self.worker, self.set_traps)
            self._session.adopt(place)
            self._chosen.append(place)
        finally:
            self._awaited = {}
            self.set_traps()


def _clocks() -> tuple[float, float]:
    """The wall's, and the processor time of the other threads: waiting makes nothing hot."""
    return time.monotonic(), time.process_time() - time.thread_time()
