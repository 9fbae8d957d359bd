"""Applies a ufunc: as an operation of the op table if it can, and otherwise by NumPy."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import BOOL, INT64, DType, is_native
from ...backend.ops import UFUNCS, Op
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..symbols import NONE, Array, Constant, Scalar, Symbol, is_none
from . import host, inner_loops
from .complexes import DECOMPOSITIONS, small_power
from .creation import array_like
from .indexing import assign
from .operands import (
    Operand,
    as_dtype,
    as_operand,
    attempt,
    cast_within_call,
    loop_dtypes,
    loop_operand,
    require_fit,
    result_type,
    wrap,
)
from .positions import combined, compared, provided
from .proofs import loops as proofs
from .steps import needs_numpys_iterator
from .zeros import unless_tied

_SHORTCUTS = (-1, 0, 0.5, 1, 2)  # exponents that the inner loop of `power` may treat by themselves
_CHOOSING_BY_PLACE = (np.fmax, np.fmin)  # between 0.0 and -0.0


def compute(context: Context, op: Op | str, values: Sequence[Value], dtype: DType) -> Value:
    name = op if isinstance(op, str) else op.name
    warns = not isinstance(op, str) and op.warns and dtype.kind in "fc"
    type = result_type(context, dtype, values)
    return context.builder.emit(name, values, type, **context.errors() if warns else {})


def call(
    context: Context, function: np.ufunc, symbols: Sequence[Symbol], out: Array | None = None
) -> Symbol:
    return call_with(context, Constant(function), symbols, out, {})


def call_with(
    context: Context,
    callee: Constant,
    symbols: Sequence[Symbol],
    out: Array | None,
    options: dict[str, Symbol],
) -> Symbol:
    """Apply a ufunc natively if its loop is in the table, and otherwise leave it to NumPy."""
    if options.keys() <= {"where", "dtype"}:
        natively = functools.partial(call_natively, context, callee.value, symbols, out, **options)
        if result := attempt(context, natively):
            return result
    if not out:
        if "where" in options:  # NumPy warns of that, unless the call spells out `out=None`
            raise Unsupported(Reason.ARGUMENTS, callee.describe())
        chooses_by_place = callee.value in _CHOOSING_BY_PLACE
        if options or chooses_by_place or needs_numpys_iterator(context, callee.value, symbols):
            return host.call(context, callee, symbols, options)
        return inner_loops.call(context, callee, symbols)
    if not all(map(str.isidentifier, options)):
        raise Unsupported(Reason.ARGUMENTS, callee.describe())
    holes = ", ".join(["{}"] * len(symbols) + [f"{key}={{}}" for key in [*options, "out"]])
    operands = *symbols, *options.values(), out
    host.run(context, f"({{}}({holes}), None)[1]", callee, *operands, effect="write")
    return out


def call_natively(
    context: Context,
    function: np.ufunc,
    symbols: Sequence[Symbol],
    out: Array | None = None,
    where: Symbol | None = None,
    dtype: Symbol = NONE,
) -> Symbol:
    symbols = [array_like(context, symbol) for symbol in symbols]
    if function not in UFUNCS or not all(isinstance(x, Array | Scalar) for x in symbols):
        raise refuse(function.__name__, *symbols)
    if needs_numpys_iterator(context, function, symbols, out):
        raise refuse(function.__name__, *symbols)
    operands = [as_operand(context, symbol, function.__name__) for symbol in symbols]
    *inputs, output = loop_dtypes(
        function, operands, out, None if is_none(dtype) else as_dtype(dtype)
    )
    op, common = UFUNCS[function], inputs[0]
    decomposition = DECOMPOSITIONS.get(function) if common.kind == "c" else None
    if set(inputs) != {common} or not is_native(common):
        raise refuse(function.__name__, *symbols)
    if not (decomposition or _is_compiled(op, common, operands)):
        raise refuse(function.__name__, *symbols)
    if context.exact and not _has_numpys_bits(op, common, operands):
        raise refuse(function.__name__, *symbols)
    values = [
        loop_operand(context, x, common)
        if isinstance(x, Scalar) and x.numpy is not True
        else cast_within_call(context, x.value, common)
        for x in operands
    ]
    mask = as_operand(context, where, "where").value if where else None
    if mask:
        if not out or mask.dtype != BOOL:  # without `out`, the other elements are left undefined
            raise Unsupported(Reason.ARGUMENTS, function.__name__)
        values = _harmless_unless(context, mask, op, values)
    if decomposition:
        result = decomposition(context, *values)
    elif function is np.power:
        result = _power(context, *values)
    else:
        if function in _CHOOSING_BY_PLACE:
            values[0] = unless_tied(context, *values)
        result = compute(context, op, values, output)
    return _deliver(context, result, out, mask) if out else wrap(result)


def _harmless_unless(context: Context, mask: Value, op: Op, values: list[Value]) -> list[Value]:
    """Operands that cause no error where the mask is false. Any power of one is one."""
    if not (op.warns or op.fails):
        return values
    harmless = graph.Constant(op.harmless, values[0].dtype)
    count = 1 if op.name == "power" else len(values)
    return [combined(context, "where", mask, v, harmless) for v in values[:count]] + values[count:]


def _is_compiled(op: Op, dtype: DType, operands: Sequence[Operand]) -> bool:
    if op.name == "power":
        exponent = operands[1].value
        if dtype.kind in "iu":
            return exponent.known is not None and 0 <= exponent.known <= 64
        if dtype.kind == "c":
            return exponent.known in (2, 3)
        return dtype.kind == "f" and exponent.known != 0.5
    # A comparison with a Python int out of the dtype's range has an answer, where a sum raises.
    low, high = graph.integer_range(dtype)
    numbers = [x.value.known for x in operands if x.dtype == INT64 and x.value.known is not None]
    return dtype.kind in op.kinds and (
        dtype.kind not in "iu" or all(low <= n <= high for n in numbers)
    )


def _has_numpys_bits(op: Op, dtype: DType, operands: Sequence[Operand]) -> bool:
    """Whether a kernel gives them, for operands that do not need NumPy's iterator."""
    if dtype.kind == "c":
        if op.reference in proofs.COMPLEX_FORMULAS:
            return proofs.follows_complex_formula(op.reference, dtype)
        return not op.c_name
    if dtype.kind != "f" or not op.c_name:
        return True
    if op.name == "power" and not (exponent := operands[1].value).is_array:
        known = exponent.known
        if known is None or (abs(known) < 3 and dtype.type(known) in _SHORTCUTS):
            return known == 2 and proofs.squares_by_multiplying(dtype)
    return proofs.treats_elements_alike(getattr(np, op.name), dtype)


def _deliver(context: Context, result: Value, out: Array, mask: Value | None) -> Symbol:
    require_fit(context, result, out.shape)
    if mask and not np.can_cast(out.dtype, result.dtype):  # NumPy casts that way too, and may warn
        raise Unsupported(Reason.ARGUMENTS, "where")
    if result.is_array and result.node and len(result.shape) == len(out.shape):
        order = out.value.array.layout.order
        result.type = dense_type(result.dtype, result.shape, order if out.writeable else ())
    result = cast_within_call(context, result, out.dtype)
    if mask:
        require_fit(context, mask, out.shape)
    assign(context, out, result, mask)
    return out


def _by_squaring(context: Context, base: Value, power: int) -> Value:
    result = compute(context, "copy", [base], base.dtype)
    if not power:
        return context.builder.emit("copy", [graph.Constant(1, base.dtype)], result.type)
    for bit in f"{power:b}"[1:]:
        result = compute(context, UFUNCS[np.multiply], [result, result], base.dtype)
        if bit == "1":
            result = compute(context, UFUNCS[np.multiply], [result, base], base.dtype)
    return result


def _power(context: Context, base: Value, exponent: Value) -> Value:
    dtype, power, builder = base.dtype, exponent.known, context.builder
    if dtype.kind in "iu":
        return _by_squaring(context, base, power)
    if dtype.kind == "c":
        return small_power(context, base, int(power.real))
    if power in (0, 1, 2):  # one rounding at most
        refusals = () if context.exact else (Unsupported,)
        with contextlib.suppress(*refusals), context.decomposing("power"):
            return _by_squaring(context, base, int(power))
    # Along a row with the exponent 0.5 NumPy may take square roots, which differ at -0.0 and -inf.
    is_no_root = compared(context, "not_equal", exponent, graph.Constant(0.5, dtype))
    if not exponent.is_array:
        builder.check(is_no_root)
    elif not context.exact and (exponent.shape != base.shape or not exponent.array.layout.unit):
        is_positive = compared(context, "logical_not", compared(context, "signbit", base))
        exponent = provided(
            context, compared(context, "logical_or", is_no_root, is_positive), exponent
        )
    return compute(context, UFUNCS[np.power], [base, exponent], dtype)
