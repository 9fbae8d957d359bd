"""`np.array` and `np.asarray`, with the options that libraries give them."""

from __future__ import annotations

import numpy as np

from ...guards import checks
from ..context import Context, refuse
from ..symbols import NONE, Array, Object, Scalar, Symbol, boolean, is_none, type_of
from .arguments import INT_0, NO, YES, flag, require
from .creation import array_from, converted
from .shapes import rearranged
from .table import models

_MOST_AXES = 32
_IF_NEEDED = vars(np)["_CopyMode"].IF_NEEDED


def _copies(context: Context, copy: Symbol) -> bool | None:
    """None: only if it has to."""
    if isinstance(copy, Object) and copy.example is _IF_NEEDED and copy.source:
        context.inputs.guard(checks.is_same(copy.source, _IF_NEEDED, "IF_NEEDED"))
        return None
    return None if is_none(copy) else flag(context, copy)


@models("np.array")
def _array(
    context: Context,
    object: Symbol,
    dtype: Symbol = NONE,
    *,
    copy: Symbol = YES,
    order: Symbol = NONE,
    subok: Symbol = NO,
    ndmin: Symbol = INT_0,
) -> Array:
    flag(context, subok)  # no array here is of a subclass
    copies, rank = _copies(context, copy), context.known(ndmin, "ndmin")
    require(rank <= _MOST_AXES, "array")
    make = array_from if copies else converted
    array = make(context, object, dtype, "K" if is_none(order) else order)
    require(copies is not False or array is object, "array")
    added = rank - len(array.shape)
    if added <= 0:
        return array
    return rearranged(context, array, [*[None] * added, *range(len(array.shape))])


@models("np.asarray", "np.asanyarray")
def _asarray(context: Context, a: Symbol, dtype: Symbol = NONE, order: Symbol = NONE) -> Array:
    return _array(context, a, dtype, copy=NONE, order=order)


@models("np.iterable")
def _iterable(context: Context, y: Symbol) -> Symbol:
    if isinstance(y, Array):
        return boolean(bool(y.shape))
    if not (isinstance(y, Scalar) or is_none(y) or type_of(y) in (list, tuple)):
        raise refuse("iterable", y)
    return boolean(type_of(y) in (list, tuple))
