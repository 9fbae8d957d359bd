"""Common subexpressions."""

from __future__ import annotations

from collections.abc import Hashable

from ..ir.aliases import Aliases, writes
from ..ir.builder import is_shareable, node_key
from ..ir.graph import Graph, Node, Region, Value
from .simplify import is_only_read


def share_common_subexpressions(graph: Graph) -> None:
    """Merge equal nodes. Arrays merge only while no memory has changed between them, and only if
    nobody could tell: the first is never written, and the second is only read."""
    users, written = graph.users(), Aliases(graph).written(graph)
    mapping: dict[Value, Value] = {}

    def visit(region: Region, scalars: dict[Hashable, Node]) -> None:
        arrays: dict[Hashable, Node] = {}
        kept = []
        for node in region.nodes:
            node.substitute(mapping)
            first = node
            if is_shareable(node):
                first = scalars.setdefault(node_key(node), node)
            elif node.is_array_operation and node.results and node.result not in written:
                first = arrays.setdefault(node_key(node), node)
                if first is not node and is_only_read(node.result, users):
                    first.origins += node.origins  # each still gives its own warning
                else:
                    first = node
            elif node.body or writes(node):
                arrays.clear()
            if node.body:
                visit(node.body, dict(scalars))
            if first is node:
                kept.append(node)
            else:
                mapping.update(zip(node.results, first.results, strict=True))
        region.nodes = kept

    visit(graph.body, {})
