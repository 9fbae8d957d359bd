"""Ufuncs and functions written in C that are a few operations of the op table."""

from __future__ import annotations

import numpy as np

from ...backend.ir.graph import Value
from ...backend.ir.types import FLOAT64
from ..context import Context
from ..symbols import Scalar, Symbol, Tuple
from .arguments import NO, flag, require, sequence, whole_number
from .creation import copy_as, laid_out, sizes_of, to_array
from .formulas import Formula
from .operands import loop_dtypes
from .reshapes import flat
from .table import models

_MOST_CANDIDATES = 16


def _operands(context: Context, function: np.ufunc, kinds: str, *symbols: Symbol) -> list[Formula]:
    """Of a loop of one of these kinds."""
    operands = [Formula.of(context, symbol) for symbol in symbols]
    dtype = loop_dtypes(function, [operand.symbol for operand in operands])[0]
    require(dtype.kind in kinds and dtype != np.float16, function.__name__)
    return operands


@models("np.divmod")
def _divmod(context: Context, x1: Symbol, x2: Symbol, /) -> Symbol:
    """Where integers would warn, a check fails."""
    x, y = _operands(context, np.divmod, "iu", x1, x2)
    return Tuple.of(x.apply(np.floor_divide, y).symbol, x.apply(np.remainder, y).symbol)


@models("np.modf")
def _modf(context: Context, x: Symbol, /) -> Symbol:
    number = Formula.of_array(context, x)
    require(number.dtype.kind == "f", "modf")
    finite, whole = number.apply(np.isinf).where(0.0, number), number.apply(np.trunc)
    fraction = (finite - finite.apply(np.trunc)).apply(np.copysign, number)
    return Tuple.of(fraction.symbol, whole.symbol)


@models("np.heaviside")
def _heaviside(context: Context, x1: Symbol, x2: Symbol, /) -> Symbol:
    x = Formula.of_array(context, x1)
    require(x.dtype == FLOAT64 and isinstance(x2, Scalar) and x2.dtype.kind != "c", "heaviside")
    step = x.apply(np.equal, 0).where(
        Formula.of(context, x2), x.apply(np.greater, 0).astype(FLOAT64)
    )
    return x.apply(np.isnan).where(np.nan, step).symbol


@models("np.float_power")
def _float_power(context: Context, x1: Symbol, x2: Symbol, /) -> Symbol:
    base, exponent = (x.astype(FLOAT64) for x in _operands(context, np.float_power, "f", x1, x2))
    require(not context.exact, "float_power")  # its loop is not that of `power`
    with context.decomposing("float_power"):
        return base.apply(np.power, exponent).symbol


@models("np.isin")
def _isin(
    context: Context, element: Symbol, test_elements: Symbol, *, invert: Symbol = NO
) -> Symbol:
    """For a few candidates. The result is in C order."""
    array, table = to_array(context, element), flat(context, to_array(context, test_elements))
    is_alike = array.dtype.kind == table.dtype.kind or {array.dtype.kind, table.dtype.kind} == {
        *"if"
    }
    require(
        array.shape and is_alike and 0 < (table.shape[0].known or 0) <= _MOST_CANDIDATES, "isin"
    )
    first, *others = (
        Formula(context, array).apply(np.equal, Formula.of(context, x))
        for x in sequence(context, table)
    )
    for other in others:
        first |= other
    found = first.apply(np.logical_not) if flag(context, invert) else first
    return copy_as(context, found.symbol.value, laid_out(found.dtype, array.shape, "C"))


def unravelled(context: Context, index: Value, shape: list[Value]) -> list[Value]:
    """The indices of an element that is counted from the first, in C order."""
    builder, indices = context.builder, []
    builder.check_within(index, 0, builder.subtract(builder.product(shape), 1))
    for size in shape[:0:-1]:
        indices.append(builder.scalar("remainder", index, size))
        index = builder.scalar("floor_divide", index, size)
    return [index, *indices[::-1]]


@models("np.unravel_index")
def _unravel_index(context: Context, indices: Symbol, shape: Symbol) -> Symbol:
    require(sizes := sizes_of(context, shape), "unravel_index")
    found = unravelled(context, whole_number(context, indices), sizes)
    return Tuple.of(*(Scalar(index, numpy=True) for index in found))
