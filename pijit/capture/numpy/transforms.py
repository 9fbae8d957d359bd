"""`np.fft` in double precision: each transform along an axis is one call of NumPy's inner loop."""

from __future__ import annotations

import functools
import math

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import ONE
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import COMPLEX128, FLOAT64
from ...backend.origins import named_object
from ..context import Context
from ..symbols import NONE, Array, Symbol, is_none
from . import inner_loops
from .arguments import axes_of, axis_of, option, require, sequence
from .creation import to_array
from .operands import cast
from .proofs.loops import transforms_rows_alike
from .shapes import rearranged
from .strides import order_given_by
from .table import models


def _factor(name: str, length: int, norm: str) -> float:
    if norm == "ortho":
        return 1 / math.sqrt(length)
    return 1 / length if (norm == "backward") == name.startswith("i") else 1.0


def _along(
    context: Context, name: str, array: Array, length: int | None, axis: int, norm: str
) -> Array:
    """`length` is that of the signal. Sizes below two would leave the result's layout open."""
    given, layout = array.shape[axis].known, array.value.array.layout
    require(given and given >= 2 and (not context.exact or transforms_rows_alike(name)), name)
    if length is None:
        length = 2 * (given - 1) if name == "irfft" else given
    is_double = array.dtype.kind in "biu" or array.dtype in (FLOAT64, COMPLEX128)
    require(length >= 2 and is_double and (name != "rfft" or array.dtype.kind != "c"), name)
    require(len(layout.order) == sum(size != ONE for size in array.shape), name)

    axes = [*(other for other in range(len(array.shape)) if other != axis), axis]
    rows = rearranged(context, array, axes)
    loop = f"rfft_n_{'odd' if length % 2 else 'even'}" if name == "rfft" else name
    ufunc = f"np.fft._pocketfft_umath.{loop}"
    size = graph.Constant(length // 2 + 1 if name == "rfft" else length)
    result = dense_type(
        FLOAT64 if name == "irfft" else COMPLEX128,
        [*rows.shape[:-1], size],
        order_given_by(np.empty_like, rows),
    )
    operands = [
        cast(context, rows.value, FLOAT64 if name == "rfft" else COMPLEX128),
        graph.Constant(_factor(name, length, norm), FLOAT64),
    ]
    call = f"np.fft.{name}(_0, {length}, norm={norm!r})"
    core = ((0,), (), (1,))
    (made,) = inner_loops.run(context, named_object(ufunc), ufunc, call, operands, [result], core)
    return rearranged(context, Array(made), [*map(axes.index, range(len(axes)))])


def _norm(context: Context, norm: Symbol) -> str:
    return option(context, "backward" if is_none(norm) else norm, ("backward", "ortho", "forward"))


def _one_axis(
    name: str,
    context: Context,
    a: Symbol,
    n: Symbol = NONE,
    axis: Symbol | None = None,
    norm: Symbol = NONE,
) -> Symbol:
    array = to_array(context, a)
    require(rank := len(array.shape), name)
    along = axis_of(context, axis, rank) if axis else rank - 1
    length = None if is_none(n) else context.known(n, "n", "iu")
    return _along(context, name, array, length, along, _norm(context, norm))


def _several_axes(
    last: str,
    count: int | None,
    context: Context,
    a: Symbol,
    s: Symbol = NONE,
    axes: Symbol | None = None,
    norm: Symbol = NONE,
) -> Symbol:
    """`last` is the transform along the last of the axes. By default there are `count`, or all."""
    array = to_array(context, a)
    rank = len(array.shape)
    if axes and not is_none(axes):
        require(sequence(context, axes), last)
        chosen = axes_of(context, axes, rank)
    else:
        require(is_none(s) or (count and not axes), last)  # NumPy warns of that
        chosen = list(range(rank - count if count and not axes else 0, rank))
    lengths: list[int | None] = [None] * len(chosen)
    if not is_none(s):
        lengths = [context.known(size, "s", "iu") for size in sequence(context, s)]
    require(chosen and min(chosen) >= 0 and len(lengths) == len(chosen), last)
    names = [last.replace("r", "")] * (len(chosen) - 1) + [last]
    steps = list(zip(names, lengths, chosen, strict=True))
    for name, length, axis in steps if last == "irfft" else reversed(steps):
        array = _along(context, name, array, length, axis, _norm(context, norm))
    return array


for _name in ("fft", "ifft", "rfft", "irfft"):
    models(f"np.fft.{_name}")(functools.partial(_one_axis, _name))
    models(f"np.fft.{_name}2")(functools.partial(_several_axes, _name, 2))
    models(f"np.fft.{_name}n")(functools.partial(_several_axes, _name, None))
