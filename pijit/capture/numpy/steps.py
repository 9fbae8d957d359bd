"""Where the last bits of a ufunc depend on the steps that NumPy's iterator gives its inner loop.

A transcendental function or a complex product has other code for memory that it walks backwards or
in huge steps, and for a result that overlaps an operand. So has a power whose exponent repeats.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...backend.ir.aliases import base_of, is_fresh
from ...backend.ir.graph import ONE, Value
from ...backend.ir.layouts import moving_axes
from ...backend.ops import UFUNCS
from ..context import Context
from ..symbols import Array, Symbol
from .strides import stride_of

FUSING = (np.multiply, np.square, np.absolute)  # their complex loops, where they take vectors
_LONGEST_STEP = 2**17  # elements


def needs_numpys_iterator(
    context: Context, function: np.ufunc, operands: Sequence[Symbol], out: Array | None = None
) -> bool:
    """If not, each element has the result that it would have in a contiguous array."""
    op, arrays = UFUNCS.get(function), [x.value for x in (*operands, out) if isinstance(x, Array)]
    kinds = [x.dtype.kind for x in operands if hasattr(x, "dtype")]
    is_complex = function in FUSING and "c" in kinds
    if not context.exact:
        strided = (array.dtype for array in arrays if not array.array.layout.unit)
        return function in FUSING and np.dtype(np.complex64) in strided
    if not (is_complex or (op and op.c_name)):
        return False
    if function is np.square and not any(array.shape for array in arrays):
        return True
    return (
        _may_be_lone(context, arrays, out)
        or not all(goes_forwards(context, array, len(arrays) == 1) for array in arrays)
        or (out is not None and any(_overlaps_out(context, x, out.value) for x in arrays))
        or (function is np.power and _may_repeat(context, operands[-1], arrays))
    )


def _may_be_lone(context: Context, arrays: Sequence[Value], out: Array | None) -> bool:
    """A loop takes a lone element for an overlap, unless it goes from a vector to a new one."""
    builder, shapes = context.builder, [array.shape for array in arrays if array.shape or out]
    are_many = builder.any(*(builder.test("not_equal", builder.product(x), 1) for x in shapes))
    if shapes and are_many.known is None and (out or any(len(shape) > 1 for shape in shapes)):
        builder.check(are_many)
    return bool(shapes) and are_many.known is False


def goes_forwards(context: Context, array: Value, is_alone: bool = True) -> bool:
    """Whether NumPy's inner loop takes moderate steps forwards. It runs along the fastest axis of
    an array that is alone, and along any axis otherwise."""
    layout, builder = array.array.layout, context.builder
    if array.shape and not moving_axes(array.shape):  # it keeps any step, unless it is broadcast
        return not is_alone
    if whole := array.made_by("part"):
        return goes_forwards(context, whole.args[0], is_alone)
    if layout.dense or not layout.order:
        return True
    is_long = array.shape[layout.order[-1]].low > 1
    axes = layout.order[-1:] if is_alone and is_long else layout.order
    strides = [stride_of(context, array, axis) for axis in axes]
    if not all(stride is not None and stride.low >= 0 for stride in strides):
        return False
    is_moderate = builder.test("less_equal", strides[-1] or ONE, _LONGEST_STEP)
    if is_moderate.known is not False:
        builder.check(is_moderate)
    return is_moderate.known is not False


def _overlaps_out(context: Context, array: Value, out: Value) -> bool:
    """Guards keep an input that is written apart from those that it does not overlap now."""
    bases = {base_of(array), base_of(out)}
    groups = [group for group in context.inputs.overlapping_groups() if bases & set(group)]
    return not (array is out or are_apart(array, out) or len(groups) == 2)


def are_apart(one: Value, other: Value) -> bool:
    """A new array shares no memory with any that came before it."""
    older, newer = sorted(map(base_of, (one, other)), key=lambda base: base.serial)
    return older is not newer and is_fresh(newer)


def _may_repeat(context: Context, exponent: Symbol, arrays: Sequence[Value]) -> bool:
    """Whether an array of exponents may reach the inner loop as one, which it has shortcuts for."""
    if not (isinstance(exponent, Array) and exponent.shape):
        return False
    order, rank = exponent.value.array.layout.order, len(exponent.shape)
    spanned = {axis - rank for axis in order}
    needed = {axis - len(x.shape) for x in arrays for axis in moving_axes(x.shape)}
    if not order or spanned != needed:
        return True
    context.builder.check(
        context.builder.test("not_equal", context.builder.product(exponent.shape), 1)
    )
    return False
