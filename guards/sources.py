"""Where a value came from. A source says how to load it again, and how to name it to the user."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple


class Step(NamedTuple):
    """One row of the C table, but for the register that it reads."""

    code: int
    number: int = 0
    object: Any = None
    details: tuple[int, ...] = ()


@dataclass(frozen=True)
class Argument:
    """An item of the activation: the function itself, then the state of its frame."""

    index: int
    name: str = field(compare=False)
    parent: ClassVar[None] = None

    def step(self) -> Step:
        return Step(0, self.index)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Attribute:
    """Found by the plain lookup, with no `__getattr__`. The parent's class must be guarded."""

    parent: Source
    name: str

    def step(self) -> Step:
        return Step(1, object=self.name)

    def __str__(self) -> str:
        return f"{self.parent}.{self.name}"


@dataclass(frozen=True)
class Item:
    """Of a tuple, a list or a dict. The parent's class must be guarded."""

    parent: Source
    key: int | str

    def step(self) -> Step:
        return Step(2, object=self.key)

    def __str__(self) -> str:
        return f"{self.parent}[{self.key!r}]"


@dataclass(frozen=True)
class Global:
    """A global or builtin name, as the parent function sees it."""

    parent: Source
    name: str

    def step(self) -> Step:
        return Step(3, object=self.name)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Cell:
    """A cell of the parent function's closure. The function's code must be guarded."""

    parent: Source
    index: int
    name: str = field(compare=False)

    def step(self) -> Step:
        return Step(4, self.index)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Contents:
    """What the parent cell holds."""

    parent: Source

    def step(self) -> Step:
        return Step(1, object="cell_contents")

    def __str__(self) -> str:
        return str(self.parent)


@dataclass(frozen=True)
class Reduced:
    """What a built-in iterator's `__reduce__` gives. The parent's class must be guarded."""

    parent: Source

    def step(self) -> Step:
        return Step(5, object="__reduce__")

    def __str__(self) -> str:
        return f"the state of {self.parent}"


Source = Argument | Attribute | Item | Global | Cell | Contents | Reduced
