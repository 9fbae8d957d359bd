"""Symbols that may have several forms, and the states in which each has only one."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from ..backend.ir.builder import Builder
from ..backend.ir.graph import Value
from .state import State
from .symbols import Scalar, Symbol, Unread, Variant, rewritten, within


def first_undecided(symbols: Sequence[Symbol]) -> Symbol | None:
    for part in (part for symbol in symbols for part in within(symbol)):
        if isinstance(part, Variant) or (
            isinstance(part, Scalar) and isinstance(part.numpy, Value)
        ):
            return part
    return None


def is_in(state: State, undecided: Symbol) -> bool:
    """Whether narrowing it would change what an instruction starts from."""
    held = [symbol for contents in state.heap.values() for symbol in contents.values()]
    parts = (part for symbol in [*state.frame.stack, *held] for part in within(symbol))
    return any(_stands_for(part, undecided) for part in parts)


def _stands_for(symbol: Symbol, undecided: Symbol) -> bool:
    """The state may still have an input as it was before anything looked at it."""
    return symbol is undecided or (type(symbol) is Unread and symbol.source == undecided.source)


def alternatives(builder: Builder, symbol: Symbol) -> list[tuple[Value, Symbol]]:
    """Each form, after the condition for it. The last condition is never tested."""
    if isinstance(symbol, Variant):
        forms = reversed(
            symbol.alternatives.items()
        )  # a loop's later iterations have the later forms
        return [(builder.test("equal", symbol.tag, tag), form) for tag, form in forms]
    assert isinstance(symbol, Scalar) and isinstance(symbol.numpy, Value)
    return [(symbol.numpy, Scalar(symbol.value, numpy)) for numpy in (True, False)]


def _narrow(undecided: Symbol, form: Symbol, symbols: Iterable[Symbol]) -> list[Symbol]:
    def change(part: Symbol) -> Symbol | None:
        return form if _stands_for(part, undecided) else None

    return [rewritten(symbol, change) for symbol in symbols]


def decided(state: State, undecided: Symbol, form: Symbol) -> State:
    """The state in which a symbol has one form, in the innermost frame and in the heap."""
    narrow, frame = functools.partial(_narrow, undecided, form), state.frame
    heap = {h: dict(zip(c, narrow(c.values()), strict=True)) for h, c in state.heap.items()}
    return State(state.callers, frame.with_symbols(narrow(frame.slots), narrow(frame.stack)), heap)


def narrowed(state: State, undecided: Symbol, form: Symbol) -> State:
    """The state in which it has one form for the next instruction, and stays as it is elsewhere."""
    stack = _narrow(undecided, form, state.frame.stack)
    heap = decided(state, undecided, form).heap if stack == state.frame.stack else state.heap
    return State(state.callers, state.frame.with_symbols(state.frame.slots[:], stack), heap)
