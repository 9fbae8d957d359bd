"""Trials: compiled code has to be no slower than the plain code that it replaced.

A site that does not clearly pay takes a short rest, in which its code runs plainly, and the two
times for a call or a pass are compared. Calls differ and machines are busy, so it takes several
bad results in a row to condemn a site, and one good one to acquit it.
"""

from __future__ import annotations

import time
from typing import NamedTuple

from . import _hook
from .iterators import passes_left

_STRIKES = 3
_TOLERANCE = 1.05
_CLEAR_GAIN = 2  # of the interpreter's time as the program estimates it, over its own time
_LEAST_RUN, _REST = 30_000_000, 10_000_000  # nanoseconds
_RUNS_PER_REST = 20  # bounds what the rests cost


class _Reading(NamedTuple):
    runs: int  # calls or passes
    time: int
    work: int = 0

    def since(self, earlier: _Reading) -> _Reading:
        return _Reading(*(now - then for now, then in zip(self, earlier, strict=True)))


class Trial:
    def __init__(self, site: _hook.Site) -> None:
        self._site = site
        self.is_over = False
        self.slowdown: float | None = None  # if the site has been condemned
        self._strikes, self._compiled_cost = 0, 0.0
        self._start: _Reading | None = None

    def _plain(self) -> _Reading:
        return _Reading(self._site.plain_runs, self._site.plain_time)

    def _rest_after(self, run: _Reading) -> None:
        self.is_over = run.work >= _CLEAR_GAIN * run.time
        self._site.is_resting = not self.is_over
        self._compiled_cost, self._start = run.time / run.runs, self._plain()

    def _judge_if_rested(self) -> None:
        assert self._start
        rest = self._plain().since(self._start)
        if rest.time < _REST:
            return
        ratio = self._compiled_cost * rest.runs / rest.time
        self._strikes += 1
        self._site.is_resting, self._start = False, None
        self.is_over = ratio <= _TOLERANCE or self._strikes == _STRIKES
        if self.is_over and ratio > _TOLERANCE:
            self.slowdown = ratio


class CallTrial(Trial):
    """Of a function's entry. The hook times the calls, and asks for a review now and then."""

    def __init__(self, site: _hook.Site, toll: int, is_hasty: bool = False) -> None:
        """`toll`: the nanoseconds that a call during a rest would not take without the site."""
        super().__init__(site)
        self._least_run = _REST if is_hasty else _LEAST_RUN
        self._toll, site.is_resting, site.review_after = toll, False, 1

    def _plain(self) -> _Reading:
        return _Reading(self._site.calls, self._site.call_time - self._toll * self._site.calls)

    def advance(self) -> None:
        site = self._site
        if site.is_resting:
            self._judge_if_rested()
        now = _Reading(site.calls, site.call_time, site.work)
        if not self._start:  # the first call has costs of its own
            self._start = now
        elif not site.is_resting and (run := now.since(self._start)).runs >= _RUNS_PER_REST:
            self._rest_after(run)
        site.review_after = 0 if self.is_over else _REST if site.is_resting else self._least_run


class LoopTrial(Trial):
    """Of a `for` loop, whose iterator tells how many passes compiled code has made."""

    def __init__(self, site: _hook.Site, pass_seconds: float) -> None:
        super().__init__(site)
        self._least_run = max(_LEAST_RUN, _RUNS_PER_REST * pass_seconds * 1e9)
        self._has_left = False

    def _reading(self, iterator: object) -> _Reading | None:
        left = passes_left(iterator)
        return None if left is None else _Reading(-left, time.monotonic_ns(), self._site.work)

    def enter(self, iterator: object) -> None:
        self._site.is_resting = self._has_left = False
        self._start = self._reading(iterator)

    def wants_exit(self) -> bool:
        """Asked while compiled code runs."""
        if self._start and not (self.is_over or self._site.is_resting):
            is_due = time.monotonic_ns() - self._start.time >= self._least_run
            self._site.is_resting = self._has_left = is_due
        return self._site.is_resting

    def advance(self, iterator: object) -> None:
        """A pass is about to run plainly, during a rest."""
        if not self._has_left:
            self._judge_if_rested()
        elif self._start and (now := self._reading(iterator)) and now.runs > self._start.runs:
            self._has_left = False
            self._rest_after(now.since(self._start))
        else:
            self._site.is_resting = False
        if not self._site.is_resting:
            self.enter(iterator)
