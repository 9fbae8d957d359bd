"""Every function that `source.py` spells a formula with, and its meaning in plain Python.

Each takes and gives NumPy scalars, whose floating-point errors and overflows are to be ignored.
A device has its own way to compile them: see `instructions.py` and `intrinsics.py`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from ...ir.types import DTYPES, DType
from ...ops import UFUNCS
from ...ops.python import MATH_FUNCTIONS
from .source import type_name

RING = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
# By arity: the correctly rounded functions, and then those of the C library.
EXACT = dict.fromkeys(["sqrt", "floor", "ceil", "trunc", "rint", "fabs"], 1)
EXACT |= {"copysign": 2, "fma": 3, "fmuladd": 3}
LIBRARY = MATH_FUNCTIONS | {op.c_name: ufunc.nin for ufunc, op in UFUNCS.items() if op.c_name}


def _conversion(dtype: DType) -> Callable[[Any], Any]:
    return lambda x: np.asarray(x).astype(dtype)[()]


def _overflows(combine: Callable[[Any, Any], Any]) -> Callable[[Any, Any], bool]:
    return lambda a, b: combine(int(a), int(b)) != int(combine(np.asarray(a), b))


def _complex(real: Any, imag: Any) -> Any:
    parts = np.array([real, imag])
    return parts.view(np.result_type(parts, 1j))[0]


def _fma(a: Any, b: Any, c: Any) -> Any:
    rough = a * b + c
    if not np.isfinite(rough):
        return rough
    total = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    return type(rough)(total) if total else rough


def in_plain_python() -> dict[str, Any]:
    names: dict[str, Any] = {type_name(dtype): _conversion(dtype) for dtype in DTYPES.values()}
    names |= {name: getattr(np, name, None) for name in EXACT}
    names |= {name: getattr(math, name) for name in MATH_FUNCTIONS}
    for ufunc, op in UFUNCS.items():
        if op.c_name:
            names |= dict.fromkeys([op.c_name, f"numpy_{op.name}", f"inlined_{op.name}"], ufunc)
    for name, combine in RING.items():
        names[f"wrapping_{name}"] = lambda a, b, combine=combine: combine(np.int64(a), b)
        names[f"{name}_overflows"] = _overflows(combine)
    return names | {
        "inf": math.inf,
        "nan": math.nan,
        "fma": _fma,
        "fmuladd": _fma,
        "complex": _complex,
        "where": lambda condition, chosen, other: chosen if condition else other,
        "reinterpret": lambda x, type: np.asarray(x).view(type(0).dtype)[()],
        "remainder": np.fmod,  # with the dividend's sign
        "quotient": lambda a, b: (a - np.fmod(a, b)) // b,  # of integers, rounded towards zero
    }
