"""The arguments and the methods of ufuncs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ...backend.exits import Cause
from ...backend.ops import REDUCTIONS, SCANS, UFUNCS
from ...guards.float_policy import FloatPolicy
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..models import apply_model
from ..symbols import NONE, Constant, Scalar, Symbol, Tuple, integer, is_none
from . import host, indexing, reductions, ufuncs
from .arguments import require
from .operands import as_array, as_operand, attempt, cast, convert_number
from .positions import compared, provided
from .shapes import rearranged


def call(
    context: Context, callee: Constant, positional: list[Symbol], keywords: dict[str, Symbol]
) -> Symbol:
    function: np.ufunc = callee.value
    inputs, outs = positional[: function.nin], positional[function.nin :]
    if "out" in keywords:
        out = keywords["out"]
        named = (context.items(out) or []) if isinstance(out, Tuple) else [out]
        if outs or len(named) != function.nout:
            raise Unsupported(Reason.ARGUMENTS, function.__name__)
        outs = named
    outs = [out for out in outs if not is_none(out)] if len(outs) <= function.nout else outs
    if len(inputs) < function.nin or (outs and (len(outs), function.nout) != (1, 1)):
        raise Unsupported(Reason.ARGUMENTS, function.__name__)
    options = {name: symbol for name, symbol in keywords.items() if name != "out"}
    destination = as_array(outs[0], "out") if outs else None
    if destination and "out" not in keywords and all(map(str.isidentifier, keywords)):
        # A host operation would give it by its name, which some ufuncs have come to ask for.
        template = host.template_of("{}", len(positional), keywords)
        operands = callee, *positional, *keywords.values()
        if host.is_frowned_on(context, template, *operands):
            host.run(context, f"({template}, None)[1]", *operands, effect="write")
            return destination
    return ufuncs.call_with(context, callee, inputs, destination, options)


def _reduce(
    function: np.ufunc,
    context: Context,
    array: Symbol,
    /,
    axis: Symbol | None = None,
    dtype: Symbol = NONE,
    out: Symbol = NONE,
    keepdims: Symbol | None = None,
) -> Symbol:
    op, axis = REDUCTIONS[function], axis or integer(0)
    return reductions.reduce(op, "reduce", context, array, axis, dtype, out, keepdims)


def _accumulate(
    function: np.ufunc,
    context: Context,
    array: Symbol,
    /,
    axis: Symbol | None = None,
    dtype: Symbol = NONE,
    out: Symbol = NONE,
) -> Symbol:
    if axis and is_none(axis):
        raise refuse("accumulate", axis)
    return reductions.scan(SCANS[function], context, array, axis or integer(0), dtype, out)


def _outer(function: np.ufunc, context: Context, a: Symbol, b: Symbol, /) -> Symbol:
    left, right = as_array(a, "outer"), as_array(b, "outer")
    column = rearranged(context, left, [*range(len(left.shape)), *[None] * len(right.shape)])
    return ufuncs.call_natively(context, function, [column, right])


def _at(function: np.ufunc, context: Context, a: Symbol, key: Symbol, b: Symbol, /) -> Symbol:
    """A Python number is not weak here. Integers wrap alike in whichever dtype they are added."""
    array, operand, op = as_array(a, "at"), as_operand(context, b, "at"), UFUNCS[function]
    indexing.require_writeable(array)
    dtype, kind = np.result_type(array.dtype, operand.dtype), array.dtype.kind
    if kind not in op.kinds or kind == "c" or (kind == "b" and op.warns):
        raise refuse("at", array)
    if dtype == array.dtype:
        value = cast(context, operand.value, dtype)
    elif isinstance(operand, Scalar) and dtype.kind == "i" and kind in "iu":
        value = convert_number(context, operand, array.dtype)
    else:
        raise refuse("at", array, operand)
    errors = context.errors() if op.warns and kind == "f" else {}
    if errors and (errors["errors"] != "warn" or context.float_policy() is FloatPolicy.RAISE):
        raise Unsupported(Reason.ARGUMENTS, "at")  # it cannot fail once it has begun to write
    if errors and not (
        len(array.shape) == 1 >= len(operand.value.shape) and operand.dtype == dtype
    ):
        errors |= {"through": "at"}  # NumPy's warning names the ufunc only on its fast path
    picked = indexing.picking(context, array, key)
    # Given such values for a vector, NumPy 2.4 does not broadcast them.
    require(len(array.shape) > 1 or len(value.shape) != 1 or picked.rank == 1, "at")
    if function in (np.maximum, np.minimum) and kind == "f" and context.errors():
        require(Cause.FINITE not in context.refuted, "at")
        for compared_values in (value, picked.read()):  # only here does NumPy warn of a NaN
            is_number = compared(context, "equal", compared_values, compared_values)
            provided(context, is_number, is_number, speculation=Cause.FINITE.name)
    picked.scatter(value, combine=op.name, **errors)
    indexing.note_write(context, array.value)
    return NONE


# Each method's model, and the ufuncs that it covers.
_METHODS: dict[str, tuple[Callable[..., Symbol], set[np.ufunc]]] = {
    "reduce": (_reduce, set(REDUCTIONS)),
    "accumulate": (_accumulate, set(SCANS)),
    "outer": (_outer, {function for function in UFUNCS if function.nin == 2}),
    "at": (_at, {*SCANS, np.subtract, np.bitwise_and, np.bitwise_or, np.bitwise_xor}),
}


def call_method(
    context: Context,
    ufunc: Constant,
    method: str,
    positional: list[Symbol],
    keywords: dict[str, Symbol],
) -> Symbol:
    if method in _METHODS and ufunc.value in _METHODS[method][1]:
        model = partial(_METHODS[method][0], ufunc.value)
        if result := attempt(
            context, lambda: apply_model(model, context, method, positional, keywords)
        ):
            return result
    effect = "write" * (method == "at")
    return host.call(context, ufunc, positional, keywords, method=method, effect=effect)
