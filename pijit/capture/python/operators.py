"""Python's operators, truth, identity and subscripts: each finds the kind of symbol that it has."""

from __future__ import annotations

import abc
import operator
from collections import deque
from typing import TypeGuard

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import FALSE, TRUE, ZERO, Value
from ...backend.ir.types import BOOL, COMPLEX128, FLOAT64, INT64
from ...guards import checks
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..inlining import Result, finished, polyfill
from ..kinds import is_flat
from ..lookup import defines, find
from ..numpy import indexing, products, ufuncs
from ..numpy.members import subscript
from ..symbols import (
    NONE,
    Array,
    Constant,
    Generator,
    Mutable,
    Object,
    Opaque,
    Range,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    Union,
    Variant,
    View,
    boolean,
    integer,
    is_integer,
    is_none,
    literal,
    type_of,
)
from . import constants, dicts, lists, live, overloads, polyfills, scalars, sets, texts
from .iteration import is_lazy, members, range_length, view_kind

_SETS = (set, frozenset)


def _is_sequence(symbol: Symbol) -> bool:
    return isinstance(symbol, Tuple) or type_of(symbol) in (list, deque)


def _is_numpys(symbol: Symbol) -> TypeGuard[Array | Scalar]:
    return isinstance(symbol, Array) or (isinstance(symbol, Scalar) and symbol.numpy is not False)


def binary(context: Context, symbol: str, left: Symbol, right: Symbol) -> Result:
    is_in_place = symbol.endswith("=") and symbol not in scalars.COMPARISONS
    symbol = symbol[:-1] if is_in_place else symbol
    is_text = symbol == "%" and type_of(left) is str
    # NumPy takes an IntEnum for an int64, and so promotes a narrower operand.
    if not is_text and not any(
        _is_numpys(x) and x.dtype not in (INT64, FLOAT64) for x in (left, right)
    ):
        left, right = overloads.as_plain(context, left), overloads.as_plain(context, right)
    is_overloaded = overloads.is_users(left) or overloads.is_users(right)
    if (
        is_overloaded
        and not is_text
        and (result := overloads.binary(context, symbol, left, right, is_in_place))
    ):
        return result
    if any(isinstance(x, Array) for x in (left, right)) or all(
        isinstance(x, Scalar) for x in (left, right)
    ):
        return numeric(context, symbol, left, right, is_in_place)
    if type_of(left) is set and not is_in_place and symbol in scalars.OPERATORS:
        return sets.combine(context, scalars.OPERATORS[symbol][1], left, right)
    if symbol in ("==", "!="):
        same = _equal(context, left, right)
        return boolean(same if symbol == "==" else context.builder.test("logical_not", same))
    if (is_none(left) or is_none(right)) and all(
        isinstance(x, Scalar) or is_none(x) for x in (left, right)
    ):
        raise Unsupported(Reason.RAISES, "an operand is None")
    if symbol in scalars.COMPARISONS and isinstance(left, Tuple) and isinstance(right, Tuple):
        return _ordering(context, symbol, left, right)
    if type_of(left) is str:
        return _of_text(context, symbol, left, right)
    if symbol == "|" and all(
        isinstance(x, Union) or type_of(x) in (type, abc.ABCMeta) for x in (left, right)
    ):
        return Union(operator.or_, (left, right))
    if symbol == "|":
        return dicts.union(context, left, right, is_in_place)
    if is_in_place and type_of(left) is list:
        if symbol == "*":
            lists.set_item(context, left, literal(slice(None)), lists.repeat(context, left, right))
            return left
        if symbol != "+":
            raise refuse(f"{symbol}=", left, right)
        result = lists.extend(context, left, right)
        return (
            left
            if isinstance(result, Symbol)
            else finished(context, result, polyfills.instead, left)
        )
    if symbol == "+" and (isinstance(left, Tuple) or type_of(left) is list):
        return lists.concatenate(context, left, right)
    if symbol == "*":
        return lists.repeat(
            context, *((right, left) if isinstance(left, Scalar) else (left, right))
        )
    raise refuse(symbol, left, right)


def numeric(
    context: Context, symbol: str, left: Symbol, right: Symbol, is_in_place: bool = False
) -> Symbol:
    """An operator on two numbers, or on an array and anything."""
    if symbol == "@" and not is_in_place and isinstance(left, Array) and isinstance(right, Array):
        return products.matmul(context, left, right)
    if symbol == "@":
        raise refuse(symbol, left, right)
    if not (isinstance(left, Scalar) and isinstance(right, Scalar)):
        out = left if is_in_place and isinstance(left, Array) else None
        return ufuncs.array_operator(context, symbol, left, right, out)
    if left.dtype == COMPLEX128 and left.numpy is not True and right.dtype == FLOAT64:
        # Python's complex takes a float64 for a float, before NumPy is asked.
        if left.numpy is not False:
            raise refuse(symbol, left, right)
        right = Scalar(right.value)
    if left.numpy is not True and right.numpy is not True:
        return scalars.binary(context, symbol, left, right)
    return ufuncs.scalar_operator(context, symbol, left, right)


def _ordering(context: Context, symbol: str, left: Tuple, right: Tuple) -> Symbol:
    """Of two tuples of numbers: the first pair that differs decides."""
    lefts, rights = context.items(left) or [], context.items(right) or []
    result = numeric(context, symbol, integer(len(lefts)), integer(len(rights)))
    for pair in reversed(list(zip(lefts, rights, strict=False))):
        if not all(isinstance(x, Scalar) and x.dtype.kind != "c" for x in pair):
            raise refuse(symbol, left, right)
        decided = numeric(context, symbol, pair[0], pair[1])
        assert isinstance(result, Scalar) and isinstance(decided, Scalar)
        result = scalars.select(context, _matches(context, *pair), result, decided)
    return result


def _of_text(context: Context, symbol: str, left: Symbol, right: Symbol) -> Symbol:
    if symbol == "%":
        return texts.interpolated(context, left, right)
    if symbol == "+":
        return texts.joined(context, [left, right])
    if symbol not in scalars.OPERATORS:
        raise refuse(symbol, left, right)
    return texts.folded(context, scalars.OPERATORS[symbol][1], left, right)


def _matches(context: Context, left: Symbol, right: Symbol) -> Value:
    """Whether two items of containers are the same, or else equal."""
    builder, (left, right) = (
        context.builder,
        (overloads.as_plain(context, x) for x in (left, right)),
    )
    if not (isinstance(left, Scalar) and isinstance(right, Scalar)):
        return TRUE if left is right else _equal(context, left, right)
    if left.dtype.kind in "fc" and right.dtype.kind in "fc":
        # A NaN equals itself here if it is the same object, which only Python knows.
        builder.check(builder.test("equal", left.value, left.value))
    return truth(context, numeric(context, "==", left, right))


def _equal(context: Context, left: Symbol, right: Symbol) -> Value:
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
        if not all(constants.is_known(context, x, or_input=True) for x in (left, right)):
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
        cls in (str, list, tuple, dict)
        or isinstance(symbol, Tuple)
        or bool(cls and find(cls, "__eq__") is find(object, "__eq__"))
    )


def unary(context: Context, symbol: str, operand: Symbol) -> Result:
    if (
        isinstance(operand := overloads.as_plain(context, operand), Scalar)
        and operand.numpy is not True
    ):
        return scalars.unary(context, symbol, operand)
    if isinstance(operand, Scalar | Array):
        return ufuncs.unary_operator(context, scalars.UNARY[symbol][0], operand)
    if result := overloads.call(context, operand, overloads.UNARY[symbol]):
        return result
    raise refuse(symbol, operand)


def length(context: Context, symbol: Symbol) -> Value:
    if isinstance(symbol, Array) and symbol.shape:
        return symbol.shape[0]
    if isinstance(symbol, Range):
        return range_length(context, symbol)
    if isinstance(symbol, View) or type_of(symbol) in dicts.DICTS:
        return dicts.length(context, symbol.parts[0] if isinstance(symbol, View) else symbol)
    if type_of(symbol) in _SETS:
        return sets.length(context, symbol)
    if isinstance(symbol, Constant) and type_of(symbol) is str:
        return graph.Constant(len(symbol.value))
    if (items := context.parts(symbol)) is not None:
        return graph.Constant(len(items))
    if not _is_sequence(symbol) and type_of(symbol) is not str:
        raise refuse("len", symbol)
    return live.length(context, symbol)


def truth(context: Context, symbol: Symbol) -> Value:
    """Of anything whose class runs none of the user's code for it."""
    if isinstance(symbol := overloads.as_plain(context, symbol), Scalar):
        return scalars.cast(context, symbol.value, BOOL)
    if isinstance(symbol, Array):
        context.builder.check(
            context.builder.test("equal", context.builder.product(symbol.shape), 1)
        )
        return truth(context, indexing.element(context, symbol, [ZERO] * len(symbol.shape)))
    if is_none(symbol):
        return FALSE
    cls = type_of(symbol)
    if isinstance(symbol, Generator) or (
        cls and not any(defines(cls, name) for name in ("__bool__", "__len__"))
    ):
        return TRUE
    if overloads.method(context, symbol, "__bool__") or overloads.method(
        context, symbol, "__len__"
    ):
        raise refuse("a test of truth", symbol)
    return context.builder.test("not_equal", length(context, symbol), 0)


def identical(context: Context, left: Symbol, right: Symbol) -> Value:
    if isinstance(left, Variant) or isinstance(right, Variant):
        raise refuse("is", left, right)
    if (
        left is not right
        and all(_may_be_live(context, x) for x in (left, right))
        and any(isinstance(x, Mutable) for x in (left, right))
    ):
        return live.number(context, "operator.is_", left, right, like=True).value
    if isinstance(left, Mutable) or isinstance(right, Mutable):
        return boolean(left is right).value
    one, other = (set(x.classes) if isinstance(x, Scalar) else {type_of(x)} for x in (left, right))
    if is_none(left) != is_none(right) or (None not in one | other and one.isdisjoint(other)):
        return FALSE
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        if one == other == {bool}:
            return context.builder.test("equal", left.value, right.value)
    elif left is right:
        return TRUE
    elif isinstance(left, Constant) and isinstance(right, Constant):
        if not isinstance(
            left.value, str | int | bytes | np.dtype
        ):  # of which only the value is known
            return boolean(left.value is right.value).value
    elif (
        left.source
        and right.source
        and None not in (examples := [_example(context, x) for x in (left, right)])
    ):
        is_same = examples[0] == examples[1]
        context.inputs.guard(
            checks.is_alias(left.source, right.source)
            if is_same
            else checks.is_distinct(left.source, [right.source])
        )
        return boolean(is_same).value
    raise refuse("is", left, right)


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
    if is_lazy(container):
        is_number = lists.is_number(context, item)
        return polyfill(context, polyfills.holds, container, item, boolean(is_number))
    return boolean(_contains(context, item, container))


def _contains(context: Context, item: Symbol, container: Symbol) -> Value:
    builder = context.builder
    if isinstance(container, View) and view_kind(container) == "keys":
        container = container.parts[0]
    if type_of(container) in dicts.DICTS:
        return dicts.contains(context, container, item)
    if type_of(container) is str:
        return truth(context, texts.folded(context, str.__contains__, container, item))
    if isinstance(container, Range) and isinstance(item, Scalar) and item.dtype == INT64:
        start, stop, step = container.parts
        if isinstance(step, Scalar) and step.value.known == 1:
            tests = numeric(context, "<=", start, item), numeric(context, "<", item, stop)
            return builder.all(*(truth(context, test) for test in tests))
    candidates = context.items(container)
    if type_of(container) in _SETS and (
        constants.is_known(context, item) or dicts.is_hashable_data(context, item)
    ):
        if (keys := members(context, container)) is None:
            return live.number(context, "operator.contains", container, item, like=True).value
        if _is_numpys(item) and item.dtype.char in "fF":
            raise refuse("in", item, container)  # it equals numbers whose hash differs
        candidates = [context.inputs.own(key) for key in keys]
    holder = context.holder(container) if candidates is None and _is_sequence(container) else None
    kind = holder and context.kind_in(holder)
    if holder and (not kind or is_flat(kind)) and dicts.is_hashable_data(context, item):
        return live.number(context, "operator.contains", container, item, like=True).value
    if candidates is None or isinstance(item, Array):
        raise refuse("in", item, container)
    return builder.any(*(_matches(context, item, candidate) for candidate in candidates))


def get_item(context: Context, container: Symbol, key: Symbol) -> Result:
    if result := subscript(context, container, key) or overloads.call(
        context, container, "__getitem__", key
    ):
        return result
    if type_of(container) in dicts.DICTS:
        return dicts.get_item(context, container, key)
    key = overloads.as_plain(context, key)
    if isinstance(container, Array):
        return indexing.get_item(context, container, key)
    if (
        type_of(container) is str
        and is_integer(key)
        and not all(constants.is_known(context, x) for x in (container, key))
    ):
        return Opaque(live.made_by(context, "operator.getitem", container, key), "")
    if type_of(container) is str:
        parts = key.parts if isinstance(key, Slice) else (key,)
        return texts.folded(
            context, lambda text, *at: text[slice(*at) if at[1:] else at[0]], container, *parts
        )
    if not _is_sequence(container) and not isinstance(container, Range):
        raise refuse("a subscript", container, key)
    return lists.get_item(context, container, key)


def set_item(context: Context, container: Symbol, key: Symbol, value: Symbol) -> Result:
    if result := overloads.call(context, container, "__setitem__", key, value):
        return result
    if type_of(container) in dicts.DICTS:
        dicts.set_item(context, container, key, value)
    elif isinstance(container, Array):
        indexing.set_item(
            context, container, overloads.as_plain(context, key), overloads.as_plain(context, value)
        )
    elif type_of(container) in (list, deque):
        lists.set_item(context, container, overloads.as_plain(context, key), value)
    else:
        raise Unsupported(Reason.STORE, f"an item of {container.describe()}")
    return NONE


def delete_item(context: Context, container: Symbol, key: Symbol) -> Result:
    if result := overloads.call(context, container, "__delitem__", key):
        return result
    if type_of(container) in dicts.DICTS:
        dicts.delete_item(context, container, key)
    elif type_of(container) in (list, deque):
        lists.delete_item(context, container, key)
    else:
        raise Unsupported(Reason.STORE, f"an item of {container.describe()}")
    return NONE
