"""`heapq` and `bisect`, on live lists."""

from __future__ import annotations

import bisect
import heapq
from functools import partial

from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..inlining import Result, polyfill
from ..kinds import Kind, Numbers, Objects, Rows
from ..models import models
from ..symbols import NONE, Array, Holder, Opaque, Symbol, boolean, integer, is_none, type_of
from . import fetches, live, numbers, polyfills


def _columns(context: Context, container: Symbol, *items: Symbol) -> tuple[Kind | None, ...]:
    """Make it live. Gives the kinds of what its items are compared by, in order."""
    holder = _holder(context, container)
    for item in items:
        live.note_item(context, holder, item)
    live.become(context, holder)
    kind = context.kind_in(holder)
    return kind.parts if isinstance(kind, Rows) and kind.parts else (kind,)


def _holder(context: Context, container: Symbol) -> Holder:
    if not (holder := context.holder(container) if type_of(container) is list else None):
        raise refuse("a heap or a search", container)
    return holder


def _require_numbers(context: Context, container: Symbol, *items: Symbol) -> None:
    """So that comparing the items runs none of the user's code."""
    if not all(isinstance(kind, Numbers) for kind in _columns(context, container, *items)):
        raise Unsupported(Reason.MIXED)


def _placed(context: Context, name: str, heap: Symbol, *items: Symbol) -> None:
    """Find an item's position, which fails if that takes the user's code. Then move it there."""
    first, *_ = _columns(context, heap, *items)
    if not (isinstance(first, Numbers) or first == Objects.of(str)):
        raise Unsupported(Reason.MIXED)
    boxed = [Opaque(live.boxed(context, item)) for item in items]
    position = live.number(context, f"runtime.{name}_position", heap, *boxed, like=0)
    live.change(context, f"runtime.{name}_at", heap, position, *boxed)
    _columns(context, heap, *items)  # what they hold in turn is known only now


@models(heapq.heappush)
def _push(context: Context, heap: Symbol, item: Symbol, /) -> Symbol:
    _placed(context, "push", heap, item)
    return NONE


def _take_least(context: Context, heap: Symbol, *items: Symbol) -> Symbol:
    _columns(context, heap, *items)
    least = fetches.item(context, heap, integer(0))
    live.before_dropping(context, _holder(context, heap).site, heap, integer(0))
    _placed(context, "replace" if items else "pop", heap, *items)
    return least


models(heapq.heappop)(lambda context, heap, /: _take_least(context, heap))
models(heapq.heapreplace)(lambda context, heap, item, /: _take_least(context, heap, item))


@models(heapq.heappushpop)
def _push_and_pop(context: Context, heap: Symbol, item: Symbol, /) -> Result:
    _columns(context, heap, item)
    replace = context.inputs.own(heapq.heapreplace)
    return polyfill(context, polyfills.pushed_and_popped, heap, item, replace)


def _arrange(function: live.Callee, context: Context, items: Symbol, /, *item: Symbol) -> Symbol:
    if len(item) != (function is not heapq.heapify):
        raise Unsupported(Reason.ARGUMENTS, "a heap or a search")
    _require_numbers(context, items, *item)
    live.change(context, function, items, *item)
    return NONE


for _arranging in (heapq.heapify, bisect.insort_left, bisect.insort_right):
    models(_arranging)(partial(_arrange, _arranging))


def _bisect(
    is_left: bool,
    context: Context,
    a: Symbol,
    x: Symbol,
    lo: Symbol | None = None,
    hi: Symbol = NONE,
) -> Result:
    low = numbers.index(context, lo or integer(0))
    context.builder.check(context.builder.test("greater_equal", low.value, 0))
    high = hi if is_none(hi) else numbers.index(context, hi)
    if not (isinstance(a, Array) or type_of(a) in (list, tuple)):
        raise refuse("bisect", a)
    return polyfill(context, polyfills.bisected, boolean(is_left), a, x, low, high)


models(bisect.bisect_left)(partial(_bisect, True))
models(bisect.bisect_right)(partial(_bisect, False))
