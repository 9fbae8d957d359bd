"""Convolution with a short kernel, as a sum of shifted views."""

from __future__ import annotations

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import Value
from ...backend.ir.layouts import dense_type
from ...backend.ir.slabs import fill_padded
from ..context import Context
from ..symbols import Array, Symbol
from .arguments import option, require, sequence
from .creation import to_array
from .operands import as_operand, cast
from .shapes import sliced
from .table import models
from .ufuncs import compute

_MOST_WEIGHTS = 24


def _correlated(context: Context, a: Symbol, v: Symbol, mode: Symbol | str, step: int) -> Symbol:
    builder, signal, kernel = context.builder, to_array(context, a), to_array(context, v)
    dtype = np.result_type(signal.dtype, kernel.dtype)
    require(len(signal.shape) == len(kernel.shape) == 1, "convolve")
    count, (length,) = kernel.shape[0].known or 0, signal.shape
    require(
        0 < count <= _MOST_WEIGHTS and dtype.kind in ("iu" if context.exact else "iuf"), "convolve"
    )
    builder.check(builder.test("greater_equal", length, count))  # or the two change places
    given = (as_operand(context, x, "convolve").value for x in sequence(context, kernel)[::step])
    weights, zero = [cast(context, x, dtype) for x in given], graph.Constant(0, dtype)
    borders = {
        "valid": (0, 0),
        "same": (count // 2, (count - 1) // 2),
        "full": (count - 1, count - 1),
    }
    before, after = borders[option(context, mode, borders)]
    values = cast(context, signal.value, dtype)
    if before:
        for weight in weights:  # it is about to meet zeros that NumPy never multiplies
            builder.check(builder.test("isfinite", weight))
        padded = builder.emit("empty", [], dense_type(dtype, [builder.add(length, before + after)]))
        widths = [(graph.Constant(before), graph.Constant(after))]
        fill_padded(builder, padded, values, widths, [(zero, zero)])
        values = padded
    size = builder.scalar("maximum", builder.add(length, before + after + 1 - count), 1)
    terms = (
        compute(
            context,
            "multiply",
            [sliced(context, Array(values), 0, start, size).value, weight],
            dtype,
        )
        for start, weight in enumerate(weights)
    )
    total: Value = zero
    for term in terms:
        total = compute(context, "add", [total, term], dtype)
    return Array(total)


@models("np.convolve")
def _convolve(context: Context, a: Symbol, v: Symbol, mode: Symbol | str = "full") -> Symbol:
    return _correlated(context, a, v, mode, -1)


@models("np.correlate")
def _correlate(context: Context, a: Symbol, v: Symbol, mode: Symbol | str = "valid") -> Symbol:
    return _correlated(context, a, v, mode, 1)
