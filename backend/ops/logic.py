"""Comparisons, selections, and logical and bitwise operations."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .arithmetic import corners
from .table import Bounded, Formula, by_kind, elementwise, ufunc
from .vec import Vec

_equal = by_kind(biuf=Vec.eq, c=lambda a, b: a.real.eq(b.real) & a.imag.eq(b.imag))
ufunc(np.equal, _equal)
ufunc(np.not_equal, lambda a, b: ~_equal(a, b))
ufunc(np.less, operator.lt, "biuf")
ufunc(np.less_equal, operator.le, "biuf")
ufunc(np.greater, operator.gt, "biuf")
ufunc(np.greater_equal, operator.ge, "biuf")
ufunc(np.isnan, Vec.is_nan)
ufunc(np.isinf, Vec.is_infinite)
ufunc(np.isfinite, Vec.is_finite)
ufunc(np.signbit, lambda x: x.view(f"i{x.dtype.itemsize}") < 0, "f")


# Of 0.0 and -0.0, NumPy's `maximum` and `minimum` follow the processor. x86's choose the second
# operand, and ARM's take -0.0 for the lesser.
ZEROS_ARE_ORDERED = not np.signbit(np.maximum(0.0, -0.0))


def _better(beats: Formula, a: Vec, b: Vec) -> Vec:
    if a.kind == "f" and ZEROS_ARE_ORDERED:
        signs = (x.view(f"i{x.dtype.itemsize}") for x in (a, b))
        return (beats(a, b) | a.eq(b) & beats(*signs)).select(a, b)
    return beats(a, b).select(a, b)


def _extreme(beats: Formula) -> Formula:
    """NaN wins."""
    return lambda a, b: a.is_nan().select(a, _better(beats, a, b))


def _ignoring_nan(beats: Formula) -> Formula:
    return lambda a, b: b.is_nan().select(a, _better(beats, a, b))


def _clip(x: Vec, low: Vec, high: Vec) -> Vec:
    """With scalar bounds NumPy keeps the element when it ties with a bound."""
    raised = (x < low).select(low, x)
    clipped = (raised > high).select(high, raised)
    return low.is_nan().select(low, high.is_nan().select(high, clipped))


ufunc(np.maximum, _extreme(operator.gt), "biuf", cost=2, interval=corners(max))
ufunc(np.minimum, _extreme(operator.lt), "biuf", cost=2, interval=corners(min))
ufunc(np.fmax, _ignoring_nan(operator.gt), "biuf", cost=2)
ufunc(np.fmin, _ignoring_nan(operator.lt), "biuf", cost=2)
elementwise("clip", 3, np.clip, _clip, kinds="iuf", cost=2)
elementwise(
    "where",
    3,
    lambda condition, a, b: np.asarray(np.where(condition, a, b))[()],
    Vec.select,
    interval=lambda _, a, b: (min(a.low, b.low), max(a.high, b.high)),
    takes="guards",  # it only gives harmless operands to what lies outside a mask
)


def _logical(combine: Formula) -> Formula:
    return lambda *operands: combine(*(operand.astype(bool) for operand in operands))


ufunc(np.logical_and, _logical(operator.and_))
ufunc(np.logical_or, _logical(operator.or_))
ufunc(np.logical_xor, _logical(operator.xor))
ufunc(np.logical_not, _logical(operator.invert))


def _bit_span(a: Bounded, b: Bounded) -> tuple[int, int]:
    """The values that need no more bits than the operands do."""
    limit = 2 ** max(abs(end).bit_length() for end in (a.low, a.high, b.low, b.high))
    return (0 if a.low >= 0 and b.low >= 0 else -limit), limit - 1


def _masked_span(a: Bounded, b: Bounded) -> tuple[int, int]:
    masks = [operand.high for operand in (a, b) if operand.low >= 0]
    return (0, min(masks)) if masks else _bit_span(a, b)


def _shifts_everything(count: Vec) -> Vec:
    return count.astype(f"u{count.dtype.itemsize}") >= 8 * count.dtype.itemsize


def _left_shift(x: Vec, count: Vec) -> Vec:
    return _shifts_everything(count).select(0, x << (count & 8 * x.dtype.itemsize - 1))


def _right_shift(x: Vec, count: Vec) -> Vec:
    last = 8 * x.dtype.itemsize - 1
    return _shifts_everything(count).select(x >> last >> 1, x >> (count & last))


def _shift_interval(shift: Any) -> Any:
    def interval(x: Bounded, count: Bounded) -> tuple[Any, Any]:
        return corners(shift)(x, count) if count.low >= 0 and count.high < 64 else (-np.inf, np.inf)

    return interval


ufunc(np.bitwise_and, operator.and_, "biu", interval=_masked_span)
ufunc(np.bitwise_or, operator.or_, "biu", interval=_bit_span)
ufunc(np.bitwise_xor, operator.xor, "biu", interval=_bit_span)
ufunc(np.invert, operator.invert, "biu")
ufunc(np.left_shift, _left_shift, "iu", interval=_shift_interval(operator.lshift))
ufunc(np.right_shift, _right_shift, "iu", interval=_shift_interval(operator.rshift))
