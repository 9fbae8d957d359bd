"""Operations on scalars with Python's meaning. Where Python would grow or raise, they fail."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .approximations import powers
from .approximations.steps import Pair, fma, square_root
from .arithmetic import corners, same, smith_quotient
from .table import Formula, elementwise
from .vec import Vec


def _unbounded(combine: Callable[[int, int], int]) -> Callable[[Any, Any], Any]:
    """Making a NumPy integer raises OverflowError if the value does not fit."""
    return lambda a, b: type(a)(combine(int(a), int(b)))


def _checked(name: str, symbol: str, combine: Callable[[Any, Any], Any]) -> None:
    elementwise(
        f"checked_{name}",
        2,
        _unbounded(combine),
        combine,
        kinds="iu",
        fails=lambda a, b: a.machine.overflows(symbol, a, b),
        interval=corners(combine),
    )


_checked("add", "+", operator.add)
_checked("subtract", "-", operator.sub)
_checked("multiply", "*", operator.mul)


def _small_exponent(base: Vec, exponent: Vec) -> Vec:
    """Powers of -1, 0 and 1 repeat."""
    return ((base >= -1) & (base <= 1) & (exponent > 2)).select(2 - (exponent & 1), exponent)


def _by_squaring(base: Vec, exponent: Vec) -> Vec:
    result = base.like(1)
    for bit in range(6):
        result = (exponent & 1 << bit).ne(0).select(result * base, result)
        base = base * base
    return result


def _power_is_large(base: Vec, exponent: Vec) -> Vec:
    exponent = _small_exponent(base, exponent)
    estimate = _by_squaring(base.astype(np.float64), exponent)
    is_large: Vec = abs(estimate) > 2.0**62.9
    return is_large | (exponent < 0) | (exponent > 63)


def _power(base: int, exponent: int) -> int:
    if exponent < 0 or (exponent > 63 and abs(base) > 1):
        raise OverflowError
    return int(base**exponent)


elementwise(
    "checked_power",
    2,
    _unbounded(_power),
    lambda base, exponent: _by_squaring(base, _small_exponent(base, exponent)),
    kinds="i",
    fails=_power_is_large,
)
elementwise("item", 1, lambda x: x.item(), same, cost=0, is_bookkeeping=True)
elementwise(
    "complex_quotient",
    2,
    lambda a, b: np.complex128(complex(a) / complex(b)),
    lambda a, b: smith_quotient(a, b, operator.truediv),
    kinds="c",
    fails=lambda a, b: ~(b.astype(bool) & a.is_finite() & b.is_finite()),
    fails_on="c",
)
# `abs` of a complex scalar, Python's or NumPy's. The ufunc has other bits.
elementwise(
    "magnitude", 1, abs, lambda z: z.machine.library("hypot", *z.parts), kinds="c", warns=True
)


def _in_python(name: str) -> Callable[..., np.float64]:
    return lambda *operands: np.float64(getattr(math, name)(*operands))


def _library(name: str) -> Formula:
    return lambda *operands: operands[0].machine.library(name, *operands)


# These call the library that `math` calls. It raises just where they give a new infinity or NaN.
MATH_FUNCTIONS = {
    **dict.fromkeys(["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"], 1),
    **dict.fromkeys(["sin", "cos", "tan", "asin", "acos", "atan", "erf", "erfc"], 1),
    **dict.fromkeys(["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"], 1),
    **dict.fromkeys(["atan2", "pow"], 2),
}
for _name, _arity in MATH_FUNCTIONS.items():
    elementwise(
        f"math.{_name}",
        _arity,
        _in_python(_name),
        _library(_name),
        kinds="f",
        cost=100,
        warns=True,
    )


SMALL_POWERS: dict[float, str] = {}  # the op for each exponent


def _small_power(name: str, exponent: float, precise: Callable[[Vec], Pair]) -> None:
    """`pow` with a constant exponent. Where the true value is not within 0.04 ULP of a tie, a `pow`
    whose error is below 0.54 ULP must round it correctly, and so need not be called."""

    def formula(x: Vec) -> Vec:
        high, low = precise(x)
        is_clear = fma(low, 1 + 2 / 23, high).eq(high) & (abs(x) > 2.0**-60) & (abs(x) < 2.0**60)
        return x.machine.patched(high, ~is_clear, lambda: _library("pow")(x, x.like(exponent)))

    def reference(x: Any) -> np.float64:
        return np.float64(math.pow(x, exponent))

    SMALL_POWERS[exponent] = name
    elementwise(name, 1, reference, formula, kinds="f", cost=20, warns=True, propagates=(0,))


def _square(x: Vec) -> Pair:
    return Pair(high := x * x, fma(x, x, -high))


def _cube(x: Vec) -> Pair:
    square = _square(x)
    rough = square.high * x
    rest = fma(square.low, x, fma(square.high, x, -rough))
    return Pair(high := rough + rest, rough - high + rest)


def _root(x: Vec) -> Pair:
    return Pair(root := square_root(x), fma(-root, root, x) / (2 * root))


_small_power("math.square", 2, _square)
_small_power("math.cube", 3, _cube)
_small_power("math.root", 0.5, _root)


def _length(x: Vec, y: Vec) -> Pair:
    square = powers.sum_of_squares(*powers.sides(x, y))
    root = square_root(square.high)
    return Pair(
        root, root.eq(0).select(0, (fma(-root, root, square.high) + square.low) / (2 * root))
    )


def _length_is_in_doubt(x: Vec, y: Vec) -> Vec:
    """CPython's own routine rounds correctly, except very near to a tie."""
    (high, low), (larger, _) = _length(x, y), powers.sides(x, y)
    is_moderate = larger.eq(0) | (larger > 2.0**-400) & (larger < 2.0**400)
    return ~is_moderate | fma(low, 1 - 2.0**-30, high).ne(fma(low, 1 + 2.0**-30, high))


elementwise(
    "math.hypot",
    2,
    _in_python("hypot"),
    lambda x, y: _length(x, y).rounded(),
    kinds="f",
    cost=30,
    fails=_length_is_in_doubt,
    fails_on="f",
)
