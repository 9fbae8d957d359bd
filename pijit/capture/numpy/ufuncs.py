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
from .. import scalars
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..symbols import NONE, Array, Constant, Scalar, Symbol, Variant, is_none
from . import host
from .indexing import assign
from .operands import Operand, as_operand, cast, convert_number, require_fit, result_type, wrap
from .table import models

_MOST_MULTIPLICATIONS = 4  # the highest power of a float that stays within 4 ULP that way


def promotion_kinds(operand: Operand) -> list[Any]:
    """What NumPy's promotion may see: a dtype, or the class of a weak Python number."""
    if isinstance(operand, Array):
        return [operand.dtype]
    return [cls if cls in (int, float, complex) else operand.dtype for cls in operand.classes]


def _resolve(
    function: np.ufunc, operands: Sequence[Operand], out: Array | None
) -> tuple[DType, ...]:
    choices = itertools.product(*map(promotion_kinds, operands))
    try:
        loops = {function.resolve_dtypes((*kinds, out.dtype if out else None)) for kinds in choices}
    except TypeError as error:
        raise Unsupported(Reason.RAISES, str(error)[:80]) from None
    if len(loops) > 1:
        raise refuse(function.__name__, *operands)
    return loops.pop()


def loop_operand(context: Context, operand: Operand, dtype: DType) -> Value:
    if isinstance(operand, Scalar) and operand.numpy is not True:
        return convert_number(context, operand, dtype)
    return cast(context, operand.value, dtype)


def compute(context: Context, op: Op | str, values: Sequence[Value], dtype: DType) -> Value:
    name = op if isinstance(op, str) else op.name
    warns = not isinstance(op, str) and op.warns and dtype.kind in "fc"
    type = result_type(context, dtype, values)
    return context.builder.emit(name, values, type, **context.errors() if warns else {})


def call(
    context: Context, function: np.ufunc, symbols: Sequence[Symbol], out: Array | None = None
) -> Symbol:
    """Apply a ufunc natively if its loop is in the table, and otherwise on the host."""
    mark = context.builder.mark()
    if function in UFUNCS and all(isinstance(symbol, Array | Scalar) for symbol in symbols):
        operands = [as_operand(context, symbol, function.__name__) for symbol in symbols]
        *inputs, output = _resolve(function, operands, out)
        op, dtype = UFUNCS[function], inputs[0]
        if (
            set(inputs) == {dtype}
            and is_native(dtype)
            and _is_compiled(context, op, dtype, operands)
        ):
            values = [loop_operand(context, operand, dtype) for operand in operands]
            result = (
                _power(context, *values)
                if function is np.power
                else compute(context, op, values, output)
            )
            return _deliver(context, result, out)
    context.builder.rewind(mark)
    name = Constant(function)
    if out:
        holes = ", ".join(["{}"] * len(symbols))
        host.run(
            context, f"({{}}({holes}, out={{}}), None)[1]", name, *symbols, out, effect="write"
        )
        return out
    return host.call(context, name, symbols, {})


def _is_compiled(context: Context, op: Op, dtype: DType, operands: Sequence[Operand]) -> bool:
    if op.name == "power":
        exponent = operands[1].value
        if dtype.kind in "iu":
            return exponent.known is not None and 0 <= exponent.known <= 64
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


def _deliver(context: Context, result: Value, out: Array | None) -> Symbol:
    if not out:
        return wrap(result)
    require_fit(context, result, out.shape)
    if result.is_array and result.node and len(result.shape) == len(out.shape):
        order = out.value.array.layout.order
        result.type = dense_type(result.dtype, result.shape, order if out.writeable else ())
    # NumPy would name the ufunc, and not the cast, in a warning.
    assign(context, out, cast(context, result, out.dtype, context.errors() and {"errors": "check"}))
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
    dtype, other, _ = _resolve(function, [left, right], None)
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


def where(context: Context, condition: Symbol, x: Symbol, y: Symbol, /) -> Symbol:
    test, *arms = (as_operand(context, symbol, "where") for symbol in (condition, x, y))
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
