"""Whether a graph is worth compiling at all. Times are in nanoseconds."""

from __future__ import annotations

from ..accesses import nanoseconds
from ..ir.graph import Graph, Node, Region

PASSES = 10  # that a loop is taken to have
# In the interpreter: an instruction, a frame, and a step that CPython takes in C.
INSTRUCTION, FRAME, STEP_IN_C = 5, 25, 1


def pays_to_compile(graph: Graph, interpreted: int) -> bool:
    """Scalars, views and host operations alone run no faster than the interpreter runs them. A loop
    without arrays must spend less on Python's objects than the interpreter takes for all of it."""
    nodes = list(graph.walk())
    if any(node.is_array_operation or "pays" in node.attrs for node in nodes):
        return True
    if not any(map(_is_loop, nodes)):
        return False
    return any(v.is_array for n in nodes for v in n.args) or _time_in(graph.body, 0) <= interpreted


def _is_loop(node: Node) -> bool:
    return node.name in ("for", "while")


def _time_in(region: Region, depth: int) -> int:
    """Of the calls on live objects inside loops."""
    calls = [n for n in region.nodes if n.attrs.get("native") == "direct"] if depth else []
    inside = (_time_in(n.body, depth + _is_loop(n)) for n in region.nodes if n.body)
    return int(PASSES**depth * sum(map(nanoseconds, calls)) + sum(inside))
