"""Models of Python's built-in functions, of `math`, and of the methods of numbers and lists."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..backend.ir import graph
from ..backend.ir.builder import Builder
from ..backend.ir.graph import Value
from ..backend.ir.types import BOOL, COMPLEX128, FLOAT64, INDEX, INT64
from ..backend.ops.python import MATH_FUNCTIONS
from . import iteration, operators, scalars
from .breaks import MAX_UNROLLED, Reason, Unsupported
from .context import Context, refuse
from .models import apply_model, method_name
from .numpy import host
from .symbols import (
    NONE,
    Array,
    Constant,
    List,
    Method,
    Object,
    Range,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    Variant,
    boolean,
    integer,
    within,
)

Model = Callable[..., Symbol]
_MODELS: dict[int, Model] = {}  # by the address of a function that lives for ever
_METHODS: dict[tuple[type, str], Model] = {}


def models(*functions: Any) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        _MODELS.update(dict.fromkeys(map(id, functions), model))
        return model

    return register


def call(
    context: Context,
    callee: Constant | Method,
    positional: list[Symbol],
    keywords: dict[str, Symbol],
) -> Symbol | None:
    if isinstance(callee, Method):
        receiver, name = callee.parts[0], method_name(callee)
        model = _METHODS.get((type(receiver), name))
        return model and apply_model(model, context, name, [receiver, *positional], keywords)
    model, mark = _MODELS.get(id(callee.value)), context.builder.mark()
    if not host.is_pure_builtin(callee.value):
        return model and apply_model(model, context, callee.describe(), positional, keywords)
    try:
        if model:
            return apply_model(model, context, callee.describe(), positional, keywords)
    except Unsupported as problem:
        if problem.reason is Reason.RAISES:
            raise
        context.builder.rewind(mark)
    return host.call(context, callee, positional, keywords)


def _number(symbol: Symbol, operation: str, kinds: str = "biuf") -> Scalar:
    if not isinstance(symbol, Scalar) or symbol.dtype.kind not in kinds:
        raise refuse(operation, symbol)
    return symbol


def _index(context: Context, symbol: Symbol) -> Scalar:
    if isinstance(symbol, Scalar) and symbol.classes == [bool]:
        return Scalar(scalars.cast(context, symbol.value, INT64))
    return scalars.as_python(context, _number(symbol, "an index", "iu"))


def _float(context: Context, symbol: Symbol) -> Value:
    return scalars.cast(context, _number(symbol, "float").value, FLOAT64)


# Sequences


@models(len)
def _len(context: Context, sequence: Symbol, /) -> Symbol:
    return integer(operators.length(context, sequence))


@models(range)
def _range(
    context: Context, first: Symbol, stop: Symbol | None = None, step: Symbol | None = None, /
) -> Symbol:
    bounds = (first, stop) if stop else (integer(0), first)
    parts = tuple(_index(context, part) for part in (*bounds, step or integer(1)))
    context.builder.check(context.builder.test("not_equal", parts[2].value, 0))
    return Range(range, parts)


@models(slice)
def _slice(
    context: Context, first: Symbol, stop: Symbol | None = None, step: Symbol = NONE, /
) -> Symbol:
    return Slice(slice, (first, stop, step) if stop else (NONE, first, NONE))


@models(enumerate)
def _enumerate(context: Context, iterable: Symbol, start: Symbol | None = None) -> Symbol:
    first = _index(context, start or integer(0)).value
    return iteration.enumerated(context, iteration.iterate(context, iterable), first)


@models(zip)
def _zip(
    context: Context, first: Symbol, /, *others: Symbol, strict: Symbol | None = None
) -> Symbol:
    iterators = [iteration.iterate(context, iterable) for iterable in (first, *others)]
    return iteration.zipped(
        context, iterators, bool(strict and context.known(strict, "strict", "b"))
    )


@models(reversed)
def _reversed(context: Context, sequence: Symbol, /) -> Symbol:
    return iteration.iterate(context, sequence, backwards=True)


@models(tuple)
def _tuple(context: Context, iterable: Symbol, /) -> Symbol:
    return Tuple.of(*iteration.all_items(context, iterable, MAX_UNROLLED))


@models(list)
def _list(context: Context, iterable: Symbol, /) -> Symbol:
    return context.new_list(iteration.all_items(context, iterable, MAX_UNROLLED))


@models(sum)
def _sum(context: Context, iterable: Symbol, /, start: Symbol | None = None) -> Symbol:
    items = iteration.all_items(context, iterable, MAX_UNROLLED)
    # From 3.12 Python's own floats are added with compensation.
    if any(isinstance(x, Scalar) and x.numpy is not True and x.dtype.kind in "fc" for x in items):
        raise refuse("sum", *items[:1])
    return functools.reduce(
        functools.partial(operators.binary, context, "+"), items, start or integer(0)
    )


def _quantified(combine: Callable[..., Value], context: Context, iterable: Symbol, /) -> Symbol:
    items = iteration.all_items(context, iterable, MAX_UNROLLED)
    truths = [operators.truth(context, _number(item, "any or all")) for item in items]
    return boolean(combine(context.builder, *truths))


models(any)(functools.partial(_quantified, Builder.any))
models(all)(functools.partial(_quantified, Builder.all))


@models(isinstance)
def _isinstance(context: Context, symbol: Symbol, classes: Symbol, /) -> Symbol:
    wanted = [
        x.value if isinstance(x, Constant) else None for x in context.items(classes) or [classes]
    ]
    possible: Sequence[type] = []
    match symbol:
        case Scalar():
            possible = symbol.classes
        case Array() | List():
            possible = [np.ndarray if isinstance(symbol, Array) else list]
        case Tuple() if symbol.is_plain:
            possible = [tuple]
        case Constant():
            possible = [type(symbol.value)]
        case Object() if symbol.example.__class__ is type(symbol.example):
            possible = [type(symbol.example)]
    if all(type(cls) is type for cls in wanted):
        answers = {any(cls in found.__mro__ for cls in wanted) for found in possible}
        if len(answers) == 1:
            return boolean(answers.pop())
    raise refuse("isinstance", symbol, classes)


def _append(context: Context, container: Symbol, item: Symbol, /) -> Symbol:
    if isinstance(item, iteration.Iterator):
        raise refuse("append", item)
    operators.extend(context, container, [item])
    return NONE


def _append_outside(context: Context, container: Symbol, item: Symbol, /) -> Symbol:
    """Appending numbers and arrays to a list from outside is a host operation."""
    is_data = all(
        isinstance(part, Scalar | Array)
        or (isinstance(part, Tuple) and part.is_plain and not part.source)
        for part in map(context.inputs.resolve, within(item))
    )
    if context.inputs.reads_lists or not is_data:
        raise Unsupported(Reason.STORE, "the end of a list")
    host.append(context, container, item)
    context.inputs.appends_to_lists = True
    return NONE


_METHODS[List, "append"] = _append
_METHODS[Object, "append"] = _append_outside
_METHODS[Scalar, "item"] = lambda context, number, /: scalars.as_python(context, number)


# Numbers


@models(abs)
def _abs(context: Context, operand: Symbol, /) -> Symbol:
    return operators.unary(context, "abs", operand)


@models(pow)
def _pow(context: Context, base: Symbol, exp: Symbol) -> Symbol:
    return operators.binary(context, "**", base, exp)


@models(divmod)
def _divmod(context: Context, left: Symbol, right: Symbol, /) -> Symbol:
    operands = _number(left, "divmod"), _number(right, "divmod")
    return Tuple.of(*(operators.binary(context, symbol, *operands) for symbol in ("//", "%")))


def _extreme(beats: str, context: Context, first: Symbol, /, *others: Symbol) -> Symbol:
    """The first of the best, with its own type."""
    items = [first, *others] if others else iteration.all_items(context, first, MAX_UNROLLED)
    if not items:
        raise Unsupported(Reason.RAISES, "the sequence is empty")
    builder, (head, *rest) = context.builder, (_number(item, "min or max") for item in items)
    # The best of each dtype. The tag says which of them is the best of all.
    leaders: dict[int, Scalar] = {head.dtype.num: head}
    tag: Value = graph.Constant(head.dtype.num)
    for new in rest:
        wins: Value = graph.FALSE
        for key, old in leaders.items():
            is_better = operators.truth(context, operators.binary(context, beats, new, old))
            wins = builder.any(wins, builder.all(builder.test("equal", tag, key), is_better))
        key = int(new.dtype.num)
        if wins.known is not None:
            leaders, tag = ({key: new}, graph.Constant(key)) if wins.known else (leaders, tag)
            continue
        best = scalars.select(context, wins, new, leaders.get(key, new))
        if list(leaders) == [key] and new.dtype.kind in "iu":
            # Unlike a selection, these tell the compiler the result's bounds.
            name = "minimum" if beats == "<" else "maximum"
            best = Scalar(builder.scalar(name, new.value, leaders[key].value), best.numpy)
        leaders[key] = best
        tag = builder.scalar("where", wins, key, tag) if len(leaders) > 1 else tag
    return Variant(tag, dict(leaders)) if len(leaders) > 1 else leaders.popitem()[1]


models(min)(functools.partial(_extreme, "<"))
models(max)(functools.partial(_extreme, ">"))


@models(bool)
def _bool(context: Context, operand: Symbol, /) -> Symbol:
    return boolean(operators.truth(context, operand))


@models(float)
def _to_float(context: Context, operand: Symbol, /) -> Symbol:
    if isinstance(operand, Constant) and operand.value in ("inf", "-inf", "nan"):
        return Scalar(graph.Constant(float(operand.value), FLOAT64))
    return Scalar(_float(context, operand))


@models(complex)
def _complex(context: Context, real: Symbol, imag: Symbol | None = None) -> Symbol:
    if not imag:
        return Scalar(scalars.cast(context, _number(real, "complex", "biufc").value, COMPLEX128))
    return Scalar(
        context.builder.scalar(
            "complex", _float(context, real), _float(context, imag), dtype=COMPLEX128
        )
    )


def _rounded(rounding: str, context: Context, operand: Symbol, /) -> Symbol:
    number = _number(operand, rounding)
    if number.dtype.kind == "f":
        whole = context.builder.scalar(rounding, _float(context, number))
        return Scalar(context.builder.emit("truncate", [whole], INDEX))
    return Scalar(scalars.cast(context, scalars.as_python(context, number).value, INT64))


def _rounded_by_math(rounding: str, context: Context, operand: Symbol, /) -> Symbol:
    """`math` takes NumPy's integers through a float, and has no rounding for its booleans."""
    number = _number(operand, rounding, "iuf")
    if number.numpy and number.dtype.kind != "f":
        whole = scalars.as_python(context, number).value
        context.builder.check_within(whole, -scalars.EXACT_INTEGERS, scalars.EXACT_INTEGERS)
    return _rounded(rounding, context, number)


models(int)(functools.partial(_rounded, "trunc"))
models(round)(functools.partial(_rounded_by_math, "rint"))
models(math.floor)(functools.partial(_rounded_by_math, "floor"))
models(math.ceil)(functools.partial(_rounded_by_math, "ceil"))


def _math(name: str, arity: int, raises: bool) -> Model:
    def model(context: Context, *operands: Symbol) -> Symbol:
        if len(operands) != arity or (name == "hypot" and context.exact):
            raise Unsupported(Reason.ARGUMENTS, name)
        values = [_float(context, operand) for operand in operands]
        if raises:
            return Scalar(scalars.checked(context, name, *values))
        return Scalar(
            context.builder.scalar(name, *values, dtype=BOOL if name.startswith("is") else FLOAT64)
        )

    return model


for _name, _arity in MATH_FUNCTIONS.items():
    models(getattr(math, _name))(_math(f"math.{_name}", _arity, raises=True))
for _name, _arity in {"sqrt": 1, "fmod": 2}.items():
    models(getattr(math, _name))(_math(_name, _arity, raises=True))
for _name in ("fabs", "isnan", "isinf", "isfinite", "radians", "degrees", "copysign", "hypot"):
    models(getattr(math, _name))(_math(_name, getattr(np, _name).nin, raises=False))


def _conjugate(context: Context, number: Scalar, /) -> Symbol:
    return Scalar(
        context.builder.scalar("conjugate", _number(number, "conjugate", "ifc").value), number.numpy
    )


_METHODS[Scalar, "conjugate"] = _conjugate
