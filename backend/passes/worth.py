"""Whether a graph is worth compiling at all."""

from __future__ import annotations

from ..ir.graph import Graph, Node, Region
from ..ops import Kind

# Nanoseconds that the interpreter spends and compiled code does not, or the other way round.
_PASS, _OPERATION, _BOXED_CALL = 25, 12, -40
_PASSES = 10  # that a loop is taken to have
_UNBOXED = (
    "len(",
    "list.",
    "object.",
    "operator.getitem",
    "operator.is_",
    "operator.setitem",
    "runtime.expect",
)


def pays_to_compile(graph: Graph) -> bool:
    """Scalars, views and host operations alone run no faster than the interpreter runs them.
    Neither do loops that mostly call Python's own functions on its own objects."""
    nodes = list(graph.walk())
    if any(node.is_array_operation or "pays" in node.attrs for node in nodes):
        return True
    has_loop = any(node.name in ("for", "while") for node in nodes)
    return has_loop and (any(v.is_array for n in nodes for v in n.args) or _saving(graph.body) >= 0)


def _saving(region: Region) -> int:
    return sum(map(_saving_of, region.nodes))


def _saving_of(node: Node) -> int:
    if node.body:
        inside = _saving(node.body)
        return _PASSES * (_PASS + inside) if node.name in ("for", "while") else inside
    if node.attrs.get("native") == "direct":
        return 0 if node.attrs["call"].startswith(_UNBOXED) else _BOXED_CALL
    is_work = node.op.kind is Kind.ELEMENTWISE and node.name not in ("copy", "item")
    return _OPERATION if is_work or "native" in node.attrs else 0
