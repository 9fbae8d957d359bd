"""Carries on from a program's outcome: with a result, or with frames for CPython to resume."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

from ..backend.exits import CAUSES, Cause
from ..guards.sources import Source
from ..guards.table import GuardTable
from . import _hook
from .snapshots import Snapshot

if TYPE_CHECKING:
    from .sites import Site


_ROUTE_USES = 49  # before an exit comes here again, to be counted and to find what has changed


class Exits(_hook.Poll):
    """Of one version. Its loops call it to poll."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.snapshots: dict[int, Snapshot] = {}
        self.loaded: Sequence[Source] = ()
        self.table: GuardTable | None = None
        self.is_refuted = False
        self.routes: dict[int, list[Any]] = {}  # see `routes.c`
        self._rebuilders: dict[int, Callable[..., Any]] = {}
        self._returns: dict[int, Callable[..., Any]] = {}  # those of results, by outcome

    def refute(self, speculation: Cause) -> None:
        self.is_refuted = True
        self.site.refute(self.table, speculation)

    def give_turn(self) -> bool:
        """Being Python code, it lets signal handlers and other threads run. Gives whether a running
        loop may go on, if its guards still hold."""
        return not (self.is_refuted or self.site.wants_exit())

    def leave(
        self,
        function: FunctionType,
        loaded: tuple[Any, ...],
        outcome: tuple[Any, ...],
        interruption: BaseException | None = None,
    ) -> Any:
        """If a signal handler raises in here, it is called again with that exception."""
        if interruption is None and (returned := self._returns.get(outcome[0])):
            return returned(loaded, outcome)
        number, cause = divmod(outcome[0], CAUSES)
        snapshot = self.snapshots[number]
        if number not in self._rebuilders:
            self._rebuilders[number] = snapshot.compile(self.loaded)
        rebuilt = self._rebuilders[number](loaded, outcome)
        pending = outcome[-1] if cause == Cause.RAISED else None
        pending = pending if interruption is None else interruption
        if not snapshot.frames:
            if pending is None:
                self._returns[outcome[0]] = self._rebuilders[number]
                return rebuilt
            return _hook.Resumption(function, None, [], pending, None, None)
        if cause > Cause.RAISED:
            self.refute(Cause(cause))
        session, has_paid, self.is_yielding = self.site.record.session, self.is_yielding, False
        if snapshot.learns and pending is None:
            code, index, _ = snapshot.frames[-1]
            session.note_result(session.flow_of(code), index - 1, rebuilt[-1][1][-1])
        if not has_paid:
            self._charge(outcome[0], len(snapshot.frames))
        stops, watches, route = snapshot.stops, snapshot.watches_callees, []
        for (code, index, rest), (owner, state) in zip(
            snapshot.frames[::-1], rebuilt[::-1], strict=True
        ):
            flow = session.flow_of(code)
            if type(pending) is _hook.Resumption:
                stops = tuple(flow.successors(index))
            if flow.is_generator:  # it goes on when its consumer asks it for an item once more
                owner.append(_hook.Resumption(function, None, state, pending, None, None))
                pending = None
            else:
                stops += flow.rejoins
                pending = session.record_of(flow).resume(
                    owner, index, state, stops, pending, watches, rest
                )
                runner = pending.runner
                parts = runner.__code__, runner.__defaults__, runner.__kwdefaults__
                route.append((*parts, pending.sites, pending.callees))
            stops, watches = (), False
        if cause == Cause.REACHED and interruption is None and len(route) == len(snapshot.frames):
            self.routes[outcome[0]] = [_ROUTE_USES, self._rebuilders[number], tuple(route)]
        return pending

    def _charge(self, outcome: int, frame_count: int) -> None:
        """For this exit, and for those that have taken its route."""
        route = self.routes.pop(outcome, None)
        self.site.charge(frame_count * (1 + _ROUTE_USES - route[0] if route else 1))
