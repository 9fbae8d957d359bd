"""Chooses what to compile: first where the time goes, and then at what level to enter it."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

from ..backend import clock
from ..hook import _hook
from .iterators import iterations_left
from .regions import CodeRegion

Path = tuple[CodeRegion, ...]

_NEARLY_ALL = 0.9  # what is left outside would soon be hot, and compile the inside again
_MOST = 0.6
_CONVINCING = 0.08  # seconds of samples, from which such shares can be told
_SLOW, _ROUTINE_SHARE = 0.002, 0.75  # seconds for a call or an iteration, and a part of the time
_SHORTEST, _LONGEST = 0.012, 0.15  # seconds that a probe lasts
_OFTEN = 20  # calls in a probe; then the caller's own time between them matters too


def hottest(heat: Mapping[Path, float]) -> dict[CodeRegion, float]:
    """Follows the most heat from an outermost region inwards, and gives that of each on the way."""
    found: dict[CodeRegion, float] = {}
    while True:
        inner: dict[CodeRegion, float] = collections.defaultdict(float)
        for path, seconds in heat.items():
            if len(path) > len(found) and path[: len(found)] == tuple(found):
                inner[path[len(found)]] += seconds
        if not inner:
            return found
        region = max(inner, key=inner.__getitem__)
        found[region] = inner[region]


class CallCounter(_hook.Site):
    """A trap that compiles nothing. It counts how often control comes by."""

    def __init__(self, on_hit: Callable[[CallCounter], None]) -> None:
        self._on_hit = on_hit
        self._times: list[float] = []
        self._iterations_left: list[int | None] = []  # at each hit of a loop

    def miss(self, activation: tuple[Any, ...]) -> tuple[()]:
        self._times.append(clock.monotonic())
        self._on_hit(self)
        return ()

    def arrive(self, function: Any, state: tuple[Any, ...]) -> None:
        self._iterations_left.append(iterations_left(state[-2]) if len(state) > 1 else None)
        self.miss(state)

    @property
    def hits(self) -> int:
        return len(self._times)

    @property
    def period(self) -> float:
        """Seconds from one hit to the next."""
        return (self._times[-1] - self._times[0]) / (self.hits - 1) if self.hits > 1 else math.inf

    @property
    def shortest_period(self) -> float:
        return min((b - a for a, b in itertools.pairwise(self._times)), default=math.inf)

    @property
    def seconds_left(self) -> float:
        """In this run of a loop, as far as its iterator tells."""
        match self._iterations_left:
            case [*_, int(before), int(after)] if after == before - 1:
                return after * self.period
        return math.inf


class Probe:
    """Counts the calls and iterations along a hot path for a short while. Entering compiled code
    has a price, so it should happen seldom, and yet soon."""

    def __init__(
        self, heat: dict[CodeRegion, float], on_change: Callable[[], None], enough: int = _OFTEN
    ) -> None:
        self._heat, self._enough = heat, enough
        self._counters = {region: CallCounter(self._count) for region in heat}
        self._start = clock.monotonic()
        self._seconds_away = 0.0  # since a sample was last in one of its loops
        self._on_change = on_change
        self.regions, self.outermost = list(heat), next(iter(heat))

    @property
    def seconds(self) -> float:
        return clock.monotonic() - self._start

    def _count(self, counter: CallCounter) -> None:
        if counter.hits == self._enough:
            self._on_change()

    def see(self, path: Path, seconds: float) -> None:
        for region in self._heat.keys() & path:
            self._heat[region] += seconds
        loops = {region for region in self._heat if region.is_loop}
        self._seconds_away = self._seconds_away + seconds if loops and not loops & {*path} else 0.0

    def traps(self) -> dict[CodeRegion, _hook.Site]:
        return {region: each for region, each in self._counters.items() if each.hits < self._enough}

    @property
    def has_had_its_least(self) -> bool:
        return self.seconds >= _SHORTEST

    @property
    def seconds_left(self) -> float:
        """That the program is known to have ahead of it."""
        known = (each.seconds_left for each in self._counters.values())
        return max(filter(math.isfinite, known), default=0.0)

    @property
    def is_over(self) -> bool:
        """Loops that samples no longer find have ended."""
        return self.seconds >= _LONGEST or self._seconds_away >= _SHORTEST

    def is_routine_bound(self, region: CodeRegion) -> bool:
        """Where anything comes round quickly, most of a routine's time is that of calling it."""
        is_slow = all(each.shortest_period > _SLOW for each in self._counters.values())
        return is_slow and region.routine_seconds > _ROUTINE_SHARE * region.seconds

    def choice(self) -> CodeRegion | None:
        """None if there is no telling yet."""
        path, hits = list(self._counters), [each.hits for each in self._counters.values()]
        whole = max(self._heat.values())
        shares = {region: part / whole for region, part in self._heat.items()}
        depth = max(i for i, region in enumerate(path) if shares[region] >= _NEARLY_ALL)
        is_sure = whole >= _CONVINCING
        while depth and hits[depth - 1] >= 2:
            if is_sure and not path[depth].is_loop and hits[depth] < _OFTEN:
                break
            depth -= 1
        inner = {p: count for p, count in zip(path[depth:], hits[depth:], strict=True) if count}
        # Best is a region that comes round soon, then a slow loop, and in the end anything at all.
        choices = [p for p, count in inner.items() if count >= 2 and shares[p] >= _MOST]
        choices += [region for region in inner if region.is_loop and region is path[depth]]
        choices += inner if self.seconds >= _LONGEST else []
        if not (self.has_had_its_least and choices):
            return None
        region, counter = choices[0], self._counters[choices[0]]
        region.period, region.callers = counter.period, tuple(path[: path.index(region)])
        may_start_again = any(outer.is_loop for outer in region.callers)
        region.seconds_left = math.inf if may_start_again else counter.seconds_left
        return region
