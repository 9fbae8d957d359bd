"""Makes operands agree: broadcasting, and conversion between dtypes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...backend.ir import graph
from ...backend.ir.aliases import base_of
from ...backend.ir.builder import AlwaysFails
from ...backend.ir.graph import ONE, Value, integer_range
from ...backend.ir.layouts import dense_type, moving_axes, result_order
from ...backend.ir.sizes import most_elements
from ...backend.ir.types import (
    FLOAT64,
    ArrayType,
    DType,
    Layout,
    ScalarType,
    Type,
    is_native,
    real_dtype,
)
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..symbols import Array, Constant, Scalar, Symbol

Operand = Array | Scalar
MOST_ELEMENTS = 2**34  # larger arrays are left to NumPy, which may have to refuse them


def attempt(context: Context, model: Callable[[], Symbol]) -> Symbol | None:
    """What a model gives, or None and no trace of it if it does not cover the case."""
    mark = context.builder.mark()
    try:
        return model()
    except (Unsupported, AlwaysFails):
        context.builder.rewind(mark)
        return None


def as_operand(context: Context, symbol: Symbol, operation: str) -> Operand:
    """An array with no axes acts as a NumPy scalar."""
    if isinstance(symbol, Array) and not symbol.shape:
        return Scalar(
            context.builder.emit("load", [symbol.value], ScalarType(symbol.dtype)), numpy=True
        )
    if not isinstance(symbol, Array | Scalar):
        raise refuse(operation, symbol)
    return symbol


def as_array(symbol: Symbol, operation: str) -> Array:
    if not isinstance(symbol, Array):
        raise refuse(operation, symbol)
    return symbol


def as_dtype(symbol: Symbol) -> DType:
    value: Any = symbol.value if isinstance(symbol, Constant) else ...
    if type(value) in (str, type) or isinstance(value, np.dtype):
        try:
            dtype: DType = np.dtype(value)
            if is_native(dtype):
                return dtype
        except TypeError:
            pass
    raise refuse("a dtype", symbol)


def wrap(value: Value) -> Operand:
    return Array(value) if value.is_array else Scalar(value, numpy=True)


def part(context: Context, array: Array, which: str) -> Array:
    """The view of a complex array's "real" or "imag" parts."""
    layout = Layout(array.value.array.layout.order, dense=False, unit=False)
    type = ArrayType(real_dtype(array.dtype), array.shape, layout)
    return Array(context.builder.emit("part", [array.value], type, which=which), array.writeable)


def require_strict_order(context: Context, *arrays: Value) -> None:
    """For whatever exchanges axes, takes steps or mixes orders. The strides of windows may be
    equal, or nearly, so the order of its result does not follow from theirs."""
    if not context.inputs.windows.isdisjoint(map(base_of, arrays)):
        raise Unsupported(Reason.OPERANDS, "another order", "overlapping windows")


def require_equal(context: Context, size: Value, other: Value) -> Value:
    """Check that two sizes are equal, and give the one that says more."""
    if size != other:
        context.builder.check(context.builder.test("equal", size, other))
    return other if other.known is not None else size


def require_room(context: Context, sizes: Sequence[Value]) -> None:
    """Check that an array of these sizes may fit in memory."""
    builder = context.builder
    if most_elements(sizes) > MOST_ELEMENTS and (sizes[1:] or sizes[0].known):
        total = functools.reduce(
            builder.multiply, (builder.scalar("cast", s, dtype=FLOAT64) for s in sizes)
        )
        builder.check(builder.test("less_equal", total, graph.Constant(MOST_ELEMENTS, FLOAT64)))


def broadcast(context: Context, values: Sequence[Value]) -> tuple[Value, ...]:
    """Only a size that is known to be one stretches; any other must match."""
    shape: list[Value] = [ONE] * max(len(value.shape) for value in values)
    for value in values:
        for axis, size in enumerate(value.shape, len(shape) - len(value.shape)):
            if size.known != 1:
                held = shape[axis]
                shape[axis] = size if held.known == 1 else require_equal(context, held, size)
    if all(len(moving_axes(value.shape)) < len(moving_axes(shape)) for value in values):
        require_room(context, shape)  # fusion might go through more than NumPy could allocate
    return tuple(shape)


def require_fit(context: Context, source: Value, shape: Sequence[Value]) -> None:
    """Check that a value broadcasts to exactly this shape."""
    if len(source.shape) > len(shape):
        raise Unsupported(Reason.RAISES, "the shapes do not broadcast")
    for size, wanted in zip(source.shape[::-1], shape[::-1], strict=False):
        if size != ONE:
            require_equal(context, size, wanted)


def result_type(context: Context, dtype: DType, values: Sequence[Value]) -> Type:
    if not any(value.is_array for value in values):
        return ScalarType(dtype)
    shape = broadcast(context, values)
    if not all(value.array.layout.is_c_ordered for value in values if value.is_array):
        require_strict_order(context, *values)
    # What was broadcast before a hidden cast has no say in the order.
    given = [node.args[0] if (node := value.made_by("cast")) else value for value in values]
    return dense_type(dtype, shape, result_order(shape, given))


def like(value: Value, dtype: DType) -> Type:
    """The type of a copy in another dtype, in the same order in memory."""
    if not value.is_array:
        return ScalarType(dtype)
    layout = value.array.layout
    still = [axis for axis in range(len(value.shape)) if axis not in layout.order]
    return dense_type(dtype, value.shape, [*layout.order, *still])


def cast(
    context: Context, value: Value, dtype: DType, errors: dict[str, str] | None = None
) -> Value:
    """Convert as `astype` does. A value that is already of the dtype is itself."""
    source = value.dtype
    if source == dtype:
        return value
    if source.kind == "c" and dtype.kind not in "cb":
        raise Unsupported(Reason.RAISES, "a cast discards an imaginary part")
    if source.kind == "f" and dtype.kind in "iu":
        return context.builder.emit("truncate", [value], like(value, dtype))
    narrows = source.kind in "fc" and dtype.kind in "fc" and real_dtype(dtype) < real_dtype(source)
    attributes = (context.errors() if errors is None else errors) if narrows else {}
    type = like(value, dtype)
    if value.is_array:  # a ufunc's hidden casts leave no mark on the order of its result
        type = dense_type(dtype, value.shape, result_order(value.shape, [value]))
    return context.builder.emit("cast", [value], type, **attributes)


def cast_within_call(context: Context, value: Value, dtype: DType) -> Value:
    """A conversion that NumPy makes on the way. Its warning would name the caller, and cover only
    the elements that are used, so an error fails instead."""
    narrows = value.dtype.kind in "fc" and not np.can_cast(value.dtype, dtype)
    return cast(context, value, dtype, {"errors": "check"} if narrows and context.errors() else {})


def convert_number(context: Context, number: Scalar, dtype: DType) -> Value:
    """Convert as a store does. What NumPy would reject, or might wrap, fails a check."""
    value = number.value
    if value.dtype.kind in "iu" and dtype.kind in "iu":
        (low, high), builder = integer_range(dtype), context.builder
        if value.low < low:
            builder.check(builder.test("greater_equal", value, graph.Constant(low, value.dtype)))
        if value.high > high:
            builder.check(builder.test("less_equal", value, graph.Constant(high, value.dtype)))
    elif value.dtype.kind in "iu" and dtype.kind in "fc" and number.numpy is not True:
        value = cast(context, value, FLOAT64)
    return cast(context, value, dtype)


def promotion_kinds(operand: Operand) -> list[Any]:
    """What NumPy's promotion may see: a dtype, or the class of a weak Python number."""
    if isinstance(operand, Array):
        return [operand.dtype]
    return [cls if cls in (int, float, complex) else operand.dtype for cls in operand.classes]


def loop_dtypes(
    function: np.ufunc,
    operands: Sequence[Operand],
    out: Array | None = None,
    dtype: DType | None = None,
) -> tuple[DType, ...]:
    asked: dict[str, Any] = {}
    if dtype is not None:
        asked["signature"] = (*[None] * function.nin, *[type(dtype)] * function.nout)
    outs = [out.dtype if out else None] * function.nout
    choices = itertools.product(*map(promotion_kinds, operands))
    try:
        loops = {function.resolve_dtypes((*kinds, *outs), **asked) for kinds in choices}
    except TypeError as error:
        raise Unsupported(Reason.RAISES, str(error)[:80]) from None
    if len(loops) > 1:
        raise refuse(function.__name__, *operands)
    return loops.pop()


def loop_operand(context: Context, operand: Operand, dtype: DType) -> Value:
    if isinstance(operand, Scalar) and operand.numpy is not True:
        return convert_number(context, operand, dtype)
    return cast(context, operand.value, dtype)
