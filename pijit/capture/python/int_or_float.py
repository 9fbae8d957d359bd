"""Arithmetic on a number that is an int or a float, as only the run knows, with no fork."""

from __future__ import annotations

from typing import NamedTuple

from ...backend.ir import graph
from ...backend.ir.graph import Value
from ...backend.ir.types import FLOAT64, INT64
from ..context import Context
from ..symbols import Array, Scalar, Symbol, Variant
from . import scalars
from .arithmetic import numeric

_CLOSED = ("+", "-", "*")  # two ints give an int
_EXACT = ("/", *scalars.COMPARISONS)  # Python does these without rounding an int first
_TIGHT = 100  # nodes, in the nest so far


class _Number(NamedTuple):
    is_int: Value
    whole: Scalar  # of no meaning unless it is an int
    converted: Scalar


def _number(context: Context, symbol: Symbol) -> _Number | None:
    if isinstance(symbol, Scalar) and symbol.dtype == INT64:
        converted = Scalar(scalars.cast(context, symbol.value, FLOAT64), symbol.numpy)
        return _Number(graph.TRUE, symbol, converted)
    if not isinstance(symbol, Variant) or len(symbol.alternatives) != 2:
        return None
    forms = {tag: context.inputs.classified(form) for tag, form in symbol.alternatives.items()}
    numbers = {x.dtype: (tag, x) for tag, x in forms.items() if isinstance(x, Scalar)}
    if numbers.keys() != {INT64, FLOAT64}:
        return None
    (tag, whole), (_, real) = numbers[INT64], numbers[FLOAT64]
    is_int = context.builder.test("equal", symbol.tag, tag)
    converted = Scalar(scalars.cast(context, whole.value, FLOAT64), whole.numpy)
    return _Number(is_int, whole, scalars.select(context, is_int, converted, real))


def as_float(context: Context, symbol: Symbol) -> Symbol:
    """For code that converts an int anyway. Anything else is left as it is."""
    number = _number(context, symbol) if isinstance(symbol, Variant) else None
    return number.converted if number else symbol


def binary(context: Context, operator: str, left: Symbol, right: Symbol) -> Symbol | None:
    """None if the forms have to be traced apart."""
    symbol, is_in_place = scalars.split_in_place(operator)
    if _is_in_tight_loop(context) and not (isinstance(left, Array) or isinstance(right, Array)):
        return None
    if symbol == "**":
        return _power(context, left, right)
    if symbol not in (*_CLOSED, *_EXACT):
        return None
    operands, numbers = (left, right), [_number(context, x) for x in (left, right)]
    if not all(n or _is_float64(x) for n, x in zip(numbers, operands, strict=True)):
        return None
    for number in filter(None, numbers if symbol in _EXACT else ()):
        whole = context.builder.scalar("where", number.is_int, number.whole.value, 0)
        context.builder.check_within(whole, -scalars.EXACT_INTEGERS, scalars.EXACT_INTEGERS)
    a, b = (n.converted if n else x for n, x in zip(numbers, operands, strict=True))
    real, (one, other) = numeric(context, symbol, a, b, is_in_place), numbers
    if not (one and other and symbol in _CLOSED):
        return real
    is_int = context.builder.all(one.is_int, other.is_int)
    return _either(context, is_int, numeric(context, symbol, one.whole, other.whole), real)


def _is_in_tight_loop(context: Context) -> bool:
    """There a selection lengthens the chain from one iteration to the next, and forks are few."""
    loops, count = context.open_loops, context.builder.node_count
    return bool(loops) and count - loops[0].first_node < _TIGHT


def _power(context: Context, base: Symbol, exponent: Symbol) -> Symbol | None:
    if not (isinstance(exponent, Scalar) and exponent.classes == [int]):
        return None
    if exponent.value.known != 2 or not (number := _number(context, base)):
        return None
    whole, real = (numeric(context, "**", x, exponent) for x in (number.whole, number.converted))
    return _either(context, number.is_int, whole, real)


def _is_float64(symbol: Symbol) -> bool:
    return isinstance(symbol, Array | Scalar) and symbol.dtype == FLOAT64


def _either(context: Context, is_int: Value, whole: Symbol, real: Symbol) -> Symbol | None:
    """An int that is not there is kept at zero, lest it overflow in a loop."""
    if not isinstance(whole, Scalar):
        return None
    builder = context.builder
    kept = Scalar(builder.scalar("where", is_int, whole.value, 0), whole.numpy)
    return Variant(builder.scalar("where", is_int, 0, 1), {0: kept, 1: real})
