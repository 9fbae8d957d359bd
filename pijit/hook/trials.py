"""Trials: compiled code has to be no slower than the plain code that it replaced.

A site that does not clearly pay takes a short rest, in which its code runs plainly, and the two
times for a call or an iteration are compared. Calls differ and machines are busy, so it takes
several bad results in a row to condemn a site, and one good one to acquit it.
"""

from __future__ import annotations

from typing import NamedTuple

from ..backend import clock
from . import _hook

_STRIKES = 3
_TOLERANCE = 1.05
_CLEAR_GAIN = 2  # of the interpreter's time as the program estimates it, over its own time
_LEAST_RUN, _REST = 30_000_000, 10_000_000  # nanoseconds
_RUNS_PER_REST = 20  # bounds what the rests cost
_TRACED_SLOWDOWN = 2  # at most, of a loop while it was probed
_RESPITE = 8  # times its last run, for a loop that has been acquitted


class _Reading(NamedTuple):
    runs: int  # calls or iterations
    time: int
    work: int = 0

    def since(self, earlier: _Reading) -> _Reading:
        return _Reading(*(now - then for now, then in zip(self, earlier, strict=True)))

    @property
    def each(self) -> float:
        return self.time / max(self.runs, 1)


class _Trial:
    slowdown: float | None = None  # if the site has been condemned
    _strikes = 0

    def pardon(self) -> None:
        """What is being timed as compiled code has run plainly."""
        self._strikes = 0

    def _judge(self, run: _Reading, rest: _Reading) -> None:
        ratio = run.each / max(rest.each, 1)
        self._strikes = self._strikes + 1 if ratio > _TOLERANCE else 0
        self.slowdown = ratio if self._strikes == _STRIKES else None


class CallTrial(_Trial):
    """Of a function's entry. The hook times the calls, and asks for a review now and then."""

    def __init__(self, site: _hook.Site, toll: int, is_hasty: bool = False) -> None:
        """`toll`: the nanoseconds that a call during a rest would not take without the site."""
        self._site, self._toll, self.is_over = site, toll, False
        self._least_run = _REST if is_hasty else _LEAST_RUN
        self._start: _Reading | None = None
        self._run = _Reading(1, 0)
        site.is_resting, site.review_after = False, 1

    def advance(self) -> None:
        site = self._site
        now = _Reading(site.calls, site.call_time, site.work)
        stretch = now.since(self._start or now)
        if site.is_resting:
            self._judge(self._run, stretch._replace(time=stretch.time - self._toll * stretch.runs))
            self.is_over = bool(self.slowdown) or not self._strikes
            site.is_resting, self._start = False, now
        elif not self._start:  # the first call has costs of its own
            self._start = now
        elif stretch.runs >= _RUNS_PER_REST:
            self.is_over = stretch.work >= _CLEAR_GAIN * stretch.time
            site.is_resting, self._run, self._start = not self.is_over, stretch, now
        site.review_after = 0 if self.is_over else _REST if site.is_resting else self._least_run


class LoopTrial(_Trial):
    """Of a `for` loop, whose iterator tells how far it has come whenever its frame has it. More of
    its code may be compiled later, so it is tried again at ever longer intervals."""

    def __init__(self, period: float) -> None:
        """`period`: the seconds of an iteration, as probed."""
        self._period = period * 1e9
        self._least_run = max(_LEAST_RUN, _RUNS_PER_REST * self._period)
        self._start: _Reading | None = None
        self._run: _Reading | None = None  # during a rest, the run before it
        self._is_called_in = False

    @property
    def _age(self) -> int:
        start = self._start  # another thread may drop it
        return clock.monotonic_ns() - start.time if start else 0

    @property
    def is_resting(self) -> bool:
        return bool(self._run) and self._age < max(_REST, 2 * self._period)

    def is_due(self) -> bool:
        """Whether compiled code is to hand the loop back now."""
        self._is_called_in |= not self._run and self._age >= self._least_run
        return self._is_called_in

    def admits(self, left: int | None) -> bool:
        """The frame is at the header, with so many iterations left. Gives whether compiled code
        is to take over."""
        if self.is_resting:
            return False
        start, run, was_called_in = self._start, self._run, self._is_called_in
        self._start = now = None if left is None else _Reading(-left, clock.monotonic_ns())
        self._run, self._is_called_in = None, False
        if not (start and now and now.runs > start.runs and (run or was_called_in)):
            return True  # it may have begun anew
        stretch = now.since(start)
        if run:
            self._judge(run, stretch)
        elif self._strikes or _TRACED_SLOWDOWN * stretch.each > self._period:
            self._run = stretch
            return False
        self._least_run *= 1 if self._strikes else _RESPITE
        return not self.slowdown
