"""The functions of `vocabulary.py`, for Numba to compile for the processor."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import overload

from ...ops import UFUNCS, Op
from ..native.symbols import address_of
from .instructions import COMMON, call, on_one_type
from .source import Source, listed
from .vocabulary import EXACT, LIBRARY

WORD, BYTE = ir.IntType(64), ir.IntType(8)
OPTIONS = {"error_model": "numpy", "_nrt": False}  # nothing raises, and Numba allocates nothing
_GAP = 16  # elements between operands, lest NumPy take its buffers for overlapping ones


def _exact(name: str, builder: Any, type: Any, *operands: Any) -> Any:
    return call(builder, f"llvm.{name}.f{type.bitwidth}", operands)


def _library(name: str, builder: Any, type: Any, *operands: Any) -> Any:
    """As a builtin, LLVM would rewrite pow(x, 0.5) and the like, and change the last bit."""
    name += "f" * (type == types.float32)
    return call(builder, name, operands, "nobuiltin", "nounwind", "readnone")


def _numpy_loop(name: str, builder: Any, type: Any, *operands: Any) -> Any:
    char, count = np.dtype(type.name).char, len(operands) + 1
    loop, data = (address_of(f"numpy.{name}.{char}{part}") for part in ("", ".data"))
    places = [cgutils.alloca_once(builder, operands[0].type, _GAP) for _ in range(count)]
    for place, operand in zip(places, operands, strict=False):
        builder.store(operand, place)
    sizes = [WORD(size) for size in (1, *[type.bitwidth // 8] * count)]
    words = cgutils.pack_array(builder, [builder.ptrtoint(p, WORD) for p in places] + sizes)
    first = builder.ptrtoint(cgutils.alloca_once_value(builder, words), WORD)
    arguments = [builder.add(first, WORD(8 * word)) for word in (0, count, count + 1)]
    function = ir.FunctionType(ir.VoidType(), [WORD] * 4).as_pointer()
    builder.call(builder.inttoptr(WORD(loop), function), [*arguments, WORD(data)])
    return builder.load(places[-1])


def _inlined(op: Op) -> Any:
    """An op's own approximation, which is compiled once for each type."""

    def function(*operands: Any) -> None: ...

    def implementation(*operands: Any) -> Any:
        assert op.approximation
        source, dtype = Source(), np.dtype(operands[0].name)
        vecs = [source.vec(dtype, 1, f"operands[{i}]") for i in range(len(operands))]
        vecs = [source.emit(dtype, vec.text) for vec in vecs]
        with source.wrapping():
            source.do(f"return {listed([op.approximation(*vecs)])}")
        exec(source.text(f"def {op.name}(*operands):"), namespace := dict(NAMES))
        return namespace[op.name]

    overload(function, jit_options=OPTIONS | {"forceinline": True}, strict=False)(implementation)
    return function


def _names() -> dict[str, Any]:
    names, lowerings = dict(COMMON), {name: functools.partial(_exact, name) for name in EXACT}
    lowerings |= {name: functools.partial(_library, name) for name in LIBRARY}
    for op in UFUNCS.values():
        if op.c_name:
            lowerings[f"numpy_{op.name}"] = functools.partial(_numpy_loop, op.name)
        if op.approximation:
            names[f"inlined_{op.name}"] = _inlined(op)
    return names | {name: on_one_type(name, lower) for name, lower in lowerings.items()}


NAMES = _names()
