"""Finds the products of matrices that batching makes out of products with vectors."""

from __future__ import annotations

from collections import Counter

import numpy as np

from ...analysis.dependence import has_distinct_elements
from ...exits import Cause
from ...ir.builder import Builder
from ...ir.graph import ZERO, Constant, Node, Region, Value, make
from ...ir.layouts import dense_type, moving_axes
from ...ops import OPS

_SHORTEST_SIDE = 8


def call_matrix_products(region: Region) -> None:
    """Only a sum in `any_order` may become one, and exact mode has none."""
    uses = Counter(arg for node in region.nodes for arg in node.args)
    nodes, region.nodes = region.nodes, []
    builder = Builder(region)
    for node in nodes:
        if node.name == "sum" and "any_order" in node.attrs:
            _replace_sum(builder, node, uses)
        region.nodes.append(node)


def _replace_sum(builder: Builder, total: Node, uses: Counter[Value]) -> None:
    nodes, chain, terms = builder.region.nodes, [], total.args[0]
    while terms.node in nodes and uses[terms] == 1 and (step := terms.made_by("copy", "multiply")):
        chain.append(step)
        if step.name == "multiply":
            break
        terms = step.args[0]
    shape, result = total.args[0].shape, total.result
    kept = [axis for axis in range(len(shape)) if axis not in total.attrs["axes"]]
    if not (chain and chain[-1].name == "multiply" and terms.shape == shape):
        return
    if len(moving_axes(shape)) != 3 or len(result.array.layout.order) != 2:
        return
    if len(kept) != len(result.shape) or any(
        n.name == "assign" for n in nodes[nodes.index(chain[-1]) :]
    ):
        return
    (inner,), (rows, columns) = total.attrs["axes"], (kept[a] for a in result.array.layout.order)
    factors = {frozenset(_axes(x, len(shape))): x for x in chain[-1].args}
    sides = (rows, inner), (inner, columns)
    if factors.keys() != set(map(frozenset, sides)) or not all(map(_suits_blas, factors.values())):
        return
    if min(shape[axis].high for axis in (rows, inner, columns)) < _SHORTEST_SIDE:
        return
    nodes[:] = [node for node in nodes if node not in chain]
    left, right = (_matrix(builder, factors[frozenset(side)], side, shape) for side in sides)
    product = builder.append(_product(left, right, total)).result
    axes = tuple((axis, 1) for axis in result.array.layout.order)
    # The call is quiet, and the sum's node stays behind to test its result.
    total.op = OPS["add"]
    total.args = [builder.view(product, [ZERO] * 2, axes, result.shape), Constant(0, result.dtype)]
    total.attrs = {"errors": "check"} if "errors" in total.attrs else {}


def _axes(factor: Value, rank: int) -> dict[int, int]:
    """For each axis of the terms along which a factor moves, its own axis."""
    return {axis + rank - len(factor.shape): axis for axis in moving_axes(factor.shape)}


def _suits_blas(factor: Value) -> bool:
    return factor.array.layout.unit and has_distinct_elements(factor)


def _matrix(
    builder: Builder, factor: Value, side: tuple[int, int], shape: tuple[Value, ...]
) -> Value:
    places = {own: side.index(axis) for axis, own in _axes(factor, len(shape)).items()}
    axes = tuple((places.get(axis), 1) for axis in range(len(factor.shape)))
    return builder.view(factor, [ZERO] * len(axes), axes, [shape[axis] for axis in side])


def _product(left: Value, right: Value, total: Node) -> Node:
    code, type = left.dtype.char, dense_type(left.dtype, [left.shape[0], right.shape[1]])
    call = make("host", [left, right], type, call="np.matmul(_0, _1)", native="loop")
    call.attrs |= {"ufunc": "np.matmul", "loop": np.matmul.types.index(f"{code}{code}->{code}")}
    call.attrs |= {
        "core": ((0, 1), (1, 2), (0, 2)),
        "quiet": True,
        "speculation": Cause.SILENT.name,
    }
    call.origins = total.origins
    return call
