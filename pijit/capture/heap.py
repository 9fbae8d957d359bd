"""Reading and writing under a key: attributes, globals, cells and the entries of dicts."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from ..backend.ir.graph import FALSE, TRUE, Value
from .breaks import Reason, Unsupported
from .context import Context
from .symbols import (
    MISSING,
    UNWRITTEN,
    Constant,
    Holder,
    Key,
    Outside,
    Symbol,
    Unread,
    Variant,
    forms_of,
    map_forms,
)


def _initial(context: Context, holder: Holder, key: Hashable) -> Symbol:
    return context.outside.initial(holder, key) if isinstance(holder, Outside) else MISSING


def _may_be(symbol: Symbol, *markers: Symbol) -> bool:
    return any(form in markers for form in forms_of(symbol))


def _held(context: Context, holder: Holder, key: Hashable) -> Symbol:
    if context.is_live(holder):
        raise Unsupported(Reason.ESCAPED, key)
    return context.state.held(holder, key)


def read(context: Context, holder: Holder, key: Hashable) -> Symbol:
    """What is there, or MISSING."""
    return _read(context, holder, key, _looked_up(context, holder, key))


def contents(context: Context, holder: Holder, key: Hashable) -> Symbol:
    """Likewise, but it may be a variant of both."""
    held = _looked_up(context, holder, key)
    return map_forms(held, lambda x: _initial(context, holder, key) if x is UNWRITTEN else x)


def _looked_up(context: Context, holder: Holder, key: Hashable) -> Symbol:
    held = _held(context, holder, key)
    if isinstance(holder, Outside):
        if held is UNWRITTEN:
            _expect_change(context, key, _initial(context, holder, key))
        context.before_read(holder, key)
    return held


def _read(context: Context, holder: Holder, key: Hashable, held: Symbol) -> Symbol:
    if held is UNWRITTEN:
        return _initial(context, holder, key)
    if isinstance(held, Variant) and _may_be(held, UNWRITTEN, MISSING):
        raise context.undecided(held)
    return held


def _expect_change(context: Context, key: Hashable, symbol: Symbol) -> None:
    """An integer that this very code assigns is not worth taking for a constant."""
    is_integer = isinstance(symbol, Unread) and issubclass(type(symbol.example), int | np.integer)
    if is_integer and key in context.frame.flow.assigned_keys:
        context.inputs.history.expect_change(symbol.source)


def require(context: Context, holder: Holder, key: Hashable) -> Symbol:
    """What is there, where its absence would be an error."""
    held = _looked_up(context, holder, key)
    if not isinstance(held, Variant):
        return bound(context, _read(context, holder, key, held), str(key))
    if _may_be(held, UNWRITTEN) and _initial(context, holder, key) is not MISSING:
        raise context.undecided(held)
    return bound(context, held, str(key))


def bound(context: Context, symbol: Symbol, name: str) -> Symbol:
    """A variable's value, after a check that it has one."""
    if symbol is MISSING:
        raise Unsupported(Reason.RAISES, f"{name} is not there")
    if not isinstance(symbol, Variant) or not _may_be(symbol, MISSING, UNWRITTEN):
        return symbol
    context.builder.check(_is_written(context, symbol))
    forms = {t: f for t, f in symbol.alternatives.items() if f not in (MISSING, UNWRITTEN)}
    if not forms:
        raise Unsupported(Reason.RAISES, f"{name} is not there")
    return Variant(symbol.tag, forms) if len(forms) > 1 else forms.popitem()[1]


def _is_written(context: Context, symbol: Symbol) -> Value:
    if not isinstance(symbol, Variant):
        return FALSE if symbol in (MISSING, UNWRITTEN) else TRUE
    absent = [tag for tag, form in symbol.alternatives.items() if form in (MISSING, UNWRITTEN)]
    return context.builder.all(*(context.builder.test("not_equal", symbol.tag, t) for t in absent))


def write(context: Context, holder: Holder, key: Hashable, symbol: Symbol) -> None:
    held = _held(context, holder, key)
    if _may_be(held, MISSING) and symbol is not MISSING:
        raise Unsupported(Reason.STORE, f"{key}, which has been deleted,")
    if isinstance(held, Variant) and _may_be(held, UNWRITTEN):
        _keep_order(context, holder, key)
    if isinstance(holder, Outside):
        context.lifetimes.before_overwriting(holder, key)
        holder.written.add(key)
        context.after_write(holder, key)
    context.state.hold(holder, key, symbol)


def is_new(context: Context, holder: Holder, key: Hashable) -> bool:
    return not (isinstance(holder, Outside) and context.outside.has(holder, key))


def _keep_order(context: Context, holder: Holder, key: Hashable) -> None:
    """The heap's order of new keys is fixed, so one must not first appear after a later one."""
    held, builder = context.state.heap[holder], context.builder
    new = [other for other in held if is_new(context, holder, other)]
    if key in new and (later := new[new.index(key) + 1 :]):
        is_late = builder.any(*(_is_written(context, held[other]) for other in later))
        is_there = _is_written(context, held[key])
        builder.check(builder.any(is_there, builder.test("logical_not", is_late)))


def delete(context: Context, holder: Holder, key: Hashable) -> None:
    require(context, holder, key)
    if isinstance(holder, Outside):
        return write(context, holder, key, MISSING)
    return context.state.fill(
        holder, {k: v for k, v in context.state.heap[holder].items() if k != key}
    )


def keys(context: Context, holder: Holder) -> list[Any]:
    """In order."""
    found: list[Any] = []
    if isinstance(holder, Outside):
        whole = context.outside.initial(holder, Key.WHOLE)
        assert isinstance(whole, Constant)
        found += whole.value
    for key, held in context.state.heap.get(holder, {}).items():
        is_old = key in found
        if isinstance(held, Variant) and _may_be(held, MISSING, *[UNWRITTEN] * (not is_old)):
            raise context.undecided(held)
        if held is MISSING and is_old:
            found.remove(key)
        elif held not in (MISSING, UNWRITTEN) and not is_old:
            found.append(key)
    if isinstance(holder, Outside):
        context.before_listing(holder, len(found))
    return found
