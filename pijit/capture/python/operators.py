"""Python's binary and unary operators: each finds the kinds of operand that it has."""

from __future__ import annotations

import abc
import operator

import numpy as np

from ...backend.ir.types import FLOAT64, INT64
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..extensions import Extensible
from ..inlining import Result, finished, polyfill
from ..numpy.operators import unary_operator
from ..symbols import (
    Array,
    Scalar,
    Symbol,
    Tuple,
    Union,
    Variant,
    boolean,
    is_none,
    literal,
    type_of,
)
from . import dicts, int_or_float, list_methods, lists, overloads, polyfills, scalars, sets, texts
from .arithmetic import is_numpys, numeric
from .comparisons import equal, ordering

_METACLASSES = (type, abc.ABCMeta, type(np.dtype))
_NUMERIC = (Array, Scalar)
_ON_ITEMS = ("+", "-", "/", "//", "%", *scalars.COMPARISONS)  # `*` would repeat a list


@Extensible
def binary(context: Context, symbol: str, left: Symbol, right: Symbol) -> Result:
    has_variant = isinstance(left, Variant) or isinstance(right, Variant)
    if has_variant and (mixed := int_or_float.binary(context, symbol, left, right)):
        return mixed
    symbol, is_in_place = scalars.split_in_place(symbol)
    if isinstance(left, _NUMERIC) and isinstance(right, _NUMERIC):
        return numeric(context, symbol, left, right, is_in_place)
    is_text = symbol == "%" and type_of(left) is str
    # NumPy takes an IntEnum for an int64, and so promotes a narrower operand.
    if not is_text and not any(
        is_numpys(x) and x.dtype not in (INT64, FLOAT64) for x in (left, right)
    ):
        left, right = overloads.as_plain(context, left), overloads.as_plain(context, right)
    is_overloaded = overloads.is_users(left) or overloads.is_users(right)
    if (
        is_overloaded
        and not is_text
        and (result := overloads.binary(context, symbol, left, right, is_in_place))
    ):
        return result
    if any(isinstance(x, Array) for x in (left, right)) or all(
        isinstance(x, Scalar) for x in (left, right)
    ):
        return numeric(context, symbol, left, right, is_in_place)
    if symbol in _ON_ITEMS and not is_in_place and _is_spread_over(left, right):
        return numeric(context, symbol, left, right)
    if type_of(left) is set and not is_in_place and symbol in scalars.OPERATORS:
        return sets.combine(context, scalars.OPERATORS[symbol][1], left, right)
    if symbol in ("==", "!=") and lists.are_of_any_numbers(context, left, right):
        return polyfill(
            context, polyfills.are_equal if symbol == "==" else polyfills.are_unequal, left, right
        )
    if symbol in ("==", "!="):
        same = equal(context, left, right)
        return boolean(same if symbol == "==" else context.builder.test("logical_not", same))
    if (is_none(left) or is_none(right)) and all(
        isinstance(x, Scalar) or is_none(x) for x in (left, right)
    ):
        raise Unsupported(Reason.RAISES, "an operand is None")
    if symbol in scalars.COMPARISONS and isinstance(left, Tuple) and isinstance(right, Tuple):
        return ordering(context, symbol, left, right)
    if type_of(left) is str:
        return _of_text(context, symbol, left, right)
    if symbol == "|" and all(
        isinstance(x, Union) or type_of(x) in _METACLASSES for x in (left, right)
    ):
        return Union(operator.or_, (left, right))
    if symbol == "|":
        return dicts.union(context, left, right, is_in_place)
    return _of_sequences(context, symbol, left, right, is_in_place)


def _is_spread_over(left: Symbol, right: Symbol) -> bool:
    """Whether one is a NumPy number, which makes an array of the other, a list or a tuple."""
    number, sequence = (left, right) if isinstance(left, Scalar) else (right, left)
    return (
        isinstance(number, Scalar) and number.numpy is True and type_of(sequence) in (list, tuple)
    )


def _of_sequences(
    context: Context, symbol: str, left: Symbol, right: Symbol, is_in_place: bool
) -> Result:
    if is_in_place and type_of(left) is list:
        if symbol == "*":
            lists.set_item(context, left, literal(slice(None)), lists.repeat(context, left, right))
            return left
        if symbol != "+":
            raise refuse(f"{symbol}=", left, right)
        result = list_methods.extend(context, left, right)
        return (
            left
            if isinstance(result, Symbol)
            else finished(context, result, polyfills.instead, left)
        )
    if symbol == "+" and (isinstance(left, Tuple) or type_of(left) is list):
        return lists.concatenate(context, left, right)
    if symbol == "*":
        return lists.repeat(
            context, *((right, left) if isinstance(left, Scalar) else (left, right))
        )
    raise refuse(symbol, left, right)


def _of_text(context: Context, symbol: str, left: Symbol, right: Symbol) -> Symbol:
    if symbol == "%":
        return texts.interpolated(context, left, right)
    if symbol == "+":
        return texts.joined(context, [left, right])
    if symbol not in scalars.OPERATORS:
        raise refuse(symbol, left, right)
    if symbol in scalars.COMPARISONS:
        return texts.ordered(context, symbol, left, right)
    return texts.folded(context, scalars.OPERATORS[symbol][1], left, right)


@Extensible
def unary(context: Context, symbol: str, operand: Symbol) -> Result:
    if (
        isinstance(operand := overloads.as_plain(context, operand), Scalar)
        and operand.numpy is not True
    ):
        return scalars.unary(context, symbol, operand)
    if isinstance(operand, Scalar | Array):
        return unary_operator(context, scalars.UNARY[symbol][0], operand)
    if result := overloads.call(context, operand, overloads.UNARY[symbol]):
        return result
    raise refuse(symbol, operand)
