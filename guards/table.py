"""Assembles guards into the C table, and says why one failed."""

from __future__ import annotations

import array
from collections.abc import Mapping, Sequence

from . import _table
from .checks import Guard
from .sources import Code, Source, Step


class GuardTable:
    """Tests the guards in order, loading each source when it is first needed. So a guard on a
    parent always comes before the load that relies on it."""

    def __init__(
        self,
        guards: Sequence[Guard],
        outputs: Sequence[Source],
        given: Mapping[Source, int] | None = None,
    ) -> None:
        """`given`: sources that are not loaded, and their positions among the arguments."""
        self._given = given or {}
        self.guards = tuple(guards)
        self._rows: list[Guard | Source] = []
        self._objects: list[object] = []
        self._program = array.array("q")
        self._registers: dict[Source, int] = {}
        for guard in guards:
            subject, others = self._load(guard.source), tuple(map(self._load, guard.others))
            if step := guard.step:
                self._append(guard, step._replace(details=step.details + others), subject)
        registers = [self._load(source) for source in outputs]
        self._program.extend(registers)
        size_count = max((-d for g in guards if g.step for d in g.step.details), default=0)
        self.run = _table.Table(self._program.tobytes(), tuple(self._objects), max(size_count, 0))

    def _load(self, source: Source) -> int:
        if source not in self._registers:
            is_given = source in self._given
            parent = 0 if is_given or source.parent is None else self._load(source.parent)
            self._registers[source] = len(self._rows)
            step = Step(Code.ARGUMENT, self._given[source]) if is_given else source.step
            self._append(source, step, parent)
        return self._registers[source]

    def _append(self, row: Guard | Source, step: Step, subject: int) -> None:
        self._rows.append(row)
        self._objects.append(step.object)
        self._program.extend((step.code, subject, step.number, len(step.details), *step.details))

    def failure(self, activation: Sequence[object]) -> str | None:
        """The first assumption that does not hold, in the user's names. On the way, guards on
        classes that have only been assigned the like of what they had are brought up to date."""
        while (index := self.run.first_failure(*activation)) is not None:
            row = self._rows[index]
            if not isinstance(row, Guard):
                return f"{row} exists"
            version = row.outline.version() if row.outline else 0
            if not version or self.run.swap_number(index, version) == version:
                return str(row)
        return None
