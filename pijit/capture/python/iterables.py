"""Models of the built-in functions that make iterators, and of those that use them up."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...backend.ir.builder import Builder
from ...backend.ir.graph import Value
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..extensions import Extensible
from ..generality import FLOATS, INTEGERS
from ..inlining import Result, finished, polyfill
from ..iterators import Iterator, storable
from ..kinds import MIXED, Kind, Numbers, Rows, is_flat, kind_of, merged
from ..models import models
from ..symbols import (
    NONE,
    Constant,
    Cursor,
    Generator,
    LongTuple,
    Range,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    boolean,
    integer,
    literal,
    type_of,
)
from . import (
    constants,
    iteration,
    list_methods,
    live,
    numbers,
    overloads,
    polyfills,
    texts,
    truths,
)
from .arithmetic import numeric
from .iteration import is_lazy, known_items


@models(len)
def _len(context: Context, sequence: Symbol, /) -> Result:
    return overloads.length(context, sequence) or integer(truths.length(context, sequence))


@models(range)
def _range(
    context: Context, first: Symbol, stop: Symbol | None = None, step: Symbol | None = None, /
) -> Symbol:
    bounds = (first, stop) if stop else (integer(0), first)
    parts = tuple(numbers.index(context, part) for part in (*bounds, step or integer(1)))
    context.builder.check(context.builder.test("not_equal", parts[2].value, 0))
    return Range(range, parts)


@models(slice)
def _slice(
    context: Context, first: Symbol, stop: Symbol | None = None, step: Symbol = NONE, /
) -> Symbol:
    return Slice(slice, (first, stop, step) if stop else (NONE, first, NONE))


# Iterators


@models(iter)
@Extensible
def iterator_of(context: Context, iterable: Symbol, /) -> Result:
    if isinstance(iterable, Generator | Cursor):
        return iterable
    if result := overloads.call(context, iterable, "__iter__"):
        is_done = isinstance(result, Generator)
        return result if is_done else finished(context, result, polyfills.as_iterator)
    return iteration.iterate(context, iterable)


def shared_iterators(context: Context, *iterables: Symbol) -> list[Symbol]:
    """Iterators that a polyfill can hold."""
    iterators = [iterator_of(context, iterable) for iterable in iterables]
    if not all(isinstance(iterator, Symbol) for iterator in iterators):
        raise refuse("a loop", *iterables)
    return [storable(context, iterator) for iterator in iterators if isinstance(iterator, Symbol)]


@models(next)
def _next(context: Context, iterator: Symbol, default: Symbol | None = None, /) -> Result:
    if not isinstance(iterator, Generator | Cursor | Iterator):
        raise refuse("next", iterator)
    return polyfill(context, polyfills.first, iterator, *[default] if default else [])


@models(enumerate)
def _enumerate(context: Context, iterable: Symbol, start: Symbol | None = None) -> Result:
    first = numbers.index(context, start or integer(0))
    if is_lazy(iterable):
        frame = context.frame
        if frame.flow.instructions[frame.index + 1].first_step.startswith("STORE"):
            raise Unsupported(Reason.ITERATION, "an enumerate of a generator that is kept")
        return polyfill(context, polyfills.enumerated, *shared_iterators(context, iterable), first)
    return iteration.enumerated(context, iteration.iterate(context, iterable), first.value)


@models(zip)
def _zip(context: Context, /, *iterables: Symbol, strict: Symbol | None = None) -> Result:
    is_strict = bool(strict and context.known(strict, "strict", "b"))
    if not iterables or (is_strict and any(map(is_lazy, iterables))):
        raise Unsupported(Reason.ARGUMENTS, "zip")
    if any(map(is_lazy, iterables)):
        return polyfill(context, polyfills.zipped, Tuple.of(*shared_iterators(context, *iterables)))
    return iteration.zipped(context, [iteration.iterate(context, x) for x in iterables], is_strict)


@models(reversed)
def _reversed(context: Context, sequence: Symbol, /) -> Result:
    if isinstance(sequence, Iterator):
        raise refuse("reversed", sequence)
    return overloads.call(context, sequence, "__reversed__") or iteration.iterate(
        context, sequence, backwards=True
    )


@models(map)
def _map(context: Context, function: Symbol, first: Symbol, /, *others: Symbol) -> Result:
    iterators = shared_iterators(context, first, *others)
    if others:
        return polyfill(context, polyfills.mapped_together, function, Tuple.of(*iterators))
    return polyfill(context, polyfills.mapped, function, *iterators)


@models(filter)
def _filter(context: Context, test: Symbol, iterable: Symbol, /) -> Result:
    return polyfill(context, polyfills.filtered, test, *shared_iterators(context, iterable))


# Consumers


def _items(context: Context, iterable: Symbol) -> list[Symbol] | None:
    items = known_items(context, iterable)
    resolved = None if items is None else [context.inputs.resolve(item) for item in items]
    context.consumed += resolved or ()
    return resolved


def _numbers(context: Context, iterable: Symbol) -> list[Symbol] | None:
    items = _items(context, iterable)
    return items if items is not None and all(isinstance(x, Scalar) for x in items) else None


@models(tuple)
def _tuple(context: Context, iterable: Symbol | None = None, /) -> Result:
    if iterable and type_of(iterable) is tuple:
        return iterable
    if (items := known_items(context, iterable) if iterable else []) is not None:
        return Tuple.of(*items)
    assert iterable
    if not is_lazy(iterable):
        context.consider_unrolling(Unsupported(Reason.NOT_CONSTANT, "the length of a tuple"))
    if type_of(iterable) is list:
        return live.new_list(context, "tuple", iterable, like=[iterable], cls=LongTuple)
    return polyfill(
        context,
        polyfills.converted,
        Constant(tuple),
        iterable,
        overloads.is_measured(context, iterable, tuple),
    )


@models(list)
def _list(context: Context, iterable: Symbol | None = None, /) -> Result:
    if iterable and type_of(iterable) is list:
        return list_methods.copy(context, iterable)
    if (items := known_items(context, iterable) if iterable else []) is not None:
        return context.new_list(items)
    assert iterable
    return polyfill(context, polyfills.listed, iterable, overloads.is_measured(context, iterable))


@models(sorted)
def _sorted(
    context: Context, iterable: Symbol, /, *, key: Symbol = NONE, reverse: Symbol | None = None
) -> Result:
    backwards = boolean(bool(reverse and context.known(reverse, "reverse", "b")))
    return polyfill(context, polyfills.ordered, iterable, key, backwards)


@models(polyfills.ranked)
def _ranked(context: Context, items: Symbol, keys: Symbol, backwards: Symbol, /) -> Symbol:
    parts, scores = context.parts(items), _items(context, keys)
    if not all(is_flat(kind_of(score)) for score in scores or ()):
        raise refuse("sorted", keys)
    if parts is not None and scores is not None and constants.is_known(context, Tuple.of(*scores)):
        positions = literal(tuple(range(len(parts))))
        order = texts.folded(context, _ranked_copy, positions, Tuple.of(*scores), backwards)
        return context.new_list([parts[context.known(i, "")] for i in context.items(order) or ()])
    holder = context.holder(keys) if scores is None else None
    kinds = [context.kind_in(holder) or MIXED] if holder else list(map(kind_of, scores or ()))
    if not (kinds and _is_ranked_natively(functools.reduce(merged, kinds))):
        return live.new_list(context, _ranked_if_plain, items, keys, backwards, like=[items])
    if parts is not None and scores is not None:
        keys = Tuple.of(*map(_cheaply_boxed, scores))
    given = items if parts is None else Tuple.of(*parts)
    return live.new_list(context, "runtime.ranked", given, keys, backwards, like=[items])


def _is_ranked_natively(kind: Kind) -> bool:
    """Whether it is a float or an integer, or a tuple of such columns."""
    return all(
        isinstance(column, Numbers) and (column.classes <= FLOATS or column.classes <= INTEGERS)
        for column in (kind.parts if isinstance(kind, Rows) and kind.parts else [kind])
    )


def _cheaply_boxed(key: Symbol) -> Symbol:
    """Python's numbers are ordered as NumPy's of 64 bits are."""
    if isinstance(key, Tuple):
        return Tuple.of(*map(_cheaply_boxed, key.parts))
    return Scalar(key.value) if isinstance(key, Scalar) else key


def _ranked_if_plain(items: Any, keys: Any, backwards: bool) -> list[Any]:
    """It fails, and so is left to CPython, if comparing the keys could run the user's code."""
    classes = set(map(type, keys))
    if classes == {tuple}:
        classes = set(map(type, itertools.chain.from_iterable(keys)))
    if not all(cls in (bool, int, float, str) or issubclass(cls, np.number) for cls in classes):
        raise TypeError
    return _ranked_copy(items, keys, backwards)


def _ranked_copy(items: Any, keys: Any, backwards: bool) -> list[Any]:
    return polyfills.ranked(list(items), keys, backwards)


@models(sum)
def _sum(context: Context, iterable: Symbol, /, start: Symbol | None = None) -> Result:
    total = start or integer(0)
    if type_of(total) in (str, bytes, bool):  # which CPython rejects, or adds to in another way
        raise refuse("sum", total)
    return polyfill(context, polyfills.summed, iterable, total)


def _quantified(
    combine: Callable[..., Value],
    function: Callable[..., bool],
    context: Context,
    iterable: Symbol,
    /,
) -> Result:
    if (items := _numbers(context, iterable)) is None:
        return polyfill(context, function, iterable)
    return boolean(combine(context.builder, *(truths.truth(context, item) for item in items)))


models(any)(functools.partial(_quantified, Builder.any, polyfills.any_true))
models(all)(functools.partial(_quantified, Builder.all, polyfills.all_true))


def _extreme(
    function: Callable[..., Any],
    context: Context,
    first: Symbol,
    /,
    *others: Symbol,
    key: Symbol = NONE,
    default: Symbol | None = None,
) -> Result:
    iterable, is_plain = Tuple.of(first, *others) if others else first, type_of(key) is type(None)
    if others and default:
        raise Unsupported(Reason.ARGUMENTS, function.__name__)
    if is_plain and (items := _numbers(context, iterable)):
        return numbers.extreme("<" if function is min else ">", context, items)
    return polyfill(
        context,
        polyfills.extreme,
        boolean(function is min),
        iterable,
        key,
        *[default] if default else [],
    )


models(min)(functools.partial(_extreme, min))
models(max)(functools.partial(_extreme, max))


@models(functools.reduce)
def _reduce(
    context: Context, function: Symbol, iterable: Symbol, initial: Symbol | None = None, /
) -> Result:
    return polyfill(context, polyfills.reduced, function, iterable, *[initial] if initial else [])


def _of_list(function: Callable[..., Any], context: Context, iterable: Symbol, /) -> Result:
    """A host operation takes it from there."""
    if not is_lazy(iterable):
        raise refuse(function.__name__, iterable)
    return polyfill(
        context, polyfills.converted, context.inputs.own(function), iterable, boolean(False)
    )


models(math.fsum)(functools.partial(_of_list, math.fsum))


@models(math.prod)
def _prod(context: Context, iterable: Symbol, /) -> Result:
    """Of a shape, mostly."""
    items = _numbers(context, iterable) if type_of(iterable) in (list, tuple) else None
    if items is None or not all(type_of(item) is int for item in items):
        return _of_list(math.prod, context, iterable)
    product: Symbol = integer(1)
    for item in items:
        product = numeric(context, "*", product, item)
    return product
