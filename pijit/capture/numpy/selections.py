"""`where` and `clip`, which work elementwise but are not ufuncs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from ...backend.ir.layouts import dense_type
from ...backend.ir.types import BOOL, DType
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..symbols import NONE, Array, Scalar, Symbol, is_none
from .operands import (
    Operand,
    as_operand,
    cast,
    loop_operand,
    promotion_kinds,
    result_type,
    wrap,
)
from .table import MODELS, models
from .ufuncs import call, compute
from .zeros import unless_tied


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
    raised = compute(context, "maximum", [unless_tied(context, x, low), low], dtype)
    return wrap(context.builder.emit("minimum", [unless_tied(context, raised, high), high], type))


models("np.where")(where)
models("np.clip")(clip)
models(".clip")(lambda context, a, /, min=NONE, max=NONE: clip(context, a, min, max))
