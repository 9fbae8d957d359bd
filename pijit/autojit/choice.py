"""Chooses what to compile: first where the time goes, and then at what level to enter it."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..hook import _hook
from .places import Place

Path = tuple[Place, ...]

_MAJORITY = 0.6
_OFTEN = 20  # calls while a probe lasts; then the caller's own time between them matters too


def hottest(heat: Mapping[Path, float]) -> tuple[Path, int, float]:
    """Follows the most heat from the outermost place to the innermost. Gives that path, the depth
    of the last place on it that holds the majority of the first's heat, and the first's heat."""
    path: Path = ()
    totals: list[float] = []
    while True:
        inner: dict[Place, float] = collections.defaultdict(float)
        for sampled, seconds in heat.items():
            if len(sampled) > len(path) and sampled[: len(path)] == path:
                inner[sampled[len(path)]] += seconds
        if not inner:
            return path, sum(t >= _MAJORITY * totals[0] for t in totals) - 1, max(totals, default=0)
        place = max(inner, key=inner.__getitem__)
        path, totals = (*path, place), [*totals, inner[place]]


class Counter(_hook.Site):
    """A trap that compiles nothing. It counts how often control comes by."""

    def __init__(self, on_hit: Callable[[Counter], None]) -> None:
        self.hits, self._on_hit = 0, on_hit

    def miss(self, activation: tuple[Any, ...]) -> tuple[()]:
        self.hits += 1
        self._on_hit(self)
        return ()

    def arrive(self, function: Any, state: tuple[Any, ...]) -> None:
        self.miss(state)


class Probe:
    """Counts the calls and passes along a path for a short while. Entering compiled code has a
    price, so it should happen seldom, and yet soon."""

    def __init__(self, path: Sequence[Place], depth: int, on_change: Callable[[], None]) -> None:
        self._path, self._depth, self._on_change = path, depth, on_change
        self._counters = [Counter(self._count) for _ in path]
        self.seconds = 0.0

    def _count(self, counter: Counter) -> None:
        if counter.hits == _OFTEN:
            self._on_change()

    def traps(self) -> dict[Place, _hook.Site]:
        counted = zip(self._path, self._counters, strict=True)
        return {place: counter for place, counter in counted if counter.hits < _OFTEN}

    def choice(self) -> Place | None:
        """None if control has not yet come by any place that would do."""
        hits, depth = [counter.hits for counter in self._counters], self._depth
        while (
            depth and hits[depth - 1] >= 2 and (self._path[depth].is_loop or hits[depth] >= _OFTEN)
        ):
            depth -= 1
        for place, count in zip(self._path[depth:], hits[depth:], strict=True):
            if count:
                place.period = self.seconds / (count - 1) if count > 1 else math.inf
                return place
        return None
