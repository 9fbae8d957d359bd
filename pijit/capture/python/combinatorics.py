"""Models of `itertools` and `np.ndindex`. Each is a generator that would be rebuilt as one, so it
is used only where the very next instruction hands it to a loop, and nobody can ask for its class.
"""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..breaks import Reason, Unsupported
from ..context import Context
from ..inlining import Result, polyfill
from ..models import models
from ..symbols import MISSING, NONE, Range, Scalar, Symbol, Tuple, integer, is_none, type_of
from . import list_methods, polyfills
from .iterables import shared_iterators
from .iteration import known_items
from .numbers import index

_CONSUMERS = (all, any, dict, enumerate, list, max, min, set, sorted, sum, tuple)
_MOST_FACTORS = 4
_ALONG_AXIS = inspect.unwrap(np.apply_along_axis).__code__  # which names one, only to loop over it


def looped_over(context: Context, function: Callable[..., Any], *arguments: Symbol) -> Result:
    frame = context.frame
    following = frame.flow.instructions[frame.index + 1]
    callees = [symbol for symbol in frame.stack[-2:] if symbol is not MISSING]
    is_sole_argument = following.steps == (("CALL", (1, ())),) and len(callees) == 1
    callee = (
        getattr(context.inputs.resolve(callees[0]), "value", None) if is_sole_argument else None
    )
    is_unseen = following.starts_with("GET_ITER") or any(callee is known for known in _CONSUMERS)
    if not (is_unseen or frame.flow.code is _ALONG_AXIS):
        raise Unsupported(Reason.ITERATION, "an iterator of itertools that is kept")
    return polyfill(context, function, *arguments)


def _pool(context: Context, iterable: Symbol) -> Symbol:
    """What it holds now, in a form that can be gone over many times."""
    if isinstance(iterable, Range):
        return iterable
    if (items := known_items(context, iterable)) is not None:
        return Tuple.of(*items)
    if type_of(iterable) is not list:
        raise Unsupported(Reason.ITERATION, iterable.describe())
    return list_methods.copy(context, iterable)


@models(itertools.product)
def _product(context: Context, /, *iterables: Symbol, repeat: Symbol | None = None) -> Result:
    times = context.known(repeat, "repeat") if repeat else 1
    if not 0 < times * len(iterables) <= _MOST_FACTORS:
        raise Unsupported(Reason.ARGUMENTS, "product")
    pools = [_pool(context, iterable) for iterable in iterables] * times
    return looped_over(context, polyfills.product, Tuple.of(*pools))


@models(np.ndindex)
def _ndindex(context: Context, /, *shape: Symbol) -> Result:
    is_whole = len(shape) == 1 and isinstance(shape[0], Tuple) and shape[0].is_plain
    ranges = []
    for size in (context.items(shape[0]) or ()) if is_whole else shape:
        if not (isinstance(size, Scalar) and type_of(size) is int):
            raise Unsupported(Reason.ARGUMENTS, "ndindex")
        context.builder.check(context.builder.test("greater_equal", size.value, 0))
        ranges.append(Range(range, (integer(0), size, integer(1))))
    if not ranges:
        return looped_over(context, polyfills.chain, Tuple.of(Tuple.of()))
    return _product(context, *ranges)


@models(itertools.combinations)
def _combinations(context: Context, iterable: Symbol, r: Symbol) -> Result:
    if not 0 < (count := context.known(r, "r")) <= _MOST_FACTORS:
        raise Unsupported(Reason.ARGUMENTS, "combinations")
    pool = _pool(context, iterable)
    return looped_over(context, polyfills.combinations, pool, Tuple.of(*[NONE] * count), integer(0))


@models(itertools.pairwise)
def _pairwise(context: Context, iterable: Symbol, /) -> Result:
    return looped_over(context, polyfills.pairwise, *shared_iterators(context, iterable))


@models(itertools.chain)
def _chain(context: Context, /, *iterables: Symbol) -> Result:
    if len(iterables) > _MOST_FACTORS or not iterables:
        raise Unsupported(Reason.ARGUMENTS, "chain")
    return looped_over(context, polyfills.chain, *iterables)


@models(itertools.count)
def _count(context: Context, start: Symbol | None = None, step: Symbol | None = None) -> Result:
    start, step = start or integer(0), step or integer(1)
    if not all(type_of(number) in (int, float) for number in (start, step)):
        raise Unsupported(Reason.ARGUMENTS, "count")
    return looped_over(context, polyfills.count, start, step)


@models(itertools.islice)
def _islice(context: Context, iterable: Symbol, stop: Symbol, /) -> Result:
    if is_none(stop):
        raise Unsupported(Reason.ARGUMENTS, "islice")
    limit = index(context, stop)
    context.builder.check(context.builder.test("greater_equal", limit.value, 0))
    return looped_over(context, polyfills.islice, *shared_iterators(context, iterable), limit)


@models(itertools.repeat)
def _repeat(context: Context, item: Symbol, times: Symbol, /) -> Result:
    return looped_over(context, polyfills.repeat, item, index(context, times))


@models(itertools.accumulate)
def _accumulate(context: Context, iterable: Symbol, /) -> Result:
    return looped_over(context, polyfills.accumulate, *shared_iterators(context, iterable))
