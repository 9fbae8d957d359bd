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
from ..inlining import Result
from ..models import methods, models
from ..symbols import Constant, Scalar, Symbol, Tuple, Variant, boolean, integer
from . import arithmetic, int_or_float, operators, overloads, scalars, truths

Model = Callable[..., Symbol]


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
def _pow(context: Context, base: Symbol, exp: Symbol) -> Result:
    return operators.binary(context, "**", base, exp)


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
models(round)(functools.partial(_rounded_by_math, "rint"))
models(math.floor)(functools.partial(_rounded_by_math, "floor"))
models(math.ceil)(functools.partial(_rounded_by_math, "ceil"))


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


def _conjugate(context: Context, number: Scalar, /) -> Symbol:
    return Scalar(
        context.builder.scalar("conjugate", _number(number, "conjugate", "ifc").value), number.numpy
    )


methods("conjugate", Scalar)(_conjugate)
methods("item", Scalar)(lambda context, number, /: scalars.as_python(context, number))
