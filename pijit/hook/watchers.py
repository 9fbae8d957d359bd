"""The functions that are called at a break, and for how long it pays to look at them."""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .sessions import Session
    from .sites import Site

_FRAME_COST = 700  # nanoseconds to catch a call and find its site
_FRAMES_PER_REVIEW = 2000
_MOST_FRUITLESS = 200  # calls in a row of functions that get no site


class Watcher:
    """Of the place where a frame resumes. A loop that runs plainly from there, or a sort with a
    key, may call small functions without end."""

    def __init__(self, session: Session) -> None:
        self.session, self.frames, self.work, self.is_over = session, 0, session.work(), False
        self._fruitless = 0

    def __call__(self, function: FunctionType) -> Site | bool | None:
        """Gives `Session.callee_entry`, or False to be asked no more."""
        self.frames += 1
        if self.frames % _FRAMES_PER_REVIEW == 0:
            before, self.work = self.work, self.session.work()
            self.is_over = self.work - before < _FRAMES_PER_REVIEW * _FRAME_COST
        entry = False if self.is_over else self.session.callee_entry(function)
        self._fruitless = 0 if entry else self._fruitless + 1
        self.is_over |= self._fruitless > _MOST_FRUITLESS
        return entry
