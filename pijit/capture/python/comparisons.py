"""Equality, order, identity and membership, of anything but two numbers."""

from __future__ import annotations

import itertools

import numpy as np

from ...backend.ir.aliases import base_of, is_fresh
from ...backend.ir.graph import FALSE, TRUE, Value
from ...backend.ir.types import BOOL, INT64
from ...guards import checks
from ..breaks import Retrace
from ..context import Context, refuse
from ..identity import Unbuilt, built_in, conditional, objects_of
from ..inlining import Result, finished, polyfill
from ..kinds import Numbers, is_flat
from ..lookup import find
from ..symbols import (
    Array,
    Constant,
    LongTuple,
    Mutable,
    Object,
    Opaque,
    Range,
    Scalar,
    Symbol,
    Tuple,
    Variant,
    View,
    Virtual,
    boolean,
    integer,
    is_none,
    type_of,
)
from . import (
    constants,
    dicts,
    fetches,
    list_methods,
    lists,
    live,
    overloads,
    polyfills,
    scalars,
    sets,
    texts,
)
from .arithmetic import is_numpys, numeric
from .iteration import is_lazy, members, view_kind
from .truths import truth


def ordering(context: Context, symbol: str, left: Tuple, right: Tuple) -> Symbol:
    """Of two tuples of numbers and strings: the first pair that differs decides."""
    lefts, rights = context.items(left) or [], context.items(right) or []
    result = numeric(context, symbol, integer(len(lefts)), integer(len(rights)))
    for pair in reversed(list(zip(lefts, rights, strict=False))):
        if all(type_of(x) is str for x in pair):
            decided = texts.ordered(context, symbol, *pair)
        elif all(isinstance(x, Scalar) and x.dtype.kind != "c" for x in pair):
            decided = numeric(context, symbol, pair[0], pair[1])
        else:
            raise refuse(symbol, left, right)
        assert isinstance(result, Scalar) and isinstance(decided, Scalar)
        result = scalars.select(context, _matches(context, *pair), result, decided)
    return result


def _matches(context: Context, left: Symbol, right: Symbol) -> Value:
    """Whether two items of containers are the same, or else equal."""
    builder, (left, right) = (
        context.builder,
        (overloads.as_plain(context, x) for x in (left, right)),
    )
    if not (isinstance(left, Scalar) and isinstance(right, Scalar)):
        return TRUE if left is right else equal(context, left, right)
    if left.dtype.kind in "fc" and right.dtype.kind in "fc":
        # A NaN equals itself here if it is the same object, which only Python knows.
        builder.check(builder.test("equal", left.value, left.value))
    return truth(context, numeric(context, "==", left, right))


def equal(context: Context, left: Symbol, right: Symbol) -> Value:
    """Of anything but arrays, two numbers, and objects whose classes define it."""
    builder = context.builder
    if any(
        overloads.method(context, x, name) for x in (left, right) for name in ("__eq__", "__ne__")
    ):
        raise refuse("==", left, right)
    lefts, rights = context.items(left), context.items(right)
    if lefts is not None and rights is not None:
        if len(lefts) != len(rights) or isinstance(left, Tuple) != isinstance(right, Tuple):
            return FALSE
        return builder.all(*(_matches(context, *pair) for pair in zip(lefts, rights, strict=True)))
    if type_of(left) is str and type_of(right) is str:
        if not constants.are_worth_knowing(context, left, right):
            return live.number(context, "operator.eq", left, right, like=True).value
        return boolean(
            constants.value_of(context, left, "text") == constants.value_of(context, right, "text")
        ).value
    values = [
        x.value
        for x in (context.inputs.fixed(left), context.inputs.fixed(right))
        if isinstance(x, Constant)
    ]
    if left is right and type_of(left) is dict:
        return TRUE
    if len(values) == 2 and any(isinstance(value, np.dtype) for value in values):
        if all(isinstance(value, np.dtype) or type(value) in (type, str) for value in values):
            return boolean(bool(values[0] == values[1])).value
    elif all(map(_equals_only_its_kind, (left, right))) and not (
        type_of(left) is type_of(right) in (list, dict, tuple)
    ):
        return identical(context, left, right) if type_of(left) is type_of(right) else FALSE
    raise refuse("==", left, right)


def _equals_only_its_kind(symbol: Symbol) -> bool:
    cls = type_of(symbol)
    if isinstance(symbol, Scalar):
        return symbol.numpy is False
    return (
        cls in (str, list, tuple, dict, type(None))
        or isinstance(symbol, Tuple)
        or bool(cls and find(cls, "__eq__") is find(object, "__eq__"))
    )


def identical(context: Context, left: Symbol, right: Symbol) -> Value:
    if isinstance(left, Variant) or isinstance(right, Variant):
        raise refuse("is", left, right)
    if (
        left is not right
        and all(_may_be_live(context, x) for x in (left, right))
        and any(isinstance(x, Mutable) for x in (left, right))
    ):
        return live.number(context, "operator.is_", left, right, like=True).value
    if left is not right and any(isinstance(x, LongTuple) for x in (left, right)):
        if type_of(left) is type_of(right):
            raise refuse("is", left, right)
        return FALSE
    if isinstance(left, Mutable) or isinstance(right, Mutable):
        return boolean(left is right).value
    one, other = (set(x.classes) if isinstance(x, Scalar) else {type_of(x)} for x in (left, right))
    if is_none(left) != is_none(right) or (None not in one | other and one.isdisjoint(other)):
        return FALSE
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        if left.dtype == right.dtype == BOOL:  # NumPy, too, has just two
            parts = (left.value, right.value), (left.flag, right.flag)
            return context.builder.all(*(context.builder.test("equal", *pair) for pair in parts))
        if not context.inputs.history.compares_numbers:
            context.inputs.history.compares_numbers = True
            raise Retrace
    elif left is right:
        return TRUE
    elif isinstance(left, Constant) and isinstance(right, Constant):
        if not isinstance(
            left.value, str | int | bytes | np.dtype
        ):  # of which only the value is known
            return boolean(left.value is right.value).value
        are_dtypes = isinstance(left.value, np.dtype) and isinstance(right.value, np.dtype)
        if (are_dtypes or type(left.value) in (str, int, bytes)) and left.value != right.value:
            return FALSE
    elif any(isinstance(x, Virtual) and x.is_virtual for x in (left, right)):
        builder, built = context.builder, built_in(context.state)
        lefts, rights = (conditional(builder, objects_of(x, built)) for x in (left, right))
        pairs = itertools.product(lefts, rights)
        return builder.any(*(builder.all(a, b, _is_one(context, x, y)) for (a, x), (b, y) in pairs))
    elif all(isinstance(x, Opaque | Object) for x in (left, right)) and str in one:
        return live.number(context, "operator.is_", left, right, like=True).value
    elif all(x.source or isinstance(x, Array) for x in (left, right)):
        return _is_one(context, left, right)
    raise refuse("is", left, right)


def _is_one(context: Context, left: Symbol, right: Symbol) -> Value:
    """Of two real or unbuilt objects. An array from a join may be either, as only the run knows."""
    one, other = (x.root if isinstance(x, Unbuilt) else x for x in (left, right))
    if one is other:
        return TRUE
    if any(isinstance(x, Unbuilt) and not _may_be_whole(x.root) for x in (left, right)):
        return FALSE
    if one.source and other.source:
        examples = [_example(context, x) for x in (one, other)]
        is_same, key = examples[0] == examples[1], (one.source, other.source)
        is_restless = isinstance(one, Object) and context.inputs.history.varies(key, is_same)
        if None not in examples and not is_restless:
            context.inputs.guard(
                checks.is_alias(one.source, other.source)
                if is_same
                else checks.is_distinct(one.source, [other.source])
            )
            return boolean(is_same).value
    if isinstance(one, Array) and isinstance(other, Array):
        values = one.value, other.value
        if any(map(is_fresh, values)) and all(x.source or is_fresh(x.value) for x in (one, other)):
            return boolean(one.value is other.value).value
    operands = [Opaque(x.value) if isinstance(x, Array) else x for x in (one, other)]
    return live.number(context, "operator.is_", *operands, like=True).value


def _may_be_whole(symbol: Symbol) -> bool:
    return isinstance(symbol, Array) and base_of(symbol.value) is symbol.value


def _may_be_live(context: Context, symbol: Symbol) -> bool:
    return context.is_live(symbol) if isinstance(symbol, Mutable) else isinstance(symbol, Object)


def _example(context: Context, symbol: Symbol) -> int | None:
    """The address of the object that a symbol from outside stands for now."""
    if isinstance(symbol, Array):
        return id(context.inputs.examples[symbol.value])
    return id(symbol.example) if isinstance(symbol, Object) else None


def contains(context: Context, item: Symbol, container: Symbol) -> Result:
    if result := overloads.call(context, container, "__contains__", item):
        return finished(context, result, polyfills.truth)
    if is_lazy(container) or _is_searched_by_item(context, container, item):
        by_value = list_methods.is_found_by_value(context, item)
        return polyfill(context, polyfills.holds, container, item, by_value)
    return boolean(_contains(context, item, container))


def _is_searched_by_item(context: Context, container: Symbol, item: Symbol) -> bool:
    """Whether it holds objects, whose comparison is traced, or numbers, for which that is quick."""
    holder = context.holder(container) if type_of(container) in (list, tuple) else None
    kind = context.kind_in(holder) if holder and context.is_live(holder) else None
    if kind is None or not fetches.is_fetchable(kind):
        return False
    return not is_flat(kind) or (isinstance(kind, Numbers) and isinstance(item, Scalar))


def _contains(context: Context, item: Symbol, container: Symbol) -> Value:
    builder = context.builder
    if isinstance(container, View) and view_kind(container) == "keys":
        container = container.parts[0]
    if type_of(container) in dicts.DICTS:
        return dicts.contains(context, container, item)
    if type_of(container) is type_of(item) is str and not constants.are_worth_knowing(
        context, container, item
    ):
        return live.number(context, "operator.contains", container, item, like=True).value
    if type_of(container) is str:
        return truth(context, texts.folded(context, str.__contains__, container, item))
    if isinstance(container, Range) and isinstance(item, Scalar) and item.dtype == INT64:
        start, stop, step = container.parts
        if isinstance(step, Scalar) and step.value.known == 1:
            tests = numeric(context, "<=", start, item), numeric(context, "<", item, stop)
            return builder.all(*(truth(context, test) for test in tests))
    candidates = context.items(container)
    if type_of(container) in sets.SETS and (
        constants.is_known(context, item) or dicts.is_hashable_data(context, item)
    ):
        if (keys := members(context, container)) is None:
            return live.number(context, "operator.contains", container, item, like=True).value
        if is_numpys(item) and item.dtype.char in "fF":
            raise refuse("in", item, container)  # it equals numbers whose hash differs
        candidates = [context.inputs.own(key) for key in keys]
    holder = (
        context.holder(container) if candidates is None and lists.is_sequence(container) else None
    )
    kind = holder and context.kind_in(holder)
    if holder and (not kind or is_flat(kind)) and dicts.is_hashable_data(context, item):
        return live.number(context, "operator.contains", container, item, like=True).value
    if candidates is None or isinstance(item, Array):
        raise refuse("in", item, container)
    return builder.any(*(_matches(context, item, candidate) for candidate in candidates))
