"""Transcendental functions: less than 1 ULP from the true value, or NumPy's own bits.

One dtype's numbers all go through one routine, be they scalars, vectors or the end of a row. That
is the op's approximation, or NumPy's inner loop if it has none or NumPy's bits are wanted.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .approximations import circular, exponentials, logarithms, powers
from .table import OPS, Formula, elementwise, ufunc
from .vec import Vec


def transcendental(
    function: np.ufunc, c_name: str, approximation: Formula | None, cost: int, **facts: Any
) -> None:
    def formula(*operands: Vec) -> Vec:
        return operands[0].machine.transcendental(OPS[function.__name__], *operands)

    facts.update(c_name=c_name, approximation=approximation, cost=cost)
    ufunc(function, formula, "f", warns=True, **facts)


transcendental(np.exp, "exp", exponentials.exp, 20)
transcendental(np.exp2, "exp2", exponentials.exp2, 40)
transcendental(np.expm1, "expm1", exponentials.expm1, 40)
transcendental(np.tanh, "tanh", exponentials.tanh, 40)
transcendental(np.log, "log", logarithms.log, 30, propagates=(0,))
transcendental(np.log2, "log2", logarithms.log2, 60, propagates=(0,))
transcendental(np.log10, "log10", logarithms.log10, 60, propagates=(0,))
transcendental(np.log1p, "log1p", logarithms.log1p, 50, propagates=(0,))
transcendental(np.sin, "sin", circular.sin, 40, propagates=(0,))
transcendental(np.cos, "cos", circular.cos, 40, propagates=(0,))
transcendental(np.tan, "tan", circular.tan, 70, propagates=(0,))
transcendental(np.arcsin, "asin", circular.arcsin, 60, propagates=(0,))
transcendental(np.arccos, "acos", circular.arccos, 60, propagates=(0,))
transcendental(np.arctan, "atan", circular.arctan, 60)
transcendental(np.arctan2, "atan2", circular.arctan2, 60)
transcendental(np.hypot, "hypot", powers.hypot, 30, propagates=(0, 1))
transcendental(np.power, "pow", powers.power, 100)
transcendental(np.sinh, "sinh", None, 40, propagates=(0,))
transcendental(np.cosh, "cosh", None, 40, propagates=(0,))
transcendental(np.arcsinh, "asinh", None, 80, propagates=(0,))
transcendental(np.arccosh, "acosh", None, 80, propagates=(0,))
transcendental(np.arctanh, "atanh", None, 80, harmless=0, propagates=(0,))
transcendental(np.cbrt, "cbrt", None, 40, propagates=(0,))
# Its result is to be trusted only if it is finite.
elementwise("complex_exp", 1, np.exp, circular.complex_exp, kinds="c", cost=100)
