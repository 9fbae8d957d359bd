"""Common subexpressions."""

from __future__ import annotations

from collections.abc import Hashable

from ..ir.aliases import Aliases, reads, writes
from ..ir.builder import is_shareable, node_key
from ..ir.graph import Graph, Node, Region, Value
from .simplify import is_only_read


def share_common_subexpressions(graph: Graph) -> None:
    """Merge equal nodes. Arrays merge only while their operands are unchanged, and only if nobody
    could tell: the first is never written, and the second is only read."""
    users, aliases = graph.users(), Aliases(graph)
    written = aliases.written(graph)
    mapping: dict[Value, Value] = {}
    scalars: dict[Hashable, Node] = {}  # in scope, in the order that they were met

    def visit(region: Region) -> None:
        arrays: dict[Hashable, Node] = {}
        readers: dict[Value, list[Hashable]] = {}  # for each root, the keys of those that read it
        kept, outer_count = [], len(scalars)
        for node in region.nodes:
            node.substitute(mapping)
            first = node
            if is_shareable(node):
                first = scalars.setdefault(node_key(node), node)
            elif node.is_array_operation and node.results and node.result not in written:
                first = arrays.setdefault(key := node_key(node), node)
                for root in (root for array in reads(node) for root in aliases.roots(array)):
                    readers.setdefault(root, []).append(key)
                if first is not node and is_only_read(node.result, users):
                    first.origins += node.origins  # each still gives its own warning
                else:
                    first = node
            elif node.body or node.name == "checkpoint":
                arrays.clear()
            for root in (root for array in writes(node) for root in aliases.roots(array)):
                for key in readers.pop(root, ()):
                    arrays.pop(key, None)
            if node.body:
                visit(node.body)
            if first is node:
                kept.append(node)
            else:
                mapping.update(zip(node.results, first.results, strict=True))
        region.nodes = kept
        while len(scalars) > outer_count:
            scalars.popitem()

    visit(graph.body)
