"""Carries on from a program's outcome: with a result, or with frames for CPython to resume."""

from __future__ import annotations

import functools
import signal
import threading
import time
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


_STALE_SECONDS = 0.01  # how long other code may go without seeing a write to an attribute
_SIGNALS = tuple(signal.valid_signals())


class Exits:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.snapshots: dict[int, Snapshot] = {}
        self.loaded: Sequence[Source] = ()
        self.table: GuardTable | None = None
        self.is_refuted = False
        self._written_at = time.monotonic()
        self._rebuilders: dict[int, Callable[..., Any]] = {}
        self._returns: dict[int, Callable[..., Any]] = {}  # those of results, by outcome

    def refute(self, speculation: Cause) -> None:
        self.is_refuted = True
        self.site.refute(self.table, speculation)

    def is_current(self, entry: tuple[tuple[Any, ...], tuple[Any, ...]]) -> bool:
        """Whether a running loop may go on. Being Python code, it also lets signal handlers and
        other threads run, and they may have changed anything that the graph has read."""
        activation, before = entry
        assert self.table
        if self.owes_writes and (now := time.monotonic()) > self._written_at + _STALE_SECONDS:
            self._written_at = now
            if _is_watched():
                return False
        loaded = self.table.run(*activation)
        if self.is_refuted or loaded is None or self.site.wants_exit():
            return False
        return all(map(_is_unchanged, before, loaded))

    @functools.cached_property
    def owes_writes(self) -> bool:
        return any(snapshot.owes_writes for snapshot in self.snapshots.values() if snapshot.frames)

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
        session = self.site.record.session
        stops, watches = snapshot.stops, snapshot.watches_callees
        for (flow, index, rest), (owner, state) in zip(
            snapshot.frames[::-1], rebuilt[::-1], strict=True
        ):
            self.site.charge()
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
            stops, watches = (), False
        return pending


def _is_watched() -> bool:
    """Whether any of the user's code can run while compiled code does."""
    if sum(not thread.name.startswith("pijit") for thread in threading.enumerate()) > 1:
        return True
    handlers = map(signal.getsignal, _SIGNALS)
    return any(
        callable(handler) and handler is not signal.default_int_handler for handler in handlers
    )


def _is_unchanged(before: Any, now: Any) -> bool:
    """A number or a method that the guards derive is a new object each time."""
    return before is now or (type(before) is type(now) and type(now) in _DERIVED and before == now)


_DERIVED = (int, range, MethodType)
