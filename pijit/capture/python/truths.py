"""The length and the truth of objects whose classes run none of the user's code for them."""

from __future__ import annotations

from ...backend.ir import graph
from ...backend.ir.graph import FALSE, TRUE, ZERO, Value
from ...backend.ir.types import BOOL
from ..context import Context, refuse
from ..lookup import defines
from ..numpy import indexing
from ..symbols import (
    Array,
    Constant,
    Generator,
    Range,
    Scalar,
    Symbol,
    View,
    is_none,
    type_of,
)
from . import dicts, lists, live, overloads, scalars, sets
from .iteration import range_length


def length(context: Context, symbol: Symbol) -> Value:
    if isinstance(symbol, Array) and symbol.shape:
        return symbol.shape[0]
    if isinstance(symbol, Range):
        return range_length(context, symbol)
    if isinstance(symbol, View) or type_of(symbol) in dicts.DICTS:
        return dicts.length(context, symbol.parts[0] if isinstance(symbol, View) else symbol)
    if type_of(symbol) in sets.SETS:
        return sets.length(context, symbol)
    if isinstance(symbol, Constant) and type_of(symbol) is str:
        return graph.Constant(len(symbol.value))
    if (items := context.parts(symbol)) is not None:
        return graph.Constant(len(items))
    if not lists.is_sequence(symbol) and type_of(symbol) is not str:
        raise refuse("len", symbol)
    return live.length(context, symbol)


def truth(context: Context, symbol: Symbol) -> Value:
    """Of anything whose class runs none of the user's code for it."""
    if isinstance(symbol := overloads.as_plain(context, symbol), Scalar):
        return scalars.cast(context, symbol.value, BOOL)
    if isinstance(symbol, Array):
        context.builder.check(
            context.builder.test("equal", context.builder.product(symbol.shape), 1)
        )
        return truth(context, indexing.element(context, symbol, [ZERO] * len(symbol.shape)))
    if is_none(symbol):
        return FALSE
    cls = type_of(symbol)
    if isinstance(symbol, Generator) or (
        cls and not any(defines(cls, name) for name in ("__bool__", "__len__"))
    ):
        return TRUE
    if overloads.method(context, symbol, "__bool__") or overloads.method(
        context, symbol, "__len__"
    ):
        raise refuse("a test of truth", symbol)
    return context.builder.test("not_equal", length(context, symbol), 0)
