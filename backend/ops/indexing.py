"""Operations on the positions of elements. Indices are int64, and in range."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any, Literal

import numpy as np

from .table import Formula, Kind, define, elementwise
from .vec import Table, Vec

# {axis}: each element's index along that axis of the result
define("iota", Kind.ELEMENTWISE, 0, needs="axis")

# array, *indices: one for each axis of the array
define(
    "gather",
    Kind.ELEMENTWISE,
    reference=lambda array, *indices: array[indices],
    formula=lambda array, *indices: array.at(*indices),
    cost=6,
    has_table=True,
)

# array, *shifts, each at most its size either way: np.roll, where it is read in place
define(
    "rolled",
    Kind.ELEMENTWISE,
    reference=lambda array, *shifts: np.roll(array, shifts, range(array.ndim)),
    cost=3,
    has_table=True,
)


def _wrap_index(index: Vec, shift: Vec, size: Vec) -> Vec:
    """The index that such a shift brings to this one."""
    moved = index - shift
    return (moved < 0).select(moved + size, (moved < size).select(moved, moved - size))


elementwise("wrap_index", 3, lambda index, shift, size: (index - shift) % size, _wrap_index, cost=0)

# array, values, *indices {combine}: writes the values in C order, so that the last duplicate stays.
# They have the whole shape. `combine` names a ufunc of what is there and what is written. With
# {through}, its warnings name "at" and not the ufunc. With {any_order}, floats may be added in
# another order. With {checked}, its indices are computed from every check that they need.
define(
    "scatter", Kind.OTHER, cost=6, has_table=True, takes="combine errors through any_order checked"
)

# values, mask: of one shape. The result's size is the count of the mask.
define("compress", Kind.FILTER, 2, reference=lambda values, mask: values[mask], cost=6)


def _search(side: Literal["left", "right"], stops: Formula) -> None:
    """table, keys: the table is sorted, not empty, and without NaN. Every key takes the same
    number of steps, and one that is NaN stops at no element."""

    def formula(table: Table, key: Vec) -> Vec:
        def halve(start: Vec, length: Vec) -> tuple[Vec, Vec]:
            middle = start + (length >> 1)
            return stops(table.at(middle), key).select(start, middle), length - (length >> 1)

        (size,) = table.shape
        last, _ = key.machine.repeat(lambda _, length: length > 1, halve, size.like(0), size)
        passed: Vec = ~stops(table.at(last), key)
        return last + passed.astype(last.dtype)

    reference = partial(np.searchsorted, side=side)
    elementwise(f"search_{side}", 2, reference, formula, kinds="biuf", cost=150, has_table=True)


_search("left", operator.ge)
_search("right", operator.gt)


def _provided(condition: Any, value: Any) -> Any:
    if not np.all(condition):
        raise ValueError
    return value


# condition, value {speculation}: a check of each element, for which the result's users wait
elementwise(
    "provided",
    2,
    _provided,
    lambda condition, value: value,
    fails=lambda condition, value: ~condition,
    fails_on="b",
    interval=lambda _, value: (value.low, value.high),
)
