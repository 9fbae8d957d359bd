"""Chooses the routine for a transcendental function.

An array's elements all go through one routine, so that a result never depends on where its
element sits: the op's own approximation, else glibc's vector library, else NumPy's inner loop.
A scalar goes to the C library, as it does in NumPy. With `exact`, all go to NumPy's inner loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ....ops import Op
from ....ops.lanes import Lane
from ...native.symbols import address_of
from ..loading import engine
from .code import POINTER

if TYPE_CHECKING:
    from .machine import Function

PURE = "willreturn memory(none)"
_LETTERS = {16: "b", 32: "d", 64: "e"}  # in a vector routine's name, for its register's bytes


def call_transcendental(function: Function, op: Op, operands: Sequence[Lane]) -> Lane:
    is_double = operands[0].dtype.itemsize == 8
    if function.is_exact:
        return _numpy_loop(function, op, operands)
    if not function.in_array and is_double:
        return function.library(op.c_name, *operands)
    if (result := op.short_cut(*operands)) is not None:
        return result
    if op.approximation:
        return op.approximation(*operands)
    width = engine.vector_bytes() // operands[0].dtype.itemsize
    isa = _LETTERS[engine.vector_bytes()]
    name = f"_ZGV{isa}N{width}{'v' * len(operands)}_{op.c_name}{'' if is_double else 'f'}"
    if address_of(name):
        return _in_registers(function, name, width, operands)
    return _numpy_loop(function, op, operands)


def _in_registers(function: Function, name: str, width: int, operands: Sequence[Lane]) -> Lane:
    """Call a routine of one register's width. Spare lanes repeat the last element."""
    dtype, count = operands[0].dtype, operands[0].width

    def register(lane: Lane, first: int) -> Lane:
        if count == 1:
            return function.splat(lane, width)
        return function.shuffle(lane, lane, [min(first + i, count - 1) for i in range(width)])

    pieces = [
        function.call(
            name, *(register(x, first) for x in operands), result=dtype, width=width, traits=PURE
        )
        for first in range(0, count, width)
    ]
    while len(pieces) > 1:
        pairs = zip(pieces[::2], [*pieces[1::2], pieces[-1]], strict=False)
        pieces = [function.shuffle(a, b, range(2 * a.width)) for a, b in pairs]
    return function.shuffle(pieces[0], pieces[0], range(count))


def _numpy_loop(function: Function, op: Op, operands: Sequence[Lane]) -> Lane:
    dtype, width = operands[0].dtype, operands[0].width
    name = f"numpy.{op.reference.__name__}.{dtype.char}"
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
