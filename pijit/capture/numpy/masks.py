"""Writing one value wherever a mask holds. More values are repeated in turn, which NumPy does."""

from __future__ import annotations

from ...backend.ir.graph import ONE, ZERO
from ...backend.ir.types import BOOL
from ..context import Context
from ..symbols import NONE, Array, Scalar, Symbol
from .arguments import require
from .creation import common_shape, element_of, to_array
from .indexing import assign, element
from .operands import as_array, cast
from .table import models


@models("np.putmask", "np.place")
def _put(context: Context, a: Symbol, mask: Symbol, values: Symbol, /) -> Symbol:
    array, chosen = as_array(a, "putmask"), to_array(context, mask)
    if isinstance(values, Array) and all(size == ONE for size in values.shape):
        values = element(context, values, [ZERO] * len(values.shape))
    require(isinstance(values, Scalar) and values.dtype == array.dtype, "putmask")
    require(len(chosen.shape) == len(array.shape) <= 1, "putmask")  # only sizes have to agree
    require(chosen.dtype.kind in "biu" and array.dtype != BOOL, "putmask")  # which may be its mask
    assert isinstance(values, Scalar)
    common_shape(context, [array, chosen])
    value = element_of(context, values, array.dtype)
    assign(context, array, value, cast(context, chosen.value, BOOL))
    return NONE
