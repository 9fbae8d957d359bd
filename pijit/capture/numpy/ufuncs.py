"""Ufuncs, and the operators that stand for them."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import BOOL, FLOAT64, INT64, DType, is_native
from ...backend.ops import UFUNCS, Op
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..python import scalars
from ..symbols import NONE, Array, Constant, Scalar, Symbol, Variant, is_none
from . import host, inner_loops
from .complexes import DECOMPOSITIONS, finite
from .indexing import assign
from .operands import (
    Operand,
    as_dtype,
    as_operand,
    attempt,
    cast,
    cast_within_call,
    like,
    loop_dtypes,
    loop_operand,
    promotion_kinds,
    require_fit,
    result_type,
    wrap,
)
from .positions import combined
from .table import MODELS, models

_MOST_MULTIPLICATIONS = 4  # the highest power of a float that stays within 4 ULP that way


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
        if options or _needs_numpys_iterator(context, callee.value, symbols):
            return host.call(context, callee, symbols, options)
        return inner_loops.call(context, callee, symbols)
    if not all(map(str.isidentifier, options)):
        raise Unsupported(Reason.ARGUMENTS, callee.describe())
    holes = ", ".join(["{}"] * len(symbols) + [f"{key}={{}}" for key in [*options, "out"]])
    operands = *symbols, *options.values(), out
    host.run(context, f"({{}}({holes}), None)[1]", callee, *operands, effect="write")
    return out


def _needs_numpys_iterator(
    context: Context, function: np.ufunc, operands: Sequence[Symbol | None]
) -> bool:
    """With AVX-512, a transcendental has other bits where that walks memory backwards."""
    op = UFUNCS.get(function)
    return bool(context.exact and op and op.c_name) and any(
        isinstance(x, Array) and not x.value.array.layout.unit for x in operands
    )


def call_natively(
    context: Context,
    function: np.ufunc,
    symbols: Sequence[Symbol],
    out: Array | None = None,
    where: Symbol | None = None,
    dtype: Symbol = NONE,
) -> Symbol:
    if function not in UFUNCS or not all(isinstance(x, Array | Scalar) for x in symbols):
        raise refuse(function.__name__, *symbols)
    if _needs_numpys_iterator(context, function, [*symbols, out]):
        raise refuse(function.__name__, *symbols)
    operands = [as_operand(context, symbol, function.__name__) for symbol in symbols]
    *inputs, output = loop_dtypes(
        function, operands, out, None if is_none(dtype) else as_dtype(dtype)
    )
    op, common = UFUNCS[function], inputs[0]
    decomposition = DECOMPOSITIONS.get(function) if common.kind == "c" else None
    if set(inputs) != {common} or not is_native(common):
        raise refuse(function.__name__, *symbols)
    if not (decomposition or _is_compiled(context, op, common, operands)):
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
        result = compute(context, op, values, output)
    return _deliver(context, result, out, mask) if out else wrap(result)


def _harmless_unless(context: Context, mask: Value, op: Op, values: list[Value]) -> list[Value]:
    """Operands that cause no error where the mask is false. Any power of one is one."""
    if not (op.warns or op.fails):
        return values
    harmless = graph.Constant(op.harmless, values[0].dtype)
    count = 1 if op.name == "power" else len(values)
    return [combined(context, "where", mask, v, harmless) for v in values[:count]] + values[count:]


def _is_compiled(context: Context, op: Op, dtype: DType, operands: Sequence[Operand]) -> bool:
    if op.name == "power":
        exponent = operands[1].value
        if dtype.kind in "iu":
            return exponent.known is not None and 0 <= exponent.known <= 64
        if dtype.kind == "c":
            return exponent.known in (2, 3) and not context.exact
        return dtype.kind == "f" and (
            exponent.is_array or not (context.exact or exponent.known == 0.5)
        )
    if dtype.kind == "c" and op.name in ("multiply", "square", "absolute") and context.exact:
        return False
    # A comparison with a Python int out of the dtype's range has an answer, where a sum raises.
    low, high = graph.integer_range(dtype)
    numbers = [x.value.known for x in operands if x.dtype == INT64 and x.value.known is not None]
    return dtype.kind in op.kinds and (
        dtype.kind not in "iu" or all(low <= n <= high for n in numbers)
    )


def _deliver(context: Context, result: Value, out: Array, mask: Value | None) -> Symbol:
    require_fit(context, result, out.shape)
    if result.is_array and result.node and len(result.shape) == len(out.shape):
        order = out.value.array.layout.order
        result.type = dense_type(result.dtype, result.shape, order if out.writeable else ())
    result = cast_within_call(context, result, out.dtype)
    if mask:
        require_fit(context, mask, out.shape)
        result = context.builder.emit(
            "where", [mask, result, out.value], like(out.value, out.dtype)
        )
    assign(context, out, result)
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
        with context.decomposing("power"):
            return finite(context, _by_squaring(context, base, int(power.real)))
    if power in range(_MOST_MULTIPLICATIONS + 1):
        with contextlib.suppress(Unsupported), context.decomposing("power"):
            return _by_squaring(context, base, int(power))
    if not exponent.is_array:
        # Some versions of NumPy take a square root here, which differs at -0.0 and -inf.
        builder.check(builder.test("not_equal", exponent, graph.Constant(0.5, dtype)))
    return compute(context, UFUNCS[np.power], [base, exponent], dtype)


class _Recorder(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return ufunc


@functools.lru_cache(maxsize=256, typed=True)
def _power_ufunc(dtype: DType, exponent: Any) -> Any:
    """The ufunc that `array ** exponent` calls: NumPy has shortcuts, which vary by version."""
    return np.empty(1, dtype).view(_Recorder) ** exponent


def array_operator(
    context: Context, symbol: str, left: Symbol, right: Symbol, out: Array | None
) -> Symbol:
    if isinstance(left, Variant) or isinstance(right, Variant):
        raise refuse(symbol, left, right)
    function = getattr(np, scalars.OPERATORS[symbol][0])
    if symbol == "**" and isinstance(left, Array) and isinstance(right, Scalar):
        if right.source and right.example in (0.5, 2, -1):
            fixed = context.inputs.constant(right, "an exponent")
            right = Scalar(graph.Constant(fixed, right.dtype), right.numpy)
        if right.value.known is None and (right.dtype.kind != "f" or context.exact):
            if out:
                host.run(context, "({}.__ipow__({}), None)[1]", left, right, effect="write")
            return out or host.run(context, "{} ** {}", left, right)
        if right.value.known is not None:
            number = right.dtype.type(right.value.known) if right.numpy else right.value.known
            function = _power_ufunc(left.dtype, number)
            if function.nin == 1:
                is_public = function in UFUNCS and (
                    left.dtype.kind in "fc" or not isinstance(number, float)
                )
                if is_public:
                    return call(context, function, [left], out)
                function = np.power
    elif not all(
        isinstance(x, Array | Scalar) or context.items(x) is not None for x in (left, right)
    ):
        raise refuse(symbol, left, right)
    return call(context, function, [left, right], out)


def _checks_overflow(context: Context, dtype: DType) -> bool:
    """NumPy's integer scalars warn when they wrap. Its arrays do not."""
    return dtype.kind in "iu" and bool(context.errors())


def scalar_operator(context: Context, symbol: str, left: Scalar, right: Scalar) -> Symbol:
    name = scalars.OPERATORS[symbol][0]
    function = getattr(np, name)
    dtype, other, _ = loop_dtypes(function, [left, right])
    if dtype == other and is_native(dtype):
        if symbol in ("+", "-", "*") and _checks_overflow(context, dtype):
            values = [loop_operand(context, operand, dtype) for operand in (left, right)]
            return wrap(context.builder.scalar(f"checked_{name}", *values))
        if symbol == "**" and dtype.kind in "fc" and dtype.itemsize >= 8:
            if dtype == FLOAT64 or (right.value.known == 2 and not context.exact):
                base, exponent = (
                    loop_operand(context, operand, dtype) for operand in (left, right)
                )
                if exponent.known == 2 and not context.exact:
                    return wrap(compute(context, UFUNCS[np.multiply], [base, base], dtype))
                return wrap(scalars.checked(context, "math.pow", base, exponent))
        elif symbol != "**" or (dtype.kind in "iu" and right.value.known is not None):
            return call(context, function, [left, right])
        elif dtype == INT64:
            return wrap(
                context.builder.scalar(
                    "checked_power", *(loop_operand(context, x, dtype) for x in (left, right))
                )
            )
    return host.run(context, f"{{}} {symbol} {{}}", left, right)


def unary_operator(context: Context, name: str, operand: Operand) -> Symbol:
    negates = name == "negative" or (name == "absolute" and operand.dtype.kind == "i")
    if isinstance(operand, Scalar) and negates and _checks_overflow(context, operand.dtype):
        context.builder.scalar("checked_subtract", graph.Constant(0, operand.dtype), operand.value)
    return call(context, getattr(np, name), [operand])


def common_dtype(operands: Sequence[Operand]) -> DType:
    """The dtype that `np.where` and `np.clip` promote to."""
    choices = itertools.product(*map(promotion_kinds, operands))
    dtypes = {
        np.result_type(*(k() if isinstance(k, type) else k for k in kinds)) for kinds in choices
    }
    if len(dtypes) > 1:
        raise refuse("promotion", *operands)
    return dtypes.pop()


def where(context: Context, condition: Symbol, /, *choices: Symbol) -> Symbol:
    if not choices:
        return MODELS["np.nonzero"](context, condition)
    if len(choices) != 2:
        raise Unsupported(Reason.ARGUMENTS, "where")
    test, *arms = (as_operand(context, symbol, "where") for symbol in (condition, *choices))
    dtype = common_dtype(arms)
    values = [cast(context, test.value, BOOL), *(loop_operand(context, arm, dtype) for arm in arms)]
    context.inputs.has_special_values |= any(
        v.known is not None and not np.isfinite(v.known) for v in values
    )
    result = compute(context, "where", values, dtype)
    return Array(
        result if result.is_array else context.builder.emit("copy", [result], dense_type(dtype, ()))
    )


def clip(context: Context, a: Symbol, a_min: Symbol, a_max: Symbol) -> Symbol:
    bounds = [bound for bound in (a_min, a_max) if not is_none(bound)]
    operands = [as_operand(context, symbol, "clip") for symbol in (a, *bounds)]
    if isinstance(a, Scalar):
        operands[0] = Scalar(a.value, numpy=True)
    if len(bounds) == 1:
        return call(context, np.maximum if bounds[0] is a_min else np.minimum, operands)
    dtype = common_dtype(operands)
    if not bounds or dtype.kind not in "iuf":
        raise Unsupported(Reason.ARGUMENTS, "clip")
    x, low, high = (loop_operand(context, operand, dtype) for operand in operands)
    if not (low.is_array or high.is_array):
        return wrap(compute(context, "clip", [x, low, high], dtype))
    type = result_type(context, dtype, [x, low, high])
    return wrap(
        context.builder.emit("minimum", [compute(context, "maximum", [x, low], dtype), high], type)
    )


models("np.where")(where)
models("np.clip")(clip)
models(".clip")(lambda context, a, /, min=NONE, max=NONE: clip(context, a, min, max))
