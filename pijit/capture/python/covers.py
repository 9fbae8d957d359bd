"""Covers: memory maps, record arrays and arrays of times, whose numbers lie in plain arrays.

A cover stays the object that it is, and so does a part of one, which an exit has NumPy make. Only
the operations here look through it, at a plain view that the guards load. They are those that give
the same for the view.
"""

from __future__ import annotations

import functools
import operator
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from ...backend.ir.graph import Value
from ...backend.ir.types import DType, is_native
from ...guards import checks
from ...guards.sources import Attribute, Image, Namespace, Source
from .. import calls
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..extensions import Extensible
from ..inlining import Result
from ..iterators import Iterator
from ..models import method_name
from ..numpy import functions, indexing, members
from ..numpy.names import numpy_name
from ..symbols import (
    MISSING,
    NONE,
    Array,
    Compound,
    Constant,
    Method,
    Object,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    Unread,
    Variant,
    integer,
    is_integer,
    is_none,
)
from . import (
    assignments,
    attributes,
    iterables,
    iteration,
    mapped,
    operators,
    scalars,
    subscripts,
    times,
)

_REDUCTIONS = ("all", "any", "max", "mean", "min", "prod", "std", "sum", "var")
_SEARCHES = ("argmax", "argmin", "dot")  # which give a memory map, unless they give a number
_FUNCTIONS = {f"np.{name}" for name in (*_REDUCTIONS, *_SEARCHES, "amax", "amin", "where")}
_field_getter = functools.cache(operator.itemgetter)  # sources are equal if their functions are


class Part(Compound):
    """A slice, a record or a field. Its parts are a cover, and a subscript or a field's name."""

    def describe(self) -> str:
        return "part of a memory map, of records or of times"


class _Route(NamedTuple):
    """To a cover from an object outside."""

    root: Any
    source: Source
    field: str | None = None
    keys: tuple[Symbol, ...] = ()

    @property
    def has_fields(self) -> bool:
        return self.field is None and self.root.dtype.names is not None

    @property
    def time(self) -> DType | None:
        """The dtype of its elements, if they are times."""
        dtype: DType = self.root.dtype if self.field is None else self.root.dtype[self.field].base
        return dtype if times.is_counted(dtype) else None


def is_cover(context: Context, symbol: Symbol) -> bool:
    if not isinstance(symbol, Object | Unread) or context.inputs.on_device:
        return isinstance(symbol, Part)
    cls = type(symbol.example)
    if cls is np.ndarray and times.is_counted(symbol.example.dtype):
        return True
    may_have_fields = cls is np.ndarray or cls is np.recarray
    return cls is np.memmap or (may_have_fields and bool(symbol.example.dtype.names))


def _decided(context: Context, symbol: Symbol) -> Symbol:
    if isinstance(symbol := context.inputs.resolve(symbol), Variant):
        raise context.undecided(symbol)
    return symbol


def _is_name(key: Symbol) -> TypeGuard[Constant]:
    return isinstance(key, Constant) and type(key.value) is str


def _is_basic(context: Context, key: Symbol, allows_new_axes: bool) -> bool:
    """Whether it selects a view or an element. Otherwise it may select a copy."""

    def is_basic(item: Symbol) -> bool:
        if isinstance(item, Slice):
            ends = [_decided(context, end) for end in item.parts]
            return all(is_none(end) or is_integer(end) for end in ends)
        is_ellipsis = isinstance(item, Constant) and item.value is ...
        return is_integer(item) or (allows_new_axes and (is_none(item) or is_ellipsis))

    items = key.parts if isinstance(key, Tuple) and key.is_plain else [key]
    return bool(items) and all(is_basic(_decided(context, item)) for item in items)


def _route(context: Context, cover: Symbol) -> _Route:
    cover = _decided(context, cover)
    if isinstance(cover, Part):
        return _extended(context, _route(context, cover.parts[0]), cover.parts[1])
    if not (isinstance(cover, Object) and cover.source and is_cover(context, cover)):
        raise refuse("a subscript", cover)
    return _Route(cover.example, cover.source)


def _extended(context: Context, route: _Route, key: Symbol) -> _Route:
    key = context.inputs.fixed(_decided(context, key))
    if route.has_fields and _is_name(key) and key.value in route.root.dtype.names:
        return route._replace(field=key.value)
    if not _is_basic(context, key, allows_new_axes=not route.has_fields):
        raise refuse("a subscript of a memory map or of records", key)
    return route._replace(keys=(*route.keys, key))


def _whole(context: Context, route: _Route) -> Array:
    """The view of the root's numbers. Of records, any plain field stands for their shape."""
    inputs, dtype, field = context.inputs, route.root.dtype, route.field
    if route.has_fields:
        field = next((name for name in dtype.names if is_native(dtype[name])), None)
        inputs.guard(checks.equals(Attribute(route.source, "ndim"), route.root.ndim))
    source: Source = Image(route.source, np.asarray)
    example = np.asarray(route.root)
    if field is not None:
        source, example = Image(source, _field_getter(field)), example[field]
    if route.time is not None:
        source, example = times.counts_of(inputs, source, example)
    if not (isinstance(view := inputs.read(source, example), Array) and route.root.ndim):
        raise refuse("a memory map or records", Object(example))
    if type(route.root) is np.memmap:
        inputs.maps.setdefault(route.source, route.root)
        _keep_files_apart(context)
    return view


def _selected(context: Context, route: _Route, whole: Array | None = None) -> Symbol:
    found: Symbol = whole or _whole(context, route)
    for key in route.keys:
        if not isinstance(found, Array):
            raise refuse("a subscript of a record", key)
        found = indexing.get_item(context, found, key)
    return found


def _array(context: Context, cover: Symbol) -> Array:
    """The view of a cover that has an axis."""
    found = _selected(context, _route(context, cover))
    if not (isinstance(found, Array) and found.shape):
        raise refuse("a record", cover)
    return found


def _numbers(context: Context, cover: Symbol) -> Array:
    if (route := _route(context, cover)).has_fields or route.time is not None:
        raise refuse("arithmetic", cover)
    return _array(context, cover)


def _operand(context: Context, symbol: Symbol) -> Symbol:
    """NumPy reuses no temporary beside a memory map, nor any that a ufunc has made of one. That
    would show in a result's order, unless all are in C order."""
    symbol = _decided(context, symbol)
    found = _numbers(context, symbol) if is_cover(context, symbol) else symbol
    if isinstance(found, Array) and not found.value.array.layout.is_c_ordered:
        raise refuse("arithmetic in another order than C's", symbol)
    return found


def _computed(result: object, *operands: Symbol) -> Symbol:
    """That reuse would also show in the last bits of a complex product."""
    if isinstance(result, Scalar) or (isinstance(result, Array) and result.dtype.kind != "c"):
        return result
    raise refuse("this arithmetic", *operands)


# Files


def _file_of(array: Any) -> str | None:
    """One object for all the maps of a file."""
    try:
        status = os.stat(array.filename)
    except (OSError, TypeError):
        return None
    return sys.intern(f"{status.st_dev} {status.st_ino}")


def _keep_files_apart(context: Context) -> None:
    """Two maps of one file overlap, and their addresses do not show it."""
    inputs = context.inputs
    for written in inputs.written_maps if len(inputs.maps) > 1 else ():
        files = {Image(source, _file_of): _file_of(each) for source, each in inputs.maps.items()}
        ours = Image(written, _file_of)
        if not all(files.values()) or list(files.values()).count(files[ours]) > 1:
            raise Unsupported(Reason.STORE, "one of two maps of what may be one file")
        inputs.guard(checks.is_distinct(ours, [file for file in files if file != ours]))
        for file in files:
            inputs.guard(checks.is_other(file, None, "without a file"))


def _before_writing(context: Context, route: _Route) -> None:
    if route.source in context.inputs.maps:
        context.inputs.written_maps.add(route.source)
        _keep_files_apart(context)


# Subscripts and attributes


@subscripts.get_item.extend
def get_item(context: Context, cover: Symbol, key: Symbol) -> Symbol | None:
    if not is_cover(context, cover):
        return None
    if isinstance(key, Array) and len(key.shape) == 1 == len(_numbers(context, cover).shape):
        return _computed(indexing.get_item(context, _numbers(context, cover), key), cover)
    return _part(context, operator.getitem, cover, context.inputs.fixed(key))


def _part(context: Context, build: Callable[..., Any], cover: Symbol, key: Symbol) -> Symbol:
    route = _extended(context, _route(context, cover), key)
    whole = _whole(context, route)
    found = _selected(context, route, whole)
    if isinstance(found, Scalar) and not route.has_fields:
        return times.Time.of(found.value, route.time) if route.time is not None else found
    is_plain = type(route.root) is np.ndarray and route.field and not route.keys
    if is_plain and route.time is None and context.inputs.examples[whole.value].flags.aligned:
        context.inputs.guard(checks.is_aligned(context.inputs.tested[whole.value]))
        return indexing.get_item(context, whole, Constant(...))
    return Part(build, (cover, key))


@subscripts.set_item.extend
def set_item(context: Context, container: Symbol, key: Symbol, value: Symbol) -> Symbol | None:
    if not is_cover(context, container):
        if not (isinstance(container, Array) and is_cover(context, value)):
            return None
        indexing.set_item(context, container, key, _numbers(context, value))
        return NONE
    route = _route(context, container)
    if route.has_fields:
        route, key = _extended(context, route, key), Constant(...)
        if route.keys and isinstance(_selected(context, route), Scalar):
            route, key = route._replace(keys=route.keys[:-1]), route.keys[-1]
    array = _selected(context, route)
    if route.time is not None:
        count = times.in_units_of(context, times.as_time(context, value), route.time)
        value = Scalar(count, numpy=True)
    elif is_cover(context, value):
        value = _numbers(context, value)
    if route.has_fields or not (isinstance(array, Array) and isinstance(value, Array | Scalar)):
        raise refuse("a store", container, value)
    _before_writing(context, route)
    indexing.set_item(context, array, key, value)
    return NONE


def _is_field(context: Context, cover: Symbol, name: str) -> bool:
    """Whether an attribute stands for one."""
    route = _route(context, cover)
    is_own = hasattr(np.recarray, name) or hasattr(np.record, name)
    return type(route.root) is np.recarray and route.has_fields and not is_own


def _require_unhidden(context: Context, cover: Symbol, name: str) -> None:
    """By an attribute of the object's own."""
    if isinstance(cover, Object) and cover.source and type(cover.example) is not np.ndarray:
        if name in checks.namespace_of(cover.example):
            raise refuse(f"the attribute {name}", cover)
        context.inputs.guard(checks.lacks(Namespace(cover.source), name))


@attributes.find.extend
def attribute(context: Context, cover: Symbol, name: str, is_optional: bool) -> Symbol | None:
    if not is_cover(context, cover):
        return None
    _require_unhidden(context, cover, name)
    if _is_field(context, cover, name):
        return _part(context, getattr, cover, Constant(name))
    if name in ("shape", "ndim", "size"):
        return members.attribute(context, _array(context, cover), name)
    if name not in ("dtype", *_REDUCTIONS, *_SEARCHES):
        raise Unsupported(Reason.ATTRIBUTE, f"{name} of {cover.describe()}")
    dtype = _numbers(context, cover).dtype
    return Constant(dtype) if name == "dtype" else Method(getattr, (cover, Constant(name)))


@assignments.store.extend
def store(context: Context, cover: Symbol, name: str, value: Symbol) -> Symbol | None:
    """To a field of one record."""
    if value is MISSING or not (isinstance(cover, Part) and _is_field(context, cover, name)):
        return None
    if not isinstance(_selected(context, _route(context, cover)), Scalar):
        return None
    return set_item(context, cover, Constant(name), context.inputs.resolve(value))


# Operators and calls


@operators.binary.extend
def binary(context: Context, symbol: str, left: Symbol, right: Symbol) -> Symbol | None:
    if not (is_cover(context, left) or is_cover(context, right)):
        return None
    operands = [_operand(context, operand) for operand in (left, right)]
    if not all(isinstance(operand, Array | Scalar) for operand in operands):
        raise refuse(symbol, left, right)
    _, is_in_place = scalars.split_in_place(symbol)
    if is_in_place and is_cover(context, left):
        _before_writing(context, _route(context, left))
    result = operators.binary(context, symbol, *operands)
    return left if is_in_place and result is operands[0] else _computed(result, left, right)


@operators.unary.extend
def unary(context: Context, symbol: str, operand: Symbol) -> Symbol | None:
    if not is_cover(context, operand):
        return None
    return _computed(operators.unary(context, symbol, _operand(context, operand)), operand)


def _most_operands(callee: Symbol) -> tuple[str, int]:
    """Its name, and how many positional arguments may come before an `out`. 0 if it is not known
    to give the same for a view."""
    if isinstance(callee, Method):
        name = f"np.{method_name(callee)}"
        return name, int(name in _FUNCTIONS)
    function = callee.value if isinstance(callee, Constant) else None
    if type(function) is np.ufunc:
        return function.__name__, function.nin
    name = numpy_name(function) or ""
    return name, 3 if name == "np.where" else 2 * (name in _FUNCTIONS)


@calls.call.extend
def call(
    context: Context, callee: Symbol, positional: Sequence[Symbol], keywords: dict[str, Symbol]
) -> Symbol | None:
    receivers = callee.parts[:1] if isinstance(callee, Method) else ()
    if not any(is_cover(context, operand) for operand in (*receivers, *positional)):
        return None
    callee = context.inputs.resolve(callee)
    if isinstance(callee, Constant) and len(positional) == 1 and not keywords:
        if callee.value is len:
            return integer(_array(context, positional[0]).shape[0])
        if callee.value is abs:
            return unary(context, "abs", positional[0])
    name, most = _most_operands(callee)
    if not most or len(positional) > most or not keywords.keys() <= {"axis", "ddof", "keepdims"}:
        return None
    operands = [_operand(context, operand) for operand in (*receivers, *positional)]
    if receivers and not isinstance(operands[0], Array):
        return None
    if not all(isinstance(x, Array | Scalar | Tuple) or is_none(x) for x in operands):
        raise refuse(name, *operands)
    assert isinstance(callee, Constant | Method)
    callee = (
        Method(getattr, (operands[0], callee.parts[1])) if isinstance(callee, Method) else callee
    )
    named = {key: _decided(context, operand) for key, operand in keywords.items()}
    result = functions.call(context, callee, operands[len(receivers) :], named)
    if name.removeprefix("np.") in _SEARCHES and not isinstance(result, Scalar):
        raise refuse(name, *operands)
    return _computed(result, *operands)


# Loops


class Items(Iterator):
    """Its parts are a cover and the next index."""

    def length(self, context: Context) -> Value:
        return _array(context, self.parts[0]).shape[0]

    def remaining(self, context: Context) -> Value:
        size, builder = self.length(context), context.builder
        left = builder.subtract(size, iteration.number_in(self.parts[1]))
        return builder.scalar("maximum", left, 0)

    def stepped(self, context: Context, count: Value, has_item: bool) -> tuple[Symbol, ...]:
        index = context.builder.add(iteration.number_in(self.parts[1]), count)
        return self.parts[0], integer(index)

    def item(self, context: Context) -> Symbol:
        return _part(context, operator.getitem, *self.parts)


def build_items(cover: Any, position: int) -> Any:
    iterator = iter(cover)
    iterator.__setstate__(position)
    return iterator


@Extensible
def items_from(context: Context, cover: Symbol, start: Symbol) -> Iterator | None:
    if not is_cover(context, cover):
        return None
    _array(context, cover)
    return Items(build_items, (context.inputs.resolve(cover), start))


@iterables.iterator_of.extend
def _iterator_of(context: Context, iterable: Symbol, /) -> Iterator | None:
    return items_from(context, iterable, integer(0)) or mapped.over_series(context, iterable)


@iteration.iterate.extend
def _iterate(context: Context, symbol: Symbol, backwards: bool = False) -> Iterator | None:
    return None if backwards else items_from(context, symbol, integer(0))


@calls.call.extend
def _counting(
    context: Context, callee: Symbol, positional: Sequence[Symbol], keywords: dict[str, Symbol]
) -> Result | None:
    """`zip` and `enumerate` are given iterators, so that their loops can be counted."""
    if not any(is_cover(context, x) or mapped.is_series(x) for x in positional):
        return None
    callee = context.inputs.resolve(callee)
    function = callee.value if isinstance(callee, Constant) else None
    count = len(positional) if function is zip else function is enumerate
    given = [*(_iterator_of(context, x) or x for x in positional[:count]), *positional[count:]]
    return None if given == list(positional) else calls.call(context, callee, given, keywords)
