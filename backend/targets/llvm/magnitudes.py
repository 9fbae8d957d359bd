"""Compares a complex number's magnitude with a limit by their squares.

That needs no division and no root. Near the limit, rounding might tell the two ways apart, so
there the magnitude itself is computed.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...ops import OPS
from ...ops.lanes import Lane
from .code import Code

_DOUBTFUL_BITS = 6  # the last of the square's


def compare_magnitude(
    code: Code, compare: Callable[[Lane, Lane], Lane], number: Lane, limit: Lane
) -> Lane:
    """`compare(abs(number), limit)`."""
    info, square = np.finfo(limit.dtype), limit * limit
    reach = 2.0 ** (info.maxexp // 4)  # within it, the square neither overflows nor underflows
    is_moderate = (limit > 1 / reach) & (limit < reach)
    doubt = is_moderate.select(square * 2.0 ** (_DOUBTFUL_BITS - info.nmant), np.inf)
    excess = -square
    for part in number.parts:
        excess = limit.machine.exact("fmuladd", part, part, excess)
    outcome = code.variable(excess)
    with code.when(code.any(~(abs(excess) > doubt)), rarely=True):
        magnitude = OPS["absolute"].formula(number)
        outcome.set(magnitude.eq(limit).select(0, magnitude - limit))
    return compare(outcome.get(), excess.like(0))
