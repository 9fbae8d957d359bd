"""Medians. That of a few elements, as in a median filter, is a network of minima and maxima."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from ...backend.ir.graph import Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.slabs import slab
from ...backend.ir.types import FLOAT64, DType
from ..context import Context
from ..symbols import NONE, Array, Symbol
from . import host
from .arguments import axes_or_all, require
from .creation import copy_as, require_elements, to_array
from .formulas import Formula, inside
from .operands import wrap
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
