"""Operations on the positions of elements. Indices are int64, and in range."""

from __future__ import annotations

from typing import Any

import numpy as np

from .table import Kind, define, elementwise

# {axis}: each element's index along that axis of the result
define("iota", Kind.ELEMENTWISE, 0)

# array, *indices: one for each axis of the array
define(
    "gather",
    Kind.ELEMENTWISE,
    reference=lambda array, *indices: array[indices],
    formula=lambda array, *indices: array.at(*indices),
    cost=6,
    has_table=True,
)


def _provided(condition: Any, value: Any) -> Any:
    if not np.all(condition):
        raise ValueError
    return value


# condition, value: a check of each element, which whatever uses the result must wait for
elementwise(
    "provided",
    2,
    _provided,
    lambda condition, value: value,
    fails=lambda condition, value: ~condition,
    fails_on="b",
    interval=lambda _, value: (value.low, value.high),
)
