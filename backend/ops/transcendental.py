"""Transcendental functions: within 4 ULP of the true value, or NumPy's own bits if exact."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .lanes import Lane
from .table import OPS, ufunc


def transcendental(function: np.ufunc, c_name: str, cost: int = 40, **facts: Any) -> None:
    def formula(*operands: Lane) -> Lane:
        return operands[0].machine.transcendental(OPS[function.__name__], *operands)

    ufunc(function, formula, "f", c_name=c_name, cost=cost, warns=True, **facts)


# By item size: the degree, where the result is 0 and infinity, and ln 2 in two parts. The first
# part has few enough bits that its product with any exponent is exact.
_EXP_CONSTANTS = {
    4: (7, -104.0, 89.0, 0.693359375, -2.1219444005469057e-4),
    8: (13, -746.0, 710.0, 0.6931471803691238, 1.9082149292705877e-10),
}


def _exp(x: Lane) -> Lane:
    """exp(k ln 2 + r) is 2**k times a short series in r. It has no slow path for any input."""
    degree, least, most, ln2_high, ln2_low = _EXP_CONSTANTS[x.dtype.itemsize]
    info, integer = np.finfo(x.dtype), f"i{x.dtype.itemsize}"

    def fused(a: Lane, b: Any, c: Any) -> Lane:
        return x.machine.exact("fmuladd", a, x.like(b), x.like(c))

    x = (x < least).select(least, x)
    x = (x > most).select(most, x)
    rounder = 1.5 * 2.0**info.nmant  # adding it leaves the nearest integer in the low bits
    shifted = fused(x, 1 / math.log(2), rounder)
    k = shifted - rounder
    r = fused(k, -ln2_low, fused(k, -ln2_high, x))
    # Neighbouring terms are paired level by level, which halves the chain of dependent steps.
    terms, power = [x.like(1 / math.factorial(n)) for n in range(2, degree + 1)], r
    while len(terms) > 1:
        pairs = [
            fused(high, power, low) for low, high in zip(terms[::2], terms[1::2], strict=False)
        ]
        terms, power = pairs + terms[2 * len(pairs) :], power * power
    series = fused(r * r, terms[0], r) + 1
    # Two factors, because 2**k alone would overflow or underflow before the result does.
    bias = info.maxexp - 1
    exponent = shifted.view(integer) - (int(x.dtype.type(rounder).view(integer)) - 2 * bias)
    half = (exponent.view(f"u{x.dtype.itemsize}") >> 1).view(integer)
    return (
        series * (half << info.nmant).view(x.dtype) * (exponent - half << info.nmant).view(x.dtype)
    )


def _hypot(x: Lane, y: Lane) -> Lane:
    """Scaled by the larger side, so nothing overflows needlessly and no input has a slow path."""
    x, y = abs(x), abs(y)
    larger, smaller = (x > y).select(x, y), (x > y).select(y, x)
    ratio = smaller.eq(0).select(smaller, smaller / larger)
    length = x.machine.exact("sqrt", x.machine.exact("fmuladd", ratio, ratio, x.like(1))) * larger
    return (x.eq(math.inf) | y.eq(math.inf)).select(math.inf, length)


transcendental(np.exp, "exp", cost=20, approximation=_exp)
transcendental(np.exp2, "exp2")
transcendental(np.expm1, "expm1")
transcendental(np.log, "log", propagates=(0,))
transcendental(np.log2, "log2", propagates=(0,))
transcendental(np.log10, "log10", propagates=(0,))
transcendental(np.log1p, "log1p", propagates=(0,))
transcendental(np.sin, "sin", propagates=(0,))
transcendental(np.cos, "cos", propagates=(0,))
transcendental(np.tan, "tan", propagates=(0,))
transcendental(np.arcsin, "asin", propagates=(0,))
transcendental(np.arccos, "acos", propagates=(0,))
transcendental(np.arctan, "atan")
transcendental(np.arctan2, "atan2", cost=60)
transcendental(np.sinh, "sinh", propagates=(0,))
transcendental(np.cosh, "cosh", propagates=(0,))
transcendental(np.tanh, "tanh", cost=80)
transcendental(np.arcsinh, "asinh", cost=80, propagates=(0,))
transcendental(np.arccosh, "acosh", cost=80, propagates=(0,))
transcendental(np.arctanh, "atanh", cost=80, harmless=0, propagates=(0,))
transcendental(np.cbrt, "cbrt", propagates=(0,))
transcendental(np.hypot, "hypot", cost=20, approximation=_hypot, propagates=(0, 1))
transcendental(np.power, "pow", cost=100)
