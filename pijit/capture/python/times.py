"""NumPy's `datetime64` and `timedelta64` scalars, as counts of their units.

What would overflow, or divide by zero, fails a check: NumPy's versions differ there.
"""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import FALSE, TRUE, Value
from ...backend.ir.types import FLOAT64, INT64, DType
from ...backend.records import record
from ...guards import checks
from ...guards.sources import Attribute, Image, Source
from .. import calls
from ..context import Context, refuse
from ..inputs import Inputs
from ..symbols import Compound, Constant, Object, Scalar, Symbol, Unread, Variant, is_integer
from . import operators, scalars

_NAT = graph.Constant(-(2**63), INT64)
_CLASSES = (np.datetime64, np.timedelta64)
_EVEN_UNITS = ("W", "D", "h", "m", "s", "ms", "us", "ns")  # each is a multiple of the next
_counts = operator.methodcaller("view", np.int64)


@record
class _Viewer:
    dtype: str

    def __call__(self, count: np.int64) -> Any:
        return count.view(self.dtype)


_viewer = functools.cache(_Viewer)  # so that times of one dtype have one form


class Time(Compound):
    """Its part is an int64."""

    @classmethod
    def of(cls, count: Value, dtype: DType) -> Time:
        return cls(_viewer(dtype.str), (Scalar(count, numpy=True),))

    @property
    def dtype(self) -> DType:
        assert isinstance(self.build, _Viewer)
        return np.dtype(self.build.dtype)

    @property
    def count(self) -> Value:
        assert isinstance(self.parts[0], Scalar)
        return self.parts[0].value

    def describe(self) -> str:
        return str(self.dtype)


def is_counted(dtype: DType) -> bool:
    return dtype.kind in "Mm" and dtype.isnative and dtype.metadata is None


def counts_of(inputs: Inputs, source: Source, times: Any) -> tuple[Source, Any]:
    """A scalar or an array from outside, as int64."""
    inputs.guard(checks.equals(Attribute(source, "dtype"), times.dtype))
    return Image(source, _counts), _counts(times)


def is_time(symbol: Symbol) -> bool:
    is_outside = isinstance(symbol, Object | Unread) and type(symbol.example) in _CLASSES
    return is_outside or isinstance(symbol, Time)


def as_time(context: Context, symbol: Symbol) -> Time:
    if isinstance(symbol := context.inputs.resolve(symbol), Time):
        return symbol
    if isinstance(symbol, Variant):
        raise context.undecided(symbol)
    if not (isinstance(symbol, Object) and symbol.source and is_time(symbol)):
        raise refuse("an operation on times", symbol)
    source, count = counts_of(context.inputs, symbol.source, symbol.example)
    number = context.inputs.read(Image(source, int), int(count))
    assert isinstance(number, Scalar)
    return Time.of(number.value, symbol.example.dtype)


def in_units_of(context: Context, time: Time, dtype: DType) -> Value:
    """Its count in a unit that is the same or finer. NaT fails, unless it is the same."""
    if time.dtype == dtype:
        return time.count
    ours, theirs = np.datetime_data(time.dtype), np.datetime_data(dtype)
    are_even = all(unit in _EVEN_UNITS and step == 1 for unit, step in (ours, theirs))
    if not (are_even and np.can_cast(time.dtype, dtype) and time.dtype.kind == dtype.kind):
        raise refuse("a change of units", time)
    factor = int(_counts(np.ones((), f"m8[{ours[0]}]").astype(f"m8[{theirs[0]}]")))
    return _valid(context, context.builder.scalar("checked_multiply", time.count, factor))


def _is_nat(context: Context, count: Value) -> Value:
    return context.builder.test("equal", count, _NAT)


def _valid(context: Context, count: Value) -> Value:
    context.builder.check(context.builder.test("not_equal", count, _NAT))
    return count


def _scaled(context: Context, span: Time, factor: Symbol) -> Time:
    if span.dtype.kind != "m" or not (isinstance(factor, Scalar) and factor.dtype == INT64):
        raise refuse("*", span, factor)
    product = context.builder.scalar("checked_multiply", _valid(context, span.count), factor.value)
    return Time.of(_valid(context, product), span.dtype)


@operators.binary.extend
def binary(context: Context, symbol: str, left: Symbol, right: Symbol) -> Symbol | None:
    if not (is_time(left) or is_time(right)):
        return None
    if not all(is_time(x) or isinstance(x, Scalar | Variant) for x in (left, right)):
        return None
    builder = context.builder
    symbol, _ = scalars.split_in_place(symbol)
    if symbol == "*" and (is_integer(left) or is_integer(right)):
        span, factor = (right, left) if is_integer(left) else (left, right)
        return _scaled(context, as_time(context, span), factor)
    pair = [as_time(context, operand) for operand in (left, right)]
    dtypes = _loop_dtypes(symbol, *pair)
    counts = [in_units_of(context, *each) for each in zip(pair, dtypes[:2], strict=True)]
    name = scalars.OPERATORS[symbol][0]
    has_nat = builder.any(*(_is_nat(context, count) for count in counts))
    if symbol in scalars.COMPARISONS:
        holds = builder.test(name, *counts)
        of_nat = TRUE if symbol == "!=" else FALSE
        return Scalar(builder.scalar("where", has_nat, of_nat, holds), numpy=True)
    first, second = (builder.scalar("where", has_nat, 1, count) for count in counts)
    if symbol == "/":
        builder.check(builder.test("not_equal", second, 0))
        ratio = builder.scalar(name, *(scalars.cast(context, c, FLOAT64) for c in (first, second)))
        nan = graph.Constant(math.nan, FLOAT64)
        return Scalar(builder.scalar("where", has_nat, nan, ratio), numpy=True)
    count = _valid(context, builder.scalar(f"checked_{name}", first, second))
    return Time.of(builder.scalar("where", has_nat, _NAT, count), dtypes[2])


def _loop_dtypes(symbol: str, left: Time, right: Time) -> tuple[DType, ...]:
    is_generic = any(np.datetime_data(time.dtype)[0] == "generic" for time in (left, right))
    is_mixed = symbol in scalars.COMPARISONS and left.dtype.kind != right.dtype.kind
    if symbol in ("+", "-", "/", *scalars.COMPARISONS) and not (is_generic or is_mixed):
        function: np.ufunc = getattr(np, scalars.OPERATORS[symbol][0])
        with contextlib.suppress(TypeError, OverflowError):
            return function.resolve_dtypes((left.dtype, right.dtype, None))
    raise refuse(symbol, left, right)


@calls.call.extend
def call(
    context: Context, callee: Symbol, positional: Sequence[Symbol], keywords: dict[str, Symbol]
) -> Symbol | None:
    """Of `np.isnat`, or of `np.timedelta64` with a count and a unit."""
    callee = context.inputs.classified(callee)
    function = callee.value if isinstance(callee, Constant) and not keywords else None
    if function is np.isnat and len(positional) == 1 and is_time(positional[0]):
        return Scalar(_is_nat(context, as_time(context, positional[0]).count), numpy=True)
    if function is np.timedelta64 and len(positional) == 2:
        count, unit = map(context.inputs.resolve, positional)
        name = unit.value if isinstance(unit, Constant) and type(unit.value) is str else None
        if name in _EVEN_UNITS and isinstance(count, Scalar) and count.dtype == INT64:
            return Time.of(_valid(context, count.value), np.dtype(f"m8[{name}]"))
    return None
