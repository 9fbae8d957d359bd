"""Objects from outside die where CPython would drop them, if that runs any code.

Compiled code holds all that it was given until it exits. So a guard checks that dropping what the
graph drops would run no code. A reference for which it would is *mortal*, and the instruction that
drops it is left to CPython.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import Any

from ..guards import checks
from ..guards.checks import Guard, Reference
from ..guards.sources import Argument, Pickled, Source
from ..guards.table import GuardTable
from .breaks import Reason, Unsupported
from .flow import Flow
from .state import State
from .symbols import Outside


def droppable(flow: Flow, sources: Sequence[Argument]) -> list[Reference]:
    """Of a frame's locals and stack."""
    count, rebound = len(flow.local_names), flow.rebound
    return [(source, ()) for i, source in enumerate(sources) if i >= count or i in rebound]


def mortal_among(references: Sequence[Reference], activation: Sequence[Any]) -> set[Reference]:
    """Enough of them for the rest to die unseen. Of several to one object, that is the last."""

    def die_unseen(some: Sequence[Reference]) -> bool:
        table = GuardTable([checks.die_unseen(some)], [])
        return table.run.first_failure(*activation) is None

    unseen: list[Reference] = []
    if not references or die_unseen(references):
        return set()
    for reference in references:
        if die_unseen([*unseen, reference]):
            unseen.append(reference)
    return set(references) - set(unseen)


class Lifetimes:
    def __init__(self, arguments: Sequence[Reference], mortal: Collection[Reference]) -> None:
        self._mortal = mortal
        self._arguments = [reference for reference in arguments if reference not in mortal]
        self._watched = [source for source, key in mortal if not key]
        self._entries: dict[Reference, None] = {}

    @property
    def dropped(self) -> list[Reference]:
        """Those that are taken to die unseen."""
        return [*self._arguments, *self._entries]

    def guarded(self, guards: list[Guard]) -> list[Guard]:
        """Other guards load copies of an iterator's references, so the frame's own come first. An
        entry can be looked at only once its owner has been."""
        first = [checks.die_unseen(self._arguments)] if self._arguments else []
        return first + guards + ([checks.die_unseen(self.dropped)] if self._entries else [])

    def before_overwriting(self, storage: Outside, key: Hashable) -> None:
        if (reference := (storage.source, (key,))) in self._mortal:
            raise Unsupported(Reason.DEATH)
        self._entries[reference] = None

    def check(self, state: State) -> None:
        """Raise if a mortal item of the first frame can no longer be reached."""
        if moved := self.moved(state):
            reached = state.reachable(state.frame.slots + state.frame.stack)
            if not {_holder(symbol.source) for symbol in reached}.issuperset(moved):
                raise Unsupported(Reason.DEATH)

    def moved(self, state: State) -> list[Source]:
        """The mortal items of the first frame that are not where they were."""
        if not self._watched:
            return []
        frame = state.frames[0]
        items = [None, *frame.slots[: len(frame.flow.local_names)], *frame.stack]
        found = {item.source for i, item in enumerate(items) if item and _is_at(item.source, i)}
        return [source for source in self._watched if source not in found]


def _is_at(source: Source | None, position: int) -> bool:
    return isinstance(source, Argument) and source.step.number == position


def _holder(source: Source | None) -> Source | None:
    """What a loop runs over stands for the loop's iterator."""
    found = source
    while source:
        found, source = source.parent if isinstance(source, Pickled) else found, source.parent
    return found
