"""`collections.Counter`. One is a live dict, in which a missing key has the count of zero."""

from __future__ import annotations

from collections import Counter

from ..context import Context, refuse
from ..inlining import Result, finished, polyfill
from ..lookup import defines
from ..models import methods, models
from ..symbols import (
    NONE,
    Constant,
    Cursor,
    Generator,
    Key,
    Opaque,
    Symbol,
    Tally,
    is_none,
    type_of,
)
from . import live, polyfills


def _counted(context: Context, counter: Symbol, iterable: Symbol) -> Result:
    if defines(type_of(iterable) or dict, "keys") and not isinstance(iterable, Generator | Cursor):
        raise refuse("Counter", iterable)
    return counter if is_none(iterable) else polyfill(context, polyfills.tallied, counter, iterable)


@models(Counter)
def _new(context: Context, iterable: Symbol = NONE, /) -> Result:
    real = live.made_by(context, "dict.__new__", Constant(Counter))
    return _counted(context, context.make(Tally(), {Key.OBJECT: Opaque(real)}), iterable)


@methods("update", Counter)
def _update(context: Context, counter: Symbol, iterable: Symbol, /) -> Result:
    return finished(context, _counted(context, counter, iterable), polyfills.instead, NONE)


@methods("most_common", Counter)
def _most_common(context: Context, counter: Symbol, /, n: Symbol = NONE) -> Result:
    if type_of(n) not in (int, type(None)):
        raise refuse("most_common", n)
    return polyfill(context, polyfills.commonest, counter, n)


@methods("total", Counter)
def _total(context: Context, counter: Symbol, /) -> Result:
    return polyfill(context, polyfills.total_count, counter)
