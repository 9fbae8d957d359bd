"""Each takes its operand apart as 2**k (1 + f), with 1 + f as near to 1 as it can be. The logarithm
of that is 2 atanh(s), where s is f / (f + 2)."""

from __future__ import annotations

import math

import numpy as np

from ..vec import Vec
from .numbers import FINE_LOG, LN2, LOG, LOG2_E, LOG10_2, LOG10_E, Numbers
from .steps import Pair, bits, exact_sum, fma, for_dtype, odd_terms, polynomial, shifted_down


def _bits_of(number: float, like: Vec) -> int:
    return int(like.dtype.type(number).view(f"i{like.dtype.itemsize}"))


def _split_normal(x: Vec) -> tuple[Vec, Vec]:
    """k and f."""
    info = np.finfo(x.dtype)
    unit = 2.0**info.nmant  # floats from here to its double count in their low bits
    least = _bits_of(math.sqrt(0.5), x)
    moved = bits(x) + (_bits_of(1, x) - least)
    exponent = (shifted_down(moved, info.nmant) | _bits_of(unit, x)).view(x.dtype)
    fraction = ((moved & (1 << info.nmant) - 1) + least).view(x.dtype)
    return exponent - (unit + info.maxexp - 1), fraction - 1


def _split(x: Vec) -> tuple[Vec, Vec]:
    info = np.finfo(x.dtype)
    is_subnormal = x < float(info.smallest_normal)
    k, f = _split_normal(is_subnormal.select(x * 2.0**info.nmant, x))
    return is_subnormal.select(k - info.nmant, k), f


def _beyond_first_term(f: Vec, small: Vec) -> Vec:
    """log(1 + f) - f, plus something small. 2 s is f - f**2 / 2 + s f**2 / 2, in which the rounding
    of s counts for little."""
    s, half = f / (f + 2), f * 0.5
    square = s * s
    series = square * polynomial(square, for_dtype(LOG, f))
    return fma(-half, f, fma(s, fma(half, f, series), small))


def _or_special(x: Vec, logarithm: Vec) -> Vec:
    special = x.eq(0).select(x.like(-math.inf), math.nan)
    return (x <= 0).select(special, (x < math.inf).select(logarithm, x))


def log(x: Vec) -> Vec:
    (k, f), (high, low) = _split(x), for_dtype(LN2, x)
    return _or_special(x, fma(k, high, f + _beyond_first_term(f, k * low)))


def log1p(x: Vec) -> Vec:
    """What rounding takes from 1 + x is put back by the derivative. Near zero, x itself is f."""
    total, (high, low) = x + 1, for_dtype(LN2, x)
    k, f = _split_normal(total)
    is_near = k.eq(0)
    f, lost = is_near.select(x, f), is_near.select(0, (x - (total - 1)) / total)
    result = exact_sum(k * high, f).plus(_beyond_first_term(f, fma(k, low, lost))).rounded()
    return x.eq(0).select(x, _or_special(total, result))


def _with_exponent(k: Vec, log_of_two: Numbers, rest: Pair) -> Pair:
    high, low = for_dtype(log_of_two, k)
    return exact_sum(k * high, rest.high).plus(fma(k, low, rest.low))


def _in_base(f: Vec, log_of_e: Numbers) -> Pair:
    natural = exact_sum(f, _beyond_first_term(f, f.like(-0.0)))
    return natural.times(Pair(*map(f.like, for_dtype(log_of_e, f))))


def log2(x: Vec) -> Vec:
    k, f = _split(x)
    high, low = _in_base(f, LOG2_E)
    return _or_special(x, exact_sum(k, high).plus(low).rounded())


def log10(x: Vec) -> Vec:
    k, f = _split(x)
    return _or_special(x, _with_exponent(k, LOG10_2, _in_base(f, LOG10_E)).rounded())


def fine_log(x: Vec) -> Pair:
    """Of a positive normal number, with a dozen bits to spare."""
    k, f = _split_normal(x)
    divisor = f + 2
    reciprocal = 1 / divisor
    s = f * reciprocal
    s_low = fma(s, (divisor - 2) - f, fma(-s, divisor, f)) * reciprocal
    square, rest = s * s, odd_terms(s, for_dtype(FINE_LOG, f))
    slope = fma(fma(square, square, square), 2, 2)
    of_fraction = exact_sum(2 * s, rest.high).plus(fma(s_low, slope, rest.low))
    return exact_sum(*_with_exponent(k, LN2, of_fraction))
