"""The names that a kernel's source uses, for numba-cuda to compile. `simulator.py` has the same."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import cuda, types
from numba.extending import intrinsic

from ..numba.instructions import COMMON, Lowering, call, on_one_type
from ..numba.vocabulary import EXACT, LIBRARY
from .device import Parameter

_WORD, _BYTE = ir.IntType(64), ir.IntType(8)


def _libdevice(name: str, builder: Any, type: Any, *operands: Any) -> Any:
    return call(builder, f"__nv_{name}{'f' * (type == types.float32)}", operands)


def _rounded(name: str, builder: Any, type: Any, a: Any, b: Any) -> Any:
    """With its rounding spelt out, an instruction is never contracted."""
    return call(builder, f"__nv_{'f' if type == types.float32 else 'd'}{name}_rn", (a, b))


def _subtract(builder: Any, type: Any, a: Any, b: Any) -> Any:
    return _rounded("add", builder, type, a, builder.fsub(b.type(-0.0), b))


def _scaled(builder: Any, type: Any, number: Any, multiplier: Any, shift: Any) -> Any:
    """A quotient, by way of its divisor's reciprocal: see launches.c."""
    doubled = builder.shl(number, _WORD(1))
    return builder.lshr(call(builder, "__nv_umul64hi", (doubled, multiplier)), shift)


def _remainder(builder: Any, type: Any, a: Any, b: Any) -> Any:
    """NVVM's own `frem` is not exact."""
    if isinstance(type, types.Float):
        return _libdevice("fmod", builder, type, a, b)
    return (builder.srem if type.signed else builder.urem)(a, b)


@intrinsic
def _claim(context: Any, words: Any, index: Any) -> Any:
    """Set a flag, and tell whether this thread was the first. Most see at once that it is set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flag = builder.bitcast(builder.gep(values[0], [values[1]]), _WORD.as_pointer())
        seen, before = builder.load(flag), builder.block
        with builder.if_then(builder.icmp_unsigned("==", seen, _WORD(0))):
            one = _WORD(int(np.float64(1).view(np.int64)))
            swapped, inside = builder.atomic_rmw("xchg", flag, one, "monotonic"), builder.block
        found = builder.phi(_WORD)
        found.add_incoming(seen, before)
        found.add_incoming(swapped, inside)
        return builder.icmp_unsigned("==", found, _WORD(0))

    return types.boolean(words, types.int64), generate


@intrinsic
def _shifted(context: Any, pointer: Any, distance: Any) -> Any:
    """A pointer that is so many bytes further on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.bitcast(values[0], _BYTE.as_pointer())
        return builder.bitcast(builder.gep(first, [values[1]]), values[0].type)

    return pointer(pointer, types.int64), generate


def _names() -> dict[str, Any]:
    functions: dict[str, Lowering] = {
        **{name: functools.partial(_libdevice, name) for name in EXACT | LIBRARY},
        "fmuladd": functools.partial(_libdevice, "fma"),
        "add": functools.partial(_rounded, "add"),
        "multiply": functools.partial(_rounded, "mul"),
        "subtract": _subtract,
        "remainder": _remainder,
        "scaled": _scaled,
    }
    names = {name: on_one_type(name, lower) for name, lower in functions.items()}
    return COMMON | names | {"cuda": cuda, "np": np, "claim": _claim, "shifted": _shifted}


NAMES = _names()


def signature(parameters: Sequence[Parameter]) -> Any:
    scalars = [(numba.from_dtype(dtype), is_pointer) for dtype, is_pointer in parameters]
    return types.void(*(types.CPointer(x) if is_pointer else x for x, is_pointer in scalars))
