"""Powers, and the lengths of vectors."""

from __future__ import annotations

import math

import numpy as np

from ..vec import Vec
from .exponentials import exp_of_pair
from .logarithms import fine_log
from .steps import Pair, bits, exact_product, exact_sum, fma, square_root, unless

_LARGEST_EXPONENT = 256  # it multiplies the error of the logarithm
_SMALL_EXPONENTS = {n / 2 for n in range(-16, 17)} - {0, 0.5, 1, -1}  # products take fewer steps


def power(x: Vec, y: Vec) -> Vec:
    if y.known in _SMALL_EXPONENTS:
        return _small_power(x, y)
    logarithm = fine_log(x)
    high, low = exact_product(y, logarithm.high)
    vanishes = bits(x).eq(0) & (y > 0)
    result = vanishes.select(0, exp_of_pair(Pair(high, fma(y, logarithm.low, low))))
    is_normal = (x >= float(np.finfo(x.dtype).smallest_normal)) & (x < math.inf)
    return unless(~((is_normal | vanishes) & (abs(y) <= _LARGEST_EXPONENT)), result, np.power, x, y)


def _times(number: Pair, x: Vec) -> Pair:
    high, low = exact_product(number.high, x)
    return Pair(high, fma(number.low, x, low))


def _by_products(x: Vec, exponent: float) -> Pair:
    """For a multiple of a half, from 1.5 on."""
    if exponent == 1.5:
        root = square_root(x)
        high, low = exact_product(x, root)
        return Pair(high, fma(fma(-root, root, x), root * 0.5, low))
    if exponent == 2:
        return exact_product(x, x)
    if exponent % 2:
        return _times(_by_products(x, exponent - 1), x)
    half = _by_products(x, exponent / 2)
    return half.times(half)


def _small_power(base: Vec, y: Vec) -> Vec:
    exponent, info = float(y.known), np.finfo(base.dtype)
    x = base + 0.0 if exponent % 1 else base  # a root of -0.0 must not be negative
    reach = 2.0 ** ((info.maxexp - info.nmant - 4) // max(abs(exponent), 1))
    is_tiny = abs(x) < 1 / reach
    if exponent > 0:
        product = _by_products(x, exponent)
        result, is_tiny = x.eq(0).select(product.high, product.rounded()), is_tiny & x.ne(0)
    else:
        divisor = _by_products(x, -exponent) if exponent < -1 else None
        high = square_root(x) if divisor is None else divisor.high
        rough = 1 / high
        low = fma(-high, high, x) * (rough * 0.5) if divisor is None else divisor.low
        result = fma(fma(-low, rough, fma(-high, rough, 1)), rough, rough)
    return unless(is_tiny | (abs(x) > reach), result, np.power, base, y)


def sum_of_squares(larger: Vec, smaller: Vec) -> Pair:
    first, second = exact_product(larger, larger), exact_product(smaller, smaller)
    return exact_sum(first.high, second.high).plus(first.low + second.low)


def sides(x: Vec, y: Vec) -> tuple[Vec, Vec]:
    """The larger size and the smaller."""
    x, y = abs(x), abs(y)
    is_wide = x > y
    return is_wide.select(x, y), is_wide.select(y, x)


def hypot(x: Vec, y: Vec) -> Vec:
    """Sides whose squares would overflow or underflow are scaled by a power of two."""
    larger, smaller = sides(x, y)
    reach, step = (2.0 ** (np.finfo(x.dtype).maxexp // 8 * eighths) for eighths in (3, 5))
    is_huge, is_tiny = larger > reach, larger < 1 / reach
    scale = is_huge.select(1 / step, is_tiny.select(x.like(step), 1))
    length = square_root(sum_of_squares(larger * scale, smaller * scale).rounded())
    length = length * is_huge.select(step, is_tiny.select(x.like(1 / step), 1))
    return (x.is_infinite() | y.is_infinite()).select(math.inf, length)
