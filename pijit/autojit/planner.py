"""Turns samples into decisions, and keeps the traps set where compiled code is to be entered.

The sampler's thread only counts and sets traps. It would wait long for the GIL after any file or
import, so those are left to the thread that comes by a trap.
"""

from __future__ import annotations

import collections
import functools
import math
import os
import sys
from typing import TYPE_CHECKING

from .. import requirements
from ..backend import clock
from ..faults import containing_faults
from ..hook import _hook, locks
from ..hook.account import Account
from ..hook.collector import rare_collections
from ..options import Environment, Options
from . import profile_cache
from .choice import CallCounter, Path, Probe, hottest
from .helper import Helper, Job
from .regions import Atlas, CodeRegion, Sample
from .scouts import Scout

if TYPE_CHECKING:
    from .hot_sessions import HotSession
    from .hot_sites import HotSite

# In seconds.
_BUSY_TICK, _IDLE_TICK = 0.004, 0.04
_HOT = 0.02  # of plain running before a probe
_WARM = 0.002  # of plain running before earlier runs are consulted
_WORTHWHILE = 0.25  # spent and yet to be spent, in a loop whose end is in sight
_MOST_PER_SAMPLE = 0.04
_OUTER_COST = 1  # of compiling a region, over that of one inside it
_HALF_LIFE = 1.0  # of heat, so that code which takes under 2% of the time never gets hot
_UNDOUBTED = 2.0  # after which trying costs so small a part that code need not look numeric
_GRANT, _SHARE = 0.012, 0.03  # what it may spend with no gain in sight: at first, and of its time
_SAMPLE_COST = 100e-6
_BRIEF_CALL = 20e-6  # with no arrays, it cannot pay for the frame hook
_PROBE_BACK_OFF = 3  # times a region's seconds at a vain probe, before the next
_LONGEST_LOOK = 1.0  # at the loops around a region that waits for a core
_LONGEST_AMBUSH = 0.05  # of plain running around a scout's trap, if that cannot be paid for

_TOO_BRIEF = "its calls are too brief to pay for catching them"
_ROUTINE_BOUND = "its time goes to large matrix products, transforms or sorts, which are native"


class Planner:
    def __init__(self, environment: Environment) -> None:
        self.atlas = Atlas(environment.included)
        self.account = Account(_GRANT, _SHARE, self._saved_seconds)
        self.helper = Helper(self.account, environment)
        self._options = Options.of_whole_programs(environment)
        self._session: HotSession | None = None
        self._heat: dict[Path, float] = collections.defaultdict(float)
        self._probe: Probe | None = None
        self._lookout: Probe | None = None  # on the loops around a region that waits for a core
        self._pause = _BUSY_TICK
        self._chosen: list[CodeRegion] = []
        self._errands: dict[CodeRegion, _hook.Site] = {}
        self._is_on = False
        self._clocks = self._read_clocks()
        # Python warns of a fork in a process with threads, and may count them after these hooks.
        go_soon = functools.partial(_hook.call_soon, self._go)
        locks.around_forks(
            before=_hook.stop_sampler, after_in_parent=go_soon, after_in_child=self._go
        )

    def start(self) -> None:
        self._is_on = True
        self._go()

    def _go(self) -> None:
        if self._is_on:
            _hook.start_sampler(self._tick)

    def stop(self) -> None:
        self._is_on = False
        _hook.stop_sampler()
        self.helper.stop()
        self.set_traps()

    def set_traps(self) -> None:
        """They lapse unless they are hit, so this is repeated while plain code runs near one."""
        probes = filter(None, (self._lookout, self._probe))
        traps = {p: trap for probe in probes for p, trap in probe.traps().items()} | self._errands
        traps |= {p: own for p in self._chosen if (own := p.trap) and own.wants_trap}
        items = list(traps.items()) if self._is_on else []
        _hook.catch_calls(tuple((p.code, site) for p, site in items if not p.is_loop))
        _hook.catch_loops(tuple((p.code, at, site) for p, site in items for at in p.span.turns))

    # On the sampler's thread

    def _tick(self) -> float:
        """Gives the seconds until the next."""
        if not locks.SITES.acquire(blocking=False):
            return _BUSY_TICK
        try:
            with containing_faults():
                return self._sample()
            return _IDLE_TICK
        except Exception as error:  # under PIJIT_STRICT; there is no caller to raise it in
            sys.excepthook(type(error), error, error.__traceback__)
            os._exit(1)
        finally:
            locks.SITES.release()

    def _sample(self) -> float:
        self.helper.look()
        self.account.spent += _hook.collect_tolls() + _SAMPLE_COST
        if self._session:
            self._session.polisher.advance()
        for region in self._chosen:
            if region.site and region.site.lender:
                region.site.lender.review()
        before, self._clocks = self._clocks, self._read_clocks()
        wall, used, compiled = (now - then for then, now in zip(before, self._clocks, strict=True))
        samples = list(self.atlas.sample(max(0.0, min(wall - compiled, _MOST_PER_SAMPLE))))
        self.helper.note_delay(max(wall, used) - self.atlas.busiest)
        seconds = sum(sample.seconds for sample in samples)
        self._cool(seconds)
        is_near_trap = is_busy = False
        for sample in samples:
            path = self._account(sample)
            traps = [region.trap for region in path if region.trap]
            is_near_trap |= bool(traps)
            is_busy |= any(trap.wants_trap for trap in traps) if traps else bool(path)
            if self._probe:
                self._probe.see(path, sample.seconds)
            self._ask_for_profile(path)
        if self._probe:
            self._review(self._probe)
        else:
            self._look_for_heat()
        if is_near_trap or self._probe or self._errands:
            self.set_traps()
        is_busy = self._probe is not None or (is_busy and self.account.balance > 0)
        self._pause = _BUSY_TICK if is_busy else min(1.2 * self._pause, _IDLE_TICK)
        return self._pause

    def _read_clocks(self) -> tuple[float, float, float]:
        compiled = self._session.program_seconds() if self._session else 0.0
        return clock.monotonic(), clock.process_time() - clock.thread_time(), compiled

    def _saved_seconds(self) -> float:
        return self._session.saved_seconds() if self._session else 0.0

    def _cool(self, seconds: float) -> None:
        factor = 0.5 ** (seconds / _HALF_LIFE)
        for path in list(self._heat):
            self._heat[path] *= factor
            if self._heat[path] < _HOT / 10_000:
                del self._heat[path]

    def _account(self, sample: Sample) -> Path:
        """Gives the regions at which compiling could save the sample's time."""
        for region in sample.path:
            region.seconds += sample.seconds
            region.numeric_seconds += sample.seconds * sample.is_numeric
            region.array_seconds += sample.seconds * sample.has_arrays
            region.routine_seconds += sample.seconds * sample.is_in_routine
        spent = [depth for depth, region in enumerate(sample.path) if region.is_spent]
        path = sample.path[max(spent, default=-1) + 1 :]
        if not path and not any(region.is_spent and region.is_hopeless for region in sample.path):
            path = sample.path[: min(spent)]  # which may make what it could not take as given
        if chosen := next((region for region in path if region.trap), None):
            if self._lookout or self.helper.is_stuck:
                self._look_ahead(chosen)
            if chosen.site:
                chosen.site.heat += sample.seconds
            elif chosen.scout and chosen.scout.has_waited(sample.seconds) > _LONGEST_AMBUSH:
                self._call_off_scout(chosen)
            return path
        if not spent:
            sample.path[-1].own_seconds += sample.seconds
        if not (path and (sample.is_numeric or path[-1].seconds > _UNDOUBTED)):
            return ()
        self._heat[path] += sample.seconds
        return path

    def _call_off_scout(self, region: CodeRegion) -> None:
        """A trap slows all the code that runs while it waits."""
        if region.scout and self.account.balance < 0:
            region.scout.give_up()
            region.scout, region.refusal = None, "it comes round too seldom to be caught"
            region.refused_until = 2 * region.seconds

    def _ask_for_profile(self, path: Path) -> None:
        if any(region.seconds >= _WARM and not region.was_looked_up for region in path):
            self._errands = dict.fromkeys(path, CallCounter(lambda _: self._consult(path)))

    def _look_for_heat(self) -> None:
        if sum(self._heat.values()) < _HOT or self.account.balance < 0:
            return
        heat = hottest(self._heat)
        if max(heat.values()) >= _HOT and any(each.seconds > each.probed_until for each in heat):
            self._probe = Probe(heat, self.set_traps)

    def _is_worthwhile(self, region: CodeRegion) -> bool:
        """A region around compiled ones compiles them again, which its own time has to pay for."""
        inside = [(p, p.site) for p in self._chosen if p.site and region in p.callers]
        price = sum(each.seconds + _OUTER_COST * site.compile_seconds for each, site in inside)
        if math.isinf(region.seconds_left):
            return region.seconds >= price
        return region.seconds + region.seconds_left >= max(price, _WORTHWHILE)

    def _look_ahead(self, region: CodeRegion) -> None:
        """No core is idle. The loops around a region may show that it would pay to wait for it."""
        if self._lookout and (self._lookout.seconds > _LONGEST_LOOK or self.account.balance < 0):
            self._lookout = None
        elif self._lookout:
            self.account.foresee(self._lookout.seconds_left)
        elif not region.was_looked_past and (loops := [p for p in region.callers if p.is_loop]):
            region.was_looked_past = True
            self._lookout = Probe(dict.fromkeys(loops, 0.0), self.set_traps, 2)

    def _is_overdrawn(self, probe: Probe) -> bool:
        return probe.has_had_its_least and self.account.balance < 0

    def _review(self, probe: Probe) -> None:
        """A region that is not chosen has to get hot again, so that others have their turn."""
        if not ((region := probe.choice()) or probe.is_over or self._is_overdrawn(probe)):
            return
        self.account.foresee(probe.seconds_left)
        for each in () if region else probe.regions:  # probes slow the program, so they get rarer
            each.probed_until = _PROBE_BACK_OFF * each.seconds
        paths = [path for path in self._heat if (region or probe.outermost) in path]
        for path in paths:
            del self._heat[path]
        if region and probe.is_routine_bound(region):
            region.refusal, region.refused_until, region.is_hopeless = (
                _ROUTINE_BOUND,
                math.inf,
                True,
            )
        elif (
            region and not (region.is_loop or region.array_seconds) and region.period < _BRIEF_CALL
        ):
            region.refusal, region.refused_until = _TOO_BRIEF, math.inf
        elif region and self._is_worthwhile(region):
            for path in paths:
                path[-1].own_seconds = 0.0
            self._choose(region, needs_no_trial=self._session is not None)
        self._probe = None
        self.set_traps()

    def _choose(self, region: CodeRegion, needs_no_trial: bool) -> None:
        region.scout, region.refusal = Scout(region, self, needs_no_trial), None
        self._chosen += [region] * (region not in self._chosen)

    # On the program's threads

    def _consult(self, path: Path) -> None:
        """A region that was compiled in an earlier run needs no probe."""
        if locks.is_busy():
            return
        with locks.SITES, containing_faults():
            self._errands = {}
            unknown = [region for region in path if not region.was_looked_up]
            for region in unknown:
                region.was_looked_up = True
            for region in unknown:
                if region.trap or not (entry := profile_cache.entry_of(region)):
                    continue
                region.period = entry.period
                if not entry.refusal:
                    self._choose(region, needs_no_trial=True)
                    continue
                region.refusal, region.refused_until = entry.refusal, entry.until
                region.is_hopeless = entry.is_hopeless
            if any(region.is_spent or region.trap for region in unknown):
                self._heat.clear()
                self._probe = None
            self.set_traps()

    def adopt(self, region: CodeRegion, job: Job | None = None) -> HotSite | None:
        """Give a chosen region its site."""
        region.scout, region.refusal, region.refused_until = (
            None,
            "pijit failed to read it",
            math.inf,
        )
        with containing_faults(), rare_collections(), self.account.spending(float):
            if not requirements.are_met(self._options):
                self._is_on = False
                return None
            if not self._session:
                from .hot_sessions import HotSession

                self._session = HotSession(self._options, self)
            if site := self._session.site_of(region):
                site.take_on(region, job)
            region.site, region.refusal = site, None if site else "its control flow is too tangled"
        return region.site

    def refuse(self, region: CodeRegion, reason: str, respite: float | None) -> None:
        """For good, or for so many seconds of its own."""
        region.scout, region.site, region.refusal = None, None, reason
        region.refused_until = math.inf if respite is None else region.seconds + respite
        region.is_hopeless = respite is not None
        self.note_failure(region, reason)

    def note_failure(self, region: CodeRegion, reason: str) -> None:
        region.is_hopeless |= region.site is not None
        profile_cache.note_failure(region, reason, self.atlas.files())
