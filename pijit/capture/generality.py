"""How much a version assumes of the numbers and sizes that it is given.

Each is taken to stay as it is until it changes, and what has changed once is never assumed again.
Changes that come one after another would still cost a version each, so they are also expected of
what is alike.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from types import NoneType
from typing import Any

import numpy as np

from ..guards.sources import Argument, Source
from .breaks import Retrace
from .history import History

INTEGERS: frozenset[type] = frozenset({int, np.int64})
FLOATS: frozenset[type] = frozenset({float, np.float64})
_LARGEST_SHAPING = 16  # a larger size is data, and not the form of a vector or a small matrix
_POSITION = re.compile(r"\[-?\d+\](?=.)")


class Generality:
    """Of one trace."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._had_changes, self._has_read_zero = self.history.is_varying("has changed"), False

    def integer_varies(self, source: Source, value: Any) -> bool:
        if self.history.is_varying("is restless") and isinstance(source, Argument):
            return True
        return self._changes(source, "value", source, value)

    def truth_varies(self, source: Source, value: Any) -> bool:
        """An argument that chooses what a function does is worth a version for each value, and so
        is a switch that is set only once. When one has gone back, all that have moved may."""
        history, truth = self.history, bool(value)
        if isinstance(source, Argument):
            return history.is_varying(source)
        if not history.varies((source, bool), truth):
            return False
        if history.is_varying((source, not truth)) and self._note("has toggles"):
            raise Retrace
        self._note((source, truth))
        return history.is_varying("has toggles")

    def size_varies(self, source: Source, shape: tuple[int, ...], axis: int) -> bool:
        history, key = self.history, (source, len(shape), axis)
        if shape[axis] > _LARGEST_SHAPING and self.history.is_varying("is restless"):
            history.expect_change(key)
        self._changes(source, (len(shape), axis), key, shape[axis])
        return history.size_varies(source, shape, axis)

    def classes_of(self, source: Source, value: Any) -> frozenset[type]:
        """Those that a number may have: an int or a float, and Python's or NumPy's. A float that
        code keeps setting to None may also be that."""
        cls = type(value)
        if value is None or cls in FLOATS:
            is_plain = value != value or self.history.is_varying((source, "is fixed"))
            if not is_plain and (floats := self._floats_beside_none(source, cls)):
                return floats | {NoneType}
        if (
            cls not in INTEGERS | FLOATS
            or value != value
            or self.history.is_varying((source, "is fixed"))
        ):
            return frozenset({cls})
        is_float, is_numpy = cls in FLOATS, cls not in (int, float)
        classes = FLOATS if is_float else INTEGERS
        if self._changes(source, "kind", (source, "kind"), is_float):
            classes = FLOATS | INTEGERS
            if self._note("mixes numbers") and self._has_read_zero:
                raise Retrace
        elif cls is int and not value and not self.history.is_varying(source):
            self._has_read_zero = True  # which is often written for 0.0
            classes |= FLOATS if self.history.is_varying("mixes numbers") else classes
        if self._changes(source, "origin", (source, "origin"), is_numpy):
            return classes
        return frozenset(other for other in classes if (other not in (int, float)) == is_numpy)

    def _floats_beside_none(self, source: Source, cls: type) -> frozenset[type]:
        """One that only starts as None is better served by a version for its floats."""
        is_gauss = cls is NoneType and str(source).endswith(".gauss_next")  # of a `random.Random`
        if cls is not NoneType or is_gauss:
            self._note((source, float if is_gauss else cls))
        floats = frozenset(seen for seen in FLOATS if self.history.is_varying((source, seen)))
        if floats and cls is NoneType:
            self._note((source, "comes and goes"))
        return floats if self.history.is_varying((source, "comes and goes")) else frozenset()

    def fix_classes(self, sources: Iterable[Source]) -> None:
        """Code that does badly with a number in several forms gets a version for each after all."""
        if sum(self._note((source, "is fixed")) for source in sources):
            raise Retrace

    def expect_changes(self) -> bool:
        """In every integer argument and every long axis. Gives whether that is news."""
        return self._note("is restless")

    def _changes(self, source: Source, aspect: Hashable, key: Hashable, value: object) -> bool:
        """What changes in one item of a list is expected to change in the others."""
        history, family = self.history, (_POSITION.sub("[]", str(source)), aspect)
        if self.history.is_varying(key):
            return True
        if "[]" in family[0] and self.history.is_varying(family):
            history.expect_change(key)
            return True
        if not history.varies(key, value):
            return False
        history.expect_change(family)
        if aspect not in ("kind", "origin"):
            history.expect_change("has changed")
            if self._had_changes and self.expect_changes():
                raise Retrace
        return True

    def _note(self, key: Hashable) -> bool:
        """Gives whether that is news."""
        is_news = not self.history.is_varying(key)
        self.history.expect_change(key)
        return is_news
