"""A multiply-add with one rounding, for products that must have the bits of NumPy's BLAS."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .arithmetic import exact
from .table import elementwise


def _rounded_once(a: float, b: float, c: float, to_odd: bool) -> float:
    """What is rounded to odd can be rounded again, to fewer digits, without a second error."""
    if not (a and b and math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    (p, q), (r, s), (t, u) = (number.as_integer_ratio() for number in (a, b, c))
    above, below = p * r * u + t * q * s, q * s * u
    try:
        result = above / below
    except OverflowError:
        return math.inf if above > 0 else -math.inf
    v, w = result.as_integer_ratio()
    if to_odd and (rest := above * w - v * below) and not result / math.ulp(result) % 2:
        return math.nextafter(result, math.inf if rest > 0 else -math.inf)
    return result


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """The reference, which NumPy lacks. Its errors are those of the two steps."""
    dtype = np.add(np.multiply(a, b), c).dtype
    operands = (np.asarray(x, np.float64) for x in (a, b, c))
    with np.errstate(all="ignore"):
        results = np.frompyfunc(_rounded_once, 4, 1)(*operands, dtype.itemsize == 4)
        return np.asarray(results, np.float64).astype(dtype)[()]


elementwise(
    "multiply_add", 3, multiply_add, exact("fma"), kinds="f", warns=True, propagates=(0, 1, 2)
)
