"""Notes what tests hand to their assertion helpers, which check less than pijit promises."""

import functools
import inspect
import re
import sys
import types
from pathlib import Path

import numpy as np

import pijit

HELPER = re.compile(r"(xp_)?assert_(all|array_)?(almost_|approx_)?(equal|close)$")
MOST_NOTES, MOST_ELEMENTS = 200, 2000  # for one test, and for one array


def describe(value, depth=0):
    """Pairs of a text that must be equal, and of numbers that must be close."""
    kind = "function" if inspect.isfunction(value) else type(value).__name__
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        plain = np.ndarray.view(value, np.ndarray)
        flags = plain.flags.c_contiguous, plain.flags.f_contiguous, plain.flags.writeable
        numbers = plain.flat[:MOST_ELEMENTS]
        if (mask := getattr(value, "_mask", None)) is not None:
            numbers[np.broadcast_to(mask, plain.shape).flat[:MOST_ELEMENTS]] = 0
        return [(f"{kind} {plain.dtype} {plain.shape} CFW={flags}", numbers)]
    if isinstance(value, float | complex | np.number | np.bool_):
        return [(kind, np.array([value]))]
    if type(value) in (list, tuple) and depth < 3:
        return [(kind, None), *(pair for item in value[:10] for pair in describe(item, depth + 1))]
    return [(f"{kind} {value:x}" if type(value) in (int, bool) else kind, None)]


def watch(notes):
    """In every module of tests, as they borrow each other's checks."""

    def watching(helper):
        @pijit.disable
        @functools.wraps(helper)
        def watched(*args, **kwargs):
            if len(notes) < MOST_NOTES:
                caller = sys._getframe(1)
                place = f"{Path(caller.f_code.co_filename).name}:{caller.f_lineno}"
                notes.extend((place, *pair) for arg in args[:2] for pair in describe(arg))
            return helper(*args, **kwargs)

        return watched

    modules = [module for name, module in sys.modules.items() if ".test_" in f".{name}"]
    for names in map(vars, [np.testing, *modules]):
        for name, value in list(names.items()):
            if HELPER.match(name) and type(value) is types.FunctionType:
                names[name] = watching(value)


def first_difference(want, got, exact):
    """Whole algorithms magnify last bits, so without `exact` 40% of the digits must agree."""
    for (place, kind, old), (_, new_kind, new) in zip(want, got, strict=False):
        if kind != new_kind:
            return f"{place}: {kind} became {new_kind}"
        if old is None:
            continue
        with np.errstate(all="ignore"):
            same = (old == new) | ((old != old) & (new != new))
            if old.dtype.kind in "fc" and not exact:
                scale = abs(old[np.isfinite(old)]).max(initial=1e-3)
                same |= abs(old - new) <= np.finfo(old.dtype).eps ** 0.4 * scale
        if not same.all():
            at = np.argmin(same)
            return f"{place}: {kind}: {old[at]!r} became {new[at]!r} at {at}"
    return "" if len(want) == len(got) else f"{len(want)} values asserted became {len(got)}"
