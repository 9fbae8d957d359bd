"""Products of vectors, matrices and stacks. Small ones fuse; the rest go to NumPy's own BLAS."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...backend.ir.graph import Constant as Number
from ...backend.ir.graph import Value
from ...backend.ir.layouts import dense_type, unit_axes
from ...backend.ir.sizes import most_elements
from ...backend.ir.slabs import fill_at, slab
from ...backend.ir.types import DType
from ..context import Context
from ..symbols import NONE, Array, Constant, Scalar, Symbol, integer, is_none
from . import inner_loops
from .arguments import LAST, axes_of, require, sequence
from .contractions import Factor, Labels, contract
from .creation import to_array
from .formulas import Formula, inside
from .operands import as_array, attempt, broadcast, require_equal, require_room, wrap
from .positions import provided
from .reshapes import as_shape, flat, reshaped, written_as
from .shapes import aligned, moveaxis, rearranged, transpose
from .strides import order_given_by
from .table import models

# The most multiplications that beat a call to BLAS.
_SMALL_MATRIX_PRODUCT = 512
_SMALL_COMPLEX_PRODUCT = 128 * 128  # of a matrix and a vector
_LARGEST_SHARED_MATRIX = 64  # elements
_HIGHEST_POWER = 16


def is_worth_fusing(
    context: Context,
    dtype: DType,
    rows: Sequence[Value],
    columns: Sequence[Value],
    inner: Sequence[Value],
) -> bool:
    """For one product, with the sizes that only its left or right factor has and those summed.
    A product with a vector reads each element once, which a kernel does as well as BLAS."""
    sizes = (*rows, *columns, *inner)
    count, free = most_elements(sizes), [most_elements(side) > 1 for side in (rows, columns)]
    if all(free):
        return count <= _SMALL_MATRIX_PRODUCT
    # In a loop, a size that varies is taken for a small one.
    varies = bool(context.loop_depth) and any(size.known is None for size in sizes)
    return dtype.kind != "c" or not any(free) or count <= _SMALL_COMPLEX_PRODUCT or varies


def _fused(
    context: Context,
    name: str,
    factors: Sequence[Factor],
    output: Labels,
    order: Sequence[int] = (),
) -> Symbol:
    dtype = np.result_type(*(array.dtype for array, _ in factors))
    with inside(context, name, dtype):
        result = contract(context, factors, output, dtype, order)
    if dtype.kind != "c":
        return result
    # BLAS multiplies by 1+0j at the end, which turns an infinite part into NaN.
    is_bounded = Formula(context, result).apply(np.isinf).apply(np.logical_not)
    return wrap(provided(context, is_bounded.symbol.value, result.value))


def _needs_blas(context: Context, *factors: Array) -> bool:
    return context.exact and any(factor.dtype.kind in "fc" for factor in factors)


def _by_steps(
    context: Context,
    function: Callable[..., Any],
    factors: Sequence[Factor],
    output: Labels,
    order: Sequence[int] = (),
) -> Symbol:
    from .exact_products import small_product  # which few programs need

    with context.decomposing(function.__name__):
        return small_product(context, function, factors, output, order)


def _fuses(context: Context, a: Array, b: Array, *sizes: Sequence[Value]) -> bool:
    """BLAS has no integers, and cannot read a matrix of sliding windows without a copy."""
    is_filter = len(b.shape) == 1 and len(unit_axes(a.value)) > 1
    dtype = np.result_type(a.dtype, b.dtype)
    return is_filter or dtype.kind in "iu" or is_worth_fusing(context, dtype, *sizes)


@models("np.matmul", "np.linalg.matmul")
def matmul(context: Context, left: Symbol, right: Symbol, /) -> Symbol:
    a, b = to_array(context, left), to_array(context, right)

    def fused() -> Symbol:
        require(a.shape and b.shape, "matmul")
        inner = require_equal(context, a.shape[-1], b.shape[-2:][0])
        rows, columns = a.shape[-2:-1], b.shape[1:][-1:]
        # A stack of small matrices is done well side by side, unless they share a larger one.
        is_shared = len(b.shape) == 2 and most_elements(b.shape) > _LARGEST_SHARED_MATRIX
        require(
            _fuses(context, a, b, a.shape[:-1] if is_shared else rows, columns, [inner]), "matmul"
        )
        stack_a, stack_b = (range(2 - len(x.shape), 0) for x in (a, b))
        i, j = "i" * len(rows), "j" * len(columns)
        factors = (a, [*stack_a, *i, "k"]), (b, [*stack_b, "k", *j])
        stack = max(stack_a, stack_b, key=len)
        order = order_given_by(np.matmul, a, b) if len(stack) > 1 else ()
        if _needs_blas(context, a, b):
            return _by_steps(context, np.matmul, factors, [*stack, *i, *j], order)
        return _fused(context, "matmul", factors, [*stack, *i, *j], order)

    return attempt(context, fused) or inner_loops.call(context, Constant(np.matmul), [a, b])


def _tensor_product(
    context: Context, name: str, a: Array, b: Array, summed: Sequence[tuple[int, int]]
) -> Symbol:
    """Sum over pairs of axes. The other axes of `a` are followed by those of `b`."""
    inner = [require_equal(context, a.shape[i], b.shape[j]) for i, j in summed]
    left = [("a", axis) for axis in range(len(a.shape))]
    right = [("b", axis) for axis in range(len(b.shape))]
    for i, j in summed:
        right[j] = left[i]
    rows, columns = [x for x in left if x not in right], [x for x in right if x not in left]
    sizes = [a.shape[i] for _, i in rows], [b.shape[j] for _, j in columns]
    require(_fuses(context, a, b, *sizes, inner), name)
    return _fused(context, name, [(a, left), (b, right)], rows + columns)


@models("np.dot", ".dot")
def dot(context: Context, a: Symbol, b: Symbol, /) -> Symbol:
    left, right = to_array(context, a), to_array(context, b)
    require(left.shape and right.shape, "dot")
    summed = [(len(left.shape) - 1, max(len(right.shape) - 2, 0))]

    def fused() -> Symbol:
        if not _needs_blas(context, left, right):
            return _tensor_product(context, "dot", left, right, summed)
        require(max(ranks := (len(left.shape), len(right.shape))) <= 2, "dot")
        require_equal(context, left.shape[-1], right.shape[0])
        i, j = "i" * (ranks[0] - 1), "j" * (ranks[1] - 1)
        return _by_steps(context, np.dot, [(left, [*i, "k"]), (right, ["k", *j])], [*i, *j])

    if product := attempt(context, fused):
        return product
    if len(left.shape) < 3 or len(right.shape) > 2 or context.exact:
        return inner_loops.dot(context, left, right)
    # NumPy's `dot` would take a stack one element at a time.
    *stack, inner = left.shape
    matrix = as_shape(context, left, [context.builder.product(stack), inner])
    rows = as_array(inner_loops.dot(context, matrix, right), "dot")
    assert rows.value.node
    rows.value.node.attrs["pays"] = True
    return reshaped(context, rows, [*stack, *right.shape[1:]])


@models("np.inner")
def _inner(context: Context, a: Symbol, b: Symbol, /) -> Symbol:
    left, right = to_array(context, a), to_array(context, b)
    require(left.shape and right.shape, "inner")
    if _needs_blas(context, left, right) and len(right.shape) <= 2:
        columns = transpose(context, right)
        return wrap(inner_loops.dot_by_matmul(context, left, columns, "np.inner(_0, _1.T)"))
    return _tensor_product(
        context, "inner", left, right, [(len(left.shape) - 1, len(right.shape) - 1)]
    )


@models("np.tensordot")
def _tensordot(context: Context, a: Symbol, b: Symbol, axes: Symbol | None = None) -> Symbol:
    left, right = to_array(context, a), to_array(context, b)
    ranks = len(left.shape), len(right.shape)
    if not axes or isinstance(axes, Scalar):
        count = context.known(axes or integer(2), "a number of axes")
        require(0 <= count <= min(ranks), "tensordot")
        summed = [(ranks[0] - count + axis, axis) for axis in range(count)]
    else:
        sides = sequence(context, axes)
        require(len(sides) == 2, "tensordot")
        first, second = (axes_of(context, *pair) for pair in zip(sides, ranks, strict=True))
        require(len(first) == len(second), "tensordot")
        summed = list(zip(first, second, strict=True))
    return to_array(context, _tensor_product(context, "tensordot", left, right, summed))


@models("np.linalg.matrix_power")
def _matrix_power(context: Context, a: Symbol, n: Symbol) -> Symbol:
    """By squaring, for a small matrix."""
    square, power = as_array(a, "matrix_power"), context.known(n, "a matrix's power")
    require(len(square.shape) == 2 and 1 < power <= _HIGHEST_POWER, "matrix_power")

    def product(left: Array, right: Array) -> Array:
        return as_array(_tensor_product(context, "matrix_power", left, right, [(1, 0)]), "@")

    result = square
    for bit in f"{power:b}"[1:]:
        result = product(result, result)
        result = product(result, square) if bit == "1" else result
    return result


def _conjugate(context: Context, array: Array) -> Array:
    if array.dtype.kind != "c":
        return array
    return as_array(Formula(context, array).apply(np.conjugate).symbol, "conjugate")


@models("np.vdot")
def _vdot(context: Context, a: Symbol, b: Symbol, /) -> Symbol:
    left, right = _conjugate(context, to_array(context, a)), to_array(context, b)
    if left.shape != right.shape:
        left, right = flat(context, left), flat(context, right)
    return _tensor_product(context, "vdot", left, right, [(n, n) for n in range(len(left.shape))])


@models("np.vecdot", "np.linalg.vecdot")
def _vecdot(context: Context, x1: Symbol, x2: Symbol, /) -> Symbol:
    a, b = _conjugate(context, to_array(context, x1)), to_array(context, x2)
    require(a.shape and b.shape, "vecdot")
    require_equal(context, a.shape[-1], b.shape[-1])
    factors = [(x, range(-len(x.shape), 0)) for x in (a, b)]
    stack = range(-max(len(a.shape), len(b.shape)), -1)
    return _fused(context, "vecdot", factors, stack, order_given_by(np.vecdot, a, b))


@models("np.outer")
def _outer(context: Context, a: Symbol, b: Symbol) -> Symbol:
    column, row = (flat(context, to_array(context, x)) for x in (a, b))
    nodes, left = (
        context.builder.region.nodes,
        Formula(context, rearranged(context, column, [0, None])),
    )
    first, product = len(nodes), left.apply(np.multiply, Formula(context, row))
    for node in nodes[first:]:  # NumPy's warning comes from a line of its own
        if "errors" in node.attrs:
            node.attrs |= (
                {"through": "np.outer"} if product.dtype.kind == "f" else {"errors": "check"}
            )
    return product.symbol


@models("np.kron")
def _kron(context: Context, a: Symbol, b: Symbol) -> Symbol:
    left, right = to_array(context, a), to_array(context, b)
    rank = len(left.shape)
    is_plain = all(x.value.array.layout.is_c_ordered for x in (left, right))
    require(len(right.shape) == rank > 0 and is_plain, "kron")
    pairs = list(zip(left.shape, right.shape, strict=True))
    require_room(context, [*left.shape, *right.shape])
    sources = [source for axis in range(rank) for source in (axis, None)]
    outer, inner = aligned(context, left, sources), aligned(context, right, [None, *sources[:-1]])
    with inside(context, "kron", left.dtype, right.dtype):
        blocks = (Formula(context, outer) * Formula(context, inner)).symbol.value
    type = dense_type(blocks.dtype, [context.builder.product(pair) for pair in pairs])
    return written_as(context, blocks, blocks.shape, type)


@models("np.cross")
def _cross(context: Context, a: Symbol, b: Symbol, *, axis: Symbol = NONE) -> Symbol:
    builder, along = context.builder, LAST if is_none(axis) else axis
    vectors = [moveaxis(context, to_array(context, x), along, LAST) for x in (a, b)]
    dtype = np.result_type(*(x.dtype for x in vectors))
    require(dtype.kind != "b", "cross")
    for vector in vectors:
        require_equal(context, vector.shape[-1], Number(3))
    u, v = (
        [
            Formula.of(context, Array(slab(builder, x.value, {len(x.shape) - 1: k})))
            for k in range(3)
        ]
        for x in vectors
    )
    stack = broadcast(context, [u[0].symbol.value, v[0].symbol.value])
    result = builder.emit("empty", [], dense_type(dtype, [*stack, Number(3)]))
    with inside(context, "cross", dtype):
        components = [u[k - 2] * v[k - 1] - u[k - 1] * v[k - 2] for k in range(3)]
    for k, component in enumerate(components):
        fill_at(builder, result, {len(stack): k}, component.symbol.value)
    return Array(result) if is_none(axis) else moveaxis(context, Array(result), LAST, axis)
