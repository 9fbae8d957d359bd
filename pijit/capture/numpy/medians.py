"""Medians and quantiles. The median of a few elements is a network of minima and maxima."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from ...backend.ir.graph import Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.slabs import slab
from ...backend.ir.types import FLOAT64, INT64, DType
from ..context import Context
from ..symbols import NONE, Array, Scalar, Slice, Symbol, Tuple, integer
from . import host
from .arguments import axes_or_all, bounded, require
from .creation import copy_as, require_elements, to_array
from .formulas import Formula, inside
from .indexing import get_item
from .operands import wrap
from .positions import provided
from .reshapes import flat
from .shapes import rearranged, sliced
from .strides import order_given_by
from .table import models

_MOST_ELEMENTS = 27


def _comparisons(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange: putting each pair of places in order sorts any input."""
    top = 2 ** (count - 1).bit_length() // 2
    bit = top
    while bit:
        limit, wanted, distance = top, 0, bit
        while distance:
            yield from ((i, i + distance) for i in range(count - distance) if i & bit == wanted)
            limit, wanted, distance = limit // 2, bit, limit - bit
        bit //= 2


def _ranked(elements: list[Formula], places: set[int]) -> list[Formula]:
    """What sorting would put in these places. Only the steps that lead there are taken."""
    steps, needed = [], set(places)
    for pair in reversed(list(_comparisons(len(elements)))):
        if outputs := needed.intersection(pair):
            steps.append((pair, sorted(outputs)))
            needed.update(pair)
    for (low, high), wanted in reversed(steps):
        a, b = elements[low], elements[high]
        for place in wanted:
            elements[place] = a.apply(np.minimum if place == low else np.maximum, b)
    return [elements[place] for place in sorted(places)]


def _by_network(context: Context, array: Array, axes: list[int], dtype: DType) -> Formula:
    sizes = [array.shape[along].known for along in axes]
    count = math.prod(sizes)
    keys = (dict(zip(axes, index, strict=True)) for index in itertools.product(*map(range, sizes)))
    elements = [Formula.of(context, Array(slab(context.builder, array.value, key))) for key in keys]
    middle = _ranked(elements, {(count - 1) // 2, count // 2})
    with inside(context, "median", array.dtype):
        # The mean starts from zero, so it does not matter which of 0.0 and -0.0 was chosen.
        total = functools.reduce(Formula.__add__, (x.astype(dtype) for x in middle)) + 0.0
        return total / 2.0 if middle[1:] else total


def _by_partition(context: Context, array: Array, axes: list[int], dtype: DType) -> Formula:
    """NumPy selects one place in vectors, but the two or three that its median asks for slowly."""
    builder, kept = context.builder, [a for a in range(len(array.shape)) if a not in axes]
    require(not kept or len(axes) == 1, "median")
    moved = rearranged(context, array, kept + axes) if kept else flat(context, array)
    last, count = len(kept), moved.shape[-1]
    builder.check(builder.test("greater", count, 1))
    rows = Value(dense_type(array.dtype, moved.shape))
    half = builder.scalar("right_shift", count, 1)
    operands = [copy_as(context, moved.value, rows.type).value, half]
    host.emit(context, "np.partition(_0, _1)", operands, [rows])

    def greatest(start: Value | int, size: Value | int) -> Formula:
        part = sliced(context, Array(rows), last, start, size)
        return Formula(context, part).reduce("max", [last]).astype(dtype)

    is_odd = Formula(context, wrap(builder.test("less", builder.add(half, half), count)))
    middle, top = greatest(half, 1), greatest(0, count)  # NaN sorts last, and is the result
    with inside(context, "median", array.dtype):
        total = is_odd.where(0.0, greatest(0, half)) + middle + 0.0
        return top.apply(np.isnan).where(top, is_odd.where(total, total / 2.0))


@models("np.median")
def _median(context: Context, a: Symbol, axis: Symbol = NONE) -> Symbol:
    array = to_array(context, a)
    axes = axes_or_all(context, axis, len(array.shape))
    require(axes and array.dtype.kind in "iuf", "median")
    if axes[1:]:  # NumPy refuses these for an empty array
        require_elements(context, array)
    is_few = 0 < math.prod(array.shape[along].known or 0 for along in axes) <= _MOST_ELEMENTS
    dtype = array.dtype if array.dtype.kind == "f" else FLOAT64
    result = (_by_network if is_few else _by_partition)(context, array, axes, dtype).symbol
    if not isinstance(result, Array):
        return result
    order = order_given_by(lambda x: np.median(x, tuple(axes)), array)
    return copy_as(context, result.value, dense_type(dtype, result.shape, order))


def _quantile(whole: float, context: Context, a: Symbol, q: Symbol) -> Symbol:
    """Of all the elements, by the linear method. `whole` is the `q` of the greatest."""
    builder, values = context.builder, Formula(context, flat(context, to_array(context, a)))
    given = [q] if isinstance(q, Scalar) else context.items(q) or []
    are_plain = all(isinstance(x, Scalar) and x.classes in ([int], [float]) for x in given)
    require(values.dtype == FLOAT64 and are_plain and 0 < len(given) <= _MOST_ELEMENTS, "quantile")
    (count,) = values.symbol.value.shape
    builder.check(builder.test("greater", count, 1))
    # Where NaN and -0.0 end up depends on how NumPy selects.
    is_signed_zero = values.apply(np.equal, 0) & values.apply(np.signbit)
    is_usual = values.apply(np.isfinite) & is_signed_zero.apply(np.logical_not)
    checked = provided(context, is_usual.symbol.value, values.symbol.value)
    last, places = builder.subtract(count, 1), []
    with context.decomposing("quantile"):
        for number in given:
            fraction = Formula.of_array(context, number).astype(FLOAT64) / whole
            builder.check(
                (
                    fraction.apply(np.greater_equal, 0) & fraction.apply(np.less_equal, 1)
                ).symbol.value
            )
            places.append(fraction * Formula(context, integer(last)))
        lows = [place.astype(INT64) for place in places]
        ranked = Array(Value(dense_type(FLOAT64, [count])))
        if given[1:]:
            host.emit(context, "np.sort(_0)", [checked], [ranked.value], quiet=True)
        else:
            operands = [checked, lows[0].symbol.value]
            host.emit(context, "np.partition(_0, _1)", operands, [ranked.value], quiet=True)
        found = []
        for place, low in zip(places, lows, strict=True):
            high = bounded(
                context, builder.scalar("minimum", builder.add(low.symbol.value, 1), last)
            )
            below, above = (
                Formula.of(context, get_item(context, ranked, i))
                for i in (low.symbol, integer(high))
            )
            if not given[1:]:
                above = Formula.of(
                    context, get_item(context, ranked, Slice(slice, (integer(high), NONE, NONE)))
                ).reduce("min")
            share, gap = place - low, above - below
            found.append(
                share.apply(np.less, 0.5)
                .where(below + gap * share, above - gap * (1 - share))
                .symbol
            )
    return found[0] if isinstance(q, Scalar) else to_array(context, Tuple.of(*found))


models("np.quantile")(functools.partial(_quantile, 1.0))
models("np.percentile")(functools.partial(_quantile, 100.0))
