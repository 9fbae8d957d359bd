"""What NumPy's elementwise loops, and the C library's `pow`, compute."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ....backend.ir.types import DType
from ....backend.ops.fused import multiply_add
from . import Numbers, are_same, proof, samples, scrambled

_COUNT = 67  # fills vectors of any width, and leaves a rest
_POW_ERROR = 0.53  # ULP; the formulas in `backend/ops/python.py` allow for a little more


@proof
def treats_elements_alike(ufunc: np.ufunc, dtype: DType) -> bool:
    """Whether an element's result is the same wherever it stands, in a row that is walked forwards
    with any step, and as a scalar. Most loops have other code for walking backwards."""
    operands = [samples([4 * _COUNT], dtype, seed) / 2 + 0.5 for seed in range(ufunc.nin)]
    if ufunc is np.arccosh:
        operands[0] += 1

    def results(*given: Any) -> Numbers:
        return np.asarray(ufunc(*given))

    whole = results(*operands)
    parts = [slice(1, None), slice(None, None, 3), *(slice(n, 2 * n) for n in (1, 2, 3, 9, 32))]
    alike = [(results(*(x[part] for x in operands)), whole[..., part]) for part in parts]
    scalars = range(0 if ufunc is np.square else 24)  # see `steps.py`
    alike += [(results(*(x[index] for x in operands)), whole[..., index]) for index in scalars]
    for side in range(len(operands)) if operands[1:] else ():
        given = [x[0] if index == side else x for index, x in enumerate(operands)]
        alike.append(
            (
                results(*given),
                results(*(np.full(len(x), y) for x, y in zip(operands, given, strict=True))),
            )
        )
    return all(itertools.starmap(are_same, alike))


@proof
def squares_by_multiplying(dtype: DType) -> bool:
    """Whether `np.power` does, for a scalar exponent of two. These squares are ties, which any
    other method would round either way."""
    least = math.isqrt(2 << np.finfo(dtype).nmant) + 2 | 1
    bases = np.arange(least, least + 512, 2).astype(dtype)
    return are_same(np.power(bases, 2.0), bases * bases)


def _fused_product(a: Numbers, b: Numbers) -> list[Numbers]:
    real = multiply_add(a.real, b.real, -(a.imag * b.imag))
    return [real, multiply_add(a.real, b.imag, a.imag * b.real)]


def _size(a: Numbers) -> list[Numbers]:
    smaller, larger = np.sort([abs(a.real), abs(a.imag)], axis=0)
    ratio = smaller / larger
    return [np.sqrt(multiply_add(ratio, ratio, np.ones_like(ratio))) * larger]


def _quotient(a: Numbers, b: Numbers) -> list[Numbers]:
    is_wide = abs(b.real) >= abs(b.imag)
    large, small = np.where(is_wide, [b.real, b.imag], [b.imag, b.real])
    ratio = small / large
    wide = [a.real + a.imag * ratio, a.imag - a.real * ratio]
    narrow = [a.real * ratio + a.imag, a.imag * ratio - a.real]
    return list(np.where(is_wide, wide, narrow) * (1 / (large + small * ratio)))


def _cube(a: Numbers) -> list[Numbers]:
    real, imag = a.real * a.real - a.imag * a.imag, a.real * a.imag + a.imag * a.real
    return [a.real * real - a.imag * imag, a.real * imag + a.imag * real]


# The steps of the formulas in `backend/ops/arithmetic.py`, and of `complexes.small_power`.
COMPLEX_FORMULAS: dict[np.ufunc, Callable[..., list[Numbers]]] = {
    np.multiply: _fused_product,
    np.square: lambda a: _fused_product(a, a),
    np.absolute: _size,
    np.divide: _quotient,
    np.power: lambda a, _: _cube(a),
}


@proof
def follows_complex_formula(ufunc: np.ufunc, dtype: DType) -> bool:
    """Which multiply-adds NumPy fuses depends on the processor, and on its own compiler."""
    operands = [samples([_COUNT], dtype, seed) for seed in range(ufunc.nin)]
    if ufunc is np.power:
        operands[1][:] = 3
    found = ufunc(*operands)
    parts = zip((found.real, found.imag), COMPLEX_FORMULAS[ufunc](*operands), strict=False)
    return all(itertools.starmap(are_same, parts)) and treats_elements_alike(ufunc, dtype)


@proof
def interpolates_without_fusing() -> bool:
    knots, (heights, at) = np.arange(-5, 6) / 5, samples([2, _COUNT], np.dtype(float))
    lower = np.searchsorted(knots, at, "right") - 1
    slopes = np.diff(heights[:11]) / np.diff(knots)
    wanted = slopes[lower] * (at - knots[lower]) + heights[lower]
    return are_same(np.interp(at, knots, heights[:11]), wanted)


@proof
def transforms_rows_alike(name: str) -> bool:
    """Whether a row's transform is the same alone as when it shares vectors with others."""
    rows = samples([9, 60], np.dtype(float if name == "rfft" else complex))
    transform = getattr(np.fft, name)
    return are_same(transform(rows), np.array([transform(row) for row in rows]))


@proof
def pow_is_nearly_rounded() -> bool:
    """Whether `pow` can be wrong only near a tie. From 2.28, glibc derives such a bound."""
    library = "CS_GNU_LIBC_VERSION" in os.confstr_names and os.confstr("CS_GNU_LIBC_VERSION")
    if not library or tuple(map(int, library.split()[1].split(".")[:2])) < (2, 28):
        return False
    numbers = [number >> 11 | 2**52 for number in abs(scrambled(96)).tolist()]
    cases: list[tuple[int, float, int]] = [
        (x, power, x**power) for x in numbers for power in (2, 3)
    ]
    cases += [(x << 81, 0.5, math.isqrt(x << 81)) for x in numbers]
    return all(
        abs(int(found := math.pow(x, power)) - true) <= _POW_ERROR * math.ulp(found)
        for x, power, true in cases
    )
