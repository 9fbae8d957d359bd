"""`array.flat` and `np.ndenumerate`. Each is an iterator with a position, so it is compiled only
where no name can be given to it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...backend.ir.graph import Value
from ..context import Context
from ..inlining import Result
from ..models import models
from ..numpy import indexing, reshapes
from ..numpy.arguments import require, whole_number
from ..numpy.creation import require_elements
from ..numpy.operands import as_array
from ..symbols import Array, Compound, Constant, Symbol, Tuple, integer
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
    builder, size = context.builder, context.builder.product(array.shape)
    require(array.shape, "flat")
    require_elements(context, array)
    rest: Value = whole_number(context, key)
    builder.check_within(rest, builder.subtract(0, size), builder.subtract(size, 1))
    rest = builder.scalar("where", builder.test("less", rest, 0), builder.add(rest, size), rest)
    indices = []
    for length in array.shape[:0:-1]:
        indices.append(builder.scalar("remainder", rest, length))
        rest = builder.scalar("floor_divide", rest, length)
    return Tuple.of(*map(integer, (rest, *indices[::-1])))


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
