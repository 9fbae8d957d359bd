"""Models of functions of the standard library that numerical loops use."""

from __future__ import annotations

import bisect
import collections
import copy
import heapq
import operator
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..inlining import Result
from ..kinds import Numbers, Rows, is_data, kind_of
from ..models import models
from ..numpy import creation
from ..symbols import NONE, Array, Deque, Key, Opaque, Scalar, Symbol, Tuple, integer, type_of
from . import (
    dicts,
    fetches,
    list_methods,
    live,
    numbers,
    operators,
    records,
    scalars,
    subscripts,
    texts,
)
from .iteration import known_items


def _operator(symbol: str, context: Context, left: Symbol, right: Symbol, /) -> Result:
    return operators.binary(context, symbol, left, right)


for _symbol, (_, _function) in scalars.OPERATORS.items():
    models(_function)(partial(_operator, _symbol))
models(operator.matmul)(partial(_operator, "@"))
models(operator.index)(lambda context, number, /: numbers.index(context, number))
models(operator.neg)(lambda context, operand, /: operators.unary(context, "-", operand))
models(operator.getitem)(lambda context, whole, key, /: subscripts.get_item(context, whole, key))


def _folded(function: Callable[..., Any], context: Context, operand: Symbol, /) -> Symbol:
    return texts.folded(context, function, operand)


for _function in (bin, chr, hex, ord):
    models(_function)(partial(_folded, _function))


def _clock(function: Callable[[], float], context: Context, /) -> Symbol:
    """Outside loops a break costs little, and nothing can be moved across one."""
    if not context.open_loops:
        raise Unsupported(Reason.CALL, function.__name__)
    return live.numbers(context, function, like=[1.0], effect="append")[0]


for _function in (time.monotonic, time.perf_counter, time.process_time, time.time):
    models(_function)(partial(_clock, _function))


@models(copy.copy)
def _copy(context: Context, original: Symbol, /) -> Symbol:
    if isinstance(original, Array):
        return _deep_copy(context, original)
    if type_of(original) is list:
        return list_methods.copy(context, original)
    if type_of(original) is dict:
        return dicts.copy(context, original)
    is_fixed = isinstance(original, Scalar) and not original.numpy
    return original if is_fixed or type_of(original) is tuple else records.copy(context, original)


@models(copy.deepcopy)
def _deep_copy(context: Context, original: Symbol, /) -> Symbol:
    if isinstance(original, Array) and not context.inputs.on_device:
        return creation.copied(context, original)
    if isinstance(original, Scalar) and not original.numpy:
        return original
    raise Unsupported(Reason.CALL, "copy.deepcopy")


@models(collections.deque)
def _deque(context: Context, iterable: Symbol | None = None, maxlen: Symbol = NONE) -> Symbol:
    items = known_items(context, iterable) if iterable else []
    if items is None or type_of(maxlen) not in (int, type(None)):
        raise Unsupported(Reason.ARGUMENTS, "deque")
    made = context.make(Deque(), {})
    for item in items:
        live.note_item(context, made, item)
    real = live.made_by(context, collections.deque, Tuple.of(*items), maxlen)
    context.state.fill(made, {Key.OBJECT: Opaque(real)})
    return made


def _ordered_list(context: Context, container: Symbol, *items: Symbol) -> None:
    """Make it live, if comparing its items runs none of the user's code and cannot raise."""
    holder = context.holder(container) if type_of(container) is list else None
    if not holder:
        raise refuse("a heap or a search", container)
    for item in items:
        live.note_item(context, holder, item)
    live.become(context, holder)
    kind = context.kind_in(holder)
    if not all(isinstance(k, Numbers) for k in (kind.parts if isinstance(kind, Rows) else [kind])):
        raise Unsupported(Reason.MIXED)


def _insert(function: live.Callee, context: Context, items: Symbol, item: Symbol, /) -> Symbol:
    _ordered_list(context, items, item)
    live.change(context, function, items, item)
    return NONE


for _function in (heapq.heappush, bisect.insort_left, bisect.insort_right):
    models(_function)(partial(_insert, _function))


@models(heapq.heapreplace)
def _heapreplace(context: Context, heap: Symbol, item: Symbol, /) -> Symbol:
    _ordered_list(context, heap, item)
    least = fetches.item(context, heap, integer(0))
    live.change(context, heapq.heapreplace, heap, item)
    return least


@models(heapq.heappop)
def _heappop(context: Context, heap: Symbol, /) -> Symbol:
    _ordered_list(context, heap)
    least = fetches.item(context, heap, integer(0))
    live.change(context, heapq.heappop, heap)
    return least


def _bisect(
    function: Callable[..., int], context: Context, items: Symbol, item: Symbol, /
) -> Symbol:
    if not is_data(kind_of(item)):
        raise refuse("bisect", item)
    _ordered_list(context, items)
    return live.number(context, function, items, item, like=0)


for _function in (bisect.bisect_left, bisect.bisect_right):
    models(_function)(partial(_bisect, _function))
