"""Reading, writing and deleting items: each finds the kind of container that it has."""

from __future__ import annotations

import array
from collections import deque

from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..extensions import Extensible
from ..inlining import Result, polyfill
from ..numpy import indexing
from ..numpy.members import subscript
from ..symbols import (
    NONE,
    Array,
    Range,
    Symbol,
    type_of,
)
from . import dicts, lists, overloads, polyfills, texts, typed_arrays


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
    if type_of(container) is str:
        return texts.get_item(context, container, key)
    if type_of(container) is array.array:
        return typed_arrays.get_item(context, container, key)
    if not lists.is_sequence(container) and not isinstance(container, Range):
        raise refuse("a subscript", container, key)
    return lists.picked(context, container, key) or lists.get_item(context, container, key)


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
    elif type_of(container) is array.array:
        typed_arrays.set_item(context, container, overloads.as_plain(context, key), value)
    elif lists.needs_listing(context, container, key, value):
        return polyfill(context, polyfills.assign_slice, container, key, value)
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
