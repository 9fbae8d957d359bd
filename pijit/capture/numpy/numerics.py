"""Elementwise functions that NumPy builds from several ufuncs."""

from __future__ import annotations

import functools
import math

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import ZERO
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import FLOAT64, ScalarType, real_dtype
from ..breaks import SHORT_LOOP
from ..context import Context
from ..models import apply_model
from ..symbols import NONE, Array, Scalar, Symbol, boolean, is_none, literal
from . import ufuncs
from .arguments import INT_0, NO, as_number, flag, require, sequence
from .creation import copied, copy_as, laid_out, to_array
from .formulas import Formula, inside
from .indexing import element
from .operands import as_array, convert_number, like, loop_operand, part, wrap
from .selections import common_dtype
from .sequences import live_list
from .strides import own_order
from .table import models

_MOST_DECIMALS = 22  # a higher power of ten is not exact


def component(which: str, context: Context, val: Symbol) -> Symbol:
    """`real` or `imag`. The imaginary part of a real array is read-only zeros, made by NumPy."""
    if isinstance(val, Scalar) and val.dtype.kind == "c":
        type = ScalarType(real_dtype(val.dtype))
        return Scalar(context.builder.emit(which, [val.value], type), val.numpy)
    array = as_array(val, which)
    require(array.dtype.kind == "c" or which == "real", which)
    return part(context, array, which) if array.dtype.kind == "c" else array


for _which in ("real", "imag"):
    models(f"np.{_which}")(functools.partial(component, _which))


@models(".conj", ".conjugate")
def _conjugate(context: Context, a: Symbol, /) -> Symbol:
    array = as_array(a, "conj")
    return ufuncs.call(context, np.conjugate, [array]) if array.dtype.kind == "c" else array


@models("np.angle")
def _angle(context: Context, z: Symbol) -> Symbol:
    number = Formula.of_array(context, z).symbol
    real, imag = (Formula.of(context, component(x, context, number)) for x in ("real", "imag"))
    return imag.apply(np.arctan2, real).symbol


@models(".item")
def _item(context: Context, a: Symbol, /) -> Symbol:
    if isinstance(a, Array):
        context.builder.check(context.builder.test("equal", context.builder.product(a.shape), 1))
        a = element(context, a, [ZERO] * len(a.shape))
    number = as_number(a, "item")
    return Scalar(convert_number(context, number, np.dtype(type(number.dtype.type(0).item()))))


@models(".tolist")
def _tolist(context: Context, a: Symbol, /) -> Symbol:
    if not (isinstance(a, Array) and a.shape):
        return _item(context, a)
    if None in (sizes := [size.known for size in a.shape]) or math.prod(sizes) > SHORT_LOOP:
        return live_list(context, a)
    return context.new_list([_tolist(context, row) for row in sequence(context, a)])


# Rounding and special values


@models("np.round", "np.around", ".round")
def _round(context: Context, a: Symbol, /, decimals: Symbol = INT_0) -> Symbol:
    x, places = Formula.of_array(context, a), context.known(decimals, "a number of decimals")
    require(x.dtype.kind == "f" and abs(places) <= _MOST_DECIMALS, "round")
    if not places:
        return x.apply(np.rint).symbol
    scale: float = 10.0 ** abs(places)
    with inside(context, "round", x.dtype):
        whole = (x * scale if places > 0 else x / scale).apply(np.rint)
        result = (whole / scale if places > 0 else whole * scale).symbol
    if not (isinstance(result, Array) and isinstance(x.symbol, Array)):
        return result
    return copy_as(
        context, result.value, laid_out(x.dtype, result.shape, own_order(context, x.symbol))
    )


def _is_infinity(sign: int, context: Context, x: Symbol) -> Symbol:
    values = Formula.of_array(context, x)
    require(values.dtype.kind == "f", "isinf")
    return values.apply(np.equal, sign * math.inf).symbol


models("np.isposinf")(functools.partial(_is_infinity, 1))
models("np.isneginf")(functools.partial(_is_infinity, -1))


@models("np.nan_to_num")
def _nan_to_num(
    context: Context,
    x: Symbol,
    *,
    nan: Symbol = INT_0,
    posinf: Symbol = NONE,
    neginf: Symbol = NONE,
) -> Symbol:
    values = Formula.of_array(context, x)
    if values.dtype.kind in "biu" and isinstance(values.symbol, Array):
        return copied(context, values.symbol)
    require(values.dtype.kind == "f" and not is_none(nan), "nan_to_num")
    largest, result = float(np.finfo(values.dtype).max), values
    for test, given, default in (
        (values.apply(np.isnan), nan, 0.0),
        (values.apply(np.equal, math.inf), posinf, largest),
        (values.apply(np.equal, -math.inf), neginf, -largest),
    ):
        number = as_number(literal(default) if is_none(given) else given, "nan_to_num", "biuf")
        replacement = wrap(convert_number(context, number, values.dtype))
        result = test.where(Formula(context, replacement), result)
    if not isinstance(values.symbol, Array):
        return result.symbol
    return copy_as(context, result.symbol.value, like(values.symbol.value, values.dtype))


# Comparison


@models("np.isclose")
def _isclose(
    context: Context,
    a: Symbol,
    b: Symbol,
    rtol: Symbol | None = None,
    atol: Symbol | None = None,
    equal_nan: Symbol = NO,
) -> Symbol:
    x, y = Formula.of(context, a), Formula.of(context, b)
    tolerances = [as_number(t, "isclose") for t in (rtol or literal(1e-5), atol or literal(1e-8))]
    for tolerance in tolerances:
        context.builder.check(context.builder.test("isfinite", tolerance.value))
    relative, absolute = (Formula(context, tolerance) for tolerance in tolerances)
    if y.dtype.kind in "biu":
        y *= 1.0  # a Python int becomes a Python float, and stays weak
    with inside(context, "isclose", y.dtype):
        is_near = abs(x - y).apply(np.less_equal, absolute + relative * abs(y))
    result = (is_near & y.apply(np.isfinite)) | x.apply(np.equal, y)
    if flag(context, equal_nan):
        result |= x.apply(np.isnan) & y.apply(np.isnan)
    return result.symbol


@models("np.allclose")
def _allclose(context: Context, *arguments: Symbol, **keywords: Symbol) -> Symbol:
    close = apply_model(_isclose, context, "allclose", arguments, keywords)
    return boolean(Formula.of(context, close).reduce("all").symbol.value)


@models("np.array_equal")
def _array_equal(context: Context, a1: Symbol, a2: Symbol, equal_nan: Symbol = NO) -> Symbol:
    x, y = Formula.of_array(context, a1), Formula.of_array(context, a2)
    shapes = x.symbol.value.shape, y.symbol.value.shape
    if len(shapes[0]) != len(shapes[1]):
        return NO
    agree = context.builder.all(
        *(context.builder.test("equal", *p) for p in zip(*shapes, strict=True))
    )
    if agree.known is False:
        return NO
    require(agree.known, "array_equal")
    same = x.apply(np.equal, y)
    if flag(context, equal_nan):
        same |= x.apply(np.isnan) & y.apply(np.isnan)
    return boolean(same.reduce("all").symbol.value)


# Piecewise and polynomial functions


@models("np.select")
def _select(
    context: Context, condlist: Symbol, choicelist: Symbol, default: Symbol = INT_0
) -> Symbol:
    tests = [Formula.of(context, x) for x in sequence(context, condlist)]
    choices = [Formula.of(context, x) for x in (*sequence(context, choicelist), default)]
    require(
        len(choices) == len(tests) + 1 > 1 and all(x.dtype.kind == "b" for x in tests), "select"
    )
    dtype = common_dtype([x.symbol for x in choices])
    *arms, result = (x.holding(wrap(loop_operand(context, x.symbol, dtype))) for x in choices)
    for test, arm in zip(tests[::-1], arms[::-1], strict=True):
        result = test.where(arm, result)
    values = result.symbol.value
    return copy_as(context, values, dense_type(dtype, values.shape))


@models("np.polyval")
def _polyval(context: Context, p: Symbol, x: Symbol) -> Symbol:
    coefficients, values = to_array(context, p), Formula.of_array(context, x)
    require(len(coefficients.shape) == 1 and coefficients.shape != (ZERO,), "polyval")
    zero, type = graph.Constant(0, values.dtype), like(values.symbol.value, values.dtype)
    result = values.holding(wrap(context.builder.emit("copy", [zero], type)))
    with inside(context, "polyval", FLOAT64):
        for coefficient in sequence(context, coefficients):
            result = result * values + Formula.of(context, coefficient)
    require(result.dtype.kind in "fc" or isinstance(result.symbol, Array), "polyval")
    return result.symbol


@models("np.sinc")
def _sinc(context: Context, x: Symbol) -> Symbol:
    values = Formula.of_array(context, x)
    require(values.dtype.kind != "c", "sinc")
    with inside(context, "sinc", FLOAT64):
        angle = math.pi * values
        angle = angle.where(angle, float(np.finfo(angle.dtype).eps))
        return (angle.apply(np.sin) / angle).symbol
