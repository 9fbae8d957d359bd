"""`t = x[m]; t += 1` gives a new `t` if nothing else refers to the old one."""

from __future__ import annotations

from ..ir.graph import Graph, Node, Region, Value, make
from ..ops import Kind
from .components import has_components


def rename_updated_temporaries(graph: Graph) -> None:
    private: dict[Value, Region] = {}
    renamed: dict[Value, Value] = {}

    def visit(region: Region) -> None:
        for position, node in enumerate(region.nodes):
            while any(arg in renamed for arg in node.args):
                node.substitute(renamed)
            if node.name == "assign" and private.get(node.args[0]) is region:
                old, source, *_ = node.args
                region.nodes[position] = make("copy", [source], old.type)
                renamed[old] = region.nodes[position].result
                private[renamed[old]] = region
            elif _is_avoidable(node):
                private[node.result] = region
            elif not (node.op.computes or node.name == "checkpoint"):
                for arg in node.args:
                    private.pop(arg, None)
            if node.body:
                visit(node.body)

    if any(map(_is_avoidable, graph.walk())):
        visit(graph.body)


def _is_avoidable(node: Node) -> bool:
    """Whether a later pass may do without its result, unless that is written to."""
    is_elementwise = node.op.kind is Kind.ELEMENTWISE and node.result.is_array
    return node.op.kind is Kind.FILTER or (is_elementwise and has_components(node.result))
