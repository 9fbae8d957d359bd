"""Observe what a piece of code does, and say how two observations differ."""

import contextlib
import dataclasses
import io
import random
import sys
import types
import warnings

import numpy as np

NUMBER = (int, float, complex, np.number, np.bool_)
ULPS_BY_ITEMSIZE = {2: 1, 4: 8}
ULPS_OF_WIDER_FLOATS = 16


def differences(want, got, exact=False) -> list[str]:
    """Every difference between two nested results, each as "[aspect] where: what".

    ``exact`` demands equal bits of floats, NaN payloads aside.
    """
    with np.errstate(all="ignore"):
        return [f"[{aspect}] {text}" for aspect, text in _diff(want, got, "result", exact)]


@dataclasses.dataclass(frozen=True)
class Observation:
    result: object
    warnings: set[tuple[str, str]]
    stdout: str
    exact: bool


def observe(path, name, jit) -> Observation:
    """Run a case in a fresh copy of its module, with the global random streams seeded."""
    # The copy stays in sys.modules because pickle and dataclasses look it up there.
    module = sys.modules[f"cases_{path.stem}"] = types.ModuleType(f"cases_{path.stem}")
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    case, stdout = getattr(module, name), io.StringIO()
    random.seed(0)
    np.random.seed(0)
    with warnings.catch_warnings(record=True) as log, contextlib.redirect_stdout(stdout):
        warnings.simplefilter("always")
        try:
            with np.errstate():
                result = case(jit)
        except Exception as error:
            result = error
    warned = {(w.category.__name__, str(w.message)) for w in log}
    return Observation(result, warned, stdout.getvalue(), getattr(case, "exact", False))


def observed_differences(want: Observation, got: Observation) -> list[str]:
    found = differences(want.result, got.result, want.exact)
    if want.warnings != got.warnings:
        found.append(f"[warnings] {want.warnings!r} became {got.warnings!r}")
    if want.stdout != got.stdout:
        found.append(f"[stdout] {want.stdout!r} became {got.stdout!r}")
    return found


def _type_name(value):
    # Names, not identity: each copy of a case's module defines its own classes.
    return f"{type(value).__module__}.{type(value).__qualname__}"


def _diff(want, got, at, exact):
    if _type_name(want) != _type_name(got):
        yield from _diff_types(want, got, at, exact)
    elif isinstance(want, np.ndarray):
        yield from _diff_arrays(want, got, at, exact)
    elif isinstance(want, (*NUMBER, np.generic)):
        yield from _diff_values(np.asarray(want), np.asarray(got), at, exact)
    elif isinstance(want, dict):
        yield from _diff(list(want.items()), list(got.items()), f"{at}.items()", exact)
    elif isinstance(want, (list, tuple)):
        if len(want) != len(got):
            yield "value", f"{at}: length {len(want)} became {len(got)}"
        for index, (old, new) in enumerate(zip(want, got, strict=False)):
            yield from _diff(old, new, f"{at}[{index}]", exact)
    elif isinstance(want, BaseException):
        if str(want) != str(got):
            yield "message", f"{at}: {want!r} became {got!r}"
    elif want != got:
        yield "value", f"{at}: {want!r} became {got!r}"


def _diff_types(want, got, at, exact):
    if isinstance(got, BaseException):
        yield "raised", f"{at}: {type(got).__name__}: {got}"
        return
    aspect = "exception" if isinstance(want, BaseException) else "type"
    yield aspect, f"{at}: {_type_name(want)} became {_type_name(got)}"
    if all(isinstance(value, (*NUMBER, np.ndarray)) for value in (want, got)):
        yield from _diff_values(np.asarray(want), np.asarray(got), at, exact)


def _diff_arrays(want, got, at, exact):
    if want.dtype != got.dtype:
        yield "dtype", f"{at}: dtype {want.dtype} became {got.dtype}"
    for flag in ("C_CONTIGUOUS", "F_CONTIGUOUS", "WRITEABLE"):
        if getattr(want.flags, flag.lower()) != getattr(got.flags, flag.lower()):
            yield "flags", f"{at}: {flag} differs"
    if isinstance(want, np.ma.MaskedArray):
        yield from _diff(np.ma.getmaskarray(want), np.ma.getmaskarray(got), f"{at}.mask", True)
        want, got = np.ma.filled(want, 0), np.ma.filled(got, 0)
    yield from _diff_values(np.asarray(want), np.asarray(got), at, exact)


def _diff_values(want, got, at, exact):
    if want.shape != got.shape:
        yield "shape", f"{at}: shape {want.shape} became {got.shape}"
    elif not {want.dtype.kind, got.dtype.kind} <= set("biufcmM"):
        if want.tolist() != got.tolist():
            yield "value", f"{at}: elements differ"
    elif (bad := np.flatnonzero(_unequal(want, got, exact))).size:
        old, new = want.flat[bad[0]], got.flat[bad[0]]
        yield "value", f"{at}: {old!r} became {new!r} ({bad.size} of {want.size} differ)"


def _unequal(want, got, exact):
    """A mask of the elements that differ between two arrays of one shape."""
    if want.dtype.kind == "c":
        return _unequal(want.real, got.real, exact) | _unequal(want.imag, got.imag, exact)
    if want.dtype.kind != "f" or got.dtype.kind != "f":
        # NaT, like NaN, is unequal to itself.
        return (want != got) & ((want == want) | (got == got))
    same = (want == got) & (np.signbit(want) == np.signbit(got))
    same |= np.isnan(want) & np.isnan(got)
    finite = np.isfinite(want)
    if exact or same.all() or not finite.any():
        return ~same
    scale = np.maximum(abs(want), np.median(abs(want[finite])))
    ulps = ULPS_BY_ITEMSIZE.get(want.itemsize, ULPS_OF_WIDER_FLOATS)
    limit = ulps * np.finfo(want.dtype).eps * scale
    return ~(same | (finite & (want != got) & (abs(want - got) <= limit)))
