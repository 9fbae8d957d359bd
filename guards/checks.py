"""What is assumed of a value: one function for each kind of check in `table.c`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _table
from .float_policy import FloatPolicy
from .sources import Source, Step

_HEAP_TYPE = 1 << 9


@dataclass(frozen=True, eq=False)
class Guard:
    source: Source
    claim: str  # completes a sentence that starts with the source
    step: Step = field(repr=False)
    others: tuple[Source, ...] = ()  # their registers are the step's details

    def __str__(self) -> str:
        return f"{self.source} {self.claim}"


def can_change(cls: type) -> bool:
    return bool(cls.__flags__ & _HEAP_TYPE)


def has_version(cls: type) -> bool:
    """CPython stops giving versions to a class that changes too often."""
    return not can_change(cls) or bool(_table.version_of(cls))


def has_type(source: Source, cls: type) -> Guard:
    """A class that can change is guarded by its version, which also keeps nothing alive."""
    step = Step(7, _table.version_of(cls)) if can_change(cls) else Step(6, object=cls)
    return Guard(source, f"is of type {cls.__qualname__}", step)


def is_same(source: Source, value: Any, name: str) -> Guard:
    if isinstance(value, type) and can_change(value):
        return Guard(source, f"is {name}", Step(8, _table.version_of(value)))
    return Guard(source, f"is {name}", Step(9, object=value))


def is_other(source: Source, value: Any, name: str) -> Guard:
    return Guard(source, f"is not {name}", Step(16, object=value))


def equals(source: Source, value: Any) -> Guard:
    return Guard(source, f"== {value!r:.60}", Step(10, object=value))


def is_int64(source: Source) -> Guard:
    return Guard(source, "is an int of at most 64 bits", Step(11))


def has_length(source: Source, length: int) -> Guard:
    return Guard(source, f"has length {length}", Step(12, length))


def is_array(
    source: Source,
    dtype: np.dtype[Any],
    shape: Sequence[int],
    order: Sequence[int],
    *,
    dense: bool,
    unit: bool,
    writeable: bool,
    distinct: bool,
) -> Guard:
    """A size of -1-k is the k-th size that varies: at least 2, and the same wherever it appears."""
    sizes = ", ".join(str(size) if size >= 0 else f"n{-1 - size}" for size in shape)
    spacing = "contiguous" if dense else "strided"
    ordering = "" if list(order) == sorted(order) else f" in the axis order {tuple(order)}"
    claim = f"is a {spacing}{'' if writeable else ' read-only'} {dtype}[{sizes}] array{ordering}"
    details = (
        dtype.num,
        writeable + (writeable and distinct),
        dense,
        unit,
        len(order),
        *order,
        *shape,
    )
    return Guard(source, claim, Step(13, len(shape), details=details))


def is_disjoint(source: Source, others: Sequence[Source]) -> Guard:
    claim = f"does not overlap {', '.join(map(str, others))}"
    return Guard(source, claim, Step(14), tuple(others))


def runs_under(source: Source, policy: FloatPolicy) -> Guard:
    return Guard(source, f"runs while {policy.description}", Step(15, policy.value))
