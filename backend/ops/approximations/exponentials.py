"""Each takes its operand apart as k ln 2 + r, where k is an integer and |r| <= ln 2 / 2."""

from __future__ import annotations

import math

import numpy as np

from ..vec import Vec
from .numbers import EXP, FINE_EXP, LN2, LOG2_E, Numbers
from .steps import (
    Pair,
    clamped,
    exact_sum,
    fma,
    for_dtype,
    nearest_integer,
    polynomial,
    shifted_down,
    with_sign,
)

_RANGE: Numbers = {4: (-104.0, 89.0), 8: (-746.0, 710.0)}  # beyond it exp is 0 or infinity
_NEGLIGIBLE = 40.0  # beside exp of this, 1 is lost in rounding


def _bias(x: Vec) -> int:
    return np.finfo(x.dtype).maxexp - 1


def _power_of_two(biased_exponent: Vec, like: Vec) -> Vec:
    return (biased_exponent << np.finfo(like.dtype).nmant).view(like.dtype)


def scaled(x: Vec, exponent: Vec) -> Vec:
    """x 2**k, given k with twice the bias. There are two factors, because 2**k alone would
    overflow or underflow before the result does."""
    half = shifted_down(exponent, 1)
    return x * _power_of_two(half, x) * _power_of_two(exponent - half, x)


def _split(x: Vec, offset: int, x_low: Vec | None = None) -> tuple[Vec, Pair]:
    """k plus the offset, and exp(r) - 1."""
    high, low = for_dtype(LN2, x)
    k, exponent = nearest_integer(x, for_dtype(LOG2_E, x)[0], offset)
    r, r_low = exact_sum(fma(k, -high, x), k * -low if x_low is None else fma(k, -low, x_low))
    rest = fma(r * r * r, polynomial(r, for_dtype(FINE_EXP, r)), fma(r_low, r, r_low))
    return exponent, Pair(r, fma(r * 0.5, r, rest))


def unscaled_exp(x: Vec, x_low: Vec | None = None) -> tuple[Pair, Vec]:
    """exp(r), and the exponent for `scaled`."""
    exponent, (r, rest) = _split(clamped(x, *for_dtype(_RANGE, x)), 2 * _bias(x), x_low)
    return exact_sum(x.like(1), r).plus(rest), exponent


def exp_of_pair(x: Pair) -> Vec:
    size, exponent = unscaled_exp(*x)
    return scaled(size.rounded(), exponent)


def exp(x: Vec) -> Vec:
    """Alone it can afford to round r, and so takes fewer steps."""
    x, (high, low) = clamped(x, *for_dtype(_RANGE, x)), for_dtype(LN2, x)
    k, exponent = nearest_integer(x, for_dtype(LOG2_E, x)[0], 2 * _bias(x))
    r = fma(k, -low, fma(k, -high, x))
    return scaled(fma(fma(polynomial(r, (0.5, *for_dtype(EXP, r))), r, 1), r, 1), exponent)


def exp2(x: Vec) -> Vec:
    x = clamped(x, -3 * _bias(x), 3 * _bias(x))
    high = float(x.dtype.type(math.log(2)))
    first, second = for_dtype(LN2, x)
    product = x * high
    return exp_of_pair(Pair(product, fma(x, first - high + second, fma(x, high, -product))))


def _less(power: Vec, one: float, rest: Pair) -> Pair:
    """power (1 + rest) - one, for two powers of two whose difference is exact."""
    start = power - one
    high = fma(power, rest.high, start)
    return Pair(high, fma(power, rest.low, fma(power, rest.high, start - high)))


def expm1(x: Vec) -> Vec:
    """Twice its half, which does not overflow too soon. Halving would spoil a tiny result."""
    exponent, rest = _split(clamped(x, -_NEGLIGIBLE, for_dtype(_RANGE, x)[1]), _bias(x) - 1)
    half = _power_of_two(exponent, x)
    lost = (half - (half - 0.5)) - 0.5  # by that difference, once the power is large
    result = _less(half, 0.5, rest).plus(lost)
    doubled = (result.high < math.inf).select(2 * result.rounded(), result.high)
    return (abs(x) < 2.0**-60).select(x, doubled)


def tanh(x: Vec) -> Vec:
    """e / (e + 2), where e is exp(2 x) - 1. The quotient is corrected by its remainder, for which
    half of its distance from 1 stands in as the divisor's reciprocal. Near 1 that is too coarse,
    and the distance itself is computed."""
    twice = 2 * abs(x)
    exponent, rest = _split((twice > _NEGLIGIBLE).select(_NEGLIGIBLE, twice), _bias(x))
    e, e_low = exact_sum(*_less(_power_of_two(exponent, x), 1, rest))
    divisor, is_near_one = e + 2, twice > 8
    quotient = is_near_one.select(2, e) / divisor
    distance = 1 - quotient
    remainder = fma(quotient, (divisor - 2) - e, fma(-quotient, divisor, e))
    corrected = fma(fma(e_low, distance, remainder), distance * 0.5, quotient)
    return with_sign(is_near_one.select(distance, corrected), x)
