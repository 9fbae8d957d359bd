"""All that a program needs besides its machine code, with no address and no live object in it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from ...exits import Program, Settings
from ...origins import HostCall, Named
from ...records import frozen, record
from ...runtime import _runtime

if TYPE_CHECKING:
    from ...nest.replay import FpErrorSite, Replay


class Loaded(Protocol):
    """Machine code, which lives as long as this does."""

    address: int


@frozen
class Poll:
    """Stands for the function that the settings give."""


# A function itself will do for a program that is not to be stored.
Callee = HostCall | Named | Poll | Callable[..., Any]


class _Warner:
    """Stands for a `Replay`, which is made when the program first has notes."""

    def __init__(self, settings: Settings, error_sites: Callable[[], list[FpErrorSite]]) -> None:
        self._settings, self._error_sites = settings, error_sites

    @functools.cached_property
    def _replay(self) -> Replay:
        from ...nest.replay import Replay

        return Replay(self._settings, self._error_sites())

    def __call__(self, notes: bytes) -> None:
        self._replay(notes)

    def condensed(self, notes: bytes) -> bytes:
        return self._replay.condensed(notes)


@record
class Blueprint:
    input_formats: bytes
    exit_formats: tuple[bytes, ...]
    hosts: list[tuple[Callee, bytes, bytes]]  # each with the formats of its operands and results
    objects: list[Named]
    error_sites: Callable[[], list[FpErrorSite]]
    word_count: int
    slot_count: int

    def program(self, code: Loaded, settings: Settings) -> Program:
        def function(callee: Callee) -> Any:
            if isinstance(callee, HostCall | Named):
                return callee.resolve()
            return settings.poll if isinstance(callee, Poll) else callee

        return _runtime.Program(
            code.address,
            code,
            self.input_formats,
            self.exit_formats,
            tuple((function(callee), takes, gives) for callee, takes, gives in self.hosts),
            tuple(named.resolve() for named in self.objects),
            _Warner(settings, self.error_sites),
            self.word_count,
            self.slot_count,
            settings.keeps_gil,
        )
