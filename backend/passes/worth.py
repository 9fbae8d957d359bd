"""Whether a graph is worth compiling at all. Times are in nanoseconds."""

from __future__ import annotations

import math

from ..accesses import callee_of, nanoseconds
from ..exits import ARRAY_WORK, SCALAR_WORK
from ..ir.graph import Graph, Node, Region

ITERATIONS = 10  # that a loop is taken to have
# In the interpreter: an instruction, a frame, and a step that CPython takes in C.
INSTRUCTION, FRAME, STEP_IN_C = 5, 25, 1
_MANY = 10_000  # elements along an axis whose size varies
_FEW = 200  # iterations, whose loss is too small to give up array operations for
_CALL_OUT = 200  # beyond the callee
# Entering compiled code and leaving it, an operation on Python's numbers, and a host operation
# beyond its callee.
_ENTRY, _ARITHMETIC, _HOST = 70, 15, 100
_FREE = ("checkpoint", "copy", "exit", "item", "jump", "logical_not", "check", "cast")


def pays_to_compile(graph: Graph, interpreted: int) -> bool:
    """Scalars, views and host operations alone run no faster than the interpreter runs them. A loop
    of scalars must spend less on Python's objects than the interpreter takes for all of it,
    or else lose less than the array operations around it save."""
    nodes = list(graph.walk())
    work = [node for node in nodes if node.is_array_operation or "pays" in node.attrs]
    loops = list(filter(_is_loop, nodes))
    if not loops or any(map(_surely_pays, loops)):
        return bool(work or loops)
    lost = _lost_in(graph.body, 0) - interpreted
    if lost <= 0 or not work:
        return lost <= 0
    arrays = [value.shape for node in work for value in node.args + node.results if value.is_array]
    sizes = {size for shape in arrays for size in shape}
    counts = [loop.args[0] for loop in loops if loop.name == "for"]
    most = max(
        (n.known or (_MANY if n in sizes else ITERATIONS) for n in counts), default=ITERATIONS
    )
    elements = sum(math.prod(size.known or _MANY for size in shape) for shape in arrays)
    return bool(most < _FEW or lost / ITERATIONS * most <= ARRAY_WORK * len(work) + elements)


def _surely_pays(loop: Node) -> bool:
    """Whether it works on whole arrays, or on their elements and on no object."""
    nodes = list(loop.body.walk()) if loop.body else []
    return any(node.is_array_operation or "pays" in node.attrs for node in nodes) or (
        any(arg.is_array for node in nodes for arg in node.args)
        and not any(node.attrs.get("native") == "direct" for node in nodes)
    )


def saves_in_each_call(graph: Graph) -> bool:
    """Whether scalar code with no loop saves more than it takes to enter. Every branch counts."""
    nodes = list(graph.walk())
    return not any(map(_is_loop, nodes)) and sum(map(_saved_by, nodes)) > _ENTRY


def _saved_by(node: Node) -> float:
    if node.attrs.get("native") in ("loop", "draw"):
        return ARRAY_WORK / 4
    if node.name == "host":
        return -nanoseconds(node) if callee_of(node) == "runtime.split_number" else -_HOST
    if node.name in ("load", "store"):
        return SCALAR_WORK
    is_arithmetic = node.results and not (node.body or node.results[0].is_array)
    return _ARITHMETIC if is_arithmetic and node.name not in _FREE else 0


def callouts_pay(graph: Region) -> bool:
    """Whether each loop that has any saves more than they cost."""
    loops = (node.body for node in graph.walk() if _is_loop(node) and node.body)
    calling = (body for body in loops if any("calls_out" in node.attrs for node in body.walk()))
    return all(_saved_in(body) > 0 for body in calling)


def _is_loop(node: Node) -> bool:
    return node.name in ("for", "while")


def _saved_in(region: Region) -> float:
    """Against the interpreter. A branch is taken to be entered one time in four."""
    saved = 0.0
    for node in region.nodes:
        if node.body:
            saved += _saved_in(node.body) * (
                ITERATIONS if _is_loop(node) else 1 - 0.75 * (node.name == "if")
            )
        elif node.is_array_operation or node.attrs.get("native") in ("loop", "draw"):
            saved += ARRAY_WORK / 2
        elif node.attrs.get("native") == "direct":
            saved -= _CALL_OUT if "calls_out" in node.attrs else nanoseconds(node)
        elif node.name in ("load", "store") or "errors" in node.attrs or node.rejects_operands:
            saved += SCALAR_WORK
    return saved


def _lost_in(region: Region, depth: int) -> float:
    """Inside loops: the calls on live objects, less what NumPy would add to the interpreter."""
    inside = (_lost_in(n.body, depth + _is_loop(n)) for n in region.nodes if n.body)
    return float(
        ITERATIONS**depth * sum(map(_lost_by, region.nodes if depth else ())) + sum(inside)
    )


def _lost_by(node: Node) -> float:
    if node.attrs.get("native") == "direct":
        return nanoseconds(node)
    if node.attrs.get("native") in ("loop", "draw") or node.name == "view":
        return -ARRAY_WORK / 4
    if node.name == "host" and "native" not in node.attrs:
        return _HOST
    return -SCALAR_WORK * (node.name in ("load", "store") or "errors" in node.attrs)
