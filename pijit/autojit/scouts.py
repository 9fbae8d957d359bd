"""A region's first try is made wholly in the helper, so that a program in which nothing pays never
imports more of pijit."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import TYPE_CHECKING, Any

from ..hook import _hook, locks
from .helper import Job, Move, Send, report_fault
from .regions import CodeRegion

if TYPE_CHECKING:
    from .hot_sites import HotSite
    from .planner import Planner
    from .replacement import Loan


class Scout(_hook.Site):
    """The trap of a chosen region, until that has a site."""

    def __init__(self, region: CodeRegion, planner: Planner, needs_no_trial: bool) -> None:
        self._region, self._planner, self._needs_no_trial = region, planner, needs_no_trial
        self._job: Job | None = None
        self._waited = 0.0

    @property
    def wants_trap(self) -> bool:
        return self._needs_no_trial or self._move is not Move.WAIT

    @property
    def _move(self) -> Move:
        return self._planner.helper.move(self._job, bool(self._region.array_seconds))

    def has_waited(self, seconds: float) -> float:
        """Adds to the seconds for which its trap has been set in vain, and gives those."""
        self._waited += seconds * self.wants_trap
        return self._waited

    def give_up(self) -> None:
        self._planner.helper.end(self._job)

    def miss(self, activation: tuple[Any, ...]) -> tuple[Any, ...]:
        site = self._advance(activation)
        return site.miss(activation) if site else ()

    def arrive(self, function: FunctionType, state: tuple[Any, ...]) -> Loan | None:
        site = self._advance((function, *state))
        return site.lender.arrive(function, state) if site and site.lender else None

    def _advance(self, activation: tuple[Any, ...]) -> HotSite | None:
        """Gives the region's site, once it is to have one."""
        region, planner = self._region, self._planner
        if locks.is_busy():
            return None
        with locks.SITES:
            if region.scout is not self:
                return None
            self._waited = 0.0
            move = Move.COMPILE if self._needs_no_trial else self._move
            if move is Move.START:
                work = functools.partial(self._try, activation)
                self._job = planner.helper.start(work)
            elif move is Move.COMPILE or (move is Move.READ and self._is_promising()):
                planner.adopt(region, self._job)
            planner.set_traps()
            return region.site

    def _try(self, activation: tuple[Any, ...], send: Send) -> None:
        """In the helper."""
        if site := self._planner.adopt(self._region):
            site.work_for_program(activation, None, send)
        else:
            send(("unread",))  # the program meets the same obstacle, and can warn of it

    def _is_promising(self) -> bool:
        assert self._job
        match self._job.news[-1]:
            case "refused", reason, _, respite:
                self._planner.refuse(self._region, reason, respite)
            case "fault", text:
                self._planner.refuse(self._region, "pijit failed to compile it", None)
                report_fault(text)
            case ("died",):
                self._job = None
            case _:
                return True
        return False
