"""Divides by a number that many elements share without the divider, and with the same bits.

Let r be 1 / b and q be a r, both rounded. A fused multiply-add gives q b - a, and another takes r
times that from q. The result is the correctly rounded a / b, unless something has left the range
of normal numbers. Such a vector goes to the divider after all.
"""

from __future__ import annotations

import math

from ....ir.graph import Value
from ....ir.types import FLOAT64
from ....nest.ir import Nest, Term
from ....ops.lanes import Lane
from ..instructions.function import Function
from ..loading import engine

_TERMS_PER_DIVISION = 12  # the divider works unnoticed beside more than so many
_FEWEST_ELEMENTS = 1024
_DIVISORS, _LEAST_QUOTIENT = (2.0**-200, 2.0**200), 2.0**-600


def slow_divisions(nest: Nest) -> set[Term]:
    """The divisions by shared numbers, if the nest would wait for them. The divider takes no wide
    register faster than its halves, but all else does."""
    if engine.vector_bytes() < 64 or nest.most_elements < _FEWEST_ELEMENTS:
        return set()
    terms = [term for term in nest.terms if not term.per_row]
    found = set(filter(_has_shared_divisor, terms))
    return found if len(terms) < _TERMS_PER_DIVISION * len(found) else set()


def _has_shared_divisor(term: Term) -> bool:
    if not (term.node and term.node.name == "divide" and term.dtype == FLOAT64):
        return False
    divisor = term.operands[1].source
    if not isinstance(divisor, Value):
        return False
    # LLVM multiplies by the reciprocal of a power of two.
    return divisor.known is None or (divisor.known > 0 and math.frexp(divisor.known)[0] != 0.5)


def quotient(function: Function, a: Lane, b: Lane) -> Lane:
    """Any overflow gives NaN, and so does a divisor that is out of range. That includes a negative
    one, which would lose the sign of a zero."""
    is_in_range = (b > _DIVISORS[0]) & (b < _DIVISORS[1])
    reciprocal, zero = (is_in_range.select(x, math.nan) for x in (1 / b, b.like(0)))
    rough = a * reciprocal
    quick = function.exact("fma", -function.exact("fma", rough, b, -a), reciprocal, rough)
    result = function.variable(quick)
    with function.when(function.any(~(abs(quick) > _LEAST_QUOTIENT) & a.ne(zero)), rarely=True):
        result.set(a / b)
    return result.get()
