"""Symbols that may have several forms, and the states in which each has only one."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ..backend.ir.builder import Builder
from ..backend.ir.graph import Value
from .state import State
from .symbols import Compound, Mutable, Scalar, Symbol, Variant, within


def first_undecided(symbols: Sequence[Symbol]) -> Symbol | None:
    for part in (part for symbol in symbols for part in within(symbol)):
        if isinstance(part, Variant) or (
            isinstance(part, Scalar) and isinstance(part.numpy, Value)
        ):
            return part
    return None


def alternatives(builder: Builder, symbol: Symbol) -> list[tuple[Value, Symbol]]:
    """Each form, after the condition for it. The last condition is never tested."""
    if isinstance(symbol, Variant):
        forms = reversed(symbol.alternatives.items())  # a loop's later passes have the later forms
        return [(builder.test("equal", symbol.tag, tag), form) for tag, form in forms]
    assert isinstance(symbol, Scalar) and isinstance(symbol.numpy, Value)
    return [(symbol.numpy, Scalar(symbol.value, numpy)) for numpy in (True, False)]


def _narrow(undecided: Symbol, form: Symbol, symbol: Symbol) -> Symbol:
    if isinstance(symbol, Compound) and undecided in within(symbol):
        return symbol.with_parts(tuple(_narrow(undecided, form, part) for part in symbol.parts))
    return form if symbol is undecided else symbol


def narrowed(state: State, undecided: Symbol, form: Symbol, in_locals: bool) -> State:
    narrow = functools.partial(_narrow, undecided, form)
    state = state.copy()
    frame = state.frame
    for symbol in frame.stack:
        if isinstance(symbol, Mutable):
            state.hold(symbol, narrow(state.heap[symbol]))
    frame.stack = [narrow(symbol) for symbol in frame.stack]
    if in_locals:
        frame.slots = [narrow(symbol) for symbol in frame.slots]
    return state
