"""Exact quotients and remainders by floating-point division, which vectors have.

Otherwise integers are divided one lane at a time, and a float's remainder is a call of `fmod`.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .... import machine
from ....ir.types import FLOAT64
from ....ops.vec import Vec
from .code import Code

_SHIFT = 2.0**52  # added to a smaller integer, it leaves that as the low bits
_SHIFT_BITS = int(np.float64(_SHIFT).view(np.uint64))


def divide(function: Code, operator: str, a: Vec, b: Vec, plain: Callable[[], Vec]) -> Vec:
    """`/` or `%`, with C's meaning. `plain` writes LLVM's instruction for it."""
    if a.kind == "f":
        if operator == "/" or not machine.fuses_multiply_add():
            return plain()
        return _unless(function, *_float_remainder(function, a, b), plain)
    is_narrow = a.dtype.itemsize < 8
    if a.width == 1 or (b.known is not None and (is_narrow or int(b.known).bit_count() == 1)):
        return plain()
    if is_narrow:
        return _truncated(function, operator, a.astype(FLOAT64), b.astype(FLOAT64)).astype(a.dtype)
    return _unless(function, *_divide_words(function, operator, a, b), plain)


def _unless(function: Code, quick: Vec, is_wrong: Vec, plain: Callable[[], Vec]) -> Vec:
    result = function.variable(quick)
    with function.when(function.any(is_wrong)):
        result.set(plain())
    return result.get()


def _truncated(function: Code, operator: str, a: Vec, b: Vec) -> Vec:
    """Of integers below 2**50. Half more than a dividend is too far from any multiple for two
    roundings to reach one. A divisor that is the same for all elements is thus inverted once."""
    half = function.exact("copysign", a.like(0.5), a)
    quotient = function.exact("trunc", (a + half) * (1 / b))
    return quotient if operator == "/" else function.exact("fmuladd", -quotient, b, a)


def _divide_words(function: Code, operator: str, a: Vec, b: Vec) -> tuple[Vec, Vec]:
    """The result, and the lanes whose operands are too large for it."""
    sizes = [abs(x).astype(np.uint64) for x in (a, b)]
    floats = [(size | _SHIFT_BITS).view(FLOAT64) - _SHIFT for size in sizes]
    result = (_truncated(function, operator, *floats) + _SHIFT).view(a.dtype) ^ _SHIFT_BITS
    if a.kind == "i":
        result = ((a ^ b if operator == "/" else a) < 0).select(-result, result)
    return result, ((sizes[0] | sizes[1]) >> 50).ne(0)


def _float_remainder(function: Code, a: Vec, b: Vec) -> tuple[Vec, Vec]:
    """The result, and the lanes with a huge quotient or a special value. Any other quotient
    truncates to the true one or to one more, and what either leaves is exact."""
    size, divisor = abs(a), abs(b)
    quotient = function.exact("trunc", size / divisor)
    rest = function.exact("fma", -quotient, divisor, size)
    result = function.exact("copysign", (rest < 0).select(rest + divisor, rest), a)
    return result, ~((quotient < 2.0 ** np.finfo(a.dtype).nmant) & divisor.is_finite())
