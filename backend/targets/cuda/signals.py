"""Keeps signal handlers out of a run's own Python code.

One that raised there would leave the mirrors half updated, and its exception would miss the user's
frame. So a run only notes signals. Their handlers are called when a loop polls, or at its end.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` makes an enum of each answer
import sys
import threading
from collections.abc import Callable
from typing import Any

_SIGNALS = tuple(_signal.valid_signals())


class _Holders(threading.local):
    def __init__(self) -> None:
        self.stack: list[HeldSignals] = []


_holders = _Holders()


class HeldSignals:
    def __init__(self, before_handlers: Callable[[], None]) -> None:
        self.before_handlers = before_handlers
        self._handlers: dict[int, Any] = {}
        self._pending: list[int] = []

    def hold(self) -> None:
        _holders.stack.append(self)
        if threading.current_thread() is threading.main_thread():
            numbers = [number for number in _SIGNALS if callable(_signal.getsignal(number))]
            self._handlers = {number: _signal.signal(number, self._note) for number in numbers}

    def _note(self, number: int, frame: object) -> None:
        self._pending.append(number)

    def release(self) -> None:
        _holders.stack.pop()
        try:
            if self._pending:
                self.before_handlers()
        finally:
            for number, handler in self._handlers.items():
                _signal.signal(number, handler)
        while self._pending:
            number = self._pending.pop(0)
            self._handlers[number](number, sys._getframe())


def with_signals(poll: Callable[[Any], bool]) -> Callable[[Any], bool]:
    """The same poll, during which the running program holds no signals."""

    def polling(activation: Any) -> bool:
        held = _holders.stack[-1]
        try:
            held.release()
            return poll(activation)
        finally:
            held.hold()

    return polling
