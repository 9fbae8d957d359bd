"""What a site's earlier captures have learnt, for the next one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from ..backend.records import record
from ..guards.sources import Source

if TYPE_CHECKING:
    from .kinds import Kinds


@record
class Trial:
    """Of the last call of library code from other code."""

    start: int = 0  # values with a greater serial are its own
    size: int = 0  # of all the bytecode that it has brought in
    fills_cache: bool = False


class Fact(NamedTuple):
    """What a capture takes to hold for as long as the process lasts. Another process asks again."""

    function: Callable[..., object]
    arguments: tuple[Any, ...]
    answer: object

    @property
    def holds(self) -> bool:
        return self.function(*self.arguments) == self.answer


class Variation(NamedTuple):
    """What has been seen to vary, for a history in another process."""

    seen: dict[object, list[object]]
    varying: set[object]


class History:
    """What one site has seen. A number or a size is a constant until it is seen to vary."""

    def __init__(
        self, dynamic: bool | None, varying: Collection[Source] = (), device: str = "cpu"
    ) -> None:
        self._dynamic, self.device = dynamic, device
        self._seen: dict[object, list[object]] = {}
        self._varying: set[object] = set(varying)
        self._growing: set[Hashable] = set()
        self.must_be_aligned: set[Source] = set()
        self.compares_numbers = False  # with `is`
        self.allowance = math.inf  # instructions that may yet be traced, retraces included
        self.refusals: dict[Hashable, tuple[Any, ...]] = {}  # calls that are not to be inlined
        self.refused_generators: set[Hashable] = set()  # the code of libraries' that have a break
        self.trial = Trial()
        self.facts: list[Fact] = []  # of the capture under way

    @functools.cached_property
    def kinds(self) -> Kinds:
        from .kinds import Kinds  # which a site that finds its versions stored does without

        return Kinds()

    def varies(self, key: Any, value: object, times: int = 1) -> bool:
        if value not in (seen := self._seen.setdefault(key, [])) and key not in self._varying:
            seen.append(value)
        if len(seen) > times:
            self._varying.add(key)
        return self._descends_from_varying(key)

    def variation(self) -> Variation:
        return Variation(self._seen, self._varying & self._seen.keys())

    def learn(self, variation: Variation) -> bool:
        """Gives whether more is now known to vary."""
        for key, values in variation.seen.items():
            seen = self._seen.setdefault(key, [])
            seen += [value for value in values if value not in seen]
        is_news = not variation.varying <= self._varying
        self._varying |= variation.varying
        return is_news

    def ask(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self.facts.append(fact := Fact(function, arguments, function(*arguments)))
        return fact.answer

    def is_varying(self, key: object) -> bool:
        self._seen.setdefault(key, [])  # so that it is part of the variation
        return self._descends_from_varying(key)

    def expect_change(self, key: object) -> None:
        self._varying.add(key)

    def grows(self, site: Hashable) -> bool:
        """Whether what comes from this instruction or source, or is of the class at this address,
        is live."""
        return site in self._growing

    def note_growth(self, site: Hashable) -> bool:
        """Gives whether that is news."""
        is_news = site not in self._growing
        self._growing.add(site)
        return is_news

    def size_varies(self, source: Source, shape: tuple[int, ...], axis: int) -> bool:
        """Zero and one are always constants, since they broadcast and leave strides open."""
        if self._dynamic is not None:
            return self._dynamic and shape[axis] >= 2
        return self.varies((source, len(shape), axis), shape[axis]) and shape[axis] >= 2

    def _descends_from_varying(self, key: Any) -> bool:
        while key is not None and key not in self._varying:
            key = getattr(key, "parent", None)
        return key is not None
