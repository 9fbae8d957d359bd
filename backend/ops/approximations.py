"""Transcendental functions as formulas in lanes. None has a table, a branch or a slow path."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from .lanes import Lane

# By item size. The first part of ln 2 has few enough bits that its product with any exponent is
# exact.
_LN2 = {4: (0.693359375, -2.1219444005469057e-4), 8: (0.6931471803691238, 1.9082149292705877e-10)}
_EXP_DEGREE = {4: 7, 8: 13}
_EXP_RANGE = {4: (-104.0, 89.0), 8: (-746.0, 710.0)}  # beyond it the result is 0 or infinity
_LOG_TERMS = {4: 4, 8: 9}
_SMALL_EXPONENTS = (-3, -2.5, -2, -1.5, -0.5, 1.5, 2.5)
_NEGLIGIBLE = 40.0  # beside exp of this, 1 is lost in rounding


def _fused(a: Lane, b: Any, c: Any) -> Lane:
    return a.machine.exact("fmuladd", a, a.like(b), a.like(c))


def _polynomial(x: Lane, coefficients: Iterable[float]) -> Lane:
    """Neighbouring terms are paired level by level, which halves the chain of dependent steps."""
    terms = [x.like(coefficient) for coefficient in coefficients]
    while True:
        pairs = [_fused(high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
        if len(terms) == 1:
            return terms[0]
        x = x * x


def _clamped(x: Lane, least: float, most: float) -> Lane:
    x = (x < least).select(least, x)
    return (x > most).select(most, x)


def _bits(x: Lane) -> Lane:
    return x.view(f"i{x.dtype.itemsize}")


def _bits_of(number: float, like: Lane) -> int:
    return int(like.dtype.type(number).view(f"i{like.dtype.itemsize}"))


def _shifted_down(integer: Lane, count: int) -> Lane:
    """Of a positive one. Vectors of words have no signed shift."""
    return (integer.view(f"u{integer.dtype.itemsize}") >> count).view(integer.dtype)


def _split_exp(x: Lane, offset: int) -> tuple[Lane, Lane]:
    """For x = k ln 2 + r: an integer whose low bits are k + offset, and exp(r) - 1."""
    size = x.dtype.itemsize
    rounder = 1.5 * 2.0 ** np.finfo(x.dtype).nmant + offset  # adding it leaves no fraction
    shifted = _fused(x, 1 / math.log(2), rounder)
    k, (high, low) = shifted - rounder, _LN2[size]
    r = _fused(k, -low, _fused(k, -high, x))
    series = _polynomial(r, (1 / math.factorial(n) for n in range(2, _EXP_DEGREE[size] + 1)))
    return _bits(shifted), _fused(r * r, series, r)


def _power_of_two(biased_exponent: Lane, like: Lane) -> Lane:
    return (biased_exponent << np.finfo(like.dtype).nmant).view(like.dtype)


def _bias(x: Lane) -> int:
    return np.finfo(x.dtype).maxexp - 1


def exp(x: Lane) -> Lane:
    """Two factors, because 2**k alone would overflow or underflow before the result does."""
    exponent, rest = _split_exp(_clamped(x, *_EXP_RANGE[x.dtype.itemsize]), 2 * _bias(x))
    half = _shifted_down(exponent, 1)
    return (rest + 1) * _power_of_two(half, x) * _power_of_two(exponent - half, x)


def expm1(x: Lane) -> Lane:
    """Twice its half, which does not overflow too soon. Halving would spoil a tiny result."""
    clamped = _clamped(x, -_NEGLIGIBLE, _EXP_RANGE[x.dtype.itemsize][1])
    exponent, rest = _split_exp(clamped, _bias(x) - 1)
    half = _power_of_two(exponent, x)
    return (abs(x) < 2.0**-60).select(x, 2 * _fused(half, rest, half - 0.5))


def tanh(x: Lane) -> Lane:
    """e / (e + 2), where e is exp(2 x) - 1."""
    twice = 2 * abs(x)
    exponent, rest = _split_exp((twice > _NEGLIGIBLE).select(_NEGLIGIBLE, twice), _bias(x))
    power = _power_of_two(exponent, x)
    e = _fused(power, rest, power - 1)
    return x.machine.exact("copysign", e / (e + 2), x)


def _split_log(x: Lane) -> tuple[Lane, Lane]:
    """For x = 2**k m, with m as near to 1 as it can be: k, and the logarithm of m."""
    info = np.finfo(x.dtype)
    unit = 2.0**info.nmant  # floats from here to its double count in their low bits
    is_subnormal, least = x < float(info.smallest_normal), _bits_of(math.sqrt(0.5), x)
    bits = _bits(is_subnormal.select(x * unit, x)) + (_bits_of(1, x) - least)
    exponent = (_shifted_down(bits, info.nmant) | _bits_of(unit, x)).view(x.dtype)
    k = exponent - is_subnormal.select(x.like(unit + _bias(x) + info.nmant), unit + _bias(x))
    # log(1 + f) is 2 atanh(s), whose first term 2 s is f - s f.
    f = ((bits & (1 << info.nmant) - 1) + least).view(x.dtype) - 1
    s = f / (f + 2)
    square = s * s
    series = _polynomial(square, (2 / (2 * n + 3) for n in range(_LOG_TERMS[x.dtype.itemsize])))
    return k, _fused(s, _fused(square, series, -f), f)


def _log_or_special(x: Lane, logarithm: Lane) -> Lane:
    special = x.eq(0).select(x.like(-math.inf), math.nan)
    return (x <= 0).select(special, (x < math.inf).select(logarithm, x))


def log(x: Lane) -> Lane:
    (k, rest), (high, low) = _split_log(x), _LN2[x.dtype.itemsize]
    return _log_or_special(x, _fused(k, high, _fused(k, low, rest)))


def log1p(x: Lane) -> Lane:
    """What rounding takes from 1 + x is put back by the derivative."""
    total = x + 1
    lost = (x - (total - 1)) / total
    return (abs(lost) > 0).select((plain := log(total)) + lost, x.eq(0).select(x, plain))


def log2(x: Lane) -> Lane:
    """Exact for a power of two."""
    k, rest = _split_log(x)
    return _log_or_special(x, _fused(rest, 1 / math.log(2), k))


def hypot(x: Lane, y: Lane) -> Lane:
    """Scaled by the larger side, so nothing overflows needlessly."""
    x, y = abs(x), abs(y)
    larger, smaller = (x > y).select(x, y), (x > y).select(y, x)
    ratio = smaller.eq(0).select(smaller, smaller / larger)
    length = x.machine.exact("sqrt", _fused(ratio, ratio, 1)) * larger
    return (x.eq(math.inf) | y.eq(math.inf)).select(math.inf, length)


def small_power(x: Lane, exponent: Lane) -> Lane | None:
    """By a square root and products, for a known exponent that needs at most four roundings."""
    if exponent.known not in _SMALL_EXPONENTS:
        return None
    whole, has_half = divmod(int(2 * abs(exponent.known)), 2)
    factors = [abs(x) if has_half else x] * whole
    if has_half:
        factors.append(abs(x.machine.exact("sqrt", x.eq(-math.inf).select(math.inf, x))))
    if exponent.known > 0:
        return functools.reduce(operator.mul, factors)
    # Scaled, the divisor leaves the normal numbers only where the quotient is 0 or infinite.
    scale = 2.0 ** (8 * x.dtype.itemsize)
    scaled = (abs(x) > 1).select(x.like(1 / scale), scale) if whole else x.like(1)
    return scaled / functools.reduce(operator.mul, factors, scaled)
