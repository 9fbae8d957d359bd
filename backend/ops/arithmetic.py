"""Arithmetic, rounding and conversions. Real results have NumPy's bits."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir.types import DType, real_dtype
from .approximations.powers import sides
from .table import Bounded, Formula, by_kind, elementwise, ufunc
from .vec import Vec


def same(x: Vec) -> Vec:
    return x


def by_parts(formula: Formula) -> Formula:
    def apply(*operands: Vec) -> Vec:
        real = formula(*(operand.real for operand in operands))
        return real.with_imag(formula(*(operand.imag for operand in operands)))

    return apply


def exact(function: str) -> Formula:
    return lambda *operands: operands[0].machine.exact(function, *operands)


def corners(combine: Callable[[int, int], int]) -> Callable[[Bounded, Bounded], tuple[int, int]]:
    """The interval of an operation that is monotonic in each operand."""

    def interval(a: Bounded, b: Bounded) -> tuple[int, int]:
        results = [combine(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
        return min(results), max(results)

    return interval


def _complex_product(a: Vec, b: Vec) -> Vec:
    """NumPy's inner loop fuses these same steps where the processor can."""
    real = exact("fmuladd")(a.real, b.real, -(a.imag * b.imag))
    return real.with_imag(exact("fmuladd")(a.real, b.imag, a.imag * b.real))


def smith_quotient(a: Vec, b: Vec, scale: Callable[[Vec, Vec], Vec]) -> Vec:
    """Divide through by the larger part of the divisor, so that nothing overflows needlessly."""
    wide = abs(b.real) >= abs(b.imag)
    large, small = wide.select(b.real, b.imag), wide.select(b.imag, b.real)
    ratio = small / large
    divisor = large + small * ratio
    real = wide.select(a.real + a.imag * ratio, a.real * ratio + a.imag)
    imag = wide.select(a.imag - a.real * ratio, a.imag * ratio - a.real)
    return scale(real, divisor).with_imag(scale(imag, divisor))


def _complex_quotient(a: Vec, b: Vec) -> Vec:
    by_zero = (a.real / 0.0).with_imag(a.imag / 0.0)
    return b.astype(bool).select(smith_quotient(a, b, lambda x, d: x * (1 / d)), by_zero)


def _complex_size(number: Vec) -> Vec:
    """By the steps of NumPy's inner loop."""
    larger, smaller = sides(*number.parts)
    ratio = smaller.eq(0).select(smaller, smaller / larger)
    size = exact("sqrt")(exact("fmuladd")(ratio, ratio, ratio.like(1))) * larger
    return number.is_infinite().select(np.inf, size)


multiply = by_kind(b=operator.and_, iuf=operator.mul, c=_complex_product)
ufunc(
    np.add,
    by_kind(b=operator.or_, iuf=operator.add, c=by_parts(operator.add)),
    warns=True,
    propagates=(0, 1),
    interval=corners(operator.add),
)
ufunc(
    np.subtract,
    by_kind(iuf=operator.sub, c=by_parts(operator.sub)),
    "iufc",
    warns=True,
    propagates=(0, 1),
    interval=corners(operator.sub),
    takes="blocks",  # it is the size of one of so many blocks of rows
)
ufunc(np.multiply, multiply, warns=True, propagates=(0, 1), interval=corners(operator.mul))
ufunc(np.square, lambda x: multiply(x, x), "iufc", warns=True, propagates=(0,))
ufunc(
    np.divide,
    by_kind(f=operator.truediv, c=_complex_quotient),
    "fc",
    cost=5,
    warns=True,
    propagates=(0,),
)
ufunc(np.reciprocal, lambda x: 1 / x, "f", cost=5, warns=True)
ufunc(np.sqrt, exact("sqrt"), "f", cost=9, warns=True, propagates=(0,))
ufunc(np.negative, by_kind(iuf=operator.neg, c=by_parts(operator.neg)), "iufc", propagates=(0,))
ufunc(np.positive, same, "iufc", propagates=(0,))
ufunc(np.conjugate, by_kind(iuf=same, c=lambda x: x.real.with_imag(-x.imag)), "iufc")
ufunc(
    np.absolute,
    by_kind(biuf=abs, c=_complex_size),
    propagates=(0,),
    interval=lambda x: (0, max(-x.low, x.high)),
)
ufunc(np.fabs, abs, "f", propagates=(0,))
ufunc(np.copysign, exact("copysign"), "f")
ufunc(np.sign, lambda x: (x > 0).select(1, (x < 0).select(-1, x.eq(0).select(0, x))), "iuf")
ufunc(np.floor, by_kind(biu=same, f=exact("floor")), "biuf", propagates=(0,))
ufunc(np.ceil, by_kind(biu=same, f=exact("ceil")), "biuf", propagates=(0,))
ufunc(np.trunc, by_kind(biu=same, f=exact("trunc")), "biuf", propagates=(0,))
ufunc(np.rint, exact("rint"), "f", propagates=(0,))
for _function in (np.deg2rad, np.radians, np.rad2deg, np.degrees):
    ufunc(
        _function,
        lambda x, function=_function: x * function(x.dtype.type(1)),
        "f",
        warns=True,
        propagates=(0,),
    )


# Division that rounds


def _rounds_down(remainder: Vec, divisor: Vec) -> Vec:
    """Whether truncation rounded the quotient up."""
    if divisor.known is not None and divisor.known > 0:
        return remainder < 0
    return remainder.ne(0) & (remainder < 0).ne(divisor < 0)


def _is_power_of_two(divisor: Vec) -> bool:
    return divisor.known is not None and divisor.known > 0 and divisor.known.bit_count() == 1


def _integer_quotient(a: Vec, b: Vec) -> Vec:
    if _is_power_of_two(b):
        return a >> int(b.known).bit_length() - 1
    if a.kind == "i" and b.known is not None and b.known > 0:
        # Below zero a // b is ~(~a // b), and dividing what has no sign takes fewer steps.
        sign, unsigned = a >> 8 * a.dtype.itemsize - 1, f"u{a.dtype.itemsize}"
        quotient: Vec = (a ^ sign).astype(unsigned) / b.known
        return sign ^ quotient.astype(a.dtype)
    quotient = a / b
    return quotient - _rounds_down(a - quotient * b, b).astype(a.dtype)


def _integer_remainder(a: Vec, b: Vec) -> Vec:
    if _is_power_of_two(b):
        return a & int(b.known) - 1
    remainder = a % b
    return _rounds_down(remainder, b).select(remainder + b, remainder)


def _float_quotient(a: Vec, b: Vec) -> Vec:
    remainder = a % b
    quotient = (a - remainder) / b - _rounds_down(remainder, b).astype(a.dtype)
    floor = exact("floor")(quotient)
    nearest = (quotient - floor > 0.5).select(floor + 1, floor)
    zero = exact("copysign")(a.like(0), a / b)
    return b.eq(0).select(a / b, quotient.eq(0).select(zero, nearest))


def _float_remainder(a: Vec, b: Vec) -> Vec:
    remainder = a % b
    moved = _rounds_down(remainder, b).select(remainder + b, remainder)
    return remainder.eq(0).select(exact("copysign")(a.like(0), b), moved)


def _traps(a: Vec, b: Vec) -> Vec:
    return b.eq(0) | b.eq(-1) & a.eq(np.iinfo(a.dtype).min) if a.kind == "i" else b.eq(0)


def _has_harmless_divisor(dividend: Bounded, divisor: Bounded) -> bool:
    return not divisor.is_array and (divisor.low > 0 or divisor.high < -1)


def _quotient_interval(a: Bounded, b: Bounded) -> tuple[int, int]:
    if b.low > 0:
        return corners(operator.floordiv)(a, b)
    return -max(-a.low, a.high), max(-a.low, a.high)


_DIVISION: dict[str, Any] = {
    "kinds": "iuf",
    "cost": 20,
    "warns": True,
    "fails": _traps,
    "safe": _has_harmless_divisor,
}
ufunc(
    np.floor_divide,
    by_kind(iu=_integer_quotient, f=_float_quotient),
    interval=_quotient_interval,
    **_DIVISION,
)
ufunc(
    np.remainder,
    by_kind(iu=_integer_remainder, f=_float_remainder),
    interval=lambda a, b: (min(b.low + 1, 0), max(b.high - 1, 0)),
    **_DIVISION,
)
ufunc(np.fmod, operator.mod, **_DIVISION)


# Conversions


def _convert(x: Vec, dtype: DType) -> Vec:
    if dtype.kind == "c":
        return x.real.astype(real_dtype(dtype)).with_imag(x.imag.astype(real_dtype(dtype)))
    return x.astype(dtype)


def _truncation_range(dtype: DType) -> tuple[float, float]:
    """Where every processor agrees, and NumPy is silent: an open interval."""
    info = np.iinfo(dtype)
    return (float(info.min) - 1 if info.bits < 64 else float(info.min or -1)), float(info.max + 1)


def _truncate(x: Any, dtype: DType) -> Any:
    low, high = _truncation_range(dtype)
    if not np.all((x > np.float64(low)) & (x < np.float64(high))):
        raise OverflowError
    return x.astype(dtype)


def _is_out_of_range(x: Vec, dtype: DType) -> Vec:
    low, high = _truncation_range(dtype)
    return ~((x > low) & (x < high))


def _from_parts(real: Any, imag: Any) -> Any:
    number = np.empty(np.broadcast(real, imag).shape, np.result_type(real, 1j))
    number.real, number.imag = real, imag
    return number[()]


def _own_interval(x: Bounded) -> tuple[int, int]:
    return x.low, x.high


elementwise(
    "cast",
    1,
    lambda x, dtype: x.astype(dtype),
    _convert,
    converts=True,
    warns=True,
    propagates=(0,),
    interval=_own_interval,
)
elementwise(
    "truncate",
    1,
    _truncate,
    _convert,
    kinds="f",
    converts=True,
    fails=_is_out_of_range,
    fails_on="f",
)
elementwise("copy", 1, lambda x: x, same, cost=0, propagates=(0,), interval=_own_interval)
elementwise("real", 1, np.real, lambda x: x.real, kinds="c", cost=0)
elementwise("imag", 1, np.imag, lambda x: x.imag, kinds="c", cost=0)
elementwise("complex", 2, _from_parts, Vec.with_imag, kinds="f")
