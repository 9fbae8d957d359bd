"""Writes out a reduction across a few rows, such as the sum of an image's planes.

It would accumulate in memory, and end its kernel. As elementwise work on one view of each row it
stays in registers, combines the rows in the same order, and fuses with what uses it.
"""

from __future__ import annotations

from ..exits import Cause, Settings
from ..ir.builder import Builder
from ..ir.graph import ZERO, Constant, Graph, Node, Value, make
from ..loops.domain import loop_order
from ..ops import OPS, Kind
from .partition import is_tiny

_MOST_ROWS = 12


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
    (array,), (axis, *others) = node.args, node.attrs["axes"]
    rows = array.shape[axis].known
    return not others and axis != loop_order(array)[-1] and 1 < (rows or 0) <= _MOST_ROWS


def _unrolled(builder: Builder, node: Node) -> Value:
    (array,), (axis,), result = node.args, node.attrs["axes"], node.result
    assert node.op.combine
    is_dropped = len(result.shape) < len(array.shape)
    axes = tuple(
        (None if other == axis else other - (is_dropped and other > axis), 1)
        for other in range(len(array.shape))
    )
    errors = {"errors": "check"} if "errors" in node.attrs else {}
    total: Value = Constant(node.op.identity(result.dtype), result.dtype)
    for row in range(array.shape[axis].known):
        starts = [Constant(row) if other == axis else ZERO for other in range(len(array.shape))]
        operands = [total, builder.view(array, starts, axes, result.shape)]
        step = make(node.op.combine.name, operands, result.type, **errors)
        step.origins = node.origins
        total = builder.append(step).result
    return total
