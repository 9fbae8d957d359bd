"""`array.array` of floats, or of integers that fit in an int64. One is always live."""

from __future__ import annotations

import array

from ..context import Context, refuse
from ..models import methods, models
from ..symbols import (
    NONE,
    Constant,
    Key,
    Opaque,
    Range,
    Scalar,
    Symbol,
    TypedArray,
    is_integer,
)
from . import constants, live, scalars

_CODES = tuple("bBhHiIlqfd")  # NumPy reads them alike


def _checked(context: Context, code: Symbol) -> str:
    if (known := constants.value_of(context, code, "a type code")) not in _CODES:
        raise refuse("array.array", code)
    return str(known)


def _code_of(context: Context, typed: Symbol) -> str:
    if isinstance(typed, TypedArray):
        return typed.code
    return _checked(context, context.inputs.attribute(typed, "typecode"))


def _made(context: Context, code: str, function: live.Callee, *operands: Symbol) -> Symbol:
    real = live.made_by(context, function, *operands)
    return context.make(TypedArray(code), {Key.OBJECT: Opaque(real)})


@models(array.array)
def _new(context: Context, code: Symbol, items: Symbol | None = None, /) -> Symbol:
    known = _checked(context, code)
    given = [live.numbers_in(context, items)] if items and not isinstance(items, Range) else [items]
    return _made(context, known, array.array, Constant(known), *filter(None, given))


def repeat(context: Context, typed: Symbol, times: Symbol) -> Symbol:
    return _made(context, _code_of(context, typed), "runtime.repeated", typed, times)


def _check_private(context: Context, typed: Symbol) -> None:
    """Fail if NumPy may have a view of the elements. Reads and writes of that could be moved, and
    compiled code may hold it for longer than CPython would."""
    is_exported = live.number(context, "runtime.is_exported", typed, like=True)
    context.builder.check(context.builder.test("logical_not", is_exported.value))


def _index(context: Context, typed: Symbol, key: Symbol) -> Symbol:
    if not (isinstance(key, Scalar) and is_integer(key)):
        raise refuse("a subscript", typed, key)
    _check_private(context, typed)
    return scalars.as_python(context, key)


def get_item(context: Context, typed: Symbol, key: Symbol) -> Symbol:
    code, index = _code_of(context, typed), _index(context, typed, key)
    like = [1.0 if code in "fd" else 1]
    return live.numbers(context, "operator.getitem", typed, index, like=like, element=code)[0]


def _number(context: Context, typed: Symbol, value: Symbol) -> Symbol:
    if not isinstance(value := context.inputs.resolve(value), Scalar) or value.dtype.kind == "c":
        raise refuse("storing", typed, value)
    return value


def set_item(context: Context, typed: Symbol, key: Symbol, value: Symbol) -> None:
    code, operands = _code_of(context, typed), (typed, _index(context, typed, key))
    boxed = [live.boxed(context, x) for x in (*operands, _number(context, typed, value))]
    live.call(context, "operator.setitem", boxed, [], "append", element=code)


@methods("append", array.array)
def _append(context: Context, typed: Symbol, value: Symbol, /) -> Symbol:
    _check_private(context, typed)
    live.perform(context, array.array.append, typed, _number(context, typed, value))
    return NONE
