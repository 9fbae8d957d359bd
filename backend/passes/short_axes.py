"""Writes out a reduction of a few elements, such as the sum of an image's planes or of a window.

It would accumulate in memory, or run a short loop for each result. As elementwise work on one view
for each element it stays in registers, takes them in the same order, and fuses with what uses it.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence

from ..analysis.domain import loop_order
from ..analysis.sum_order import tree_for
from ..exits import Cause, Settings
from ..ir.builder import Builder
from ..ir.graph import ZERO, Constant, Graph, Node, Value, make
from ..ir.layouts import unit_axes
from ..ir.sizes import most_elements
from ..ops import OPS, Kind
from .partition import is_tiny

_MOST_ROWS = 12
_LARGEST_WINDOW = 27
_LONG_ROW = 16  # elements of the result, enough for vectors


def unroll_short_reductions(graph: Graph, settings: Settings) -> None:
    """Its steps would each warn, so an error fails instead."""
    trusts_floats = Cause.FINITE not in settings.refuted
    for region in graph.body.regions():
        nodes, region.nodes = region.nodes, []
        builder = Builder(region)
        for node in nodes:
            if _is_short(node) and (trusts_floats or "errors" not in node.attrs):
                node.args = [_unrolled(builder, node)]
                node.op, node.attrs = OPS["copy"], {}
            region.nodes.append(node)


def _is_short(node: Node) -> bool:
    if node.op.kind is not Kind.REDUCTION or is_tiny(node):
        return False
    (array,), axes = node.args, node.attrs["axes"]
    count, order = math.prod(array.shape[axis].known or 0 for axis in axes), loop_order(array)
    kept = [axis for axis in order if axis not in axes]
    if len(axes) == 1 and order[-1] in kept:
        return 1 < count <= _MOST_ROWS
    if not (kept and 1 < count <= _LARGEST_WINDOW) or node.is_in_order:
        return False
    # Short rows that lie side by side in memory are vectorised as they are.
    is_one_row = set(order[len(kept) :]) == set(axes) and not _slides(array, kept[-1])
    return not is_one_row and most_elements([array.shape[kept[-1]]]) >= _LONG_ROW


def _slides(array: Value, axis: int) -> bool:
    """Whether it, or what it is computed from, is a window that moves one element along an axis."""
    operands = array.node.args if array.node and array.node.op.kind is Kind.ELEMENTWISE else [array]
    return any(x.shape == array.shape and axis in unit_axes(x) for x in operands)


def _unrolled(builder: Builder, node: Node) -> Value:
    (array,), result = node.args, node.result
    reduced = [axis for axis in loop_order(array) if axis in node.attrs["axes"]]
    is_dropped, rank = len(result.shape) < len(array.shape), len(array.shape)
    others = [axis for axis in range(rank) if not (is_dropped and axis in reduced)]
    axes = tuple((None if axis in reduced else others.index(axis), 1) for axis in range(rank))

    def element(*index: int) -> Value:
        starts = dict(zip(reduced, map(Constant, index), strict=True))
        return builder.view(array, [starts.get(a, ZERO) for a in range(rank)], axes, result.shape)

    *outer, inner = (range(array.shape[axis].known) for axis in reduced)
    rows = ([element(*index, last) for last in inner] for index in itertools.product(*outer))
    is_innermost = reduced[-1] == loop_order(array)[-1]
    if is_innermost and "order" in node.attrs:  # its axes are one row
        return combined_in_order(builder, node, [[*itertools.chain(*rows)]], is_innermost)
    return combined_in_order(builder, node, rows, is_innermost)


def combined_in_order(
    builder: Builder, reduction: Node, rows: Iterable[Sequence[Value]], is_innermost: bool
) -> Value:
    """A reduction's result, from a row of arrays for each iteration of its last reduced loop."""
    result, combine = reduction.result, reduction.op.combine
    assert combine
    attrs: dict[str, object] = {"errors": "check"} if "errors" in reduction.attrs else {}
    attrs |= {"any_order": True} if "any_order" in reduction.attrs else {}

    def combined(left: Value, right: Value) -> Value:
        step = make(combine.name, [left, right], result.type, **attrs)
        step.origins = reduction.origins
        return builder.append(step).result

    total: Value = Constant(reduction.op.identity(result.dtype), result.dtype)
    is_pairwise, lanes = is_innermost and reduction.name == "sum", tree_for(reduction).lanes
    for row in rows:
        terms = [_pairwise(row, lanes, combined)] if is_pairwise else row
        total = functools.reduce(combined, terms, total)
    return total


def _pairwise(terms: Sequence[Value], lanes: int, add: Callable[[Value, Value], Value]) -> Value:
    """NumPy's order for a short sum along its innermost loop."""
    whole = len(terms) // lanes * lanes
    sums = [functools.reduce(add, terms[lane:whole:lanes]) for lane in range(min(whole, lanes))]
    while len(sums) > 1:
        sums = list(map(add, sums[::2], sums[1::2]))
    return functools.reduce(add, [*sums, *terms[whole:]])
