"""Whether a runner's answer is NumPy's."""

from typing import Any, NamedTuple

import numpy as np

from benchmarks.kernel import Arguments

# Wide enough for sums in another order and other libraries' transcendentals, and no wider:
# a float64 kernel computed in float32 fails.
TOLERANCE_BY_PRECISION = {16: 1e-2, 32: 1e-4, 64: 1e-9}


class Outcome(NamedTuple):
    """What a call returned, and its arguments afterwards."""

    result: Any
    arguments: Arguments


def first_difference(want: Outcome, got: Outcome) -> str | None:
    return _difference(want.result, got.result, "result") or _difference(
        want.arguments, got.arguments, "arguments"
    )


def _difference(want: Any, got: Any, at: str) -> str | None:
    if want is None or got is None:
        return None if want is got else f"{at}: {type(want).__name__} became {type(got).__name__}"
    if not isinstance(want, (tuple, list)):
        return _array_difference(np.asarray(want), np.asarray(got), at)
    if not isinstance(got, (tuple, list)) or len(want) != len(got):
        return f"{at}: not a sequence of {len(want)}"
    pairs = enumerate(zip(want, got, strict=True))
    return next(filter(None, (_difference(w, g, f"{at}[{i}]") for i, (w, g) in pairs)), None)


def _array_difference(want: Any, got: Any, at: str) -> str | None:
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return f"{at}: {want.dtype}{list(want.shape)} became {got.dtype}{list(got.shape)}"
    if np.array_equal(want, got):
        return None
    close = want == got
    if want.dtype.kind in "fc":
        tolerance = TOLERANCE_BY_PRECISION[np.finfo(want.dtype).bits]
        # Elements that cancel to nearly zero keep the error of a typical one.
        finite = np.abs(want[np.isfinite(want)])
        typical = finite.mean() if finite.size else 0.0
        close = np.isclose(got, want, tolerance, tolerance * typical, equal_nan=True)
    bad = np.flatnonzero(~close)
    if not bad.size:
        return None
    return f"{at}: {want.flat[bad[0]]} became {got.flat[bad[0]]} ({bad.size} of {want.size} differ)"
