"""`array.flat` and `np.ndenumerate`. Each is an iterator with a position, so it is compiled only
where no name can be given to it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..context import Context
from ..inlining import Result
from ..models import models
from ..numpy import indexing, reshapes
from ..numpy.arguments import require
from ..numpy.operands import as_array
from ..symbols import Array, Compound, Constant, Symbol, Tuple, integer, is_integer
from . import attributes, combinatorics, subscripts


class _Flat(Compound):
    """Its parts are an array and "flat". A subscript leaves it as new."""


@attributes.find.extend
def _flat(context: Context, array: Symbol, name: str, is_optional: bool) -> Symbol | None:
    if not (name == "flat" and isinstance(array, Array)):
        return None
    frame = context.frame
    if not frame.flow.instructions[frame.index + 1].starts_with("GET_ITER"):
        return _Flat(getattr, (array, Constant(name)))
    require(array.value.array.layout.dense and array.value.array.layout.is_c_ordered, "flat")
    return reshapes.flat(context, array)


def _unravelled(context: Context, array: Array, key: Symbol) -> Symbol:
    from ..numpy.composites import unravelled  # on first use, as the library's modules are

    size = context.builder.product(array.shape)
    require(array.shape and is_integer(key), "flat")
    index = indexing.checked_index(context, key, size)
    return Tuple.of(*map(integer, unravelled(context, index, list(array.shape))))


@subscripts.get_item.extend
def _get_item(context: Context, flat: Symbol, key: Symbol) -> Symbol | None:
    if not isinstance(flat, _Flat):
        return None
    array = as_array(flat.parts[0], "flat")
    return indexing.get_item(context, array, _unravelled(context, array, key))


@models(np.ndenumerate)
def _ndenumerate(context: Context, arr: Symbol) -> Result:
    return combinatorics.looped_over(context, _enumerated, as_array(arr, "ndenumerate"))


def _enumerated(array: Any) -> Iterator[Any]:
    for index in np.ndindex(array.shape):
        yield index, array[index]
