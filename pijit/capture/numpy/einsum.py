"""`einsum`: a view, one fused loop nest, or for two large factors a stack of matrix products."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...backend.ir.aliases import is_fresh
from ...backend.ir.graph import ONE, Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import BOOL, DType
from ..context import Context, refuse
from ..symbols import Array, Constant, Symbol
from . import exact_products, host
from .arguments import require
from .contractions import Factor, Labels, contract, label_sizes
from .creation import copy_as, to_array
from .operands import as_operand, cast, require_equal, require_strict_order
from .positions import provided
from .products import is_worth_fusing
from .reshapes import as_shape, reshaped
from .shapes import rearranged
from .strides import order_given_by
from .table import models
from .ufuncs import compute
from .windows import restrided

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def _labels(term: str, rank: int) -> list[str | int]:
    """Letters, and for the axes under an ellipsis their places from its end."""
    match = _TERM.fullmatch(term)
    require(match, "einsum")
    before, ellipsis, after = match.groups("") if match else ("", "", "")
    hidden = rank - len(before) - len(after)
    require(hidden >= 0 if ellipsis else hidden == 0, "einsum")
    return [*before, *range(-hidden, 0), *after]


def _parse(text: str, ranks: Sequence[int]) -> tuple[list[list[str | int]], list[str | int]]:
    """The labels of each operand and of the result."""
    inputs, arrow, result = text.replace(" ", "").partition("->")
    require(inputs.count(",") + 1 == len(ranks), "einsum")
    terms = [_labels(*pair) for pair in zip(inputs.split(","), ranks, strict=True)]
    counts = Counter(label for term in terms for label in term)
    hidden = sum(isinstance(label, int) for label in counts)
    if not arrow:
        result = "..." + "".join(sorted(x for x in counts if isinstance(x, str) and counts[x] == 1))
    output = _labels(result, len(result.replace("...", "")) + hidden)
    require(len(set(output)) == len(output) and set(output) <= set(counts), "einsum")
    return terms, output


def _without_repeats(context: Context, array: Array, labels: Labels) -> Factor:
    """A label that comes twice in one operand takes a diagonal."""
    distinct = list(dict.fromkeys(labels))
    if len(distinct) == len(labels):
        return array, labels
    along = [tuple(a for a, label in enumerate(labels) if label == x) for x in distinct]
    for first, *others in along:
        for axis in others:
            require_equal(context, array.shape[first], array.shape[axis])
    shape = [array.shape[axes[0]] for axes in along]
    return restrided(context, array, along, shape, writeable=True), distinct


@models("np.einsum")
def _einsum(context: Context, subscripts: Symbol, /, *operands: Symbol) -> Symbol:
    text = context.inputs.fixed(subscripts)
    if not (isinstance(text, Constant) and type(text.value) is str and operands):
        raise refuse("einsum", subscripts)
    arrays = [to_array(context, operand) for operand in operands]
    terms, output = _parse(text.value, [len(array.shape) for array in arrays])
    if len(output) > 1:
        require_strict_order(context, *(array.value for array in arrays))
    order = order_given_by(lambda *x: np.einsum(text.value, *x), *arrays)
    factors = [_without_repeats(context, *pair) for pair in zip(arrays, terms, strict=True)]
    (first, labels), dtype = factors[0], np.result_type(*(array.dtype for array in arrays))
    if len(factors) == 1 and len(labels) == len(output):
        view = rearranged(context, first, [labels.index(label) for label in output])
        return as_operand(context, view, "einsum")
    if context.exact and dtype.kind in "fc":
        require(all(len(set(term)) == len(term) for term in terms), "einsum")
        return exact_products.einsum(context, text.value, factors, output, order)
    if len(factors) == 2 and (product := _by_blas(context, factors, output, dtype)):
        wanted = dense_type(dtype, product.shape, order)
        is_own = product.value.type == wanted and is_fresh(product.value)
        return product if is_own else copy_as(context, product.value, wanted)
    return contract(context, factors, output, dtype, order, warns=False)


def _by_blas(
    context: Context, factors: Sequence[Factor], output: Labels, dtype: DType
) -> Array | None:
    """The result in some order, if it is a product of matrices that are large enough."""
    (_, left), (_, right) = factors
    sizes = label_sizes(context, factors)
    stack = [x for x in output if x in left and x in right]
    rows, columns = [x for x in output if x not in right], [x for x in output if x not in left]
    inner = [x for x in left if x not in output]
    is_stretched = any(
        size == ONE != sizes[label]
        for array, labels in factors
        for label, size in zip(labels, array.shape, strict=True)
    )
    if (
        dtype.kind not in "fc"
        or not (rows and columns and inner)
        or is_stretched
        or set(inner) != {x for x in right if x not in output}
        or is_worth_fusing(
            context, dtype, *([sizes[x] for x in part] for part in (rows, columns, inner))
        )
    ):
        return None

    def matrices(*sides: Labels) -> list[Value]:
        counts = (context.builder.product([sizes[x] for x in side]) for side in sides)
        return [*(sizes[x] for x in stack), *counts]

    operands = []
    for (array, labels), sides in zip(factors, ((rows, inner), (inner, columns)), strict=True):
        ordered = rearranged(
            context, array, [labels.index(x) for x in (*stack, *sides[0], *sides[1])]
        )
        operands.append(cast(context, as_shape(context, ordered, matrices(*sides)).value, dtype))
    product = Value(dense_type(dtype, matrices(rows, columns)))
    host.emit(
        context,
        "np.errstate(all='ignore')(np.matmul)(_0, _1, order='C')",
        operands,
        [product],
        pays=True,
    )
    if dtype.kind == "c":  # BLAS turns an infinite part into NaN, and `einsum` does not
        product = provided(context, compute(context, "isfinite", [product], BOOL), product)
    labels = [*stack, *rows, *columns]
    if labels == list(output) and len(rows) == len(columns) == 1:
        return Array(product)
    whole = reshaped(context, Array(product), [sizes[x] for x in labels])
    return rearranged(context, whole, [labels.index(x) for x in output])
