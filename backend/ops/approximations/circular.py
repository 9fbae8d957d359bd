"""The circular functions and their inverses."""

from __future__ import annotations

import math

import numpy as np

from ..vec import Vec
from .exponentials import scaled, unscaled_exp
from .numbers import ARCSIN, ARCTAN, COS, HALF_PI, QUARTER_PI, SIN
from .steps import (
    Pair,
    bits,
    exact_sum,
    fma,
    for_dtype,
    nearest_integer,
    odd_terms,
    polynomial,
    square_root,
    unless,
    with_sign,
)

_REACH = {4: 2.0**15, 8: 2.0**30}  # by item size: the angles that three parts of pi can reduce


def _is_beyond_reach(angle: Vec) -> Vec:
    return abs(angle) > _REACH[angle.dtype.itemsize]


def _split(angle: Vec) -> tuple[Vec, Pair]:
    """For an angle of k pi / 2 + r: an integer with the low bits of k, and r."""
    first, second, third = for_dtype(HALF_PI, angle)
    k, quadrant = nearest_integer(angle, 2 / math.pi)
    rough = fma(k, -first, angle)
    r = rough - k * second
    return quadrant, Pair(r, fma(k, -third, fma(k, -second, rough - r)))


def _cosine(angle: Pair) -> Pair:
    r, r_low = angle
    square, half = r * r, r * -0.5
    high = fma(half, r, 1)
    low = fma(-r, r_low, fma(half, r, 1 - high))
    return Pair(high, fma(square * square, polynomial(square, for_dtype(COS, r)), low))


def _fine_sine(angle: Pair, cosine: Pair) -> Pair:
    rest = odd_terms(angle.high, for_dtype(SIN, angle.high))
    return exact_sum(angle.high, rest.high).plus(fma(angle.low, cosine.high, rest.low))


def _negated_by(quadrant: Vec, bit: int, x: Vec) -> Vec:
    sign = (quadrant & 1 << bit) << 8 * x.dtype.itemsize - 1 - bit
    return (bits(x) ^ sign).view(x.dtype)


def _sine_in(quadrant: Vec, angle: Pair) -> Vec:
    (r, r_low), cosine = angle, _cosine(angle)
    square = r * r
    sine = r + fma(square * r, polynomial(square, for_dtype(SIN, r)), r_low * cosine.high)
    return _negated_by(quadrant, 1, (quadrant & 1).eq(0).select(sine, cosine.rounded()))


def _chosen(condition: Vec, chosen: Pair, other: Pair) -> Pair:
    return Pair(*map(condition.select, chosen, other))


def _fine_sine_and_cosine(x: Vec) -> tuple[Vec, Pair, Pair]:
    """The quadrant, and both but for the signs that it gives them."""
    quadrant, angle = _split(x)
    cosine = _cosine(angle)
    sine, is_even = _fine_sine(angle, cosine), (quadrant & 1).eq(0)
    return quadrant, _chosen(is_even, sine, cosine), _chosen(is_even, cosine, sine)


def sin(x: Vec) -> Vec:
    return unless(_is_beyond_reach(x), x.eq(0).select(x, _sine_in(*_split(x))), np.sin, x)


def cos(x: Vec) -> Vec:
    quadrant, angle = _split(x)
    return unless(_is_beyond_reach(x), _sine_in(quadrant + 1, angle), np.cos, x)


def tan(x: Vec) -> Vec:
    quadrant, sine, cosine = _fine_sine_and_cosine(x)
    reciprocal = 1 / cosine.rounded()
    rough = sine.rounded() * reciprocal
    remainder = fma(-rough, cosine.high, sine.high) + fma(-rough, cosine.low, sine.low)
    tangent = _negated_by(quadrant, 0, fma(remainder, reciprocal, rough))
    return unless(_is_beyond_reach(x), x.eq(0).select(x, tangent), np.tan, x)


def complex_exp(number: Vec) -> Vec:
    """Each part is rounded once. It is NaN for an angle beyond reach."""
    angle = _is_beyond_reach(number.imag).select(math.nan, number.imag)
    size, exponent = unscaled_exp(number.real)
    size = exact_sum(*size)
    quadrant, sine, cosine = _fine_sine_and_cosine(angle)
    real, imag = (scaled(size.times(factor).rounded(), exponent) for factor in (cosine, sine))
    imag = angle.eq(0).select(angle, _negated_by(quadrant, 1, imag))
    return _negated_by(quadrant + 1, 1, real).with_imag(imag)


def _wrap_index(eighths: Vec, angle: Pair) -> Vec:
    """So many eighths of a turn, at most four, plus an angle that is less unless they are none."""
    high, low = for_dtype(QUARTER_PI, eighths)
    return exact_sum(eighths * high, angle.high).plus(fma(eighths, low, angle.low)).rounded()


def arctan2(y: Vec, x: Vec) -> Vec:
    """Measured from the nearest axis or diagonal, so that the tangent is at most a half."""
    is_steep, is_left = abs(y) > abs(x), x < 0
    small, large = is_steep.select(abs(x), abs(y)), is_steep.select(abs(y), abs(x))
    is_diagonal = small + small > large
    dividend = is_diagonal.select(small - large, small)
    dividend = is_steep.ne(is_left).select(-dividend, dividend)
    divisor = exact_sum(large, is_diagonal.select(small, 0))
    reciprocal = 1 / divisor.high
    t = dividend * reciprocal
    t_low = fma(-t, divisor.low, fma(-t, divisor.high, dividend)) * reciprocal
    square = t * t
    rest = fma(square * t, polynomial(square, for_dtype(ARCTAN, t)), t_low * fma(square, -0.8, 1))
    eighths = is_diagonal.select(1, is_steep.select(x.like(2), 0))
    angle = with_sign(_wrap_index(is_left.select(4 - eighths, eighths), Pair(t, rest)), y)
    info = np.finfo(x.dtype)
    reach = 2.0 ** (info.maxexp - info.nmant - 8)  # within it, no remainder underflows
    is_beyond = (large > reach) | (small.eq(0).select(large, small) < 1 / reach)
    return unless(is_beyond, angle, np.arctan2, y, x)


def arctan(x: Vec) -> Vec:
    return arctan2(x, x.like(1))


def _arcsine(x: Vec) -> tuple[Vec, Pair]:
    """Whether |x| is over a half. If so arccos |x|, by its half angle, and otherwise arcsin |x|."""
    size = abs(x)
    is_large = size > 0.5
    square = is_large.select(fma(size, -0.5, 0.5), x * x)
    root = square_root(square)
    twice = root + root
    low = (is_large & (root > 0)).select(fma(-root, root, square) / root, 0)
    high = is_large.select(twice, size)
    series = polynomial(square, for_dtype(ARCSIN, x))
    return is_large, Pair(high, fma(high * square, series, low * fma(square, 0.6, 1)))


def _negated_where(condition: Vec, angle: Pair) -> Pair:
    return _chosen(condition, Pair(-angle.high, -angle.low), angle)


def arcsin(x: Vec) -> Vec:
    is_large, angle = _arcsine(x)
    return with_sign(_wrap_index(is_large.select(x.like(2), 0), _negated_where(is_large, angle)), x)


def arccos(x: Vec) -> Vec:
    (is_large, angle), is_negative = _arcsine(x), x < 0
    eighths = is_large.select(is_negative.select(x.like(4), 0), 2)
    return _wrap_index(eighths, _negated_where(is_large.eq(is_negative), angle))
