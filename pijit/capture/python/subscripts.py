"""Reading, writing and deleting items: each finds the kind of container that it has."""

from __future__ import annotations

from collections import deque

from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..extensions import Extensible
from ..inlining import Result
from ..numpy import indexing
from ..numpy.members import subscript
from ..symbols import (
    NONE,
    Array,
    Opaque,
    Range,
    Slice,
    Symbol,
    is_integer,
    type_of,
)
from . import constants, dicts, lists, live, overloads, texts


@Extensible
def get_item(context: Context, container: Symbol, key: Symbol) -> Result:
    if result := subscript(context, container, key) or overloads.call(
        context, container, "__getitem__", key
    ):
        return result
    if type_of(container) in dicts.DICTS:
        return dicts.get_item(context, container, key)
    key = overloads.as_plain(context, key)
    if isinstance(container, Array):
        return indexing.get_item(context, container, key)
    if (
        type_of(container) is str
        and is_integer(key)
        and not all(constants.is_known(context, x) for x in (container, key))
    ):
        return Opaque(live.made_by(context, "operator.getitem", container, key), "")
    if type_of(container) is str:
        parts = key.parts if isinstance(key, Slice) else (key,)
        return texts.folded(
            context, lambda text, *at: text[slice(*at) if at[1:] else at[0]], container, *parts
        )
    if not lists.is_sequence(container) and not isinstance(container, Range):
        raise refuse("a subscript", container, key)
    return lists.get_item(context, container, key)


@Extensible
def set_item(context: Context, container: Symbol, key: Symbol, value: Symbol) -> Result:
    if result := overloads.call(context, container, "__setitem__", key, value):
        return result
    if type_of(container) in dicts.DICTS:
        dicts.set_item(context, container, key, value)
    elif isinstance(container, Array):
        indexing.set_item(
            context, container, overloads.as_plain(context, key), overloads.as_plain(context, value)
        )
    elif type_of(container) in (list, deque):
        lists.set_item(context, container, overloads.as_plain(context, key), value)
    else:
        raise Unsupported(Reason.STORE, f"an item of {container.describe()}")
    return NONE


def delete_item(context: Context, container: Symbol, key: Symbol) -> Result:
    if result := overloads.call(context, container, "__delitem__", key):
        return result
    if type_of(container) in dicts.DICTS:
        dicts.delete_item(context, container, key)
    elif type_of(container) in (list, deque):
        lists.delete_item(context, container, key)
    else:
        raise Unsupported(Reason.STORE, f"an item of {container.describe()}")
    return NONE
