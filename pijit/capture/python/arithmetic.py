"""Operators on numbers and arrays: whose rules apply, Python's or NumPy's."""

from __future__ import annotations

from typing import TypeGuard

from ...backend.ir.types import COMPLEX128, FLOAT64
from ..context import Context, refuse
from ..numpy import operators, products
from ..numpy.creation import array_like
from ..numpy.sequences import is_sequence
from ..symbols import (
    Array,
    Scalar,
    Symbol,
)
from . import scalars


def is_numpys(symbol: Symbol) -> TypeGuard[Array | Scalar]:
    return isinstance(symbol, Array) or (isinstance(symbol, Scalar) and symbol.numpy is not False)


def numeric(
    context: Context, symbol: str, left: Symbol, right: Symbol, is_in_place: bool = False
) -> Symbol:
    """An operator on two numbers, or on an array and anything."""
    if symbol == "@":
        if is_in_place or not all(isinstance(x, Array) or is_sequence(x) for x in (left, right)):
            raise refuse(symbol, left, right)
        return products.matmul(context, array_like(context, left), array_like(context, right))
    if not (isinstance(left, Scalar) and isinstance(right, Scalar)):
        out = left if is_in_place and isinstance(left, Array) else None
        return operators.array_operator(context, symbol, left, right, out)
    if left.dtype == COMPLEX128 and left.numpy is not True and right.dtype == FLOAT64:
        # Python's complex takes a float64 for a float, before NumPy is asked.
        if left.numpy is not False:
            raise refuse(symbol, left, right)
        right = Scalar(right.value)
    if left.numpy is not True and right.numpy is not True:
        result = scalars.binary(context, symbol, left, right)
        if (context.restart and context.restart.sees_flags and context.errors()) or (
            symbol in scalars.COMPARISONS and context.loop_depth < context.flagging_depth
        ):
            _check_flags(context, symbol, left, right, result)
        return result
    return operators.scalar_operator(context, symbol, left, right)


def _check_flags(
    context: Context, symbol: str, left: Scalar, right: Scalar, result: Symbol
) -> None:
    """Fail wherever Python's arithmetic may set a flag of the processor's."""
    builder, is_comparison = context.builder, symbol in scalars.COMPARISONS
    for number in (left, right) if is_comparison else (result,):
        if isinstance(number, Scalar) and number.dtype.kind in "fc":
            value = number.value
            builder.check(
                builder.test("equal", value, value)
                if is_comparison
                else builder.test("isfinite", value)
            )
