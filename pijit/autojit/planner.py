"""Turns samples into decisions, and keeps the traps set where compiled code is to be entered."""

from __future__ import annotations

import collections
import math
import time
from typing import TYPE_CHECKING

from .. import requirements
from ..hook import _hook, locks
from ..options import Environment, Options
from .choice import Counter, Path, Probe, hottest
from .hindsight import Hindsight
from .places import Atlas, Place, Sample
from .worker import Job, Pause, Worker

if TYPE_CHECKING:
    from .hot_sessions import HotSession

# In seconds.
_BUSY_TICK, _IDLE_TICK = 0.004, 0.04
# Of plain running before a probe: at first, and once the compiler has been imported.
_HOT, _HOT_AGAIN = 0.04, 0.025
_WARM = 0.012  # of plain running before earlier runs are consulted
_WORTHWHILE = 0.6  # spent and yet to be spent, in a loop whose end is in sight
_MOST_PER_SAMPLE = 0.04
_OUTER_COST = 2  # of compiling a place, over that of one inside it
_HALF_LIFE = 1.0  # of heat, so that code which takes under 4% of the time never gets hot
_UNDOUBTED = 30.0  # after which trying costs so small a part that code need not look numeric

_ROUTINE_BOUND = "its time goes to large matrix products, transforms or sorts, which are native"


class Planner:
    def __init__(self, environment: Environment) -> None:
        self.atlas = Atlas(environment.included)
        self.worker = Worker(self._tick, self._start_afresh)
        self._options = Options.of_whole_programs(environment)
        self._session: HotSession | None = None
        self._hindsight = Hindsight()
        self._heat: dict[Path, float] = collections.defaultdict(float)
        self._probe: Probe | None = None
        self._pause = _BUSY_TICK
        self._chosen: list[Place] = []
        self._awaited: dict[Place, _hook.Site] = {}  # while the compiler is being imported
        self._is_on = False
        self._clocks = self._read_clocks()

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

    def _tick(self) -> Pause:
        seconds = self._plain_seconds()
        samples = list(self.atlas.sample())
        self._cool(seconds)
        is_near_trap = is_busy = False
        for sample in samples:
            path = self._account(sample, seconds / len(samples))
            is_near_trap |= any(place.site for place in path)
            is_busy |= bool(path)
            if self._probe:
                self._probe.see(path, seconds / len(samples))
            if not any(place.site for place in path) and self._choose_in_hindsight(path):
                return Pause(0.0)
        for place in self._chosen:
            if place.site:
                place.site.review()
        if self._probe:
            self._review(self._probe, seconds)
        else:
            self._look_for_heat()
        if is_near_trap or self._probe:
            self.set_traps()
        is_busy = seconds > 0 and (is_busy or self._probe is not None)
        self._pause = _BUSY_TICK if is_busy else min(2 * self._pause, _IDLE_TICK)
        is_probing = is_busy and self._probe is not None
        return Pause(self._pause, is_punctual=is_busy and not is_probing, tests_gil=is_probing)

    def _start_afresh(self) -> None:
        """After a compilation, which may have taken in what was getting hot."""
        self._heat.clear()
        self._clocks = self._read_clocks()

    def _plain_seconds(self) -> float:
        """Since the last tick. Waiting makes nothing hot. Nor does compiled code, which keeps the
        sampler waiting for the GIL until plain code runs again."""
        before, now = self._clocks, self._read_clocks()
        self._clocks = now
        wall, others, compiled = (after - then for then, after in zip(before, now, strict=True))
        return max(0.0, min(min(wall, others) - compiled, _MOST_PER_SAMPLE))

    def _read_clocks(self) -> tuple[float, float, float]:
        others = time.process_time() - time.thread_time()
        return time.monotonic(), others, self._session.program_seconds() if self._session else 0.0

    def _cool(self, seconds: float) -> None:
        factor = 0.5 ** (seconds / _HALF_LIFE)
        for path in list(self._heat):
            self._heat[path] *= factor
            if self._heat[path] < _HOT / 10_000:
                del self._heat[path]

    def _account(self, sample: Sample, seconds: float) -> Path:
        """Gives the places at which compiling could save the sample's time."""
        for place in sample.path:
            place.seconds += seconds
            place.numeric_seconds += seconds * sample.is_numeric
            place.routine_seconds += seconds * sample.is_in_routine
        spent = [depth for depth, place in enumerate(sample.path) if place.is_spent]
        path = sample.path[max(spent, default=-1) + 1 :]  # what inlines one would fare no better
        path = tuple(place for place in path if sample.is_main_thread or not place.is_loop)
        if site := next((place.site for place in path if place.site), None):
            site.heat += seconds
            return path
        if not spent:
            sample.path[-1].own_seconds += seconds
        if not (path and (sample.is_numeric or path[-1].seconds > _UNDOUBTED)):
            return ()
        self._heat[path] += seconds
        return path

    def _choose_in_hindsight(self, path: Path) -> bool:
        """The outermost place that was compiled in an earlier run needs no probe."""
        for place in path:
            if place.numeric_seconds >= _WARM and not place.was_looked_up:
                place.was_looked_up = True
                for index, lesson in self._hindsight.of(place.code).items():
                    if (lesson.start, index is not None) == (place.span.start, place.is_loop):
                        place.period, self._probe = lesson.period, None
                        self._choose(place)
                        self.set_traps()
                        return True
        return False

    def _look_for_heat(self) -> None:
        hot = _HOT_AGAIN if self._session else _HOT
        if sum(self._heat.values()) >= hot and max((heat := hottest(self._heat)).values()) >= hot:
            self._probe = Probe(heat, self.set_traps)

    def _is_worthwhile(self, place: Place) -> bool:
        """A place around compiled ones compiles them again, which its own time has to pay for."""
        inside = [(p, p.site) for p in self._chosen if p.site and place in p.callers]
        price = sum(each.seconds + _OUTER_COST * site.compile_seconds for each, site in inside)
        if math.isinf(place.seconds_left):
            return place.seconds >= price
        return place.seconds + place.seconds_left >= max(price, _WORTHWHILE)

    def _review(self, probe: Probe, seconds: float) -> None:
        """A place that is not chosen has to get hot again, so that others have their turn."""
        probe.seconds += seconds
        if not (place := probe.choice()) and not probe.is_over:
            return
        paths = [path for path in self._heat if (place or probe.outermost) in path]
        for path in paths:
            del self._heat[path]
        if place and probe.is_routine_bound(place):
            place.refusal, place.refused_until = _ROUTINE_BOUND, math.inf
        elif place and self._is_worthwhile(place):
            for path in paths:
                path[-1].own_seconds = 0.0
            self._choose(place)
        self._probe = None
        self.set_traps()

    def _choose(self, place: Place) -> None:
        job = Job(lambda: self._adopt(place), place.seconds)
        if self.worker.program_holds_gil:
            self._awaited = {place: Counter(lambda _: self.worker.wait(job.done))}
        self.worker.submit(job)

    def _adopt(self, place: Place) -> None:
        try:
            with locks.SITES:
                if not requirements.are_met(self._options):
                    return self.stop()
                if not self._session:
                    from .hot_sessions import HotSession

                    self._session = HotSession(
                        self._options, self.worker, self._hindsight, self.set_traps
                    )
            self._session.adopt(place)
            self._chosen += [place] * (place not in self._chosen)
        finally:
            self._awaited = {}
            self.set_traps()
