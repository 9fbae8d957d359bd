"""What is assumed of a value: one function for each kind of check in `table.c`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from . import _table
from ._table import dies_unseen as dies_unseen
from .float_policy import FloatPolicy, code_of
from .outlines import Outline
from .outlines import can_change as can_change
from .sources import Argument, Code, Source, Step

# What a source gives, with no key; or what that holds under one key.
Reference = tuple[Source, tuple[Hashable, ...]]


class Guard(NamedTuple):
    source: Source
    claim: str  # completes a sentence that starts with the source
    step: Step | None  # None: it is enough that the source loads
    others: tuple[Source, ...] = ()  # their registers are the step's details
    outline: Outline | None = None  # of the class whose version the step has

    @property
    def key(self) -> Hashable:
        """Equal for guards that test the same. A source is or equals just one thing, but there is
        much that it is not, or lacks."""
        code, number, subject, details = self.step or Step(0)
        excluded = subject if code == Code.LACKS else id(subject) if code == Code.IS_NOT else None
        return self.source, code, number, details, self.others, excluded

    def __str__(self) -> str:
        return f"{self.source} {self.claim}"


def has_version(cls: type) -> bool:
    """CPython stops giving versions to a class that changes too often."""
    return not can_change(cls) or bool(_table.version_of(cls))


def namespace_of(value: Any) -> Any:
    """The dict of an object's own attributes, whatever its class says `__dict__` is."""
    return _table.namespace_of(value)


def has_type(source: Source, cls: type) -> Guard:
    """A class that can change is guarded by its version, which also keeps nothing alive."""
    claim = f"is of type {cls.__qualname__}"
    if can_change(cls):
        return has_class_version(source, claim, Code.HAS_TYPE_VERSION, cls)
    return Guard(source, claim, Step(Code.HAS_TYPE, object=cls))


def is_same(source: Source, value: Any, name: str) -> Guard:
    """Equal code will do, such as that of a function which was unpickled again."""
    if isinstance(value, type) and can_change(value):
        return has_class_version(source, f"is {name}", Code.IS_CLASS_VERSION, value)
    code = Code.EQUALS if type(value) is CodeType else Code.IS
    return Guard(source, f"is {name}", Step(code, object=value))


def has_class_version(source: Source, claim: str, code: int, cls: type) -> Guard:
    return Guard(source, claim, Step(code, _table.version_of(cls)), outline=Outline(cls))


def is_other(source: Source, value: Any, name: str) -> Guard:
    return Guard(source, f"is not {name}", Step(Code.IS_NOT, object=value))


def equals(source: Source, value: Any) -> Guard:
    return Guard(source, f"== {value!r:.60}", Step(Code.EQUALS, object=value))


def is_int64(source: Source) -> Guard:
    return Guard(source, "is an int of at most 64 bits", Step(Code.IS_INT64))


def has_length(source: Source, length: int) -> Guard:
    return Guard(source, f"has length {length}", Step(Code.HAS_LENGTH, length))


def has_keys(source: Source, keys: tuple[Hashable, ...]) -> Guard:
    """Of a dict or a set, in order."""
    return Guard(source, f"has the keys {keys!r}", Step(Code.HAS_KEYS, object=keys))


def exists(source: Source) -> Guard:
    return Guard(source, "exists", None)


def lacks(source: Source, key: Hashable) -> Guard:
    """A dict's key, or anything else's attribute."""
    return Guard(source, f"has no {key!r}", Step(Code.LACKS, object=key))


def is_alias(source: Source, other: Source) -> Guard:
    return Guard(source, f"is {other}", Step(Code.IS_ALIAS), (other,))


def is_distinct(source: Source, others: Sequence[Source]) -> Guard:
    claim = f"is not {' or '.join(map(str, others))}"
    return Guard(source, claim, Step(Code.IS_DISTINCT), tuple(others))


def is_array(
    source: Source,
    dtype: np.dtype[Any],
    shape: Sequence[int],
    order: Sequence[int],
    *,
    dense: bool,
    unit: bool,
    writeable: bool,
    apart: bool,
) -> Guard:
    """A size of -1-k is the k-th size that varies: at least 2, and the same wherever it appears.
    `apart`: the axes in its order never lead to one element twice, as those of windows do."""
    sizes = ", ".join(str(size) if size >= 0 else f"n{-1 - size}" for size in shape)
    spacing = "contiguous" if dense else "strided"
    ordering = "" if list(order) == sorted(order) else f" in the axis order {tuple(order)}"
    claim = f"is a {spacing}{'' if writeable else ' read-only'} {dtype}[{sizes}] array{ordering}"
    details = (
        dtype.num,
        writeable + 2 * apart,
        dense + (dense and not ordering and min(shape, default=1) > 0),
        unit,
        len(order),
        *order,
        *shape,
    )
    return Guard(source, claim, Step(Code.IS_ARRAY, len(shape), details=details))


def is_aligned(source: Source) -> Guard:
    return Guard(source, "is aligned", Step(Code.IS_ALIGNED))


def is_disjoint(source: Source, others: Sequence[Source]) -> Guard:
    claim = f"does not overlap {', '.join(map(str, others))}"
    return Guard(source, claim, Step(Code.IS_DISJOINT), tuple(others))


def die_unseen(references: Sequence[Reference]) -> Guard:
    """Dropping them all would run no finaliser and no callback of a weak reference."""
    sources, keys = zip(*references, strict=True)
    names = (f"{source}[{key[0]!r}]" if key else str(source) for source, key in references)
    claim = f"can let go of {', '.join(dict.fromkeys(names))} with no finaliser run"
    return Guard(Argument(0, "the function"), claim, Step(Code.DIE_UNSEEN, object=keys), sources)


def runs_alone(is_watched: Source, minds_signals: bool) -> Guard:
    claim = f"runs with no other thread{' or signal handler' * minds_signals}"
    return Guard(is_watched, claim, Step(Code.IS, object=False))


def runs_under(source: Source, policy: FloatPolicy) -> Guard:
    return Guard(
        source, f"runs while {policy.description}", Step(Code.FLOAT_POLICY, code_of(policy))
    )
