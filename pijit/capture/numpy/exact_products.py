"""Products that have NumPy's bits and still fuse, because they take the very steps that it does."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ...backend.ir.graph import ONE, Constant, Value
from ...backend.ir.layouts import allocation_order, dense_type, result_order
from ...backend.ir.slabs import slab
from ...backend.ir.types import ScalarType
from ...guards.float_policy import USUAL_BUFFER
from ..context import Context
from ..symbols import Array
from .arguments import require
from .contractions import Factor, Labels, contract, label_sizes
from .operands import Operand, as_operand, wrap
from .proofs import Numbers
from .proofs.short_sums import Product, Stand, Steps, adds_in_turn, follow, steps_of
from .shapes import aligned
from .steps import are_apart
from .strides import require_long_axes, stride_of

_MOST_TERMS = 32  # of one result of `einsum`
_LONGEST_SIDE = 8  # of a matrix
_MOST_ALONE = 64  # multiplications; for more, a call of BLAS is as quick and compiles faster
_LARGEST_STAND_IN = 16 * USUAL_BUFFER  # elements


def small_product(
    context: Context,
    function: Callable[..., Numbers],
    factors: Sequence[Factor],
    output: Labels,
    order: Sequence[int] = (),
) -> Operand:
    """Of two matrices or vectors, or stacks of them. "k" is summed, and "i" and "j" are not."""
    (a, _), (b, _) = factors
    require(a.dtype == b.dtype and a.dtype.kind == "f" and context.inputs.on_device is None, "@")
    left, right = (_matrix(context, *factor) for factor in factors)
    core = tuple(label for label in output if label in ("i", "j"))
    sizes = dict(zip(left.labels + right.labels, left.shape + right.shape, strict=True))
    require(
        sizes["k"] > 1 and (len(core) < len(output) or math.prod(sizes.values()) <= _MOST_ALONE),
        "@",
    )
    # A matrix times its own transpose goes to another routine.
    is_mirrored = len(core) == 2 and (left.shape, left.strides) == (
        right.shape[::-1],
        right.strides[::-1],
    )
    require(not is_mirrored or are_apart(a.value, b.value), "@")
    steps = steps_of(Product(function, (), a.dtype, (left, right), core, ("k",)))
    return _written_out(context, steps, factors, output, ["k"], order, context.errors())


def _matrix(context: Context, array: Array, labels: Labels) -> Stand:
    """What BLAS sees of it."""
    axes = [axis for axis, label in enumerate(labels) if label in ("i", "j", "k")]
    shape = tuple(array.shape[axis].known or 0 for axis in axes)
    require(all(1 < size <= _LONGEST_SIDE for size in shape), "@")
    require(set(axes) <= set(array.value.array.layout.order), "@")
    strides = tuple(
        (stride_of(context, array.value, axis) or Constant(0)).known or 0 for axis in axes
    )
    require(all(0 < stride <= USUAL_BUFFER for stride in strides), "@")
    return Stand(tuple(labels[axis] for axis in axes), shape, strides)


def einsum(
    context: Context, text: str, factors: Sequence[Factor], output: Labels, order: Sequence[int]
) -> Operand:
    """NumPy's loops depend on the operands' strides, and its use of a buffer on their sizes."""
    sizes, dtype = label_sizes(context, factors), factors[0][0].dtype
    summed = [label for label in sizes if label not in output]
    require(dtype.kind == "f" and context.inputs.on_device is None and summed, "einsum")
    for array, _ in factors:
        require(array.dtype == dtype and array.value.array.layout.dense, "einsum")
        require(ONE not in array.shape, "einsum")
        require_long_axes(context, array)

    def product(lengths: Mapping[object, int]) -> Product:
        operands = tuple(_dense(array, labels, lengths) for array, labels in factors)
        return Product(np.einsum, (text,), dtype, operands, tuple(output), tuple(summed))

    if len(summed) == 1 and _loops(factors, [*output, *summed], sizes)[-1] in output:
        lengths = dict.fromkeys(output, 3) | {summed[0]: 40}
        require(len(output) <= 5 and adds_in_turn(product(lengths)), "einsum")
        return contract(context, factors, output, dtype, order, warns=False, in_turn=True)

    count = math.prod(sizes[label].known or 0 for label in summed)
    require(0 < count <= _MOST_TERMS and context.has_usual_buffer(), "einsum")
    found = {steps_of(product(lengths)) for lengths in _cuts(factors, output, sizes)}
    require(len(found) == 1, "einsum")
    return _written_out(context, found.pop(), factors, output, summed, order, {})


def _dense(array: Array, labels: Labels, lengths: Mapping[object, int]) -> Stand:
    shape, order = [lengths[label] for label in labels], allocation_order(array.value.array)
    strides = [
        math.prod(shape[a] for a in order[order.index(axis) + 1 :]) for axis in range(len(shape))
    ]
    return Stand(tuple(labels), tuple(shape), tuple(strides))


def _loops(factors: Sequence[Factor], labels: Labels, sizes: Mapping[object, Value]) -> Labels:
    """The labels in the order of NumPy's loops, the outermost first."""
    operands = []
    for array, own in factors:
        shape = [sizes[label] if label in own else ONE for label in labels]
        order = [labels.index(own[axis]) for axis in array.value.array.layout.order]
        operands.append(Value(dense_type(array.dtype, shape, order)))
    return [labels[axis] for axis in result_order([sizes[label] for label in labels], operands)]


def _cuts(
    factors: Sequence[Factor], output: Labels, sizes: Mapping[object, Value]
) -> list[dict[object, int]]:
    """The sizes to try. Only the outermost loop may be shorter than the real one, once it overfills
    the buffer. If its length varies, the shortest and the longest must agree."""
    outermost, *inner = _loops(factors, [*output, *(x for x in sizes if x not in output)], sizes)
    lengths = {label: sizes[label].known or 0 for label in inner}
    require(0 < (each := math.prod(lengths.values())) <= _LARGEST_STAND_IN // 4, "einsum")
    longest, known = 2 * USUAL_BUFFER // each + 3, sizes[outermost].known
    tried = [known if outermost not in output else min(known, longest)] if known else [2, longest]
    require(max(tried) * each <= _LARGEST_STAND_IN, "einsum")
    return [lengths | {outermost: length} for length in tried]


def _written_out(
    context: Context,
    steps: Steps,
    factors: Sequence[Factor],
    output: Labels,
    summed: Labels,
    order: Sequence[int],
    errors: dict[str, str],
) -> Operand:
    """As elementwise work, on a view of each factor for each term."""
    require(steps is not None, "a product")
    sizes, dtype = label_sizes(context, factors), factors[0][0].dtype
    type = dense_type(dtype, [sizes[x] for x in output], order) if output else ScalarType(dtype)
    counts = [sizes[label].known for label in summed]

    def apply(name: str, *operands: Value) -> Value:
        return context.builder.emit(name, operands, type, **errors)

    def factors_of(term: int) -> list[Value]:
        index = dict(zip(summed, map(int, np.unravel_index(term, counts)), strict=True))
        return [_at(context, *factor, index, output) for factor in factors]

    def rounded(term: int) -> Value:
        return functools.reduce(functools.partial(apply, "multiply"), factors_of(term))

    def fused(term: int, rest: Value) -> Value:
        return apply("multiply_add", *factors_of(term), rest)

    zero: Value = Constant(0, dtype)
    return wrap(follow(steps, rounded, functools.partial(apply, "add"), fused, zero))


def _at(
    context: Context, array: Array, labels: Labels, index: Mapping[object, int], output: Labels
) -> Value:
    """A factor at these indices, with the axes of the result."""
    key = {axis: index[label] for axis, label in enumerate(labels) if label in index}
    part, rest = Array(slab(context.builder, array.value, key)), [x for x in labels if x in output]
    if rest:
        part = aligned(context, part, [rest.index(x) if x in rest else None for x in output])
    return as_operand(context, part, "a product").value
