"""All that a program needs besides its machine code, with no address and no live object in it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...exits import Program, Settings
from ...loops.replay import Probe, Replay
from ...origins import HostCall, Named
from ...records import frozen, record
from ...runtime import _runtime

if TYPE_CHECKING:
    from ..llvm.loading.engine import Loaded


@frozen
class Poll:
    """Stands for the function that the settings give."""


# A function itself will do for a program that is not to be stored.
Callee = HostCall | Named | Poll | Callable[..., Any]


@record
class Blueprint:
    input_formats: bytes
    exit_formats: tuple[bytes, ...]
    hosts: list[tuple[Callee, bytes, bytes]]  # each with the formats of its operands and results
    objects: list[Named]
    probes: list[Probe]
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
            Replay(settings, self.probes),
            self.word_count,
            self.slot_count,
            settings.keeps_gil,
        )
