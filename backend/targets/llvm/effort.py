"""Chooses how hard LLVM works on the entry function.

Unoptimised code is generated three to ten times as fast. Most entries only allocate arrays and
launch kernels, and nobody can tell whether they are optimised.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ...analysis.domain import iterated_shape
from ...ir.graph import Graph, Node, Region, Value
from ...ir.sizes import most_elements
from ...passes.partition import is_tiny, static_size
from ...passes.worth import ITERATIONS
from .functions import Effort

_LANES = 4
# In nanoseconds: what an operation or an operand of the entry loses by not being optimised, and the
# least that is taken by an addition, by one in a matrix product, and by a call of Python.
_LOSS, _ADDITION, _IN_PRODUCT, _PYTHON_CALL = 1, 1 / 16, 1 / 64, 200
_TOLERATED = 0.05  # of that least time, which is seldom more than a fifth of the real one


class _Cost(NamedTuple):
    """Of one iteration through a region."""

    loss: float
    least_time: float

    @property
    def is_felt(self) -> bool:
        return self.loss > _TOLERATED * self.least_time


def effort_for_entry(graph: Graph) -> Effort:
    loops = {node: node.body for node in graph.walk() if node.body and node.op.is_loop}
    endless = [body for loop, body in loops.items() if _count(loop) is None]
    if not any(_cost(region).is_felt for region in (*endless, graph.body)):
        return Effort.NONE
    is_of_scalars = (all(node.name != "kernel" for node in body.walk()) for body in loops.values())
    return Effort.LOOPS if any(is_of_scalars) else Effort.VECTORS


def _count(loop: Node) -> int | None:
    return loop.args[0].known if loop.name == "for" else None


def _iterations(node: Node, body: Region) -> float:
    if node.name == "kernel":
        return max(most_elements(iterated_shape(body.nodes[0])) / _LANES, 1)
    return (_count(node) or ITERATIONS) if node.op.is_loop else 1


def _cost(region: Region) -> _Cost:
    """Exits are rare."""
    loss = least_time = 0.0
    early_ends = []  # the times of the ways to its end that leave out the rest
    for node in region.nodes:
        if node.name not in ("checkpoint", "exit", "wait"):
            loss += _LOSS * (1 + len(node.args))
        if node.name == "host":
            least_time += _time_of_call(node)
        elif node.body and node.name == "kernel" and not is_tiny(node.body.nodes[0]):
            additions = (each.op.cost * (static_size(each) or 0) for each in node.body.nodes)
            least_time += _ADDITION * sum(additions)
        elif node.body:
            count, inner = _iterations(node, node.body), _cost(node.body)
            loss += count * inner.loss
            if node.name != "if":
                least_time += count * inner.least_time
            elif node.body.nodes[-1].target is region:
                early_ends.append(least_time + inner.least_time)
    return _Cost(loss, min([least_time, *early_ends]))


def _time_of_call(node: Node) -> float:
    if "native" not in node.attrs:
        return _PYTHON_CALL
    if node.attrs["native"] not in ("loop", "draw"):
        return 0
    elements = sum(map(_least_elements, node.results))
    if node.attrs.get("ufunc") == "np.matmul":
        return _IN_PRODUCT * elements * node.args[0].shape[-1].low
    return _ADDITION * elements


def _least_elements(value: Value) -> int:
    return math.prod(size.low for size in value.shape)
