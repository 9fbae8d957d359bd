"""Effect ordering: makes explicit the copy that NumPy takes when a write overlaps its operands."""

from __future__ import annotations

from ..ir.aliases import Aliases, disjointness, may_ignore_overlap
from ..ir.builder import Builder
from ..ir.graph import Graph, Node, make
from ..ir.layouts import dense_type, result_order


def order_effects(graph: Graph) -> None:
    """Afterwards no assignment or scatter reads memory that it may write. Fusion removes the copy
    again wherever it can show, or check, that the two are apart."""
    aliases = Aliases(graph)
    for region in graph.body.regions():
        nodes, region.nodes = region.nodes, []
        for node in nodes:
            if node.name == "assign" and node.args[0] is node.args[1]:
                continue
            if node.name in ("assign", "scatter"):
                _copy_overlapping_operands(node, aliases, Builder(region))
            region.nodes.append(node)


def _copy_overlapping_operands(write: Node, aliases: Aliases, before: Builder) -> None:
    destination = write.args[0]
    for position, source in enumerate(write.args[1:], 1):
        if source.is_array and aliases.may_alias(destination, source):
            if write.name == "assign" and may_ignore_overlap(destination, source):
                before.effect("check", [disjointness(before, destination, source)])
            type = dense_type(source.dtype, source.shape, result_order(source.shape, [source]))
            write.args[position] = before.append(make("copy", [source], type)).result
