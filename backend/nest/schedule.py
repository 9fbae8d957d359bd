"""A kernel's schedule: every choice of how its nest runs, as data with a text form.

The text is a list of directives, and is the kernel's attribute `schedule`:

    launch parallel(loop=1) jam(loop=0, rows=4) vector(width=8) otherwise vector(width=16)

Loops are numbered from the outermost, and phases, terms, accesses and stores as the nest lists
them. `passes/loops/schedule.py` chooses a schedule, and `legality.py` says which are allowed.
"""

from __future__ import annotations

import ast
import enum
import functools
import re
from typing import Any

from ..records import fields_of, frozen

TASK_ALIGNMENT = 64  # elements; tasks that share a row then share no line of the cache


class Run(enum.StrEnum):
    INLINE = "inline"  # in the function around it
    CALL = "call"  # as a function of its own
    LAUNCH = "launch"  # likewise, but without the GIL, and on threads if a loop is parallel
    QUEUE = "queue"  # later, interleaved with its neighbours by `runtime/batches.c`


class Tail(enum.StrEnum):
    """What takes the elements of a row that fill no vector."""

    NONE = "none"  # there are none
    SCALAR = "scalar"
    NARROW = "narrow"  # vectors of four, and then scalars
    EXACT = "exact"  # vectors of just that many, which is a constant
    MASKED = "masked"  # one vector, whose spare lanes repeat an element and are not stored
    PADDED = "padded"  # one vector, whose spare lanes are zeros


@frozen
class Vector:
    """The inner loop of a phase."""

    width: int
    tail: Tail = Tail.NONE
    overlap: bool = False  # the last vector moves back to fit; only shorter rows use the tail
    unrolled: bool = False  # there is no loop
    down: bool = False  # from the last element to the first
    wide: int = 0  # terms are computed so many at a time, and still added up in `width` lanes
    # Loop fission: the terms that NumPy's loops compute, a block at a time, and the width of each
    # loop that gathers their operands.
    calls: tuple[int, ...] = ()
    block: int = 0
    stages: tuple[int, ...] = ()


@frozen
class Jam:
    """Unroll and jam: the inner loops take several iterations of an outer loop at once."""

    loop: int
    rows: int
    stripe: int = 0  # cache tiling: rows are taken so many elements at a time
    optimistic: bool = False  # only totals are tested; suspect rows are taken again one by one


@frozen
class Across:
    """Outer-loop vectorisation: each lane takes a row, unless rows are longer than `longest`."""

    rows: int
    longest: int
    optimistic: bool = False


@frozen
class Registers:
    """Register blocking: a tile of accumulators stays in registers while the reduced loops run.
    It is always optimistic."""

    width: int
    loop: int | None = None  # whose iterations are the tile's rows
    rows: int = 1


@frozen
class Collapse:
    """Loop collapsing: this loop and those inside it fill vectors together."""

    loop: int
    width: int


@frozen
class Prefetch:
    accesses: tuple[int, ...]
    distance: int  # in bytes
    phase: int = 0
    by_rows: bool = False  # the distance is rounded up to whole rows


@frozen
class Parallel:
    loop: int


@frozen
class Stream:
    """Non-temporal stores."""

    stores: tuple[int, ...]


Blocking = Jam | Across | Registers | Collapse
_DIRECTIVES: dict[str, type] = {
    cls.__name__.lower(): cls
    for cls in (Vector, Jam, Across, Registers, Collapse, Prefetch, Parallel, Stream)
}
_WORD = re.compile(r"(\w+)(?:\(((?:[^()]|\([^()]*\))*)\))?|\S")


class InvalidSchedule(ValueError):
    pass


@frozen
class Schedule:
    run: Run
    vectors: tuple[Vector, ...] = ()  # for each phase of the rows that no blocking takes
    parallel: int | None = None  # the loop that tasks share
    private: bool = False  # loop 0 is cut into pieces, each with accumulators of its own
    blocking: Blocking | None = None
    jammed: tuple[Vector, ...] = ()  # for each phase of a `Jam`
    streamed: tuple[int, ...] = ()
    prefetches: tuple[Prefetch, ...] = ()

    def __str__(self) -> str:
        parts = [
            self.run,
            self.private and "private",
            self.parallel is not None and Parallel(self.parallel),
            self.blocking,
            *self.jammed,
            self.blocking and self.vectors and "otherwise",
            *self.vectors,
            self.streamed and Stream(self.streamed),
            *self.prefetches,
        ]
        return " ".join(part if isinstance(part, str) else _text(part) for part in parts if part)


def _text(directive: Any) -> str:
    arguments = (
        f"{name}={value}"
        for name, each in fields_of(type(directive)).items()
        if (value := getattr(directive, name)) != each.default
    )
    return f"{type(directive).__name__.lower()}({', '.join(arguments)})"


@functools.lru_cache(maxsize=256)
def parse_schedule(text: str) -> Schedule:
    run, *words = [_read(word) for word in _WORD.finditer(text)] or [""]
    if run not in list(Run):
        raise InvalidSchedule(f"a schedule starts with one of {', '.join(Run)}")
    fields: dict[str, Any] = {"vectors": (), "prefetches": ()}
    for word in words:
        match word:
            case Vector():
                fields["vectors"] += (word,)
            case Prefetch():
                fields["prefetches"] += (word,)
            case Parallel(loop):
                fields["parallel"] = loop
            case Stream(stores):
                fields["streamed"] = stores
            case Jam() | Across() | Registers() | Collapse() if "blocking" not in fields:
                fields["blocking"] = word
            case "private":
                fields["private"] = True
            case "otherwise":
                fields["jammed"], fields["vectors"] = fields["vectors"], ()
            case _:
                raise InvalidSchedule(f"{word!r} is out of place in a schedule")
    return Schedule(Run(str(run)), **fields)


def _read(word: re.Match[str]) -> object:
    if word[2] is None:
        return word[0]
    try:
        arguments = re.findall(r"\s*(\w+)=(\([^)]*\)|[^,]+),?|(.)", word[2])
        return _DIRECTIVES[word[1]](**{name: _value(name, text) for name, text, _ in arguments})
    except (KeyError, SyntaxError, TypeError, ValueError):
        raise InvalidSchedule(f"{word[0]!r} is no directive") from None


def _value(name: str, text: str) -> object:
    return Tail(text) if name == "tail" else int(text) if text.isdigit() else ast.literal_eval(text)
