"""Calls one of NumPy's inner loops on buffers, or on vectors by way of the stack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....ir.types import DType
from ....ops.vec import Vec
from ...native.symbols import address_of
from .code import POINTER, Code


def call_inner_loop(function: Code, ufunc: np.ufunc, operands: Sequence[Vec]) -> Vec:
    dtype, width = operands[0].dtype, operands[0].width
    # The gaps keep NumPy from taking neighbouring buffers for overlapping ones.
    buffers = [function.reserve_bytes(width * dtype.itemsize + 64) for _ in range(ufunc.nargs)]
    for buffer, operand in zip(buffers, operands, strict=False):
        function.store(buffer, operand)
    call_on_buffers(function, ufunc, dtype, buffers, function.constant(width))
    return function.load(buffers[-1], dtype, width)


def call_on_buffers(
    function: Code, ufunc: Any, dtype: DType, buffers: Sequence[Vec], length: Vec
) -> None:
    """The last buffer is for the result."""
    name, count = f"numpy.{ufunc.__name__}.{dtype.char}", len(buffers)
    words = function.reserve_bytes(8 * (2 * count + 1))
    steps = [function.constant(dtype.itemsize)] * count
    for index, word in enumerate([*buffers, length, *steps]):
        function.store(function.offset(words, index, 8), word)
    extra = function.constant(None, POINTER)
    if address_of(f"{name}.data"):
        function.declare(f"{name}.data", "void")
        extra = function.vec(POINTER, 1, f'@"{name}.data"')
    function.call(name, words, *(function.offset(words, count + i, 8) for i in (0, 1)), extra)
