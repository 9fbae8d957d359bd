"""The account of all that a session spends on compiling, against the time run and saved."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from ..backend import clock

# In seconds. Costs are reckoned from the work that was done, so that what a decorated function
# compiles does not depend on how fast or how busy the machine is.
PER_CAPTURE, PER_INSTRUCTION = 0.001, 25e-6
PER_PROGRAM, PER_NODE = 0.01, 200e-6
_SHARE_OF_SAVINGS = 0.5


class Account:
    def __init__(
        self, grant: float, share: float, saved: Callable[[], float], slowest: float = 1.0
    ) -> None:
        """It starts with `grant` seconds, and gets a `share` of those that pass. Work is charged
        as reckoned, unless it takes more than `slowest` times as long."""
        self._slowest = slowest
        self._grant, self._share, self._saved = grant, share, saved
        self._start = clock.monotonic()  # as if compiling took no time
        self.spent, self._horizon, self._risk = 0.0, 0.0, share

    def foresee(self, seconds: float) -> None:
        """The program is known to have that much plain running ahead, which earns its share now."""
        self._horizon = max(self._horizon, clock.monotonic() + seconds)

    def raise_risk(self, share: float) -> None:
        """A gain is in sight, for which more of that time may be staked."""
        self._risk = max(self._risk, share)

    @property
    def foreseen(self) -> float:
        return max(self._horizon - clock.monotonic(), 0.0)

    @property
    def balance(self) -> float:
        earned = self._share * (clock.monotonic() - self._start) + _SHARE_OF_SAVINGS * self._saved()
        return self._grant + earned + self._risk * self.foreseen - self.spent

    @contextlib.contextmanager
    def spending(self, reckoning: Callable[[], float]) -> Iterator[None]:
        """Work is charged whether it is kept, thrown away or ends in an exception."""
        wall, processor = clock.monotonic(), clock.thread_time()
        try:
            yield
        finally:
            self._start += clock.monotonic() - wall
            self.spent += max(reckoning(), (clock.thread_time() - processor) / self._slowest)
