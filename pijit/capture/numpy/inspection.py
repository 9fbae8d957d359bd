"""Questions about shapes and dtypes, whose answers are known when the code is compiled."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ...backend.ir.graph import Value
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..symbols import (
    NONE,
    PYTHON_DTYPES,
    Array,
    Constant,
    Scalar,
    Symbol,
    Tuple,
    boolean,
    integer,
    is_none,
    literal,
)
from .arguments import axis_of
from .creation import to_array
from .table import models


def _shape_of(context: Context, symbol: Symbol) -> tuple[Value, ...]:
    return () if isinstance(symbol, Scalar) else to_array(context, symbol).shape


@models("np.shape")
def shape(context: Context, a: Symbol) -> Symbol:
    return Tuple.of(*map(integer, _shape_of(context, a)))


@models("np.ndim")
def ndim(context: Context, a: Symbol) -> Symbol:
    return integer(len(_shape_of(context, a)))


@models("np.size")
def size(context: Context, a: Symbol, axis: Symbol = NONE) -> Symbol:
    sizes = _shape_of(context, a)
    if is_none(axis):
        return integer(context.builder.product(sizes))
    return integer(sizes[axis_of(context, axis, len(sizes))])


@models("np.isscalar")
def _isscalar(context: Context, element: Symbol) -> Symbol:
    if not (isinstance(element, Scalar | Array) or context.items(element) is not None):
        raise refuse("isscalar", element)
    return boolean(isinstance(element, Scalar))


def _is_plain_type(value: Any) -> bool:
    """Whether NumPy can read it as a dtype or a kind without running any of the user's code."""
    if type(value) is type:
        return value in PYTHON_DTYPES or vars(np).get(value.__name__) is value
    return type(value) is str or (isinstance(value, np.dtype) and value.kind in "biufc")


def _examples(context: Context, symbol: Symbol) -> list[Any]:
    """Objects that NumPy's rules for dtypes treat as they would the symbol's own."""
    symbol = context.inputs.fixed(symbol)
    if isinstance(symbol, Array):
        return [np.zeros(1, symbol.dtype)]
    if isinstance(symbol, Scalar):
        return [cls(0) for cls in symbol.classes]
    if isinstance(symbol, Constant) and _is_plain_type(symbol.value):
        return [symbol.value]
    raise refuse("a question about dtypes", symbol)


def _ask(
    function: Callable[..., Any], context: Context, *positional: Symbol, **keywords: Symbol
) -> Symbol:
    examples = [_examples(context, x) for x in (*positional, *keywords.values())]
    if any(choices[1:] for choices in examples):
        raise refuse(function.__name__, *positional)
    values = [example for (example,) in examples]
    try:
        with warnings.catch_warnings(action="error"):
            named = dict(zip(keywords, values[len(positional) :], strict=True))
            return literal(function(*values[: len(positional)], **named))
    except (TypeError, ValueError, Warning) as error:
        raise Unsupported(Reason.RAISES, str(error)[:80]) from None


for _name in (
    "can_cast",
    "dtype",
    "finfo",
    "iinfo",
    "iscomplexobj",
    "isdtype",
    "isrealobj",
    "issubdtype",
    "promote_types",
    "result_type",
):
    models(f"np.{_name}")(functools.partial(_ask, getattr(np, _name)))
