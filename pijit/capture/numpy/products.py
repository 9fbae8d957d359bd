"""Matrix products. Small ones and dot products fuse; the rest go to NumPy's own BLAS."""

from __future__ import annotations

import contextlib

import numpy as np

from ...backend.ir.graph import Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.sizes import most_elements
from ...backend.ops import UFUNCS
from ..breaks import Reason, Unsupported
from ..context import Context
from ..symbols import Array, Symbol
from . import host, ufuncs
from .operands import as_array, broadcast, cast, require_equal, wrap
from .reductions import reduce_axes
from .shapes import rearranged

# The most multiplications that beat a call to BLAS.
_SMALL_MATRIX_PRODUCT = 512
_SMALL_VECTOR_PRODUCT = 128 * 128


def matmul(context: Context, left: Symbol, right: Symbol, /, function: str = "np.matmul") -> Symbol:
    a, b = as_array(left, "@"), as_array(right, "@")
    if not (1 <= len(a.shape) <= 2 and 1 <= len(b.shape) <= 2):
        return host.call(context, function, [a, b], {})
    dtype = np.matmul.resolve_dtypes((a.dtype, b.dtype, None))[-1]
    inner = require_equal(context, a.shape[-1], b.shape[0])
    shape = (*a.shape[:-1], *b.shape[1:])
    mark = context.builder.mark()
    if dtype.kind in "iuf" and _is_worth_fusing(context, shape, inner):
        with contextlib.suppress(Unsupported), context.decomposing(function):
            return wrap(_sum_of_products(context, a, b))
    context.builder.rewind(mark)
    if not shape:
        return host.call(context, function, [a, b], {})
    result = Value(dense_type(dtype, shape))
    host.emit(context, f"{function}(_0, _1)", [a.value, b.value], [result])
    return Array(result)


def _is_worth_fusing(context: Context, shape: tuple[Value, ...], inner: Value) -> bool:
    count = most_elements((*shape, inner))
    if len(shape) == 1:  # in a loop, a size that varies is taken for a small one
        varies = context.loop_depth and any(size.known is None for size in (*shape, inner))
        return count <= _SMALL_VECTOR_PRODUCT or bool(varies)
    return not shape or count <= _SMALL_MATRIX_PRODUCT


def _sum_of_products(context: Context, a: Array, b: Array) -> Value:
    dtype, summed = np.result_type(a.dtype, b.dtype), len(a.shape) - 1
    if len(b.shape) == 2:
        a = rearranged(context, a, [*range(len(a.shape)), None])
    factors = [cast(context, array.value, dtype) for array in (a, b)]
    products = ufuncs.compute(context, UFUNCS[np.multiply], factors, dtype)
    if len(products.shape) == 3:  # the result is in C order, whatever the factors' are
        order = (0, 1, 2) if b.value.array.layout.is_c_ordered else (0, 2, 1)
        products.type = dense_type(dtype, broadcast(context, factors), order)
    return reduce_axes(context, "sum", products, [summed], keeps=False)


def dot(context: Context, a: Symbol, b: Symbol) -> Symbol:
    return matmul(context, a, b, function="np.dot")


def outer(context: Context, a: Symbol, b: Symbol) -> Symbol:
    column, row = as_array(a, "outer"), as_array(b, "outer")
    if (len(column.shape), len(row.shape)) != (1, 1):
        raise Unsupported(Reason.ARGUMENTS, "outer")
    factors = rearranged(context, column, [0, None]), rearranged(context, row, [None, 0])
    return ufuncs.call(context, np.multiply, factors)


def norm(context: Context, x: Symbol) -> Symbol:
    array = as_array(x, "norm")
    if len(array.shape) != 1 or array.dtype.kind != "f":
        raise Unsupported(Reason.ARGUMENTS, "norm")
    with context.decomposing("norm"):
        return wrap(
            ufuncs.compute(context, "sqrt", [_sum_of_products(context, array, array)], array.dtype)
        )
