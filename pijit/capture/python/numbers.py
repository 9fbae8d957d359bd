"""Models of the built-in functions on numbers, of `math`, and of the methods of numbers."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import Value
from ...backend.ir.types import BOOL, COMPLEX128, FLOAT64, INDEX, INT64
from ...backend.ops.python import MATH_FUNCTIONS
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..inlining import Result, polyfill
from ..models import methods, models
from ..symbols import (
    NONE,
    Constant,
    Scalar,
    Symbol,
    Tuple,
    Variant,
    boolean,
    integer,
    is_integer,
    is_none,
    literal,
)
from . import arithmetic, int_or_float, operators, overloads, polyfills, scalars, truths

Model = Callable[..., Symbol]
_GREATEST_MODULUS = math.isqrt(2**63)
_MOST_PLACES = 11  # ten to that has 26 significant bits, and so multiplies half a float exactly


def _number(symbol: Symbol, operation: str, kinds: str = "biuf") -> Scalar:
    if not isinstance(symbol, Scalar) or symbol.dtype.kind not in kinds:
        raise refuse(operation, symbol)
    return symbol


def index(context: Context, symbol: Symbol) -> Scalar:
    symbol = overloads.as_plain(context, symbol)
    if isinstance(symbol, Scalar) and symbol.classes == [bool]:
        return Scalar(scalars.cast(context, symbol.value, INT64))
    return scalars.as_python(context, _number(symbol, "an index", "iu"))


def _float(context: Context, symbol: Symbol) -> Value:
    number = _number(int_or_float.as_float(context, symbol), "float")
    return scalars.cast(context, number.value, FLOAT64)


@models(abs)
def _abs(context: Context, operand: Symbol, /) -> Result:
    return operators.unary(context, "abs", operand)


@models(pow)
def _pow(context: Context, base: Symbol, exp: Symbol, mod: Symbol = NONE) -> Result:
    if is_none(mod):
        return operators.binary(context, "**", base, exp)
    _, exponent, modulus = integers = [_number(x, "pow", "i") for x in (base, exp, mod)]
    seen = [x.value.known or x.example or 0 for x in integers]
    if any(x.numpy for x in integers) or seen[1] < 0 or not 0 <= seen[2] <= _GREATEST_MODULUS:
        raise Unsupported(Reason.ARGUMENTS, "pow")
    context.builder.check(context.builder.test("greater_equal", exponent.value, 0))
    context.builder.check_within(modulus.value, 1, _GREATEST_MODULUS)
    return polyfill(context, polyfills.modular_power, *integers)


@models(divmod)
def _divmod(context: Context, left: Symbol, right: Symbol, /) -> Symbol:
    operands = _number(left, "divmod"), _number(right, "divmod")
    return Tuple.of(*(arithmetic.numeric(context, symbol, *operands) for symbol in ("//", "%")))


def extreme(beats: str, context: Context, items: Sequence[Symbol]) -> Symbol:
    """The first of the best, with its own type."""
    builder, (head, *rest) = context.builder, (_number(item, "min or max") for item in items)
    # The best of each dtype. The tag says which of them is the best of all.
    leaders: dict[int, Scalar] = {head.dtype.num: head}
    tag: Value = graph.Constant(head.dtype.num)
    for new in rest:
        wins: Value = graph.FALSE
        for key, old in leaders.items():
            is_better = truths.truth(context, arithmetic.numeric(context, beats, new, old))
            wins = builder.any(wins, builder.all(builder.test("equal", tag, key), is_better))
        key = int(new.dtype.num)
        if wins.known is not None:
            leaders, tag = ({key: new}, graph.Constant(key)) if wins.known else (leaders, tag)
            continue
        best = scalars.select(context, wins, new, leaders.get(key, new))
        if list(leaders) == [key] and new.dtype.kind in "iu":
            # Unlike a selection, these tell the compiler the result's bounds.
            name = "minimum" if beats == "<" else "maximum"
            best = Scalar(builder.scalar(name, new.value, leaders[key].value), best.numpy)
        leaders[key] = best
        tag = builder.scalar("where", wins, key, tag) if len(leaders) > 1 else tag
    return Variant(tag, dict(leaders)) if len(leaders) > 1 else leaders.popitem()[1]


@models(bool)
def _bool(context: Context, operand: Symbol, /) -> Result:
    return overloads.truth(context, operand) or boolean(truths.truth(context, operand))


@models(float)
def _to_float(context: Context, operand: Symbol | None = None, /) -> Symbol:
    operand = operand or integer(0)
    if isinstance(operand, Constant) and type(operand.value) is str:
        with contextlib.suppress(ValueError):
            return Scalar(graph.Constant(float(operand.value), FLOAT64))
    return Scalar(_float(context, operand))


models(polyfills.real)(lambda context, number, /: Scalar(_float(context, number)))


@models(complex)
def _complex(context: Context, real: Symbol, imag: Symbol | None = None) -> Symbol:
    if not imag:
        return Scalar(scalars.cast(context, _number(real, "complex", "biufc").value, COMPLEX128))
    return Scalar(
        context.builder.scalar(
            "complex", _float(context, real), _float(context, imag), dtype=COMPLEX128
        )
    )


def _rounded(rounding: str, context: Context, operand: Symbol, /) -> Symbol:
    number = _number(overloads.as_plain(context, operand), rounding)
    if number.dtype.kind == "f":
        whole = context.builder.scalar(rounding, _float(context, number))
        return Scalar(context.builder.emit("truncate", [whole], INDEX))
    return Scalar(scalars.cast(context, scalars.as_python(context, number).value, INT64))


def _rounded_by_math(rounding: str, context: Context, operand: Symbol, /) -> Symbol:
    """`math` takes NumPy's integers through a float, and has no rounding for its booleans."""
    number = _number(operand, rounding, "iuf")
    if number.numpy and number.dtype.kind != "f":
        whole = scalars.as_python(context, number).value
        context.builder.check_within(whole, -scalars.EXACT_INTEGERS, scalars.EXACT_INTEGERS)
    return _rounded(rounding, context, number)


models(int)(lambda context, operand=None, /: _rounded("trunc", context, operand or integer(0)))
models(math.floor)(functools.partial(_rounded_by_math, "floor"))
models(math.ceil)(functools.partial(_rounded_by_math, "ceil"))


@models(math.trunc)
def _truncated(context: Context, operand: Symbol, /) -> Symbol:
    """Of NumPy's numbers only a float64 has the method, as Python's float does."""
    if (number := _number(operand, "trunc")).numpy and number.dtype != FLOAT64:
        raise refuse("trunc", number)
    return _rounded("trunc", context, number)


@models(round)
def _round(context: Context, number: Symbol, ndigits: Symbol = NONE) -> Result:
    if is_none(ndigits):
        return _rounded_by_math("rint", context, number)
    real = _number(number, "round", "f")
    places = ndigits.value.known if isinstance(ndigits, Scalar) and is_integer(ndigits) else None
    if places is None or not 0 <= places <= _MOST_PLACES or real.dtype != FLOAT64:
        raise Unsupported(Reason.ARGUMENTS, "round")
    return _to_places(context, real, 10.0**places)


def _to_places(context: Context, number: Scalar, scale: float) -> Scalar:
    """NumPy rounds the product with the scale. Python rounds the true product, which differs only
    where the rounded one is a tie. Dekker's splitting then gives the sign of its error."""
    builder, factor = context.builder, graph.Constant(scale, FLOAT64)
    zero, half, limit = (graph.Constant(x, FLOAT64) for x in (0.0, 0.5, 2.0**52))
    scaled = builder.multiply(number.value, factor)
    builder.check(builder.test("less", builder.scalar("absolute", scaled), limit))
    whole = builder.scalar("rint", scaled)
    if number.numpy is not True:
        spread = builder.multiply(number.value, graph.Constant(2.0**27 + 1, FLOAT64))
        high = builder.subtract(spread, builder.subtract(spread, number.value))
        low = builder.subtract(number.value, high)
        error = builder.subtract(builder.multiply(high, factor), scaled)
        error = builder.add(error, builder.multiply(low, factor))
        gap = builder.scalar("absolute", builder.subtract(scaled, whole))
        is_tie = builder.test("equal", gap, half)
        is_off = builder.all(is_tie, builder.test("not_equal", error, zero))
        if isinstance(number.numpy, Value):
            is_off = builder.all(is_off, builder.test("logical_not", number.numpy))
        nearer = builder.add(scaled, builder.scalar("copysign", half, error))
        whole = builder.scalar("where", is_off, builder.scalar("copysign", nearer, scaled), whole)
    return Scalar(builder.scalar("divide", whole, factor), number.numpy)


@models(math.gcd)
def _gcd(context: Context, one: Symbol, other: Symbol, /) -> Result:
    integers = index(context, one), index(context, other)
    if (a := integers[0].value.known) is not None and (b := integers[1].value.known) is not None:
        return literal(math.gcd(a, b))
    return polyfill(context, polyfills.common_divisor, *integers)


def _math(name: str, arity: int, raises: bool) -> Model:
    def model(context: Context, *operands: Symbol) -> Symbol:
        if len(operands) != arity:
            raise Unsupported(Reason.ARGUMENTS, name)
        values = [_float(context, operand) for operand in operands]
        if raises:
            return Scalar(scalars.checked(context, name, *values))
        return Scalar(
            context.builder.scalar(name, *values, dtype=BOOL if name.startswith("is") else FLOAT64)
        )

    return model


for _name, _arity in MATH_FUNCTIONS.items():
    models(getattr(math, _name))(_math(f"math.{_name}", _arity, raises=True))
for _name, _arity in {"sqrt": 1, "fmod": 2}.items():
    models(getattr(math, _name))(_math(_name, _arity, raises=True))
for _name in ("fabs", "isnan", "isinf", "isfinite", "radians", "degrees", "copysign"):
    models(getattr(math, _name))(_math(_name, getattr(np, _name).nin, raises=False))
models(math.hypot)(_math("math.hypot", 2, raises=False))


@models(math.log)
def _log(context: Context, number: Symbol, base: Symbol | None = None, /) -> Symbol:
    natural = functools.partial(_math("math.log", 1, raises=True), context)
    logarithm = natural(number)
    return arithmetic.numeric(context, "/", logarithm, natural(base)) if base else logarithm


def _conjugate(context: Context, number: Scalar, /) -> Symbol:
    return Scalar(
        context.builder.scalar("conjugate", _number(number, "conjugate", "ifc").value), number.numpy
    )


methods("conjugate", Scalar)(_conjugate)
methods("item", Scalar)(lambda context, number, /: scalars.as_python(context, number))
