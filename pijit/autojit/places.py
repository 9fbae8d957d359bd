"""Places: the user's functions and loops, and which of them a sampled stack is in."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, NoneType
from typing import TYPE_CHECKING, Any, NamedTuple

from ..directives import DISABLED
from ..hook import _hook
from ..hook.offsets import Span, spans_of

if TYPE_CHECKING:
    from .hot_sites import HotSite

_OPTIMIZED, _SUSPENDS = 0x1, 0x20 | 0x80 | 0x200  # flags of code, as in `inspect`
_LIBRARY_PREFIXES = (
    "<frozen",
    "<pijit",
    os.path.join(os.path.dirname(os.__file__), ""),
    os.path.join(os.path.dirname(os.path.dirname(__file__)), ""),
)
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_NUMERIC = {int, float, complex, bool, range, NoneType, type}
_NUMERIC |= {FunctionType, BuiltinFunctionType, ModuleType}
_TEXTUAL = {str, bytes, set}
_MOST_CODES = 2000


class Place:
    """A function's entry, or a loop."""

    def __init__(self, code: CodeType, span: Span) -> None:
        self.code, self.span = code, span
        self.seconds = 0.0  # that plain code spent in it, and in the user's functions that it calls
        self.numeric_seconds = 0.0  # the part of that which worked on arrays or numbers
        self.own_seconds = 0.0  # the part spent in no place inside it, with no site around it
        # As last probed: the seconds from one call or pass to the next, and to the loop's end.
        self.period = self.seconds_left = 0.0
        self.site: HotSite | None = None  # once it has been chosen
        self.refusal: str | None = None  # why it could have no site

    @property
    def is_loop(self) -> bool:
        return bool(self.span.turns)

    @property
    def is_spent(self) -> bool:
        """Whether compiling it has been tried, and there is nothing more to be had."""
        return bool(self.refusal or (self.site and self.site.is_spent))


class Sample(NamedTuple):
    path: tuple[Place, ...]  # from the outermost that could inline the rest
    is_numeric: bool


class _Survey(NamedTuple):
    code: CodeType  # keeps its address its own
    places: list[Place]  # outer ones first
    uses_numpy: bool


class Atlas:
    def __init__(self, included: Collection[str]) -> None:
        self._included = tuple(f"{name}." for name in included)
        self._surveys: dict[int, _Survey] = {}

    def places(self) -> Iterator[Place]:
        return (place for survey in list(self._surveys.values()) for place in survey.places)

    def locate(self, frames: Sequence[_hook.Frame]) -> Sample | None:
        """Time in NumPy counts for its caller. Time in any other library cannot be saved."""
        path: list[Place] = []
        is_numeric = False
        for code, offset, names, classes in frames:
            module = names.get("__name__")
            module = f"{module}." if type(module) is str else ""
            if not path and module.startswith("numpy.") and not module.startswith(self._included):
                is_numeric = True
                continue
            if not (survey := self._survey(code, module, names)):
                break
            around = [p for p in survey.places if p.span.start <= offset <= p.span.end]
            if not around:
                break
            if not path:
                read = [type(names.get(name)) for name in around[-1].span.names]
                is_numeric |= _is_numeric({*classes, *read}, survey.uses_numpy)
            path[:0] = around
            if not code.co_flags & _OPTIMIZED:
                break
        return Sample(tuple(dict.fromkeys(path)), is_numeric) if path else None

    def _survey(self, code: CodeType, module: str, names: dict[str, Any]) -> _Survey | None:
        if survey := self._surveys.get(id(code)):
            return survey
        if _is_library(code.co_filename) and not module.startswith(self._included):
            return None
        if len(self._surveys) >= _MOST_CODES:
            self._forget_cold_code()
        places = []
        is_resumed = any(constant is _hook.restore for constant in code.co_consts)
        if not (code.co_flags & _SUSPENDS or is_resumed or code in DISABLED):
            whole, loops = spans_of(code)
            spans = [whole, *loops] if code.co_flags & _OPTIMIZED else loops
            places = [Place(code, span) for span in spans]
        numpy = sys.modules.get("numpy")
        uses_numpy = bool(numpy) and any(value is numpy for value in list(names.values()))
        return self._surveys.setdefault(id(code), _Survey(code, places, uses_numpy))

    def _forget_cold_code(self) -> None:
        """A program may make code without end."""
        surveys = sorted(self._surveys.values(), key=lambda s: -sum(p.seconds for p in s.places))
        self._surveys = {id(survey.code): survey for survey in surveys[: _MOST_CODES // 2]}


def _is_library(filename: str) -> bool:
    return filename.startswith(_LIBRARY_PREFIXES) or any(part in filename for part in _INSTALLED)


def _is_numeric(classes: set[type], uses_numpy: bool) -> bool:
    """Judged by the variables at hand, since finding out for certain takes the whole compiler.
    Arrays may hide in objects and containers, where NumPy is used and there is no text."""
    numpy = sys.modules.get("numpy")
    own = tuple(getattr(numpy, name) for name in ("ndarray", "generic") if hasattr(numpy, name))
    if any(issubclass(cls, own) for cls in classes) or classes <= _NUMERIC:
        return True
    return uses_numpy and classes.isdisjoint(_TEXTUAL)
