"""Strings. Constants are folded, and text made from numbers is put off until an exit needs it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...hook import builders
from ..breaks import MAX_UNROLLED, Reason, Unsupported
from ..context import Context
from ..inlining import Result, polyfill
from ..models import methods, models
from ..symbols import (
    Constant,
    Object,
    Opaque,
    Scalar,
    Slice,
    Symbol,
    Text,
    Tuple,
    is_integer,
    is_none,
    literal,
    type_of,
)
from . import constants, live, polyfills, scalars
from .iteration import known_items


def _stand_in(context: Context, symbol: Symbol) -> Any:
    """A value that can be formatted in just the ways that the symbol's can. Those that could
    change before the text is made, or that run the user's code, are refused."""
    symbol = context.inputs.resolve(symbol)
    if isinstance(symbol, Scalar):
        # Only `%c` and the like reject some integers, and only `%d` and the like some floats.
        return symbol.classes[-1](
            {"f": "nan", "i": -1}.get(symbol.dtype.kind, symbol.value.high or 1)
        )
    if isinstance(symbol, Tuple) and symbol.is_plain:
        return tuple(_stand_in(context, part) for part in symbol.parts)
    if isinstance(symbol, Constant) and type(symbol.value) in (str, type(None)):
        return symbol.value
    if isinstance(symbol, Text | Object | Opaque) and type_of(symbol) is str:
        return ""
    raise Unsupported(Reason.FORMATTING)


def _is_folded(context: Context, symbol: Symbol) -> bool:
    return constants.is_known(context, symbol) and not constants.has_numpys_numbers(context, symbol)


def text(
    context: Context,
    build: Callable[..., str],
    parts: Sequence[Symbol],
    pattern: Symbol | None = None,
) -> Symbol:
    """What a function makes of symbols. `pattern` is the part that says how: it has to be known."""
    stand_ins = [_stand_in(context, part) for part in parts]
    form = constants.value_of(context, pattern, "a format") if pattern else ""
    if pattern:
        stand_ins = [
            form if part is pattern else x for part, x in zip(parts, stand_ins, strict=True)
        ]
    is_folded = all(_is_folded(context, part) for part in parts)
    values = (
        [constants.value_of(context, part, "text") for part in parts] if is_folded else stand_ins
    )
    try:
        made = build(*values)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise Unsupported(Reason.FORMATTING) from None
    if is_folded:
        return Constant(made)
    if build is not format and any(mark in form for mark in ("*", ":{", ".{", "[")):
        raise Unsupported(Reason.FORMATTING)  # it may fail for some values and not for others
    return Text(build, tuple(map(context.inputs.resolve, parts)))


def joined(context: Context, pieces: Sequence[Symbol], separator: Symbol | None = None) -> Symbol:
    if not all(type_of(context.inputs.resolve(piece)) is str for piece in pieces):
        raise Unsupported(Reason.FORMATTING)
    return text(context, str.join, [separator or Constant(""), Tuple.of(*pieces)])


def interpolated(context: Context, pattern: Symbol, values: Symbol) -> Symbol:
    return text(context, operator.mod, [pattern, values], pattern)


@models(format)
def formatted(context: Context, value: Symbol, spec: Symbol | None = None, /) -> Symbol:
    spec = spec or Constant("")
    return text(context, format, [value, spec], spec)


def converted(convert: Callable[[Any], str], context: Context, value: Symbol, /) -> Symbol:
    return text(context, convert, [value])


for _convert in (str, repr, ascii):
    models(_convert)(partial(converted, _convert))


@methods("format", str)
def _format(context: Context, pattern: Symbol, /, *values: Symbol, **named: Symbol) -> Symbol:
    parts = [pattern, literal(tuple(named)), *named.values(), *values]
    return text(context, builders.formatted_with_names, parts, pattern)


@methods("join", str)
def _join(context: Context, separator: Symbol, iterable: Symbol, /) -> Result:
    if (pieces := known_items(context, iterable)) is None and type_of(iterable) is list:
        return Opaque(live.made_by(context, str.join, separator, iterable), "")
    if pieces is None:
        return polyfill(context, polyfills.joined, separator, iterable)
    return joined(context, pieces, separator)


def folded(context: Context, function: Callable[..., Any], *symbols: Symbol) -> Symbol:
    """The result of a function without effects, on constants."""
    values = [constants.value_of(context, symbol, "text") for symbol in symbols]
    try:
        result = function(*values)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise Unsupported(Reason.RAISES, error) from None
    if type(result) is list and len(result) > MAX_UNROLLED:
        raise Unsupported(Reason.FORMATTING)
    return context.new_list(list(map(literal, result))) if type(result) is list else literal(result)


def get_item(context: Context, whole: Symbol, key: Symbol) -> Symbol:
    bounds = list(map(context.inputs.resolve, key.parts if isinstance(key, Slice) else [key]))
    if all(constants.is_known(context, x) for x in (whole, *bounds)) or not all(
        is_integer(x) or (bounds[1:] and is_none(x)) for x in bounds
    ):
        return folded(context, _part_of, whole, *bounds)
    if bounds[1:]:
        return Opaque(live.made_by(context, "runtime.sliced", whole, *bounds), "")
    assert isinstance(bounds[0], Scalar)
    position = scalars.as_python(context, bounds[0])
    return Opaque(live.made_by(context, "operator.getitem", whole, position), "")


def _part_of(whole: str, *bounds: Any) -> str:
    return whole[slice(*bounds) if bounds[1:] else bounds[0]]


def _applied(function: Callable[..., Any], like: Any, context: Context, /, *x: Symbol) -> Symbol:
    """If it has a result `like` this for any strings, they need not be known."""
    are_strings = all(type_of(symbol) is str for symbol in x)
    if like is None or not are_strings or constants.are_worth_knowing(context, *x):
        return folded(context, function, *x)
    if like == "":
        return Opaque(live.made_by(context, function, *x), "")
    return live.number(context, function, *x, like=like)


def ordered(context: Context, symbol: str, left: Symbol, right: Symbol) -> Symbol:
    return _applied(scalars.OPERATORS[symbol][1], True, context, left, right)


models(ord)(partial(_applied, ord, 0))
for _names, _like in [
    ("count find index", 0),
    ("endswith isalpha isdigit islower isspace isupper startswith", True),
    ("lower lstrip removeprefix removesuffix replace rstrip strip title upper", ""),
    ("partition rsplit split zfill", None),
]:
    for _name in _names.split():
        methods(_name, str)(partial(_applied, getattr(str, _name), _like))
