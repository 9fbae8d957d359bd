"""Whether a runner's answer is NumPy's."""

from typing import Any, NamedTuple

import numpy as np

from benchmarks.kernel import Arguments

# Wide enough for sums in another order and other libraries' transcendentals, and no wider:
# a float64 kernel computed in float32 fails.
TOLERANCE_BY_PRECISION = {16: 1e-2, 32: 1e-4, 64: 1e-9}
# Large arrays are compared in blocks that stay in the cache.
BLOCK = 1 << 14


class Outcome(NamedTuple):
    """What a call returned, and its arguments afterwards."""

    result: Any
    arguments: Arguments


def first_difference(want: Outcome, got: Outcome, is_exact: bool = False) -> str | None:
    """With `is_exact`, floats must have the same bits."""
    return _difference(want.result, got.result, "result", is_exact) or _difference(
        want.arguments, got.arguments, "arguments", is_exact
    )


def _difference(want: Any, got: Any, at: str, is_exact: bool) -> str | None:
    if want is None or got is None:
        return None if want is got else f"{at}: {type(want).__name__} became {type(got).__name__}"
    if not isinstance(want, (tuple, list)):
        return _array_difference(np.asarray(want), np.asarray(got), at, is_exact)
    if not isinstance(got, (tuple, list)) or len(want) != len(got):
        return f"{at}: not a sequence of {len(want)}"
    pairs = enumerate(zip(want, got, strict=True))
    found = (_difference(w, g, f"{at}[{i}]", is_exact) for i, (w, g) in pairs)
    return next(filter(None, found), None)


def _array_difference(want: Any, got: Any, at: str, is_exact: bool) -> str | None:
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return f"{at}: {want.dtype}{list(want.shape)} became {got.dtype}{list(got.shape)}"
    want, got = want.reshape(-1), got.reshape(-1)
    tolerance = margin = 0.0
    if want.dtype.kind in "fc":
        tolerance = TOLERANCE_BY_PRECISION[np.finfo(want.dtype).bits]
        # Elements that cancel to nearly zero keep the error of a typical one.
        some = np.abs(want[:: want.size // BLOCK | 1])
        margin = tolerance * (finite.mean() if (finite := some[np.isfinite(some)]).size else 0.0)
    for start in range(0, want.size, BLOCK):
        wanted, found = want[start : start + BLOCK], got[start : start + BLOCK]
        close = wanted == found
        if is_exact:
            close = _as_bytes(wanted) == _as_bytes(found)
        elif tolerance and not close.all():
            close = np.isclose(found, wanted, tolerance, margin, equal_nan=True)
        if not close.all():
            index = start + close.argmin()
            return f"{at}: element {index}, {want[index]}, became {got[index]}"
    return None


def _as_bytes(vector: Any) -> Any:
    return np.ascontiguousarray(vector).view(f"V{vector.itemsize}")
