"""Effect ordering: makes explicit the copy that NumPy takes when an assignment overlaps itself."""

from __future__ import annotations

from ..ir.aliases import Aliases
from ..ir.graph import Graph, make
from ..ir.layouts import dense_type, result_order


def order_effects(graph: Graph) -> None:
    """Afterwards no assignment reads memory that it may write. Fusion removes the copy again
    wherever it can show, or check, that the two are apart."""
    aliases = Aliases(graph)
    for region in graph.body.regions():
        nodes, region.nodes = region.nodes, []
        for node in nodes:
            if node.name == "assign" and node.args[1].is_array:
                destination, source = node.args
                if source is destination:
                    continue
                if aliases.may_alias(destination, source):
                    order = result_order(source.shape, [source])
                    type = dense_type(source.dtype, source.shape, order)
                    region.nodes.append(make("copy", [source], type))
                    node.args[1] = region.nodes[-1].result
            region.nodes.append(node)
