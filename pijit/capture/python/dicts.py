"""Dicts. One with known keys is in the heap, and any other is live."""

from __future__ import annotations

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from types import FunctionType
from typing import Any

from ...backend.ir.graph import Value
from ...hook import builders
from .. import heap
from ..breaks import MAX_UNROLLED, Reason, Unsupported
from ..context import Context, refuse
from ..inlining import Result, finished, polyfill
from ..kinds import Numbers, keys_of, kind_of, kind_of_value, merged
from ..lookup import defines, find
from ..models import methods, models
from ..symbols import (
    MISSING,
    NONE,
    Constant,
    Dict,
    Holder,
    Key,
    LongTuple,
    Object,
    Opaque,
    Outside,
    Scalar,
    Symbol,
    Text,
    Tuple,
    View,
    boolean,
    forms_of,
    integer,
    is_none,
    type_of,
)
from . import constants, fetches, live, polyfills

DICTS = (dict, defaultdict, Counter)
_UNKNOWN = object()


def _holder(context: Context, mapping: Symbol) -> Holder:
    holder = context.holder(mapping) if type_of(mapping) in DICTS else None
    if not holder:
        raise refuse("a dict's operation", mapping)
    return holder


def is_hashable_data(context: Context, symbol: Symbol) -> bool:
    """Whether it hashes and compares without running any of the user's code."""
    symbol = context.inputs.resolve(symbol)
    if isinstance(symbol, Tuple):
        return symbol.is_plain and all(is_hashable_data(context, part) for part in symbol.parts)
    if isinstance(symbol, LongTuple):
        return isinstance(context.kind_in(symbol), Numbers)
    fetches.unless_nan(context, symbol)
    return isinstance(symbol, Scalar | Text) or type_of(symbol) in (str, type(None))


def _suits_any_key(context: Context, holder: Holder, key: Symbol) -> bool:
    """Whether it maps numbers to numbers, or is asked for many strings and can be live. Any other
    has few keys, so that one which is an input is worth a guard."""
    if isinstance(holder, Outside):
        kinds = map(kind_of_value, holder.example.values())
    else:
        kinds = map(kind_of, context.state.heap[holder].values())
    some = list(itertools.islice(kinds, MAX_UNROLLED))
    is_text = type_of(context.inputs.resolve(key)) is str
    if not is_text and all(isinstance(kind, Numbers) for kind in some[:1]):
        return True
    if not constants.keeps_varying(context, key):
        return False
    return not some or fetches.is_fetchable(functools.reduce(merged, some))


def _key(context: Context, holder: Holder, key: Symbol) -> Any:
    """The key's value, or else _UNKNOWN, and then the dict is live."""
    if not context.is_live(holder) and (
        constants.is_known(context, key)
        or (
            constants.is_known(context, key, or_input=True)
            and not _suits_any_key(context, holder, key)
        )
    ):
        if isinstance(holder, Outside) and _compares_in_python(holder.example):
            raise Unsupported(Reason.OPERANDS, "a dict", "keys with an __eq__ of their own")
        return constants.key_of(context, key)
    if not is_hashable_data(context, key):
        raise refuse("a dict's key", context.inputs.resolve(key))
    live.before_unknown_key(context, holder, key)
    return _UNKNOWN


def _compares_in_python(mapping: dict[Any, Any]) -> bool:
    """Whether looking a key up, as capture does, might run the program's code."""
    classes = set(map(type, dict.keys(mapping)))
    return any(type(find(cls, "__eq__")) is FunctionType for cls in classes)


def length(context: Context, mapping: Symbol) -> Value:
    if context.is_live(holder := _holder(context, mapping)):
        return live.length(context, mapping)
    return integer(len(heap.keys(context, holder))).value


def contains(context: Context, mapping: Symbol, key: Symbol) -> Value:
    if (name := _key(context, holder := _holder(context, mapping), key)) is _UNKNOWN:
        return live.number(context, "operator.contains", mapping, key, like=True).value
    return boolean(heap.read(context, holder, name) is not MISSING).value


def get_item(context: Context, mapping: Symbol, key: Symbol) -> Result:
    name = _key(context, holder := _holder(context, mapping), key)
    if type_of(mapping) is Counter:
        live.note_item(context, holder, integer(0))
        return polyfill(context, polyfills.count_of, mapping, key)
    if type_of(mapping) is defaultdict and not is_none(factory := _factory(context, mapping)):
        if name is _UNKNOWN:
            return polyfill(context, polyfills.looked_up, mapping, key, factory)
        if heap.read(context, holder, name) is MISSING:
            return polyfill(context, polyfills.defaulted, mapping, key, factory)
    return _present_item(context, mapping, key)


@models(dict.__getitem__)
def _present_item(context: Context, mapping: Symbol, key: Symbol, /) -> Symbol:
    """A missing key fails, and is left to CPython."""
    if (name := _key(context, holder := _holder(context, mapping), key)) is _UNKNOWN:
        found = fetches.item(context, mapping, key, "dict.get")
        if any(map(is_none, forms_of(found))):
            context.builder.check(contains(context, mapping, key))
        return found
    return heap.require(context, holder, name)


def _factory(context: Context, mapping: Symbol) -> Symbol:
    if isinstance(mapping, Dict):
        return mapping.factory or NONE
    return context.inputs.attribute(mapping, "default_factory")


def set_item(context: Context, mapping: Symbol, key: Symbol, value: Symbol) -> None:
    live.note_item(context, holder := _holder(context, mapping), value)
    if (name := _key(context, holder, key)) is _UNKNOWN:
        kinds = context.inputs.history.kinds
        kinds.note_symbol(keys_of(holder.site), key)
        if isinstance(key, Constant) and type(key.value) is str:
            kinds.note_symbol(kinds.entry(holder.site, key.value), value)
        return live.change(context, "dict.__setitem__", mapping, key, value)
    if live.is_iterated(context, holder) and heap.read(context, holder, name) is MISSING:
        live.before_resizing(context, holder)
    return heap.write(context, holder, name, value)


def delete_item(context: Context, mapping: Symbol, key: Symbol) -> None:
    if type_of(mapping) is Counter:
        raise refuse("del", mapping)
    if (name := _key(context, holder := _holder(context, mapping), key)) is _UNKNOWN:
        return live.change(context, "operator.delitem", mapping, key)
    live.before_resizing(context, holder)
    return heap.delete(context, holder, name)


def entries(context: Context, mapping: Symbol) -> dict[Any, Symbol]:
    if context.is_live(holder := _holder(context, mapping)):
        raise Unsupported(Reason.ITERATION, "a dict with unknown keys")
    return {key: heap.read(context, holder, key) for key in heap.keys(context, holder)}


def new(
    context: Context, pairs: Iterable[tuple[Symbol, Symbol]], factory: Symbol | None = None
) -> Dict:
    pairs, made = list(pairs), context.make(Dict(factory), {})
    if all(constants.is_known(context, key, or_input=True) for key, _ in pairs):
        context.state.fill(made, {constants.key_of(context, key): value for key, value in pairs})
        return made
    if factory or not all(is_hashable_data(context, key) for key, _ in pairs):
        raise refuse("a dict's key", *(context.inputs.resolve(key) for key, _ in pairs))
    rows = Tuple.of(*(Tuple.of(*pair) for pair in pairs))
    for key, value in pairs:
        context.inputs.history.kinds.note_symbol(keys_of(made.site), key)
        live.note_item(context, made, value)
    context.state.fill(made, {Key.OBJECT: Opaque(live.made_by(context, "dict", rows))})
    return made


def merge(context: Context, mapping: Symbol, more: dict[Any, Symbol]) -> None:
    if context.is_live(holder := _holder(context, mapping)):
        context.kind_in(holder)
        for key in more:
            live.before_dropping(context, holder.site, mapping, context.inputs.own(key))
        return live.change(context, "dict.update", mapping, context.make(Dict(), more))
    for key, value in more.items():
        set_item(context, mapping, context.inputs.own(key), value)
    return None


def _filled(
    context: Context, mapping: Symbol, source: Symbol | None, named: dict[str, Symbol]
) -> Result:
    source = source and context.inputs.resolve(source)
    if source and type_of(source) not in DICTS:
        if (
            named
            or (isinstance(source, Object) and type_of(source) is not list)
            or hasattr(type_of(source), "keys")
        ):
            raise refuse("dict", source)
        return polyfill(context, polyfills.updated, mapping, source)
    merge(context, mapping, (entries(context, source) if source else {}) | named)
    return mapping


@models(dict)
def _dict(context: Context, source: Symbol | None = None, /, **named: Symbol) -> Result:
    if source and type_of(source) in DICTS and not named:
        return copy(context, source)
    return _filled(context, new(context, ()), source, named)


@models(defaultdict)
def _defaultdict(context: Context, factory: Symbol, source: Symbol | None = None, /) -> Result:
    if not defines(type_of(factory) or object, "__call__"):
        raise refuse("defaultdict", factory)
    return _filled(context, new(context, (), factory), source, {})


@methods("update", dict, defaultdict)
def _update(
    context: Context, mapping: Symbol, source: Symbol | None = None, /, **named: Symbol
) -> Result:
    result = _filled(context, mapping, source, named)
    return (
        NONE if isinstance(result, Symbol) else finished(context, result, polyfills.instead, NONE)
    )


@methods("copy", dict)
def copy(context: Context, mapping: Symbol, /) -> Symbol:
    if context.is_live(holder := _holder(context, mapping)):
        real = live.made_by(context, "dict.copy", mapping)
        made = context.make(Dict(), {Key.OBJECT: Opaque(real)})
        context.kind_in(holder)
        live.inherit_kinds(context, made.site, holder.site)
        return made
    return context.make(Dict(), entries(context, mapping))


def union(context: Context, left: Symbol, right: Symbol, is_in_place: bool) -> Symbol:
    if type_of(left) is not dict or type_of(right) is not dict:
        raise refuse("|", left, right)
    merge(context, result := left if is_in_place else copy(context, left), entries(context, right))
    return result


@methods("get", *DICTS)
def _get(context: Context, mapping: Symbol, key: Symbol, default: Symbol = NONE, /) -> Result:
    if (name := _key(context, holder := _holder(context, mapping), key)) is _UNKNOWN:
        if not is_none(default):
            live.note_item(context, holder, default)
        return polyfill(context, polyfills.get, mapping, key, default)
    return default if (found := heap.read(context, holder, name)) is MISSING else found


@methods("setdefault", *DICTS)
def _setdefault(
    context: Context, mapping: Symbol, key: Symbol, default: Symbol = NONE, /
) -> Result:
    return polyfill(context, polyfills.set_default, mapping, key, default)


@methods("pop", *DICTS)
def _pop(context: Context, mapping: Symbol, key: Symbol, /, *default: Symbol) -> Result:
    if default[1:]:
        raise Unsupported(Reason.ARGUMENTS, "pop")
    return polyfill(context, polyfills.popped, mapping, key, *default)


@methods("clear", *DICTS)
def _clear(context: Context, mapping: Symbol, /) -> Symbol:
    if isinstance(holder := _holder(context, mapping), Outside):
        live.become(context, holder)
    if context.is_live(holder):
        live.change(context, "dict.clear", mapping)
    else:
        live.before_resizing(context, holder)
        context.state.fill(holder, {})
    return NONE


def _view(name: str, context: Context, mapping: Symbol, /) -> Symbol:
    return View(builders.view, (mapping, Constant(name)))


for _name in ("keys", "values", "items"):
    methods(_name, *DICTS)(partial(_view, _name))
