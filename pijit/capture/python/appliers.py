"""NumPy's functions that fill an array from a Python function or an iterator.

What NumPy does in C is written here as an *atomic* polyfill. Nothing resumes in one: every way out
goes back to before the call, and NumPy starts it again. So its errors and warnings are NumPy's own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ...backend.ir import graph
from ...backend.ir.layouts import dense_type
from ...guards import checks
from .. import calls
from ..context import Context
from ..inlining import Result, atomic, polyfill
from ..models import models
from ..numpy import indexing, reshapes
from ..numpy.arguments import LAST, require, whole_number
from ..numpy.creation import array_from, copy_as, require_elements
from ..numpy.operands import as_dtype, as_operand, broadcast
from ..symbols import (
    NONE,
    Array,
    Constant,
    Cursor,
    Generator,
    Object,
    Scalar,
    Symbol,
    Tuple,
    integer,
    is_none,
    type_of,
)
from . import attributes, polyfills, scalars


def _number(item: Any) -> Any:
    return item


@models(_number)
def _as_number(context: Context, item: Symbol, /) -> Symbol:
    require(isinstance(number := as_operand(context, item, "an element"), Scalar), "an element")
    return number


# np.fromiter


@models(np.fromiter)
def _fromiter(context: Context, iter: Symbol, dtype: Symbol, count: Symbol = LAST) -> Result:
    """Only to float64 does every real number convert without an error, which would come late. So
    only there may the iterator have effects."""
    is_counted, wanted = whole_number(context, count).known != -1, as_dtype(dtype)
    if is_counted:
        return atomic(context, _counted, iter, dtype, count)
    if wanted != np.float64 or not (isinstance(iter, Generator | Cursor) or type_of(iter) is list):
        return atomic(context, _uncounted, iter, dtype)
    if type_of(iter) is not list:
        return polyfill(context, polyfills.gathered, context.inputs.own(np.fromiter), iter, dtype)
    require(all(isinstance(item, Scalar) for item in context.items(iter) or ()), "fromiter")
    array = array_from(context, iter, dtype, "C")
    require(len(array.shape) == 1, "fromiter")
    return array


def _counted(iterable: Iterable[Any], dtype: Any, count: int) -> Any:
    result = np.empty(count, dtype)
    if not count:
        raise ValueError
    for index, item in enumerate(iterable):
        result[index] = _number(item)
        if index + 1 == count:
            return result
    raise ValueError


def _uncounted(iterable: Iterable[Any], dtype: Any) -> Any:
    result, filled = np.empty(64, dtype), 0
    for item in iterable:
        if filled == len(result):
            result = np.concatenate((result, result))
        result[filled] = _number(item)
        filled += 1
    return result[:filled].copy()


# np.vectorize


@functools.cache
def _tries_numpys_numbers() -> bool:
    """To find the result's dtype, that is. One release has tried Python's."""
    return bool(np.vectorize(_number)(np.ones(1, np.float32)).dtype == np.float32)


@calls.call.extend
def _vectorize(
    context: Context, callee: Symbol, positional: Sequence[Symbol], keywords: dict[str, Symbol]
) -> Result | None:
    """NumPy's own code has dealt with keywords and `excluded` by now."""
    callee = context.inputs.classified(callee)
    if not (isinstance(callee, Object | Constant) and callee.source):
        return None
    function = callee.example if isinstance(callee, Object) else callee.value
    if function is not vars(np.vectorize).get("_vectorize_call", _number):
        return None
    context.inputs.guard(checks.is_same(callee.source, function, "vectorize"))
    require(len(positional) == 1 and keywords.keys() == {"func", "args"}, "vectorize")
    signature, otypes = (_option(context, positional[0], x) for x in ("signature", "otypes"))
    require(is_none(signature) and _tries_numpys_numbers(), "vectorize")
    operands = context.items(context.inputs.resolve(keywords["args"])) or []
    arrays = [operand for operand in operands if isinstance(operand, Array)]
    require(operands and all(isinstance(x, Array | Scalar) for x in operands), "vectorize")
    require(all(array.value.array.layout.is_c_ordered for array in arrays), "vectorize")
    for array in arrays:
        require_elements(context, array)
    sizes = broadcast(context, [array.value for array in arrays]) if arrays else ()
    shape = Tuple.of(*map(integer, sizes))
    columns = Tuple.of(*(_column(context, operand, sizes) for operand in operands))
    dtype = NONE if is_none(otypes) else _only_dtype(context, otypes)
    return atomic(context, _vectorized, keywords["func"], columns, shape, dtype, sees_flags=True)


def _option(context: Context, owner: Symbol, name: str) -> Symbol:
    found = attributes.load(context, context.inputs.resolve(owner), name)
    assert isinstance(found, Symbol)
    return context.inputs.fixed(context.inputs.resolve(found))


def _only_dtype(context: Context, otypes: Symbol) -> Symbol:
    is_text = isinstance(otypes, Constant) and type(otypes.value) is str and len(otypes.value) == 1
    dtypes = [otypes] if is_text else context.items(otypes) or []
    require(len(dtypes) == 1, "vectorize")
    return Constant(as_dtype(context.inputs.fixed(dtypes[0])))


def _column(context: Context, operand: Symbol, sizes: Sequence[graph.Value]) -> Symbol:
    """An array's elements for each of the result's, as a vector."""
    if not isinstance(operand, Array):
        return operand
    if operand.shape != tuple(sizes):
        operand = copy_as(context, operand.value, dense_type(operand.dtype, sizes))
    return reshapes.flat(context, operand)


def _vectorized(function: Callable[..., Any], columns: Any, shape: Any, dtype: Any) -> Any:
    if dtype is None:
        dtype = np.asarray(_number(function(*_first_row(columns)))).dtype
    result = np.empty(shape, dtype)
    elements = result.reshape(-1)
    for index in range(len(elements)):
        elements[index] = _number(function(*_row(columns, index)))
    return result


def _first_row(columns: Any) -> Any:
    return tuple(np.asarray(column).flat[0] for column in columns)


def _row(columns: Any, index: int) -> Any:
    return tuple(x.item(index) if isinstance(x, np.ndarray) else x for x in columns)


@models(_first_row)
def _first_row_of(context: Context, columns: Tuple, /) -> Symbol:
    firsts = (_element(context, column, graph.ZERO) for column in columns.parts)
    return Tuple.of(*(Scalar(first.value, numpy=True) for first in firsts))


@models(_row)
def _row_of(context: Context, columns: Tuple, index: Scalar, /) -> Symbol:
    return Tuple.of(
        *(
            scalars.as_python(context, _element(context, x, index.value))
            if isinstance(x, Array)
            else x
            for x in columns.parts
        )
    )


def _element(context: Context, column: Symbol, index: graph.Value) -> Scalar:
    found = indexing.element(context, column, [index]) if isinstance(column, Array) else column
    assert isinstance(found, Scalar)
    return found
