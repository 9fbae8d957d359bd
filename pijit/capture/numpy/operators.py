"""Operators on NumPy's arrays and scalars. Most stand for a ufunc."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...backend.ir import graph
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import FLOAT64, INT64, DType, is_native, real_dtype
from ...backend.ops import OPS, UFUNCS
from ..context import Context, refuse
from ..python import scalars
from ..symbols import Array, Scalar, Symbol, Tuple, Variant
from . import host
from .complexes import product, small_power
from .elision import reused_operand
from .operands import (
    Operand,
    loop_dtypes,
    loop_operand,
    wrap,
)
from .proofs.loops import follows_complex_formula
from .sequences import is_sequence
from .ufuncs import call, compute


class _Recorder(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return ufunc


@functools.lru_cache(maxsize=256, typed=True)
def _power_ufunc(dtype: DType, exponent: Any) -> Any:
    """The ufunc that `array ** exponent` calls: NumPy has shortcuts, which vary by version."""
    return np.empty(1, dtype).view(_Recorder) ** exponent


def _has_shortcuts(base: Array, exponent: Array) -> bool:
    """Older releases take an exponent with no axes for a number."""
    if exponent.shape:
        return False
    return np.empty(1, base.dtype).view(_Recorder) ** np.array(2, exponent.dtype) is not np.power


def _power_in_numpy(context: Context, base: Array, exponent: Symbol, out: Array | None) -> Symbol:
    if out:
        host.run(context, "({}.__ipow__({}), None)[1]", base, exponent, effect="write")
    return out or host.run(context, "{} ** {}", base, exponent)


def array_operator(
    context: Context, symbol: str, left: Symbol, right: Symbol, out: Array | None
) -> Symbol:
    if isinstance(left, Variant) or isinstance(right, Variant):
        raise refuse(symbol, left, right)
    if out or not (reused := reused_operand(context, symbol, left, right)):
        return _applied(context, symbol, left, right, out)
    result = _applied(context, symbol, reused, right if reused is left else left, None)
    assert isinstance(result, Array)
    type = dense_type(result.dtype, result.shape, reused.value.array.layout.order)
    return Array(context.builder.emit("copy", [result.value], type))


def _applied(
    context: Context, symbol: str, left: Symbol, right: Symbol, out: Array | None
) -> Symbol:
    function = getattr(np, scalars.OPERATORS[symbol][0])
    if symbol == "**" and isinstance(left, Array) and isinstance(right, Scalar):
        if right.source and right.example in (0.5, 2, -1):
            fixed = context.inputs.constant(right, "an exponent")
            right = Scalar(graph.Constant(fixed, right.dtype), right.numpy)
        if right.value.known is None and not _calls_power(context, left, right):
            return _power_in_numpy(context, left, right, out)
        if right.value.known is not None:
            number = right.dtype.type(right.value.known) if right.numpy else right.value.known
            function = _power_ufunc(left.dtype, number)
            if function.nin == 1:
                is_public = function in UFUNCS and (
                    left.dtype.kind in "fc" or not isinstance(number, float)
                )
                if is_public:
                    return call(context, function, [left], out)
                function = np.power
    elif symbol == "**" and isinstance(left, Array) and isinstance(right, Array):
        if _has_shortcuts(left, right):
            return _power_in_numpy(context, left, right, out)
    elif not all(isinstance(x, Array | Scalar | Tuple) or is_sequence(x) for x in (left, right)):
        raise refuse(symbol, left, right)
    return call(context, function, [left, right], out)


def _calls_power(context: Context, base: Array, exponent: Scalar) -> bool:
    """Whether the operator may be taken to call that ufunc, for an exponent that varies. Where it
    has more shortcuts than the square root, they would fail a check too often."""
    if exponent.dtype.kind != "f" or not context.exact:
        return exponent.dtype.kind == "f"
    numbers = (cls(number) for number in (-1, 0, 1, 2) for cls in exponent.classes)
    if any(_power_ufunc(base.dtype, number) is not np.power for number in numbers):
        return False
    half = graph.Constant(0.5, exponent.dtype)
    context.builder.check(context.builder.test("not_equal", exponent.value, half))
    return True


def _checks_overflow(context: Context, dtype: DType) -> bool:
    """NumPy's integer scalars warn when they wrap. Its arrays do not."""
    return dtype.kind in "iu" and bool(context.errors())


def _squares_plainly(context: Context, dtype: DType) -> bool:
    return not context.exact or follows_complex_formula(np.power, dtype)


def scalar_operator(context: Context, symbol: str, left: Scalar, right: Scalar) -> Symbol:
    name = scalars.OPERATORS[symbol][0]
    function = getattr(np, name)
    dtype, other, _ = loop_dtypes(function, [left, right])
    if dtype == other and is_native(dtype):
        if symbol in ("+", "-", "*") and _checks_overflow(context, dtype):
            values = [loop_operand(context, operand, dtype) for operand in (left, right)]
            return wrap(context.builder.scalar(f"checked_{name}", *values))
        if symbol == "*" and dtype.kind == "c":
            values = [loop_operand(context, operand, dtype) for operand in (left, right)]
            return wrap(product(context, values[0], values[1], **context.errors()))
        if symbol == "**" and dtype.kind in "fc" and dtype.itemsize >= 8:
            if dtype == FLOAT64 or (right.value.known == 2 and _squares_plainly(context, dtype)):
                base, exponent = (
                    loop_operand(context, operand, dtype) for operand in (left, right)
                )
                if dtype.kind == "c":
                    return wrap(small_power(context, base, 2))
                if exponent.known == 2 and not context.exact:
                    return wrap(compute(context, UFUNCS[np.multiply], [base, base], dtype))
                return wrap(scalars.float_power(context, base, exponent))
        elif symbol != "**" or (dtype.kind in "iu" and right.value.known is not None):
            return call(context, function, [left, right])
        elif dtype == INT64:
            return wrap(
                context.builder.scalar(
                    "checked_power", *(loop_operand(context, x, dtype) for x in (left, right))
                )
            )
    return host.run(context, f"{{}} {symbol} {{}}", left, right)


def unary_operator(context: Context, name: str, operand: Operand) -> Symbol:
    if isinstance(operand, Scalar) and (name, operand.dtype.kind) == ("absolute", "c"):
        return wrap(compute(context, OPS["magnitude"], [operand.value], real_dtype(operand.dtype)))
    negates = name == "negative" or (name == "absolute" and operand.dtype.kind == "i")
    if isinstance(operand, Scalar) and negates and _checks_overflow(context, operand.dtype):
        context.builder.scalar("checked_subtract", graph.Constant(0, operand.dtype), operand.value)
    return call(context, getattr(np, name), [operand])
