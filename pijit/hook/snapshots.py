"""Snapshots: how to turn the values at an exit back into the interpreter's objects.

A snapshot is a small Python function, as source, from what the guards loaded (`s0`, `s1`, ...)
and what the exit gave (`v0`, `v1`, ...). It holds none of the objects that were traced. Writes and
results that need no object to be built are *recipes* instead, which `writes.c` follows first.
"""

from __future__ import annotations

import collections
import contextlib
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..backend.records import field, record
from ..guards.sources import Source
from . import _hook

if TYPE_CHECKING:
    from ..capture.breaks import Break
    from ..capture.decode import Step

# The index of an operand; a source; (constant,); or (tag, {number: recipe}).
Recipe = int | Source | tuple[Any, ...]


class Write(NamedTuple):
    target: Recipe
    key: Hashable
    is_item: bool  # otherwise the key names a slot
    value: Recipe


class Plan(NamedTuple):
    """`dispatch.c` reads the fields by position. A source is now the complement of its index."""

    writes: tuple[Write, ...]
    result: Recipe | None  # if the exit is a return that needs no Python
    items: Sequence[Recipe] | None  # or else, of a new tuple or list, and in one of that class


class Position(NamedTuple):
    """Where a frame goes on."""

    code: types.CodeType
    at: int
    rest: tuple[Step, ...] | None


@record
class Snapshot:
    """With no frames, it gives the function's result. Otherwise it gives, for each frame from the
    outermost, its function and then its locals and stack. A running generator has a list in
    place of its function, from which it takes its resumption."""

    frames: list[Position] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    sources: dict[Source, str] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    operand_count: int = 0
    stops: tuple[int, ...] = ()  # where to enter compiled code again, besides loop headers
    watches_callees: bool = False
    reported: Break | None = None
    is_unlisted: bool = False  # the user can do nothing about it
    learns: bool = False  # the kind of a call-out's result, which is on top of the stack
    writes: list[Write] = field(default_factory=list)
    result: Recipe | None = None
    items: tuple[Recipe, ...] | list[Recipe] | None = None

    def plan(self, positions: Mapping[Source, int]) -> Plan:
        def linked(recipe: Recipe) -> Recipe:
            if isinstance(recipe, tuple) and recipe[1:]:
                return recipe[0], {tag: linked(form) for tag, form in recipe[1].items()}
            return ~positions[recipe] if isinstance(recipe, Source) else recipe

        writes = (w._replace(target=linked(w.target), value=linked(w.value)) for w in self.writes)
        items = None if self.items is None else type(self.items)(map(linked, self.items))
        return Plan(tuple(writes), None if self.result is None else linked(self.result), items)

    def compile(self, loaded: Sequence[Source]) -> Callable[..., Any]:
        """The function `(loaded, outcome)`, for a program's result."""
        positions = {source: position for position, source in enumerate(loaded)}
        lines = [f"{name} = loaded[{positions[source]}]" for source, name in self.sources.items()]
        lines += [f"v{index} = outcome[{2 + index}]" for index in range(self.operand_count)]
        text = "\n    ".join(["def rebuild(loaded, outcome):", *lines, *self.lines])
        names = self.constants | _HELPERS
        exec(compile(text, "<pijit>", "exec"), names)
        rebuild: Callable[..., Any] = names.pop("rebuild")
        return rebuild


_SAME = object()  # what UNWRITTEN is rebuilt as


def _put_item(target: Any, key: Hashable, value: object) -> None:
    if value is _hook.MISSING:
        target.pop(key, None)
    elif value is not _SAME:
        target[key] = value


def _put_attribute(target: Any, name: str, value: object) -> None:
    if value is _hook.MISSING:
        with contextlib.suppress(AttributeError):
            object.__delattr__(target, name)
    elif value is not _SAME:
        object.__setattr__(target, name, value)


_HELPERS: dict[str, Any] = {
    "MISSING": _hook.MISSING,
    "SAME": _SAME,
    "Cell": types.CellType,
    "defaultdict": collections.defaultdict,
    "errstate": np.errstate,
    "put_item": _put_item,
    "put_attribute": _put_attribute,
}
