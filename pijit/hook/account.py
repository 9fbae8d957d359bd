"""The account of all that a session spends on compiling, against the time run and saved."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

# In seconds. Costs are reckoned from the work that was done, so that what gets compiled does not
# depend on how fast or how busy the machine is.
PER_CAPTURE, PER_INSTRUCTION = 0.001, 25e-6
PER_PROGRAM, PER_NODE = 0.01, 200e-6
_SLOWEST = 3  # times the reckoning; work that takes longer still was reckoned wrongly
_SHARE_OF_SAVINGS, _SHARE_OF_FORESEEN = 0.5, 0.05


class Account:
    def __init__(self, grant: float, share: float, saved: Callable[[], float]) -> None:
        """It starts with `grant` seconds, and gets a `share` of those that pass."""
        self._grant, self._share, self._saved = grant, share, saved
        self._start = time.monotonic()  # as if compiling took no time
        self.spent = self._horizon = 0.0

    def foresee(self, seconds: float) -> None:
        """The program is known to have that much plain running ahead of it."""
        self._horizon = max(self._horizon, time.monotonic() + seconds)

    @property
    def foreseen(self) -> float:
        return max(self._horizon - time.monotonic(), 0.0)

    @property
    def balance(self) -> float:
        earned = self._share * (time.monotonic() - self._start) + _SHARE_OF_SAVINGS * self._saved()
        return self._grant + earned + _SHARE_OF_FORESEEN * self.foreseen - self.spent

    @contextlib.contextmanager
    def spending(self, reckoning: Callable[[], float]) -> Iterator[None]:
        """Work is charged whether it is kept, thrown away or ends in an exception."""
        wall, processor = time.monotonic(), time.thread_time()
        try:
            yield
        finally:
            self._start += time.monotonic() - wall
            self.spent += max(reckoning(), (time.thread_time() - processor) / _SLOWEST)
