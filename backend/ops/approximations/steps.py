"""The steps that the approximations share: arithmetic that keeps its rounding errors, and bits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..vec import Vec
from .numbers import Numbers


class Pair(NamedTuple):
    """A number as the sum of two floats, of which the second is much the smaller."""

    high: Vec
    low: Vec

    def plus(self, small: Vec) -> Pair:
        return Pair(self.high, self.low + small)

    def times(self, other: Pair) -> Pair:
        high, low = exact_product(self.high, other.high)
        return Pair(high, fma(self.high, other.low, fma(self.low, other.high, low)))

    def rounded(self) -> Vec:
        return self.high + self.low


def fma(a: Vec, b: Any, c: Any) -> Vec:
    return a.machine.exact("fma", a, a.like(b), a.like(c))


def exact_sum(larger: Vec, smaller: Vec) -> Pair:
    """The first may also be zero."""
    total = larger + smaller
    return Pair(total, (larger - total) + smaller)


def exact_product(a: Vec, b: Any) -> Pair:
    product = a * b
    return Pair(product, fma(a, b, -product))


def for_dtype(numbers: Numbers, x: Vec) -> tuple[float, ...]:
    return numbers[x.dtype.itemsize]


def polynomial(x: Vec, coefficients: Sequence[float]) -> Vec:
    """Neighbouring terms are paired level by level, which halves the chain of dependent steps. The
    first term is added last, so that only one rounding is as large as it."""
    terms, power = [x.like(coefficient) for coefficient in coefficients[1:]], x
    while True:
        pairs = [fma(high, power, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
        if len(terms) == 1:
            return fma(terms[0], x, coefficients[0])
        power = power * power


def odd_terms(x: Vec, coefficients: Sequence[float]) -> Pair:
    """x**3 times a polynomial in x**2, without the rounding errors of its first term."""
    square = exact_product(x, x)
    cube, cube_low = exact_product(square.high, x)
    high, low = exact_product(cube, coefficients[0])
    low = fma(fma(square.low, x, cube_low), coefficients[0], low)
    return Pair(high, fma(cube * square.high, polynomial(square.high, coefficients[1:]), low))


def clamped(x: Vec, least: float, most: float) -> Vec:
    x = (x < least).select(least, x)
    return (x > most).select(most, x)


def bits(x: Vec) -> Vec:
    return x.view(f"i{x.dtype.itemsize}")


def shifted_down(integer: Vec, count: int) -> Vec:
    """Of a positive one. Vectors of words have no signed shift."""
    return (integer.view(f"u{integer.dtype.itemsize}") >> count).view(integer.dtype)


def nearest_integer(x: Vec, factor: float, offset: int = 0) -> tuple[Vec, Vec]:
    """To x times the factor: as a float, and plus the offset in the low bits of an integer."""
    rounder = 1.5 * 2.0 ** np.finfo(x.dtype).nmant + offset  # adding it leaves no fraction
    shifted = fma(x, factor, rounder)
    return shifted - rounder, bits(shifted)


def with_sign(x: Vec, sign: Vec) -> Vec:
    return x.machine.exact("copysign", x, sign)


def square_root(x: Vec) -> Vec:
    return x.machine.exact("sqrt", x)


def unless(is_beyond: Vec, result: Vec, function: np.ufunc, *operands: Vec) -> Vec:
    """The result, but NumPy's in the rare lanes that the approximation does not reach."""
    machine = result.machine
    return machine.patched(result, is_beyond, lambda: machine.inner_loop(function, *operands))
