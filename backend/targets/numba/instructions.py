"""The functions of `vocabulary.py` that are the same LLVM instructions on every device.

Each is put in place of its call. A function with a body of Python would take Numba longer to
compile than the kernel that calls it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from ...ir.types import DTYPES
from .source import type_name
from .vocabulary import RING

Lowering = Callable[..., Any]  # of the builder, the operands' type, and the operands


def on_one_type(name: str, lower: Lowering, result: Any = None) -> Any:
    """A function whose operands have one type, which is also its result's unless that is given."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return lower(builder, signature.args[0][0], *cgutils.unpack_tuple(builder, values[0]))

    def typing(context: Any, *operands: Any) -> Any:
        (type,) = {types.unliteral(operand) for operand in operands}
        return (result or type)(types.StarArgUniTuple(type, len(operands))), generate

    typing.__name__ = name
    return intrinsic(typing)


def call(builder: Any, name: str, operands: Any, *traits: str) -> Any:
    type = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, type, name)
    for trait in traits:
        function.attributes.add(trait)
    return builder.call(function, operands)


def _wrapping(name: str, builder: Any, type: Any, a: Any, b: Any) -> Any:
    return getattr(builder, name)(a, b)


def _overflows(name: str, builder: Any, type: Any, a: Any, b: Any) -> Any:
    both = getattr(builder, f"{'s' if type.signed else 'u'}{name}_with_overflow")(a, b)
    return builder.extract_value(both, 1)


def _division(name: str, builder: Any, type: Any, a: Any, b: Any) -> Any:
    sign = "f" if isinstance(type, types.Float) else "s" if type.signed else "u"
    return getattr(builder, sign + name)(a, b)


@intrinsic
def _where(context: Any, condition: Any, chosen: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(*values)

    (type,) = {types.unliteral(chosen), types.unliteral(other)}
    return type(types.boolean, type, type), generate


@intrinsic
def _reinterpret(context: Any, value: Any, type: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return type.dtype(types.unliteral(value), type), generate


def _names() -> dict[str, Any]:
    names = {type_name(dtype): numba.from_dtype(dtype) for dtype in DTYPES.values()}
    for name, instruction in {"quotient": "div", "remainder": "rem"}.items():
        names[name] = on_one_type(name, functools.partial(_division, instruction))
    for name in RING:
        wrapping, overflows = f"wrapping_{name}", f"{name}_overflows"
        names[wrapping] = on_one_type(wrapping, functools.partial(_wrapping, name))
        names[overflows] = on_one_type(
            overflows, functools.partial(_overflows, name), types.boolean
        )
    return names | {"inf": math.inf, "nan": math.nan, "where": _where, "reinterpret": _reinterpret}


COMMON = _names()
