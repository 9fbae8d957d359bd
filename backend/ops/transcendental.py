"""Transcendental functions: within 4 ULP of the true value, or NumPy's own bits if exact."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import approximations
from .lanes import Lane
from .table import OPS, ufunc


def transcendental(function: np.ufunc, c_name: str, cost: int = 40, **facts: Any) -> None:
    def formula(*operands: Lane) -> Lane:
        return operands[0].machine.transcendental(OPS[function.__name__], *operands)

    ufunc(function, formula, "f", c_name=c_name, cost=cost, warns=True, **facts)


transcendental(np.exp, "exp", cost=20, approximation=approximations.exp)
transcendental(np.exp2, "exp2")
transcendental(np.expm1, "expm1", cost=20, approximation=approximations.expm1)
transcendental(np.log, "log", cost=30, approximation=approximations.log, propagates=(0,))
transcendental(np.log2, "log2", cost=30, approximation=approximations.log2, propagates=(0,))
transcendental(np.log10, "log10", propagates=(0,))
transcendental(np.log1p, "log1p", approximation=approximations.log1p, propagates=(0,))
transcendental(np.sin, "sin", propagates=(0,))
transcendental(np.cos, "cos", propagates=(0,))
transcendental(np.tan, "tan", propagates=(0,))
transcendental(np.arcsin, "asin", propagates=(0,))
transcendental(np.arccos, "acos", propagates=(0,))
transcendental(np.arctan, "atan")
transcendental(np.arctan2, "atan2", cost=60)
transcendental(np.sinh, "sinh", propagates=(0,))
transcendental(np.cosh, "cosh", propagates=(0,))
transcendental(np.tanh, "tanh", cost=30, approximation=approximations.tanh)
transcendental(np.arcsinh, "asinh", cost=80, propagates=(0,))
transcendental(np.arccosh, "acosh", cost=80, propagates=(0,))
transcendental(np.arctanh, "atanh", cost=80, harmless=0, propagates=(0,))
transcendental(np.cbrt, "cbrt", propagates=(0,))
transcendental(np.hypot, "hypot", cost=20, approximation=approximations.hypot, propagates=(0, 1))
transcendental(np.power, "pow", cost=100, short_cut=approximations.small_power)
