"""Running `map`s over the items of an array, and of rows into named tuples.

That is what pandas gives a loop over a Series or `itertuples`.
"""

from __future__ import annotations

import collections
import dis
import functools
import inspect
import operator
import sys
from types import BuiltinMethodType, CodeType, GeneratorType, MethodType
from typing import Any

import numpy as np

from ...backend.ir.graph import Value
from ...guards import checks
from ...guards.sources import Attribute, Image
from ...hook import builders
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..inlining import Result
from ..iterators import Iterator
from ..lookup import find
from ..numpy import indexing
from ..symbols import (
    Array,
    Compound,
    Constant,
    Method,
    Object,
    Range,
    Scalar,
    Symbol,
    Tuple,
    Unread,
    integer,
)
from . import attributes, iteration, scalars, subscripts

_Pair = collections.namedtuple("_Pair", "first second")
_values = operator.attrgetter("_values")
RANGE_ITERATOR = type(iter(range(0)))


def _make_row(make: Any, names: object, *items: Any) -> Any:
    return make(items)


class Row(Compound):
    """A named tuple whose class may be another in each call. Its parts are the class's `_make`,
    the names of the fields, and the items."""


@subscripts.get_item.extend
def _item_of_row(context: Context, row: Symbol, key: Symbol) -> Result | None:
    if not isinstance(row, Row):
        return None
    return subscripts.get_item(context, Tuple.of(*row.parts[2:]), key)


@iteration.iterate.extend
def _over_row(context: Context, row: Symbol, backwards: bool = False) -> Iterator | None:
    if not isinstance(row, Row):
        return None
    return iteration.iterate(context, Tuple.of(*row.parts[2:]), backwards)


@attributes.find.extend
def _field_of_row(context: Context, row: Symbol, name: str, is_optional: bool) -> Symbol | None:
    if not (isinstance(row, Row) and isinstance(names := row.parts[1], Constant)):
        return None
    return row.parts[2 + names.value.index(name)] if name in names.value else None


class _Map(Iterator):
    """Its parts are the function, an iterator, and what is known of the function."""

    def remaining(self, context: Context) -> Value:
        return self.inner[0].remaining(context)

    def stepped(self, context: Context, count: Value, has_item: bool) -> tuple[Symbol, ...]:
        return self.parts[0], self.inner[0].advanced(context, count, has_item), self.parts[2]


class _Elements(_Map):
    """The function is an array's `item`."""

    def item(self, context: Context) -> Symbol:
        array, index = self.parts[2], self.inner[0].item(context)
        if not isinstance(array, Array):
            raise refuse("a loop", array)
        element = indexing.get_item(context, array, index)
        assert isinstance(element, Scalar)
        return scalars.as_python(context, element)


class _Rows(_Map):
    """The function is a named tuple's `_make`."""

    def item(self, context: Context) -> Symbol:
        names, row = self.parts[2], self.inner[0].item(context)
        assert isinstance(names, Constant)
        if not (isinstance(row, Tuple) and len(row.parts) == len(names.value)):
            raise refuse("a named tuple", row)
        return Row(_make_row, (self.parts[0], names, *row.parts))


def _fields_of(make: Any) -> tuple[str, ...] | None:
    """If it is the `_make` of a class that is just as `namedtuple` has left it."""
    if type(make) is not MethodType or type(cls := make.__self__) is not type:
        return None
    if getattr(make.__func__, "__code__", None) is not _Pair._make.__code__:
        return None
    names, entries = vars(cls).get("_fields", ()), vars(cls)
    getters = [entries.get(name) for name in names]
    is_untouched = (
        cls.__bases__ == (tuple,)
        and entries.keys() - {*names} == vars(_Pair).keys() - {*_Pair._fields}
        and all(type(getter) is type(_Pair.first) for getter in getters)
        and [getter.__reduce__()[1][0] for getter in getters] == list(range(len(names)))
    )
    return names if is_untouched else None


def mapped(context: Context, function: Symbol, iterator: Iterator) -> Iterator:
    """The function has not been looked at, since that would guard the class of the rows."""
    assert isinstance(function, Unread) and function.source
    inputs, source, example = context.inputs, function.source, function.example
    if type(example) is BuiltinMethodType and example.__name__ == "item" and iterator.counts:
        inputs.guard(checks.has_type(source, BuiltinMethodType))
        inputs.guard(checks.equals(Attribute(source, "__name__"), "item"))
        array = inputs.read(Attribute(source, "__self__"), example.__self__)
        if isinstance(array, Array) and len(array.shape) == 1:
            return _Elements(builders.map_iterator, (inputs.never_read(function), iterator, array))
    elif names := _fields_of(example):
        inputs.guard(checks.equals(Image(source, _fields_of), names))
        return _Rows(
            builders.map_iterator, (inputs.never_read(function), iterator, Constant(names))
        )
    raise Unsupported(Reason.ITERATION, inputs.resolve(function).describe())


def is_series(symbol: Symbol) -> bool:
    series = getattr(sys.modules.get("pandas"), "Series", None)
    return isinstance(symbol, Object | Unread) and type(symbol.example) is series


def over_series(context: Context, symbol: Symbol) -> Iterator | None:
    """The `map` that a Series would give. A break to get it would cost more than a short loop."""
    if not is_series(symbol):
        return None
    series = context.inputs.resolve(symbol)
    assert isinstance(series, Object) and series.source
    if getattr(type(series.example).__iter__, "__qualname__", "") != "IndexOpsMixin.__iter__":
        return None
    if type(values := getattr(series.example, "_values", None)) is not np.ndarray:
        return None
    array = context.inputs.read(Image(series.source, _values), values)
    if not (isinstance(array, Array) and len(array.shape) == 1):
        return None
    indices = Range(range, (integer(0), integer(array.shape[0]), integer(1)))
    item = Method(getattr, (array, Constant("item")))
    return _Elements(builders.map_iterator, (item, iteration.iterate(context, indices), array))


# A generator that only hands on a range


def _rest_of(iterator: Any) -> range:
    _, (span,), position = iterator.__reduce__()  # from 3.12 on, the position is None
    rest: range = span[position:]
    return rest


class _Delegate:
    def __init__(self, span: range) -> None:
        self.span = span

    def items(self) -> Any:
        yield from self.span


def _build_generator(iterator: Any) -> Any:
    return _Delegate(_rest_of(iterator)).items()


class _Delegated(Iterator):
    """Its part is a range's iterator. It is rebuilt as a generator, for the guards."""

    def remaining(self, context: Context) -> Value:
        return self.inner[0].remaining(context)

    def stepped(self, context: Context, count: Value, has_item: bool) -> tuple[Symbol, ...]:
        return (self.inner[0].advanced(context, count, has_item),)

    def item(self, context: Context) -> Symbol:
        return self.inner[0].item(context)


@functools.lru_cache(maxsize=64)
def _only_delegates(code: CodeType) -> bool:
    ours, theirs = (
        [each.opname for each in dis.get_instructions(c)] for c in (_Delegate.items.__code__, code)
    )
    return ours == theirs and code.co_argcount == 1 == len(code.co_varnames)


def _range_left(generator: Any) -> range | None:
    """What it has yet to give, if it is like `_Delegate.items` and nothing else can advance it."""
    code = generator.gi_code
    if generator.gi_running or not generator.gi_frame or not _only_delegates(code):
        return None
    if not generator.gi_suspended:
        (owner,) = generator.gi_frame.f_locals.values()
        is_plain = find(type(owner), "__getattribute__") is find(object, "__getattribute__")
        found = inspect.getattr_static(owner, code.co_names[0], None)
        return found if is_plain and type(found) is range else None
    is_private = sys.getrefcount(generator.gi_yieldfrom) <= 2
    is_of_range = type(generator.gi_yieldfrom) is RANGE_ITERATOR
    return _rest_of(generator.gi_yieldfrom) if is_private and is_of_range else None


def delegated(context: Context, generator: Object) -> Iterator:
    assert generator.source and type(generator.example) is GeneratorType
    if not _only_delegates(generator.example.gi_code):  # no guard, which each call-out would repeat
        raise Unsupported(Reason.ITERATION, generator.describe())
    source = Image(generator.source, _range_left)
    if not isinstance(span := context.inputs.read(source, _range_left(generator.example)), Range):
        raise Unsupported(Reason.ITERATION, generator.describe())
    start, stop, step = span.parts
    step = integer(context.known(step, "a range's step"))
    counter = iteration.iterate(context, Range(range, (start, stop, step)))
    return _Delegated(_build_generator, (counter,))
