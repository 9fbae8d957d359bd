"""Models of functions of the standard library that numerical loops use."""

from __future__ import annotations

import collections
import copy
import math
import operator
import time
from collections.abc import Callable
from functools import partial
from types import NoneType
from typing import Any

from ..breaks import Reason, Unsupported
from ..context import Context
from ..inlining import Result, polyfill
from ..models import models
from ..numpy import creation
from ..symbols import NONE, Array, Deque, Scalar, Symbol, Tuple, type_of
from . import (
    dicts,
    list_methods,
    live,
    numbers,
    operators,
    polyfills,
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


for _function in (bin, chr, hex):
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
    if type_of(original) is list:
        return list_methods.deep_copy(context, original)
    raise Unsupported(Reason.CALL, "copy.deepcopy")


@models(collections.deque)
def _deque(context: Context, iterable: Symbol | None = None, maxlen: Symbol = NONE) -> Symbol:
    items = known_items(context, iterable) if iterable else []
    source = iterable if items is None else Tuple.of(*items)
    if not source or type_of(source) not in (list, tuple) or type_of(maxlen) not in (int, NoneType):
        raise Unsupported(Reason.ARGUMENTS, "deque")
    return live.new_list(context, collections.deque, source, maxlen, like=[source], cls=Deque)


@models(math.dist)
def _distance(context: Context, one: Symbol, other: Symbol, /) -> Result:
    for point in (one, other):
        live.numbers_in(context, point)
    return polyfill(context, polyfills.distance, one, other)


@models(polyfills.distance_in_space)
def _distance_in_space(context: Context, one: Symbol, other: Symbol, /) -> Symbol:
    points = [live.numbers_in(context, point) for point in (one, other)]
    return live.number(context, math.dist, *points, like=1.0)
