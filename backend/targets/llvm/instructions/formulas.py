"""Faster ways than an op's own formula, which need a branch or know how an operand was made."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .... import machine
from ....ir.types import FLOAT64, INT64, DType
from ....ops import OPS, Op
from ....ops.vec import Vec
from .code import Code

Plain = Callable[[], Vec]  # writes the op's own test and formula
Formula = Callable[..., Vec]  # of the function, the op, the result's dtype, that, and the operands
FORMULAS: dict[str, Formula] = {}
_DOUBTFUL_BITS = 6  # the last of a square's


def _formula(*names: str) -> Callable[[Formula], Formula]:
    def register(formula: Formula) -> Formula:
        FORMULAS.update(dict.fromkeys(names, formula))
        return formula

    return register


def _operand_of(function: Code, name: str, vec: Vec) -> Vec | None:
    maker, operands = function.made_by.get((vec.text, vec.dtype), ("", ()))
    return operands[0] if maker == name else None


def _bits(number: float) -> int:
    return int(np.float64(number).view(INT64))


@_formula("less", "less_equal", "greater", "greater_equal")
def _compare(function: Code, op: Op, _: DType, plain: Plain, size: Vec, limit: Vec) -> Vec:
    """A complex number's magnitude is compared by its square, with no division and no root. Near
    the limit, rounding might tell the two ways apart, so there the magnitude is computed."""
    maker, operands = function.made_by.get((size.text, size.dtype), ("", ()))
    if maker not in ("absolute", "magnitude") or (number := operands[0]).kind != "c":
        return plain()
    info, square = np.finfo(limit.dtype), limit * limit
    reach = 2.0 ** (info.maxexp // 4)  # within it, the square neither overflows nor underflows
    is_moderate = (limit > 1 / reach) & (limit < reach)
    doubt = is_moderate.select(square * 2.0 ** (_DOUBTFUL_BITS - info.nmant), np.inf)
    excess = -square
    for part in number.parts:
        excess = function.exact("fmuladd", part, part, excess)
    outcome = function.variable(excess)
    with function.when(function.any(~(abs(excess) > doubt)), rarely=True):
        magnitude = OPS[maker].formula(number)
        outcome.set(magnitude.eq(limit).select(0, magnitude - limit))
    return op.formula(outcome.get(), excess.like(0))


def _lacks_conversion(number: Vec) -> bool:
    """Before AVX-512 no instruction converts vectors between float64 and int64."""
    return number.width > 1 and machine.vector_bytes() == 32


@_formula("truncate")
def _truncate(function: Code, op: Op, dtype: DType, plain: Plain, number: Vec) -> Vec:
    if (number.dtype, dtype) != (FLOAT64, INT64) or not _lacks_conversion(number):
        return plain()
    shift = 1.5 * 2.0**52  # added to a small integer, it leaves that as the low bits
    whole = function.exact("trunc", number)
    result = function.variable((whole + shift).view(INT64) - _bits(shift))
    with function.when(function.any(~(abs(number) < 2.0**51)), rarely=True):
        result.set(plain())
    return result.get()


@_formula("cast")
def _cast(function: Code, op: Op, dtype: DType, plain: Plain, number: Vec) -> Vec:
    """Each half of an integer becomes the low bits of a float, and only their sum is rounded."""
    if (number.dtype, dtype) != (INT64, FLOAT64) or not _lacks_conversion(number):
        return plain()
    source = _operand_of(function, "truncate", number)
    if source is not None and source.dtype == FLOAT64:
        return function.exact("trunc", source) + 0.0  # an integer has no negative zero
    high = (number.astype(np.uint64) >> 32) ^ _bits(2.0**84 + 2.0**63)
    low = number & 2**32 - 1 | _bits(2.0**52)
    return high.view(FLOAT64) - (2.0**84 + 2.0**63 + 2.0**52) + low.view(FLOAT64)
