"""Calls one of NumPy's inner loops on the elements of vectors, by way of the stack."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ....ops.lanes import Lane
from ...native.symbols import address_of
from .code import POINTER, Code


def call_inner_loop(function: Code, ufunc: np.ufunc, operands: Sequence[Lane]) -> Lane:
    dtype, width = operands[0].dtype, operands[0].width
    name = f"numpy.{ufunc.__name__}.{dtype.char}"
    count = len(operands) + 1
    # The gaps keep NumPy from taking neighbouring buffers for overlapping ones.
    buffers = [function.reserve_bytes(width * dtype.itemsize + 64) for _ in range(count)]
    words = function.reserve_bytes(8 * (2 * count + 1))
    for buffer, operand in zip(buffers, operands, strict=False):
        function.store(buffer, operand)
    sizes = [function.constant(n) for n in [width, *[dtype.itemsize] * count]]
    for index, word in enumerate([*buffers, *sizes]):
        function.store(function.offset(words, index, 8), word)
    extra = function.constant(None, POINTER)
    if address_of(f"{name}.data"):
        function.declare(f"{name}.data", "void")
        extra = function.lane(POINTER, 1, f'@"{name}.data"')
    function.call(name, words, *(function.offset(words, count + i, 8) for i in (0, 1)), extra)
    return function.load(buffers[-1], dtype, width)
