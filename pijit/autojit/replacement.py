"""On-stack replacement: lends a running loop to compiled code, and takes it back.

`hook/borrow.c` moves the frame.
"""

from __future__ import annotations

import math
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from ..capture.breaks import Reason, Unsupported
from ..hook import _hook
from ..hook.offsets import ending_of, offsets_of
from ..hook.trials import LoopTrial
from ..options import Environment
from .iterators import iterations_left
from .regions import CodeRegion

if TYPE_CHECKING:
    from ..hook.sessions import Record
    from .hot_sites import HotSite

_ARRIVALS_PER_REVIEW, _MOST_POOR_REVIEWS = 100, 5
_WORK_PER_ARRIVAL = 30_000  # nanoseconds, which pay for the trap and the loan
_LONGEST_PLAIN_STRETCH = 0.05  # seconds to the end of an iteration, for the sake of better code


class Loan(NamedTuple):
    """`borrow.c` reads the fields by position."""

    header: int
    sites: Record
    hand_backs: set[int]  # the instructions at which the frame goes on; any thread may change them
    offsets: tuple[int, ...]  # of all instructions
    ending: CodeType


class Lender(_hook.Site):
    """The trap of a loop that has a site."""

    def __init__(self, site: HotSite, header: int, region: CodeRegion) -> None:
        self._site, self._region, flow = site, region, site.record.flow
        offsets = tuple(offsets_of(flow))
        ends = {i for i in range(len(offsets)) if i not in flow.loops[header]}
        self._loan = Loan(header, site.record, ends, offsets, ending_of(flow.code))
        is_for = flow.instructions[header].starts_with("FOR_ITER")
        # The comparison with NumPy is slow on purpose.
        is_timed = is_for and math.isfinite(region.period) and not Environment.read().compares
        self.trial = LoopTrial(region.period) if is_timed else None
        self._arrivals = self._reviewed_work = self._poor_reviews = 0
        site.record.lend(header)
        flow.brief_loops.add(header)

    @property
    def wants_trap(self) -> bool:
        return self._site.wants_trap and not (self.trial and self.trial.is_resting)

    def arrive(self, function: FunctionType, state: tuple[Any, ...]) -> Loan | None:
        """A plain frame is at the header. With a loan, compiled code takes over."""
        site, trial = self._site, self.trial
        if function.__code__ is not site.record.flow.code or not self.wants_trap:
            return None
        site.is_withdrawn = site.has_newer_code = False
        self._loan.hand_backs.discard(self._loan.header)
        if site.versions and trial and not trial.admits(iterations_left(state[-2])):
            if trial.slowdown:
                site.condemn(trial.slowdown)
            site.session.planner.set_traps()
            return None
        self._count_arrival()
        activation = (function, *state)
        version = site.version_for(activation)
        if not version and site.miss(activation):
            version = site.version_for(activation)
            if trial:
                trial.admits(iterations_left(state[-2]))
        return self._loan if version and version.program and not site.is_withdrawn else None

    def _count_arrival(self) -> None:
        """A loop may be too short to pay for them, or may keep missing its versions."""
        self._arrivals += bool(self._site.versions)
        if self._arrivals < _ARRIVALS_PER_REVIEW:
            return
        site, header = self._site, self._loan.header
        work = sum(each.work for each in site.record.sites_in(header))
        is_poor = work - self._reviewed_work < _ARRIVALS_PER_REVIEW * _WORK_PER_ARRIVAL
        self._arrivals, self._reviewed_work = 0, work
        self._poor_reviews = self._poor_reviews + 1 if is_poor else 0
        if self._poor_reviews == _MOST_POOR_REVIEWS:
            site.give_up(Unsupported(Reason.STORM))
            site.stop_compiling()
        elif is_poor:
            site.is_urgent = site.is_withdrawn = True

    def call_in(self) -> None:
        """Have the loop go back to its frame when it next stops at its header."""
        self._loan.hand_backs.add(self._loan.header)

    def review(self) -> bool:
        """Gives whether the loop has been called in."""
        is_outdated = self._site.has_newer_code and self._region.period < _LONGEST_PLAIN_STRETCH
        if is_outdated or (self.trial and self.trial.is_due()):
            self.call_in()
        return self._loan.header in self._loan.hand_backs
