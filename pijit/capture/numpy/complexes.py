"""Complex ufuncs that are built from real operations, for finite numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ...backend.exits import Cause
from ...backend.ir.graph import Constant, Value
from ...backend.ir.types import real_dtype
from ..breaks import Reason, Unsupported
from ..context import Context
from .operands import result_type
from .positions import combined, compared, provided


def _parts(context: Context, number: Value) -> list[Value]:
    return [combined(context, p, number, dtype=real_dtype(number.dtype)) for p in ("real", "imag")]


def finite(context: Context, number: Value) -> Value:
    """Infinity and NaN have rules of their own, so where they occur the function is NumPy's."""
    if Cause.FINITE in context.refuted:
        raise Unsupported(Reason.ARGUMENTS, "a complex function")
    context.float_policy()  # where underflow is reported, it is NumPy's too
    is_finite = compared(context, "isfinite", number)
    return provided(context, is_finite, number, speculation=Cause.FINITE.name)


def _exp(context: Context, number: Value) -> Value:
    return finite(context, combined(context, "complex_exp", number))


def product(context: Context, left: Value, right: Value, **attributes: str) -> Value:
    """As scalars multiply: the ufunc may fuse two of the four products, and they do not."""
    (a, b), (c, d) = _parts(context, left), _parts(context, right)

    def apply(name: str, *parts: Value) -> Value:
        return context.builder.emit(name, parts, result_type(context, a.dtype, parts), **attributes)

    real = apply("subtract", apply("multiply", a, c), apply("multiply", b, d))
    imag = apply("add", apply("multiply", a, d), apply("multiply", b, c))
    return combined(context, "complex", real, imag, dtype=left.dtype)


def small_power(context: Context, base: Value, exponent: int) -> Value:
    """A square or a cube, by NumPy's steps."""
    power, zero = product(context, base, base), Constant(0, base.dtype)
    power = product(context, base, power) if exponent == 3 else power
    is_zero = compared(context, "equal", base, zero)
    return finite(context, combined(context, "where", is_zero, zero, power))


def _ordering(name: str, context: Context, left: Value, right: Value) -> Value:
    """By the real parts, and where those are equal by the imaginary parts."""
    (a, b), (c, d) = (_parts(context, finite(context, number)) for number in (left, right))
    tie = compared(context, "equal", a, c), compared(context, name, b, d)
    return combined(context, "where", *tie, compared(context, name, a, c))


DECOMPOSITIONS: dict[np.ufunc, Callable[..., Value]] = {
    np.exp: _exp,
    **{
        function: partial(_ordering, function.__name__)
        for function in (np.less, np.less_equal, np.greater, np.greater_equal)
    },
}
