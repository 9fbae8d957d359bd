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
from .places import Place

Path = tuple[Place, ...]

_NEARLY_ALL = 0.9  # what is left outside would soon be hot, and compile the inside again
_MOST = 0.6
_CONVINCING = 0.08  # seconds of samples, from which such shares can be told
_SLOW, _ROUTINE_SHARE = 0.002, 0.75  # seconds for a call or a pass, and a part of the time
_SHORTEST, _LONGEST = 0.012, 0.15  # seconds that a probe lasts
_OFTEN = 20  # calls in a probe; then the caller's own time between them matters too


def hottest(heat: Mapping[Path, float]) -> dict[Place, float]:
    """Follows the most heat from an outermost place inwards, and gives that of each on the way."""
    found: dict[Place, float] = {}
    while True:
        inner: dict[Place, float] = collections.defaultdict(float)
        for path, seconds in heat.items():
            if len(path) > len(found) and path[: len(found)] == tuple(found):
                inner[path[len(found)]] += seconds
        if not inner:
            return found
        place = max(inner, key=inner.__getitem__)
        found[place] = inner[place]


class Counter(_hook.Site):
    """A trap that compiles nothing. It counts how often control comes by."""

    def __init__(self, on_hit: Callable[[Counter], None]) -> None:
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
    """Counts the calls and passes along a hot path for a short while. Entering compiled code has
    a price, so it should happen seldom, and yet soon."""

    def __init__(
        self, heat: dict[Place, float], on_change: Callable[[], None], enough: int = _OFTEN
    ) -> None:
        self._heat, self._enough = heat, enough
        self._counters = {place: Counter(self._count) for place in heat}
        self._start = clock.monotonic()
        self._seconds_away = 0.0  # since a sample was last in one of its loops
        self._on_change = on_change
        self.places, self.outermost = list(heat), next(iter(heat))

    @property
    def seconds(self) -> float:
        return clock.monotonic() - self._start

    def _count(self, counter: Counter) -> None:
        if counter.hits == self._enough:
            self._on_change()

    def see(self, path: Path, seconds: float) -> None:
        for place in self._heat.keys() & path:
            self._heat[place] += seconds
        loops = {place for place in self._heat if place.is_loop}
        self._seconds_away = self._seconds_away + seconds if loops and not loops & {*path} else 0.0

    def traps(self) -> dict[Place, _hook.Site]:
        return {place: each for place, each in self._counters.items() if each.hits < self._enough}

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

    def is_routine_bound(self, place: Place) -> bool:
        """Where anything comes round quickly, most of a routine's time is that of calling it."""
        is_slow = all(each.shortest_period > _SLOW for each in self._counters.values())
        return is_slow and place.routine_seconds > _ROUTINE_SHARE * place.seconds

    def choice(self) -> Place | None:
        """None if there is no telling yet."""
        path, hits = list(self._counters), [each.hits for each in self._counters.values()]
        whole = max(self._heat.values())
        shares = {place: part / whole for place, part in self._heat.items()}
        depth = max(i for i, place in enumerate(path) if shares[place] >= _NEARLY_ALL)
        is_sure = whole >= _CONVINCING
        while depth and hits[depth - 1] >= 2:
            if is_sure and not path[depth].is_loop and hits[depth] < _OFTEN:
                break
            depth -= 1
        inner = {p: count for p, count in zip(path[depth:], hits[depth:], strict=True) if count}
        # Best is a place that comes round soon, then a slow loop, and in the end anything at all.
        choices = [p for p, count in inner.items() if count >= 2 and shares[p] >= _MOST]
        choices += [place for place in inner if place.is_loop and place is path[depth]]
        choices += inner if self.seconds >= _LONGEST else []
        if not (self.has_had_its_least and choices):
            return None
        place, counter = choices[0], self._counters[choices[0]]
        place.period, place.callers = counter.period, tuple(path[: path.index(place)])
        may_start_again = any(outer.is_loop for outer in place.callers)
        place.seconds_left = math.inf if may_start_again else counter.seconds_left
        return place
