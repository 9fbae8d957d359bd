"""Regions: the user's functions and loops, and which of them a sampled stack is in."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from ..capture.breaks import OPTIMIZED, SUSPENDS, refusal_of
from ..directives import DISABLED
from ..hook import _hook
from ..hook.offsets import Span, products_in, spans_of
from ..packages import is_standard, package_of

if TYPE_CHECKING:
    from .hot_sites import HotSite
    from .replacement import Lender
    from .scouts import Scout

_ROUTINE_MODULES, _ROUTINES = ("numpy.linalg.", "numpy.fft."), ("sort", "partition", "tensordot")
_MOST_CODES = 2000


class CodeRegion:
    """A function's entry, or a loop."""

    def __init__(self, code: CodeType, span: Span) -> None:
        self.code, self.span = code, span
        self.seconds = 0.0  # that plain code spent in it, and in the user's functions that it calls
        self.numeric_seconds = 0.0  # the part of that which worked on arrays or numbers
        self.array_seconds = 0.0  # the part with arrays at hand
        self.routine_seconds = 0.0  # the part in NumPy's large routines
        self.own_seconds = 0.0  # the part spent in no region inside it, with no site around it
        # As last probed: the seconds from one call or iteration to the next, and to the loop's end.
        self.period = self.seconds_left = 0.0
        self.probed_until = 0.0  # in its own seconds, after a probe that has found nothing
        self.was_looked_up = False  # in the entries of earlier runs
        self.was_looked_past = False  # at how long the loops around it will run
        self.callers: tuple[CodeRegion, ...] = ()  # the regions around it when it was chosen
        self.scout: Scout | None = None  # once it has been chosen, until it has a site
        self.site: HotSite | None = None
        self.refusal: str | None = None  # why it could have no site
        self.refused_until = math.inf  # in its own seconds
        self.is_hopeless = False  # whether, while it is spent, what inlines it would fare no better

    @property
    def is_loop(self) -> bool:
        return bool(self.span.turns)

    @property
    def promise(self) -> float:
        """The share of its time that goes to NumPy's small steps, which compiling nearly always
        saves."""
        return max(self.array_seconds - self.routine_seconds, 0.0) / (self.seconds or 1.0)

    @property
    def trap(self) -> HotSite | Lender | Scout | None:
        return (self.site.lender or self.site) if self.site else self.scout

    @property
    def is_spent(self) -> bool:
        """Whether compiling it has been tried, and there is nothing more to be had for now."""
        is_refused = self.refusal and self.seconds < self.refused_until
        return bool(is_refused or (self.site and self.site.is_spent))


class Sample(NamedTuple):
    path: tuple[CodeRegion, ...]  # from the outermost that could inline the rest
    seconds: float
    is_numeric: bool
    has_arrays: bool
    is_in_routine: bool  # of BLAS, LAPACK, the FFT or a sort, which compiled code would call too


class _Survey(NamedTuple):
    code: CodeType  # keeps its address its own
    regions: list[CodeRegion]  # outer ones first
    products: set[int]


class Atlas:
    def __init__(self, included: Collection[str]) -> None:
        self._included = tuple(f"{name}." for name in included)
        self._surveys: dict[int, _Survey] = {}
        self._clocks: dict[int, float] = {}  # of each thread, at the last sample
        self.busiest = 0.0  # the most processor time that any had had since the one before
        self.in_packages = collections.defaultdict[str, float](
            float
        )  # seconds in the code of each that is installed

    def regions(self) -> Iterator[CodeRegion]:
        return (region for survey in list(self._surveys.values()) for region in survey.regions)

    def files(self) -> set[str]:
        return {survey.code.co_filename for survey in list(self._surveys.values())}

    def sample(self, most_seconds: float) -> Iterator[Sample]:
        """Each stands for its thread's processor time since the last, so waiting makes nothing
        hot. Time in NumPy counts for its caller. Time in any other library cannot be saved."""
        self._forget_cold_code()
        stacks, before = _hook.sample_stacks(), self._clocks
        self._clocks = {thread: clock for thread, clock, *_ in stacks}
        spent = (clock - before.get(thread, clock) for thread, clock in self._clocks.items())
        self.busiest = max(spent, default=0.0)
        for thread, clock, frames, has_arrays, has_text in stacks:
            seconds = min(max(clock - before.get(thread, clock), 0.0), most_seconds)
            in_numpy = list(itertools.takewhile(self._is_numpys, frames))
            if not (seconds and (frames := frames[len(in_numpy) :])):
                continue
            code, offset, names = frames[0]
            if not (path := self._path(frames)):
                if code.co_flags & OPTIMIZED and (package := package_of(code.co_filename)):
                    self.in_packages[package] += seconds
                continue
            read = path[-1].span.names
            has_arrays = bool(in_numpy or has_arrays) or _hook.names_arrays(names, read)
            has_arithmetic = any(region.span.has_arithmetic for region in path[-2:])
            is_numeric = has_arrays or (has_arithmetic and not has_text)
            is_in_routine = offset in self._surveys[id(code)].products or any(
                _module_of(names).startswith(_ROUTINE_MODULES) or code.co_name.endswith(_ROUTINES)
                for code, _, names in in_numpy
            )
            yield Sample(path, seconds, is_numeric, has_arrays, is_in_routine)

    def _is_numpys(self, frame: _hook.Frame) -> bool:
        module = _module_of(frame[2])
        return module.startswith("numpy.") and not module.startswith(self._included)

    def _path(self, frames: Sequence[_hook.Frame]) -> tuple[CodeRegion, ...]:
        path: list[CodeRegion] = []
        for code, offset, names in frames:
            survey = self._surveys.get(id(code)) or self._survey(code, names)
            regions = survey.regions if survey else []
            around = [
                region for region in regions if region.span.start <= offset <= region.span.end
            ]
            path[:0] = around
            if not (around and code.co_flags & OPTIMIZED):
                break
        return tuple(dict.fromkeys(path[::-1]))[::-1]  # of a recursion, the innermost

    def _survey(self, code: CodeType, names: dict[str, Any]) -> _Survey | None:
        if (is_standard(code) or package_of(code.co_filename)) and not _module_of(names).startswith(
            self._included
        ):
            return None
        survey = _Survey(code, [], set())
        is_resumed = any(constant is _hook.restore for constant in code.co_consts)
        if problem := refusal_of(code):
            survey.regions.append(
                CodeRegion(code, Span(0, len(code.co_code), code.co_firstlineno, (), False))
            )
            survey.regions[0].refusal = str(problem)
        elif not (code.co_flags & SUSPENDS or is_resumed or id(code) in DISABLED):
            whole, loops = spans_of(code)
            spans = [whole, *loops] if code.co_flags & OPTIMIZED else loops
            survey = _Survey(code, [CodeRegion(code, span) for span in spans], products_in(code))
        return self._surveys.setdefault(id(code), survey)

    def _forget_cold_code(self) -> None:
        """A program may make code without end."""
        if len(self._surveys) >= _MOST_CODES:
            hot = sorted(self._surveys.values(), key=lambda s: -sum(p.seconds for p in s.regions))
            self._surveys = {id(survey.code): survey for survey in hot[: _MOST_CODES // 2]}


def _module_of(names: dict[str, Any]) -> str:
    """With a dot at its end, so that a package's name is a prefix of its own and its modules'."""
    name = dict.get(names, "__name__")
    return f"{name}." if type(name) is str else ""
