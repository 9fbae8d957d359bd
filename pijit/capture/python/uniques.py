"""`np.unique` of integers. Those of a narrow range, such as labels, are counted and not sorted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import calls
from ..context import Context
from ..inlining import Result, atomic
from ..models import models
from ..numpy import host, reshapes
from ..numpy.arguments import NO
from ..symbols import Array, Constant, Scalar, Symbol

_LEAST_RANGE = 256  # that is counted, however few the elements are


@calls.call.extend
def _unique(
    context: Context, callee: Symbol, positional: Sequence[Symbol], keywords: dict[str, Symbol]
) -> Result | None:
    callee = context.inputs.classified(callee)
    if not (isinstance(callee, Constant) and callee.value is np.unique and len(positional) == 1):
        return None
    array = context.inputs.resolve(positional[0])
    wants_counts = context.inputs.resolve(keywords.get("return_counts", NO))
    is_known = isinstance(wants_counts, Scalar) and wants_counts.value.known is not None
    if not (is_known and keywords.keys() <= {"return_counts"}) or context.inputs.on_device:
        return None
    if not (isinstance(array, Array) and array.dtype.kind in "iu" and array.dtype != np.uint64):
        return None
    return atomic(context, _counted, reshapes.flat(context, array), wants_counts)


def _counted(values: Any, wants_counts: bool) -> Any:
    if len(values):
        low = int(values.min())
        spread = float(values.max()) - low
        if spread < max(len(values), _LEAST_RANGE) and abs(float(low)) < 2**52:
            counts = np.bincount(values.astype(np.int64) - low, minlength=int(spread) + 1)
            places = np.flatnonzero(counts)
            found = (places + low).astype(values.dtype)
            return (found, counts[places]) if wants_counts else found
    return _sorted(values, wants_counts)


def _sorted(values: Any, wants_counts: Any) -> Any:
    return np.unique(values, return_counts=wants_counts)


@models(_sorted)
def _in_numpy(context: Context, values: Symbol, wants_counts: Symbol, /) -> Symbol:
    return host.run(context, "np.unique({}, return_counts={})", values, wants_counts, by_data=True)
