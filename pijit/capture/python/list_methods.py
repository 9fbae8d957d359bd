"""The methods of lists, tuples and deques."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from ..breaks import MAX_UNROLLED, Reason, Unsupported
from ..context import Context, refuse
from ..inlining import Result, polyfill
from ..kinds import Arrays, Objects, is_flat
from ..models import methods
from ..symbols import (
    NONE,
    Scalar,
    Slice,
    Symbol,
    boolean,
    forms_of,
    integer,
    is_integer,
    type_of,
)
from . import fetches, live, overloads, polyfills
from .iteration import known_items
from .lists import delete_item, get_item, holder_of, replace_items


@methods("append", list, deque)
def append(context: Context, container: Symbol, item: Symbol, /) -> Symbol:
    holder = holder_of(context, container)
    live.note_item(context, holder, item)
    live.before_growing(context, holder, [item])
    frame = context.frame
    is_display = frame.instruction.starts_with("LIST_APPEND") and not frame.flow.loops_around(
        frame.index
    )
    if (items := context.parts(container)) is not None and (
        len(items) < MAX_UNROLLED or is_display
    ):
        replace_items(context, container, [*items, item])
    else:
        live.become(context, holder)
        function = "list.append" if type_of(container) is list else deque.append
        live.change(context, function, container, item)
    return NONE


@methods("appendleft", deque)
def _append_left(context: Context, container: Symbol, item: Symbol, /) -> Symbol:
    live.change(context, deque.appendleft, container, item)
    live.note_item(context, holder_of(context, container), item)
    return NONE


@methods("extend", deque)
def _extend_deque(context: Context, container: Symbol, iterable: Symbol, /) -> Result:
    if type_of(iterable) is deque:  # it may be this one
        raise refuse("extend", iterable)
    return polyfill(context, polyfills.extend, container, iterable, boolean(False))


@methods("rotate", deque)
def _rotate(context: Context, container: Symbol, steps: Symbol | None = None, /) -> Symbol:
    if not is_integer(steps := steps or integer(1)):
        raise refuse("rotate", steps)
    live.change(context, deque.rotate, container, steps)
    return NONE


@methods("extend", list)
def extend(context: Context, container: Symbol, iterable: Symbol, /) -> Result:
    holder, iterable = holder_of(context, container), context.inputs.resolve(iterable)
    if (more := known_items(context, iterable)) is None and type_of(iterable) is not list:
        return polyfill(
            context, polyfills.extend, container, iterable, overloads.is_measured(context, iterable)
        )
    for item in more or ():
        live.note_item(context, holder, item)
    live.before_growing(context, holder, more or [])
    items = context.parts(container)
    if items is not None and more is not None and len(items + more) <= MAX_UNROLLED:
        replace_items(context, container, items + more)
    else:
        live.become(context, holder)
        source = iterable if more is None else context.new_list(more)
        live.change(context, "runtime.extend", container, source)
        if more is None:
            live.note_items(context, holder, iterable)
    return NONE


@methods("insert", list)
def _insert(context: Context, container: Symbol, index: Symbol, item: Symbol, /) -> Symbol:
    holder = holder_of(context, container)
    live.note_item(context, holder, item)
    live.before_growing(context, holder, [item])
    if (items := context.parts(container)) is not None:
        items.insert(context.known(index, "an index into a list"), item)
        replace_items(context, container, items)
    elif is_integer(index := context.inputs.resolve(index)):
        live.change(context, "list.insert", container, index, item)
    else:
        raise refuse("insert", index)
    return NONE


@methods("pop", list)
def _pop(context: Context, container: Symbol, index: Symbol | None = None, /) -> Symbol:
    key = context.inputs.resolve(index or integer(-1))
    if not is_integer(key):
        raise refuse("pop", key)
    live.before_growing(context, holder_of(context, container), [])
    item = get_item(context, container, key)
    delete_item(context, container, key)
    return item


def _pop_end(end: int, context: Context, container: Symbol, /) -> Symbol:
    return _pop(context, container, integer(end))


methods("pop", deque)(partial(_pop_end, -1))
methods("popleft", deque)(partial(_pop_end, 0))


def _rearrange(name: str, context: Context, container: Symbol, /) -> Symbol:
    if (items := context.parts(container)) is None:
        live.change(context, f"list.{name}", container)
    else:
        getattr(items, name)()
        replace_items(context, container, items)
    return NONE


methods("clear", list)(partial(_rearrange, "clear"))
methods("reverse", list)(partial(_rearrange, "reverse"))


@methods("copy", list)
def copy(context: Context, container: Symbol, /) -> Symbol:
    return get_item(context, container, Slice(slice, (NONE, NONE, NONE)))


def deep_copy(context: Context, container: Symbol) -> Symbol:
    items = context.items(container)
    if items is not None and all(isinstance(x, Scalar) and not x.numpy for x in items):
        return copy(context, container)
    live.become(context, holder := holder_of(context, container))
    kinds, site, kind = context.inputs.history.kinds, holder.site, context.kind_in(holder)
    for _ in range(live.DEEPEST_ROWS):
        if kind == Objects.of(list):
            fetches.make_all_live(context, list)
            kind = kinds.get(site := (site,))
    if not (kind and is_flat(kind)) or isinstance(kind, Arrays):
        raise Unsupported(Reason.CALL, "copy.deepcopy")
    return live.new_list(context, "runtime.deep_copy", container, like=[container])


@methods("sort", list)
def _sort(
    context: Context, container: Symbol, /, *, key: Symbol = NONE, reverse: Symbol | None = None
) -> Result:
    return polyfill(context, polyfills.sort, container, key, reverse or boolean(False))


def _search(
    function: Callable[..., Any], context: Context, container: Symbol, item: Symbol, /
) -> Result:
    return polyfill(context, function, container, item, is_found_by_value(context, item))


def is_found_by_value(context: Context, item: Symbol) -> Symbol:
    """Whether it equals itself, so that a search need not compare identities."""
    forms = [fetches.unless_nan(context, form) for form in forms_of(item)]
    return boolean(all(isinstance(form, Scalar) or type_of(form) is str for form in forms))


methods("count", list, tuple)(partial(_search, polyfills.occurrences))
methods("index", list, tuple)(partial(_search, polyfills.position))
methods("remove", list)(partial(_search, polyfills.remove))
