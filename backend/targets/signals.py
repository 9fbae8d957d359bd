"""Keeps signal handlers out of a run's own Python code.

One that raised there would leave the run's work half done, and its exception would miss the user's
frame. So a run only notes signals. Their handlers are called when a loop polls, or at its end.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` makes an enum of each answer
import sys
import threading
from collections.abc import Callable
from typing import Any

from ..exits import CAUSES, Cause, Program

_SIGNALS = tuple(_signal.valid_signals())


class _Holders(threading.local):
    def __init__(self) -> None:
        self.stack: list[_Held] = []


_holders = _Holders()


class _Held:
    def __init__(self, before_handlers: Callable[[], None]) -> None:
        self.before_handlers = before_handlers
        self._handlers: dict[int, Any] = {}
        self._pending: list[int] = []

    def hold(self) -> None:
        """If a handler raises meanwhile, none is held."""
        self._handlers = {}
        try:
            if threading.current_thread() is threading.main_thread():
                for number in _SIGNALS:
                    if callable(handler := _signal.getsignal(number)):
                        self._handlers[number] = handler
                        _signal.signal(number, self._note)
        except BaseException:
            self._restore()
            raise
        _holders.stack.append(self)

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            _signal.signal(number, handler)

    def _note(self, number: int, frame: object) -> None:
        self._pending.append(number)

    def release(self) -> None:
        if self in _holders.stack:
            _holders.stack.remove(self)
        try:
            if self._pending:
                self.before_handlers()
        finally:
            self._restore()
        while self._pending:
            number = self._pending.pop(0)
            self._handlers[number](number, sys._getframe())


def run_without_signals(
    program: Program, *inputs: Any, before_handlers: Callable[[], None] = lambda: None
) -> tuple[Any, ...]:
    (held := _Held(before_handlers)).hold()
    try:
        outcome, work, *values = program(*inputs)
    except BaseException:
        held.release()
        raise
    try:
        held.release()
    except BaseException as error:  # a handler's, which belongs in the user's frame
        number, cause = divmod(outcome, CAUSES)
        values = [*values[: len(values) - (cause == Cause.RAISED)], error]
        outcome = number * CAUSES + Cause.RAISED
    return outcome, work, *values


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
