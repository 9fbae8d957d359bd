"""Carries on from a program's outcome: with a result, or with frames for CPython to resume."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from ..backend.exits import CAUSES, Cause
from ..capture.snapshots import Snapshot
from ..guards.sources import Source
from ..guards.table import GuardTable
from . import _hook

if TYPE_CHECKING:
    from .sites import Site


class Exits:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.snapshots: dict[int, Snapshot] = {}
        self.loaded: Sequence[Source] = ()
        self.table: GuardTable | None = None
        self.is_refuted = False
        self._rebuilders: dict[int, Callable[..., Any]] = {}

    def refute(self, speculation: Cause) -> None:
        self.is_refuted = True
        self.site.refute(self.table, speculation)

    def is_current(self, entry: tuple[tuple[Any, ...], tuple[Any, ...]]) -> bool:
        """Whether a running loop may go on. Being Python code, it also lets signal handlers and
        other threads run, and they may have changed anything that the graph has read."""
        activation, before = entry
        assert self.table
        now = self.table.run(*activation)
        return not self.is_refuted and now is not None and all(map(_is_unchanged, before, now))

    def leave(
        self,
        function: FunctionType,
        loaded: tuple[Any, ...],
        outcome: tuple[Any, ...],
        interruption: BaseException | None = None,
    ) -> Any:
        """If a signal handler raises in here, it is called again with that exception."""
        number, cause = divmod(outcome[0], CAUSES)
        snapshot = self.snapshots[number]
        if number not in self._rebuilders:
            self._rebuilders[number] = snapshot.compile(self.loaded)
        rebuilt = self._rebuilders[number](loaded, outcome)
        pending = outcome[-1] if cause == Cause.RAISED else None
        pending = pending if interruption is None else interruption
        if not snapshot.frames:
            if pending is None:
                return rebuilt
            return _hook.Resumption(function, None, [], pending, None, None)
        if cause > Cause.RAISED:
            self.refute(Cause(cause))
        session = self.site.record.session
        stops, watches = snapshot.stops, snapshot.watches_callees
        for (flow, index), (owner, state) in zip(snapshot.frames[::-1], rebuilt[::-1], strict=True):
            if type(pending) is _hook.Resumption:
                stops, watches = (index + 1,), False
            self.site.charge()
            pending = session.record_of(flow).resume(owner, index, state, stops, pending, watches)
        return pending


def _is_unchanged(before: Any, now: Any) -> bool:
    """A number or a method that the guards derive is a new object each time."""
    return before is now or (type(before) is type(now) and type(now) in _DERIVED and before == now)


_DERIVED = (int, range, MethodType)
