"""Functions that search a sorted table."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...backend.ir.graph import ONE, ZERO, Constant, Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import FLOAT64, INT64, ScalarType
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..symbols import NONE, Scalar, Symbol, is_none
from .arguments import flag, option
from .lookups import vector_of
from .operands import as_operand, cast, require_equal, wrap
from .positions import combined, compared, gather, provided
from .proofs.loops import interpolates_without_fusing
from .table import models

_SHORT_TABLE = 4096  # elements; checking that it is sorted costs less than a call of NumPy


def shifted(context: Context, vector: Value, start: int) -> Value:
    """All of a vector that is not empty but its last element, or but its first."""
    length = context.builder.span_length(context.builder.subtract(vector.shape[0], ONE), 1)
    return context.builder.view(vector, [Constant(start)], ((0, 1),), [length])


def require_sorted(context: Context, table: Value, keys: Value) -> None:
    """In any other table, what NumPy finds depends on its version and on the keys before."""
    builder, (size,) = context.builder, table.shape
    if size not in keys.shape and size.high > max(_SHORT_TABLE, builder.product(keys.shape).low):
        raise Unsupported(Reason.ARGUMENTS, "a search")
    builder.check(builder.test("greater", size, 1))
    ascends = compared(context, "less_equal", *(shifted(context, table, i) for i in (0, 1)))
    provided(context, ascends, ascends)


def search(context: Context, table: Value, keys: Value, side: str) -> Value:
    """A scalar key gives a scalar."""
    builder = context.builder
    found = builder.emit(f"search_{side}", [table, keys], dense_type(INT64, keys.shape))
    return found if keys.is_array else builder.emit("load", [found], ScalarType(INT64))


def _searched(context: Context, sorted_: Symbol, values: Symbol, side: str) -> Symbol:
    table, keys = vector_of(context, sorted_, "biuf"), as_operand(context, values, "a search").value
    dtype = np.result_type(table.dtype, keys.dtype)
    if dtype.kind == "c":
        raise refuse("a search", values)
    table, keys = cast(context, table, dtype), cast(context, keys, dtype)
    require_sorted(context, table, keys)
    return wrap(search(context, table, keys, side))


@models("np.searchsorted", ".searchsorted")
def searchsorted(context: Context, a: Symbol, v: Symbol, side: Symbol | None = None) -> Symbol:
    return _searched(context, a, v, option(context, side or "left", ("left", "right")))


@models("np.digitize")
def digitize(context: Context, x: Symbol, bins: Symbol, right: Symbol | None = None) -> Symbol:
    """Bins that decrease fail the check that the table is sorted."""
    is_right = right and flag(context, right)
    return _searched(context, bins, x, "left" if is_right else "right")


def element_of(context: Context, vector: Value, index: Value) -> Value:
    if index.is_array:
        return gather(context, vector, [index], index.shape)
    return context.builder.emit("load", [vector, index], ScalarType(vector.dtype))


@models("np.interp")
def interp(
    context: Context, x: Symbol, xp: Symbol, fp: Symbol, left: Symbol = NONE, right: Symbol = NONE
) -> Symbol:
    """NumPy reports no floating-point errors here, and tries the other end if one gives NaN."""
    builder, apply = context.builder, partial(combined, context)
    knots, heights = (cast(context, vector_of(context, v, "biuf"), FLOAT64) for v in (xp, fp))
    at = cast(context, as_operand(context, x, "interp").value, FLOAT64)
    last = builder.subtract(require_equal(context, knots.shape[0], heights.shape[0]), ONE)
    if context.exact and not interpolates_without_fusing():
        raise Unsupported(Reason.ARGUMENTS, "interp")
    require_sorted(context, knots, at)
    ends = []
    for given, index in ((left, ZERO), (right, last)):
        if not (is_none(given) or isinstance(given, Scalar)):
            raise refuse("interp", given)
        end = given.value if isinstance(given, Scalar) else element_of(context, heights, index)
        ends.append(cast(context, end, FLOAT64))
    upper = apply("clip", search(context, knots, at, "right"), ONE, last)
    (x0, x1), (y0, y1) = (
        [element_of(context, table, index) for index in (apply("subtract", upper, ONE), upper)]
        for table in (knots, heights)
    )
    slope = apply("divide", apply("subtract", y1, y0), apply("subtract", x1, x0))
    result, retried = (
        apply("add", apply("multiply", slope, apply("subtract", at, knot)), height)
        for knot, height in ((x0, y0), (x1, y1))
    )
    is_flat = compared(
        context,
        "logical_and",
        compared(context, "isnan", retried),
        compared(context, "equal", y0, y1),
    )
    result = apply(
        "where", compared(context, "isnan", result), apply("where", is_flat, y0, retried), result
    )
    # Each case overrides those before it. Only the first and the last interval have an outside.
    for test, knot, value in [
        ("equal", x0, y0),
        ("equal", x1, y1),
        ("less", x0, ends[0]),
        ("greater", x1, ends[1]),
        ("not_equal", at, at),
    ]:
        result = apply("where", compared(context, test, at, knot), value, result)
    if result.is_array:
        result = builder.emit("copy", [result], dense_type(FLOAT64, result.shape))
    return wrap(result)
