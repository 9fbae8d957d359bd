"""Arithmetic on Python's numbers. Where Python would raise, or outgrow 64 bits, a check fails.

It also serves numbers that may be Python's or NumPy's, wherever the two agree when neither errs.
"""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable
from typing import Any

from ...backend.ir import graph
from ...backend.ir.graph import Value
from ...backend.ir.types import BOOL, COMPLEX128, FLOAT64, INT64, DType, ScalarType
from ...backend.ops.python import SMALL_POWERS
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..numpy.proofs.loops import pow_is_nearly_rounded
from ..symbols import PYTHON_TYPES, Scalar, Symbol, literal

EXACT_INTEGERS = 2**53  # a float holds every integer up to this one
# For each operator: the operation's name, and Python's own function.
OPERATORS: dict[str, tuple[str, Callable[..., Any]]] = {
    "+": ("add", operator.add),
    "-": ("subtract", operator.sub),
    "*": ("multiply", operator.mul),
    "/": ("divide", operator.truediv),
    "//": ("floor_divide", operator.floordiv),
    "%": ("remainder", operator.mod),
    "**": ("power", operator.pow),
    "<<": ("left_shift", operator.lshift),
    ">>": ("right_shift", operator.rshift),
    "&": ("bitwise_and", operator.and_),
    "|": ("bitwise_or", operator.or_),
    "^": ("bitwise_xor", operator.xor),
    "<": ("less", operator.lt),
    "<=": ("less_equal", operator.le),
    ">": ("greater", operator.gt),
    ">=": ("greater_equal", operator.ge),
    "==": ("equal", operator.eq),
    "!=": ("not_equal", operator.ne),
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
UNARY: dict[str, tuple[str, Callable[..., Any]]] = {
    "-": ("negative", operator.neg),
    "+": ("positive", operator.pos),
    "~": ("invert", operator.invert),
    "abs": ("absolute", abs),
}
_TOWER = [BOOL, INT64, FLOAT64, COMPLEX128]
# Since 3.14 a real operand is not made complex first, which shows in zeros and infinities.
_KEEPS_REAL_OPERANDS = (1.0 * complex(math.inf, 0)).imag == 0


def split_in_place(symbol: str) -> tuple[str, bool]:
    """`+` and True for `+=`."""
    plain = symbol if symbol in COMPARISONS else symbol.removesuffix("=")
    return plain, plain != symbol


def cast(context: Context, value: Value, dtype: DType) -> Value:
    return context.builder.scalar("cast", value, dtype=dtype)


def checked(context: Context, name: str, *operands: Value) -> Value:
    """A float operation that fails where it makes an infinity or a NaN: Python raises there."""
    dtype = FLOAT64 if name == "magnitude" else operands[0].dtype
    return context.builder.emit(name, operands, ScalarType(dtype), errors="check")


def float_power(context: Context, base: Value, exponent: Value) -> Value:
    """With the bits of the C library's `pow`."""
    if exponent.known in SMALL_POWERS and pow_is_nearly_rounded():
        return checked(context, SMALL_POWERS[exponent.known], base)
    return checked(context, "math.pow", base, exponent)


def select(context: Context, condition: Value, chosen: Scalar, other: Scalar) -> Scalar:
    """One of two numbers of one dtype, with its own class."""
    builder = context.builder
    value = builder.scalar("where", condition, chosen.value, other.value)
    if chosen.numpy is other.numpy:
        return Scalar(value, chosen.numpy)
    flag = builder.scalar("where", condition, chosen.flag, other.flag)
    return Scalar(value, flag if flag.known is None else flag.known)


def evaluate(function: Callable[..., Any], *operands: Scalar) -> Symbol | None:
    """The result for Python's constants."""
    if any(x.value.known is None or x.numpy is not False for x in operands):
        return None
    with contextlib.suppress(ArithmeticError, TypeError, ValueError):
        return literal(function(*(x.value.known for x in operands)))
    raise Unsupported(Reason.RAISES, "an operation on constants fails")


def binary(context: Context, symbol: str, left: Scalar, right: Scalar) -> Symbol:
    name, function = OPERATORS[symbol]
    is_modest = symbol not in ("**", "<<") or abs(right.value.known or 0) < 1024
    if is_modest and (known := evaluate(function, left, right)):
        return known
    builder = context.builder
    flags = [x.numpy for x in (left, right) if isinstance(x.numpy, Value)]
    numpy = builder.any(*flags) if flags else False
    dtype = max(left.dtype, right.dtype, key=_TOWER.index)
    if flags and (
        BOOL in (left.dtype, right.dtype)
        or (dtype == COMPLEX128 and left.dtype == dtype != right.dtype)
    ):
        raise refuse(symbol, left, right)
    if dtype == BOOL and symbol not in ("&", "|", "^"):
        dtype = INT64
    if symbol == "**" and dtype != INT64:
        return Scalar(_inexact_power(context, left, right), numpy)
    if dtype == INT64 and symbol == "/":
        dtype = FLOAT64
    if dtype.kind in "fc" and (
        symbol in COMPARISONS or (left.dtype, right.dtype) == (INT64, INT64)
    ):
        for operand in (x for x in (left, right) if x.dtype == INT64):
            builder.check_within(operand.value, -EXACT_INTEGERS, EXACT_INTEGERS)
    a, b = cast(context, left.value, dtype), cast(context, right.value, dtype)
    if symbol in COMPARISONS and (dtype != COMPLEX128 or symbol in ("==", "!=")):
        return Scalar(builder.test(name, a, b), numpy)
    if dtype.kind in "bi":
        return Scalar(_integer_operation(context, name, a, b, unbounded=not flags), numpy)
    errors = context.errors() if flags else {}
    if dtype == COMPLEX128 and _KEEPS_REAL_OPERANDS and left.dtype != right.dtype and not flags:
        return Scalar(_mixed_complex(context, symbol, left, right))
    if dtype == COMPLEX128 and symbol == "/" and not flags:
        return Scalar(builder.scalar("complex_quotient", a, b))
    if dtype == COMPLEX128 and symbol == "*":
        product = _complex_product(context, a, b)
        if flags or _KEEPS_REAL_OPERANDS:
            # NumPy would warn, and this Python recovers infinities from a NaN product.
            builder.check(builder.test("isfinite", product))
        return Scalar(product, numpy)
    if symbol in ("/", "//", "%") and dtype == FLOAT64:
        builder.check(builder.test("not_equal", b, graph.Constant(0, FLOAT64)))
    elif symbol not in ("+", "-", "*"):
        raise refuse(symbol, left, right)
    return Scalar(builder.emit(name, [a, b], ScalarType(dtype), **errors), numpy)


def _parts(context: Context, number: Value) -> list[Value]:
    return [context.builder.scalar(part, number, dtype=FLOAT64) for part in ("real", "imag")]


def _complex_product(context: Context, left: Value, right: Value) -> Value:
    """Python rounds each of the four products, where NumPy's arrays may fuse them."""
    builder, (a, b), (c, d) = context.builder, _parts(context, left), _parts(context, right)
    real = builder.subtract(builder.multiply(a, c), builder.multiply(b, d))
    imag = builder.add(builder.multiply(a, d), builder.multiply(b, c))
    return builder.scalar("complex", real, imag, dtype=COMPLEX128)


def _mixed_complex(context: Context, symbol: str, left: Scalar, right: Scalar) -> Value:
    builder, name = context.builder, OPERATORS[symbol][0]
    number, real = (left, right) if left.dtype == COMPLEX128 else (right, left)
    x = cast(context, real.value, FLOAT64)
    parts = _parts(context, number.value)
    results = [builder.scalar(name, *((p, x) if number is left else (x, p))) for p in parts]
    if symbol == "/" and number is left:
        builder.check(builder.test("not_equal", x, graph.Constant(0, FLOAT64)))
    elif symbol in ("+", "-"):
        results[1] = (
            builder.scalar("negative", parts[1]) if (symbol, number) == ("-", right) else parts[1]
        )
    elif symbol != "*":
        raise refuse(symbol, left, right)
    return builder.scalar("complex", *results, dtype=COMPLEX128)


def _integer_operation(context: Context, name: str, a: Value, b: Value, unbounded: bool) -> Value:
    builder = context.builder
    if name in ("add", "subtract", "multiply"):
        attributes = {"unbounded": True} if unbounded else {}
        return builder.emit(f"checked_{name}", [a, b], a.type, **attributes)
    if name == "power":
        if b.known is not None and b.known < 0:
            return (
                _inexact_power(context, Scalar(a), Scalar(b)) if unbounded else _never(context, a)
            )
        if b.known in (2, 3):
            square = builder.scalar("checked_multiply", a, a)
            return square if b.known == 2 else builder.scalar("checked_multiply", square, a)
        return builder.scalar("checked_power", a, b)
    if name.endswith("_shift"):
        builder.check(builder.test("greater_equal", b, 0))
    result = builder.scalar(name, a, b)
    if name == "left_shift" and (result.low, result.high) == graph.integer_range(INT64):
        builder.check(builder.test("equal", builder.scalar("right_shift", result, b), a))
    return result


def _never(context: Context, value: Value) -> Value:
    context.builder.check(graph.FALSE)
    return value


def _inexact_power(context: Context, base: Scalar, exponent: Scalar) -> Value:
    power = exponent.value.known
    if COMPLEX128 not in (base.dtype, exponent.dtype):
        x = cast(context, base.value, FLOAT64)
        if power == 2 and not context.exact:
            return checked(context, "multiply", x, x)
        return float_power(context, x, cast(context, exponent.value, FLOAT64))
    if base.dtype != COMPLEX128 or exponent.dtype != INT64 or power is None or not 1 <= power <= 8:
        raise refuse("**", base, exponent)
    # CPython's repeated squaring. It starts from 1, which shows in the sign of a zero.
    result: Value = graph.Constant(1, COMPLEX128)
    square = base.value
    for bit in range(power.bit_length()):
        square = _complex_product(context, square, square) if bit else square
        result = _complex_product(context, result, square) if power >> bit & 1 else result
    context.builder.check(context.builder.test("isfinite", result))
    return result


def unary(context: Context, symbol: str, operand: Scalar) -> Symbol:
    name, function = UNARY[symbol]
    if (operand.dtype == BOOL and (symbol == "~" or operand.numpy)) or (
        symbol == "~" and operand.dtype.kind in "fc"
    ):
        raise refuse(symbol, operand)
    if known := evaluate(function, operand):
        return known
    builder, dtype = context.builder, max(operand.dtype, INT64, key=_TOWER.index)
    value = cast(context, operand.value, dtype)
    if dtype == INT64 and symbol in ("-", "abs"):
        negated = builder.scalar("checked_subtract", 0, value)
        result = negated if symbol == "-" else builder.scalar(name, value)
    elif dtype == COMPLEX128 and symbol == "abs":
        result = checked(context, "magnitude", value)
    else:
        result = value if symbol == "+" else builder.scalar(name, value)
    return Scalar(result, operand.numpy)


def as_python(context: Context, number: Scalar) -> Scalar:
    """What `item()` gives."""
    dtype = next(d for d in PYTHON_TYPES if d.kind == number.dtype.kind.replace("u", "i"))
    if number.dtype.kind == "u" and number.value.high >= 2**63:
        context.builder.check(
            context.builder.test("less", number.value, graph.Constant(2**63, number.dtype))
        )
    return Scalar(cast(context, number.value, dtype))
