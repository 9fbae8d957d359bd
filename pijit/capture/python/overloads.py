"""Operators and protocols that the user's classes define."""

from __future__ import annotations

import enum
import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...guards.checks import can_change
from ..context import Context, refuse
from ..inlining import Result, finished, inline
from ..lookup import ABSENT, find
from ..symbols import Array, Constant, Instance, Object, Scalar, Symbol, Tuple, boolean, type_of
from . import polyfills, scalars
from .classes import class_of, entry, is_function
from .instances import value_of_member

_ARITHMETIC = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "truediv",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "<<": "lshift",
    ">>": "rshift",
    "&": "and",
    "|": "or",
    "^": "xor",
    "@": "matmul",
}
# The method, and that of the right operand.
_COMPARISONS = {
    "<": "lt gt",
    "<=": "le ge",
    ">": "gt lt",
    ">=": "ge le",
    "==": "eq eq",
    "!=": "ne ne",
}
UNARY = {"-": "__neg__", "+": "__pos__", "~": "__invert__", "abs": "__abs__"}


def is_users(symbol: Symbol) -> bool:
    """Whether its class is written in Python, and has no model."""
    cls = type_of(symbol) if isinstance(symbol, Instance | Object | Tuple) else None
    return bool(cls and can_change(cls) and cls is not Counter)


def method(context: Context, symbol: Symbol, name: str) -> Symbol | None:
    """The special method that a user's class gives an object. None if it behaves as `object`, or
    a named tuple as `tuple`, does."""
    if not is_users(symbol):
        return None
    cls = class_of(context, symbol)
    value = find(cls.value, name)
    if value is ABSENT or value is find(tuple if isinstance(symbol, Tuple) else object, name):
        return None
    if not is_function(value):
        raise refuse(name, symbol)
    return entry(context, cls, name)


def call(context: Context, symbol: Symbol, name: str, *operands: Symbol) -> Result | None:
    function = method(context, symbol, name)
    return function and inline(context, function, [symbol, *operands])


def as_plain(context: Context, symbol: Symbol) -> Symbol:
    """A member of an IntEnum or a StrEnum as the value that it stands for in operators."""
    cls = type_of(symbol) if isinstance(symbol, Object) else None
    if cls and issubclass(cls, enum.IntEnum | enum.StrEnum):
        names = (
            name
            for base in cls.__mro__
            if base.__module__ not in ("enum", "builtins")
            for name, x in vars(base).items()
            if is_function(x)
        )
        if not any(name.startswith("__") and name != "__new__" for name in names):
            return value_of_member(context, symbol)
    return symbol


class _Attempt(NamedTuple):
    function: Symbol
    first: Symbol
    second: Symbol
    is_negated: Scalar


def _attempts(context: Context, name: str, first: Symbol, second: Symbol) -> list[_Attempt]:
    function, is_negated = method(context, first, f"__{name}__"), False
    if not function and name == "ne":
        function, is_negated = method(context, first, "__eq__"), True
    if not is_users(first) or (isinstance(first, Tuple) and not function):
        slot = getattr(type_of(first), f"__{name}__", None)
        function = Constant(slot) if slot and not _declines(first) else None
    return [_Attempt(function, first, second, boolean(is_negated))] if function else []


def _declines(symbol: Symbol) -> bool:
    """Whether its own methods give NotImplemented for any instance of a plain class."""
    return type_of(symbol) in (bool, int, float, complex, type(None))


def _is_opaque(symbol: Symbol) -> bool:
    """Whether NumPy takes it for a mere object, and it for its part has no say in NumPy."""
    names = [name for base in (type_of(symbol) or tuple).__mro__ for name in vars(base)]
    return not any(
        name.startswith(("__array", "__buffer", "__getattr__", "__getitem", "__len"))
        for name in names
    )


def binary(
    context: Context, symbol: str, left: Symbol, right: Symbol, is_in_place: bool
) -> Result | None:
    """None if neither operand's class has a say."""
    if not (type_of(left) and type_of(right)):
        raise refuse(symbol, left, right)
    if symbol in _COMPARISONS:
        name, reflected = _COMPARISONS[symbol].split()
    else:
        name, reflected = _ARITHMETIC[symbol], f"r{_ARITHMETIC[symbol]}"
    if isinstance(left, Scalar) and left.numpy and symbol in _ARITHMETIC and _is_opaque(right):
        left = scalars.as_python(context, left)  # NumPy does just that, and lets Python go on
        is_in_place = False
    one, other = class_of(context, left).value, class_of(context, right).value
    if any(can_change(cls) and issubclass(cls, int | float | complex) for cls in (one, other)):
        raise refuse(symbol, left, right)  # Python's own numbers would accept it
    direct = _attempts(context, name, left, right)
    if isinstance(left, Array | Scalar) and issubclass(one, np.ndarray | np.generic):
        if is_in_place or find(other, "__array_ufunc__") is not None:
            raise refuse(symbol, left, right)
        direct = []
    mirrored = (
        _attempts(context, reflected, right, left)
        if one is not other or symbol in _COMPARISONS
        else []
    )
    overrides = symbol in _COMPARISONS or find(other, f"__{reflected}__") is not find(
        one, f"__{reflected}__"
    )
    goes_first = one is not other and one in other.__mro__ and overrides
    attempts = mirrored + direct if goes_first else direct + mirrored
    if is_in_place:
        attempts = _attempts(context, f"i{name}", left, right) + attempts
    if all(isinstance(attempt.function, Constant) for attempt in attempts):
        return None
    return _first_answer(context, symbol + "=" * is_in_place, left, right, attempts)


def _first_answer(
    context: Context, symbol: str, left: Symbol, right: Symbol, attempts: Sequence[_Attempt]
) -> Result:
    first, *others = attempts
    result = inline(context, first.function, [first.first, first.second])
    if first.is_negated.value.known:
        result = finished(context, result, polyfills.negated)
    rows = Tuple.of(*(Tuple.of(*attempt) for attempt in others))
    return finished(context, result, polyfills.settled, Constant(symbol), left, right, rows)


def length(context: Context, symbol: Symbol) -> Result | None:
    result = call(context, symbol, "__len__")
    return result and finished(context, result, polyfills.as_length)


def is_measured(context: Context, iterable: Symbol, into: type = list) -> Symbol:
    """Whether a new list or tuple would call the user's code for an iterable's length."""
    if into is tuple and sys.version_info >= (3, 14):
        return boolean(False)
    if method(context, iterable, "__length_hint__"):
        raise refuse(into.__name__, iterable)
    return boolean(bool(method(context, iterable, "__len__")))


def truth(context: Context, symbol: Symbol) -> Result | None:
    """None if its class does not define it."""
    if result := call(context, as_plain(context, symbol), "__bool__"):
        return finished(context, result, polyfills.as_bool)
    result = length(context, as_plain(context, symbol))
    return result and finished(context, result, polyfills.truth)
