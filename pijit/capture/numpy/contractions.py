"""Sums of products over labelled axes, as one fused loop nest."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ...backend.ir import graph
from ...backend.ir.graph import ONE, Value
from ...backend.ir.layouts import dense_type, moving_axes, result_order
from ...backend.ir.types import BOOL, DType
from ..context import Context
from ..symbols import Array
from .arguments import require
from .operands import Operand, as_operand, cast, require_equal, result_type, wrap
from .reductions import reduce_axes
from .shapes import aligned

Labels = Sequence[object]  # one for each axis
Factor = tuple[Array, Labels]


def label_sizes(context: Context, factors: Sequence[Factor]) -> dict[object, Value]:
    """Check that the axes with one label agree. A size of one is broadcast."""
    sizes: dict[object, Value] = {}
    for array, labels in factors:
        for label, size in zip(labels, array.shape, strict=True):
            known = sizes.setdefault(label, size)
            if size != ONE:
                sizes[label] = size if known == ONE else require_equal(context, known, size)
    return sizes


def _domain(factors: Sequence[Factor], output: Labels, sizes: dict[object, Value]) -> list[object]:
    """The output's labels, with each summed one where a factor has it. So a factor seldom needs a
    view, which would part it from what made it."""
    domain = list(output)
    for _, labels in sorted(factors, key=lambda factor: -len(factor[1])):
        place = 0
        for label in labels:
            if label not in domain and sizes[label] != ONE:
                domain.insert(place, label)
            place = domain.index(label) + 1 if label in domain else place
    return domain


def _loop_order(
    shape: Sequence[Value], operands: Sequence[Value], kept: Sequence[int], summed: Sequence[int]
) -> Sequence[int]:
    """The order that the operands suggest, if that leaves the result's axes in the wanted one."""
    natural, moving = result_order(shape, operands), moving_axes(shape)
    kept = [axis for axis in kept if axis in moving]
    if [axis for axis in natural if axis in kept] == kept:
        return natural
    return [*kept, *summed] if natural[-1] in summed else [*kept[:-1], *summed, *kept[-1:]]


def contract(
    context: Context,
    factors: Sequence[Factor],
    output: Labels,
    dtype: DType,
    order: Sequence[int] = (),
    warns: bool = True,
    in_turn: bool = False,
) -> Operand:
    """Multiply the factors, and sum over the labels that the output lacks. `order` is the result's
    in memory. With `in_turn`, as exact mode needs, each total takes its terms one by one."""
    require(dtype.kind in "biu" or in_turn or not context.exact, "a product")
    builder, sizes = context.builder, label_sizes(context, factors)
    domain = _domain(factors, output, sizes)
    summed = [axis for axis, label in enumerate(domain) if label not in output]
    kept = [domain.index(output[axis]) for axis in order or range(len(output))]
    errors = context.errors() if warns and dtype.kind in "fc" else {}
    operands = []
    for array, labels in factors:
        spread = aligned(context, array, [labels.index(x) if x in labels else None for x in domain])
        operands.append(cast(context, as_operand(context, spread, "a product").value, dtype))

    def combine(name: str, left: Value, right: Value) -> Value:
        type = result_type(context, dtype, [left, right])
        return builder.emit(name, [left, right], type, **errors)

    terms = functools.reduce(functools.partial(combine, "multiply"), operands)
    if not summed:  # a sum starts from zero, so it is never -0.0
        terms = combine("add", terms, graph.Constant(0, dtype))
    if not domain:
        return wrap(terms)
    shape = [ONE] * (len(domain) - len(terms.shape)) + list(terms.shape)
    loops = _loop_order(shape, operands, kept, summed)
    if in_turn and loops[-1] in summed:
        loops = [*kept[:-1], *summed, kept[-1]]
    type = dense_type(dtype, shape, loops)
    if type != terms.type:
        terms = builder.emit("copy", [terms], type)
    if not summed:
        return Array(terms)
    name, count = "any" if dtype == BOOL else "sum", len(builder.region.nodes)
    total = reduce_axes(
        context, name, terms, summed, keeps=False, through="" if in_turn else "blas"
    )
    for node in builder.region.nodes[count:] if not warns else ():
        node.attrs.pop("errors", None)
    return wrap(total)
