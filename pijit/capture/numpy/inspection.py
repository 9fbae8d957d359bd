"""Questions about shapes and dtypes, whose answers are known when the code is compiled."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...backend.ir.graph import Value
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..filters import with_warnings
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
from .arguments import axis_of, option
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


@models("np.lib.array_utils.normalize_axis_index")
def _normalize_axis(
    context: Context, axis: Symbol, ndim: Symbol, msg_prefix: Symbol = NONE
) -> Symbol:
    return integer(axis_of(context, axis, context.known(ndim, "a number of axes")))


@models("np.isscalar")
def _isscalar(context: Context, element: Symbol) -> Symbol:
    if not (isinstance(element, Scalar | Array) or context.items(element) is not None):
        raise refuse("isscalar", element)
    return boolean(isinstance(element, Scalar))


def native_dtype(context: Context, dtype: Constant, order: Symbol, /) -> Symbol:
    """`dtype.newbyteorder("=")`."""
    option(context, order, ("=",))
    return Constant(dtype.value.newbyteorder("="))


def _is_plain_type(value: Any) -> bool:
    """Whether NumPy can read it as a dtype or a kind without running any of the user's code."""
    if type(value) is type:
        return value in PYTHON_DTYPES or vars(np).get(value.__name__) is value
    return type(value) is str or (isinstance(value, np.dtype) and value.kind in "biufc")


def _example(context: Context, symbol: Symbol, takes_numbers: bool) -> Any:
    """An object that NumPy's rules for dtypes treat as they would the symbol's own."""
    symbol = context.inputs.fixed(symbol)
    if takes_numbers and isinstance(symbol, Array):
        return np.zeros(1, symbol.dtype)
    if takes_numbers and isinstance(symbol, Scalar) and len(symbol.classes) == 1:
        return symbol.classes[0](0)
    if isinstance(symbol, Constant) and _is_plain_type(symbol.value):
        return symbol.value
    raise refuse("a question about dtypes", symbol)


def _ask(name: str, takes_numbers: bool, context: Context, /, *arguments: Symbol) -> Symbol:
    examples = [_example(context, argument, takes_numbers) for argument in arguments]
    try:
        return literal(with_warnings("error", getattr(np, name), *examples))
    except (TypeError, ValueError, Warning) as error:
        raise Unsupported(Reason.RAISES, str(error)[:80]) from None


for _name in ("dtype", "finfo", "iinfo", "isdtype", "issubdtype", "promote_types"):
    models(f"np.{_name}")(functools.partial(_ask, _name, False))
for _name in ("can_cast", "iscomplexobj", "isrealobj", "result_type"):
    models(f"np.{_name}")(functools.partial(_ask, _name, True))
