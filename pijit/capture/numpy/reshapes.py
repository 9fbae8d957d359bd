"""Another shape for the same elements: a view where the strides allow one, and otherwise a copy."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...backend.ir import graph
from ...backend.ir.graph import ONE, Value
from ...backend.ir.layouts import dense_type, moving_axes
from ...backend.ir.slabs import fill
from ...backend.ir.types import ArrayType, Layout
from ..context import Context
from ..symbols import Array, Symbol, Tuple
from .arguments import option, require
from .creation import sizes_of, to_array
from .operands import as_array, require_equal
from .shapes import rearranged, transpose
from .strides import continues, is_contiguous, require_long_axes
from .table import models


class _Product(NamedTuple):
    """A product of sizes, taken apart so that two can be compared and divided."""

    constant: int
    factors: Counter[Value]

    @classmethod
    def of(cls, sizes: Sequence[Value]) -> _Product:
        constant, factors, pending = 1, Counter[Value](), list(sizes)
        while pending:
            size = pending.pop()
            product = size.made_by("multiply", "checked_multiply")
            if size.known is not None:
                constant *= size.known
            elif product and all(factor.low >= 0 for factor in product.args):
                pending += product.args
            else:
                factors[size] += 1
        return cls(constant, factors)

    def exceeds(self, other: _Product) -> bool:
        """Whether it is the greater, if no size is zero."""
        least = self.constant
        for factor in (self.factors - other.factors).elements():
            least *= max(factor.low, 1)
        return other.factors <= self.factors and least > other.constant


def _missing_size(context: Context, shape: Sequence[Value], given: Sequence[Value]) -> Value:
    """What -1 stands for. Common factors are cancelled, so that equal sizes stay one value."""
    builder, whole, part = context.builder, _Product.of(shape), _Product.of(given)
    for size in given:
        builder.check(builder.test("greater", size, 0))
    shared = part.constant if whole.constant % part.constant == 0 else 1
    dividend, divisor = (
        builder.product([graph.Constant(a.constant // shared), *_sorted(a.factors - b.factors)])
        for a, b in ((whole, part), (part, whole))
    )
    if divisor == ONE:
        return dividend
    return builder.scalar("floor_divide", dividend, builder.scalar("maximum", divisor, 1))


def _sorted(factors: Counter[Value]) -> list[Value]:
    return sorted(factors.elements(), key=lambda factor: factor.serial)


def _dense_view(context: Context, array: Value, shape: Sequence[Value]) -> Value:
    return context.builder.emit("reshape", [array], dense_type(array.dtype, shape))


def written_as(context: Context, source: Value, parts: Sequence[Value], type: ArrayType) -> Array:
    """A new array in C order that holds a value broadcast to `parts`, a shape of the same size."""
    result = context.builder.emit("empty", [], type)
    fill(context.builder, _dense_view(context, result, parts), source)
    return Array(result)


def _copy(context: Context, array: Array, shape: Sequence[Value]) -> Array:
    return written_as(context, array.value, array.shape, dense_type(array.dtype, shape))


def _moving_sizes(shape: Sequence[Value]) -> list[Value]:
    return [size for size in shape if size != ONE]


def reshaped(context: Context, array: Array, shape: Sequence[Value]) -> Array:
    """`array.reshape(shape)`, for a shape of the same size."""
    old, new, layout = moving_axes(array.shape), moving_axes(shape), array.value.array.layout
    if _moving_sizes(array.shape) == _moving_sizes(shape):
        sources = dict(zip(new, old, strict=True))
        return rearranged(context, array, [sources.get(axis) for axis in range(len(shape))])
    if layout.dense and layout.is_c_ordered:
        return Array(_dense_view(context, array.value, shape), array.writeable)
    require(old and new and all(size.known != 0 for size in array.shape), "reshape")
    runs = _runs(context, array, shape)
    if runs is None:
        require_long_axes(context, array)
        return _copy(context, array, shape)
    return _restrided(context, array, shape, runs)


def _runs(context: Context, array: Array, shape: Sequence[Value]) -> dict[int, list[int]] | None:
    """For the fastest axis of each run that is evenly spaced in memory, the new axes that divide
    the run. None if a new axis has to cross a gap, which takes a copy."""
    old, new = moving_axes(array.shape), moving_axes(shape)
    passed = [_Product.of(shape[: axis + 1]) for axis in new]
    runs, first, is_decided = {}, 0, True
    for outer, inner in itertools.pairwise(old):
        before = _Product.of(array.shape[: outer + 1])
        if before in passed:
            last = passed.index(before) + 1
            runs[outer], first = list(new[first:last]), last
        elif not (merges := continues(context, array.value, outer, inner)):
            if merges is False and all(p.exceeds(before) or before.exceeds(p) for p in passed):
                return None
            is_decided = False
    require(is_decided, "reshape")
    return runs | {old[-1]: list(new[first:])}


def _restrided(
    context: Context, array: Array, shape: Sequence[Value], runs: dict[int, list[int]]
) -> Array:
    builder, layout = context.builder, array.value.array.layout
    along: list[tuple[int, ...]] = [()] * len(shape)
    steps: list[Value] = [ONE] * len(shape)
    for source, axes in runs.items():
        for position, axis in enumerate(axes):
            along[axis] = (source,)
            steps[axis] = builder.product([shape[later] for later in axes[position + 1 :]])
    order = tuple(axis for source in layout.order for axis in runs.get(source, ()))
    is_whole = bool(order) and bool(runs.get(layout.order[-1]))
    type = ArrayType(
        array.dtype, tuple(shape), Layout(order, layout.dense, layout.unit and is_whole)
    )
    view = builder.emit("restride", [array.value, *steps], type, axes=tuple(along))
    return Array(view, array.writeable)


def _reshape(context: Context, array: Array, shape: Symbol, order: Symbol | str) -> Array:
    sizes = sizes_of(context, shape, allows_unknown=True)
    unknown = [axis for axis, size in enumerate(sizes) if size.known == -1]
    require(len(unknown) < 2, "reshape")
    for axis in unknown:
        sizes[axis] = _missing_size(context, array.shape, sizes[:axis] + sizes[axis + 1 :])
    if _Product.of(sizes) != _Product.of(array.shape):
        require_equal(context, *map(context.builder.product, (sizes, array.shape)))
    if option(context, order, ("C", "F")) == "F":
        return transpose(context, reshaped(context, transpose(context, array), sizes[::-1]))
    return reshaped(context, array, sizes)


@models("np.reshape")
def _reshape_function(
    context: Context, a: Symbol, shape: Symbol, /, order: Symbol | str = "C"
) -> Symbol:
    return _reshape(context, to_array(context, a), shape, order)


@models(".reshape")
def _reshape_method(
    context: Context, a: Symbol, shape: Symbol, /, *more: Symbol, order: Symbol | str = "C"
) -> Symbol:
    whole = Tuple.of(shape, *more) if more else shape
    return _reshape(context, as_array(a, "reshape"), whole, order)


def as_shape(context: Context, array: Array, shape: Sequence[Value]) -> Array:
    """The elements in another shape, to be read at once: a view or a copy, whichever is at hand."""
    layout = array.value.array.layout
    if array.shape == tuple(shape):
        return array
    if _moving_sizes(array.shape) == _moving_sizes(shape) or (layout.dense and layout.is_c_ordered):
        return reshaped(context, array, shape)
    return _copy(context, array, shape)


def flat(context: Context, array: Array) -> Array:
    return as_shape(context, array, [context.builder.product(array.shape)])


def _in_order(context: Context, array: Array, order: Symbol | str) -> Array:
    return transpose(context, array) if option(context, order, ("C", "F")) == "F" else array


@models("np.ravel", ".ravel")
def _ravel(context: Context, a: Symbol, /, order: Symbol | str = "C") -> Symbol:
    array = _in_order(context, to_array(context, a), order)
    count = [context.builder.product(array.shape)]
    if not is_contiguous(context, array):
        return _copy(context, array, count)
    if len(array.shape) == 1:
        return rearranged(context, array, [0])
    return Array(_dense_view(context, array.value, count), array.writeable)


@models(".flatten")
def _flatten(context: Context, a: Symbol, /, order: Symbol | str = "C") -> Symbol:
    array = _in_order(context, to_array(context, a), order)
    return _copy(context, array, [context.builder.product(array.shape)])
