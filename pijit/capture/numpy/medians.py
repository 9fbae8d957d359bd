"""The median of a few elements, as in a median filter: a network of minima and maxima."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from ...backend.ir.layouts import dense_type
from ...backend.ir.slabs import slab
from ...backend.ir.types import FLOAT64
from ..context import Context
from ..symbols import NONE, Array, Symbol
from .arguments import axes_or_all, require
from .creation import copy_as, require_elements, to_array
from .formulas import Formula, inside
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


@models("np.median")
def _median(context: Context, a: Symbol, axis: Symbol = NONE) -> Symbol:
    array = to_array(context, a)
    axes = axes_or_all(context, axis, len(array.shape))
    sizes = [array.shape[along].known or 0 for along in axes]
    count = math.prod(sizes)
    require(axes and 0 < count <= _MOST_ELEMENTS and array.dtype.kind in "iuf", "median")
    if axes[1:]:  # NumPy refuses these for an empty array
        require_elements(context, array)
    keys = (dict(zip(axes, index, strict=True)) for index in itertools.product(*map(range, sizes)))
    elements = [Formula.of(context, Array(slab(context.builder, array.value, key))) for key in keys]
    middle = _ranked(elements, {(count - 1) // 2, count // 2})
    dtype = array.dtype if array.dtype.kind == "f" else FLOAT64
    with inside(context, "median", array.dtype):
        # The mean starts from zero, so it does not matter which of 0.0 and -0.0 was chosen.
        total = functools.reduce(Formula.__add__, (x.astype(dtype) for x in middle)) + 0.0
        result = (total / 2.0 if middle[1:] else total).symbol
    if not isinstance(result, Array):
        return result
    order = order_given_by(lambda x: np.median(x, tuple(axes)), array)
    return copy_as(context, result.value, dense_type(dtype, result.shape, order))
