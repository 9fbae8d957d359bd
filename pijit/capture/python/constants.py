"""The values of symbols that have to be known: keys, names and formats."""

from __future__ import annotations

import enum
from typing import Any

from ...guards import checks
from ..breaks import Reason, Unsupported
from ..context import Context
from ..inputs import is_plain_key
from ..symbols import Constant, Object, Scalar, Symbol, Text, Tuple, type_of


def is_known(context: Context, symbol: Symbol, or_input: bool = False) -> bool:
    """Whether `value_of` needs no more guards. `or_input`: whether it can succeed at all."""
    symbol = context.inputs.resolve(symbol)
    if isinstance(symbol, Scalar):
        is_fixed = symbol.value.known is not None or (or_input and symbol.source)
        return bool(is_fixed) and isinstance(symbol.numpy, bool)
    if isinstance(symbol, Text) and has_numpys_numbers(context, symbol):
        return False
    if isinstance(symbol, Text) or type_of(symbol) is tuple:
        return all(
            is_known(context, part, or_input) for part in getattr(symbol, "parts", [Symbol()])
        )
    if isinstance(symbol, Object):
        return issubclass(cls := type(symbol.example), enum.Enum) or (or_input and cls is str)
    return isinstance(symbol, Constant) and is_plain_key(symbol.value)


def has_numpys_numbers(context: Context, symbol: Symbol) -> bool:
    """Those are printed by NumPy's options, which may change."""
    if isinstance(symbol := context.inputs.resolve(symbol), Text | Tuple):
        return any(has_numpys_numbers(context, part) for part in symbol.parts)
    return isinstance(symbol, Scalar) and bool(symbol.numpy)


def keeps_varying(context: Context, symbol: Symbol) -> bool:
    """Whether it is from outside, and has had too many values for a version each."""
    symbol, history = context.inputs.resolve(symbol), context.inputs.history
    if isinstance(symbol, Tuple):
        return any(keeps_varying(context, part) for part in symbol.parts)
    if isinstance(symbol, Scalar) and symbol.source and symbol.value.known is None:
        return history.varies((symbol.source, int), symbol.example)
    if isinstance(symbol, Object) and type(symbol.example) is str:
        return history.varies((symbol.source, str), symbol.example, times=2)
    return False


def are_worth_knowing(context: Context, *symbols: Symbol) -> bool:
    return all(
        is_known(context, x, or_input=isinstance(x, Object)) and not keeps_varying(context, x)
        for x in symbols
    )


def value_of(context: Context, symbol: Symbol, what: str) -> Any:
    """A number, a string, None, a member of an enum, or a tuple of those. An input is guarded."""
    if not is_known(context, symbol := context.inputs.resolve(symbol), or_input=True):
        context.consumed.append(symbol)
        raise Unsupported(Reason.NOT_CONSTANT, what)
    if isinstance(symbol, Scalar):
        return symbol.classes[0](context.inputs.constant(symbol, what))
    if isinstance(symbol, Text | Tuple):
        return symbol.build(*(value_of(context, part, what) for part in symbol.parts))
    if isinstance(symbol := context.inputs.fixed(symbol), Constant):
        return symbol.value
    assert isinstance(symbol, Object) and symbol.source
    context.inputs.guard(checks.is_same(symbol.source, symbol.example, symbol.example._name_))
    return symbol.example


def name_of(context: Context, symbol: Symbol) -> str:
    if type(name := value_of(context, symbol, "a name")) is not str:
        raise Unsupported(Reason.RAISES, "a name must be a string")
    return name


def key_of(context: Context, symbol: Symbol) -> Any:
    if not is_plain_key(key := value_of(context, symbol, "a key")):
        raise Unsupported(Reason.OPERANDS, "a key", "NaN")
    return key
