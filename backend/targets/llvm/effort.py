"""Chooses how hard LLVM works on the entry function.

Unoptimised code is generated three to five times as fast. Most entries only allocate arrays and
launch kernels, and nobody can tell whether they are optimised.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...ir.graph import Graph, Node, Region
from ...passes.partition import is_tiny, static_size
from .functions import Effort

_LOOPS = ("for", "while")
# In nanoseconds: what an operation or an operand of the entry loses by not being optimised, and the
# least that is taken by an operation on an element, and by a call of Python.
_LOSS, _ELEMENT, _PYTHON_CALL = 1, 1 / 16, 200
_TOLERATED = 0.02  # of the time


def effort_for_entry(graph: Graph) -> Effort:
    loops = [node.body for node in graph.walk() if node.body and node.name in _LOOPS]
    if any(all(node.name != "kernel" for node in body.walk()) for body in loops):
        return Effort.LOOPS
    is_felt = (_loss(body) > _TOLERATED * _least_time(body) for body in loops or [graph.body])
    return Effort.VECTORS if any(is_felt) else Effort.NONE


def _loss(region: Region) -> int:
    """In one pass. Exits are rare."""
    return sum(
        _LOSS * (1 + len(node.args)) + (_loss(node.body) if node.body and _is_inline(node) else 0)
        for node in region.nodes
        if node.name not in ("checkpoint", "exit")
    )


def _is_inline(node: Node) -> bool:
    assert node.body
    return is_tiny(node.body.nodes[0]) if node.name == "kernel" else node.name not in _LOOPS


def _least_time(region: Region) -> float:
    return sum(_least_times(region))


def _least_times(region: Region) -> Iterator[float]:
    for node in region.nodes:
        if node.name == "host" and "native" not in node.attrs:
            yield _PYTHON_CALL
        elif node.body and node.name == "block":
            yield from _least_times(node.body)
        elif node.body and node.name == "kernel" and not _is_inline(node):
            yield from (_ELEMENT * (static_size(member) or 0) for member in node.body.nodes)
