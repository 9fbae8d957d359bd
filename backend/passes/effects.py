"""Effect ordering: makes explicit the copy that NumPy takes when an assignment overlaps itself."""

from __future__ import annotations

from ..ir.aliases import Aliases, disjointness
from ..ir.builder import Builder
from ..ir.graph import Graph, Value, make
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
                    if may_ignore_overlap(destination, source):
                        builder = Builder(region)
                        apart = disjointness(builder, destination, source)
                        builder.effect("check", [apart])
                    order = result_order(source.shape, [source])
                    type = dense_type(source.dtype, source.shape, order)
                    region.nodes.append(make("copy", [source], type))
                    node.args[1] = region.nodes[-1].result
            region.nodes.append(node)


def may_ignore_overlap(destination: Value, source: Value) -> bool:
    """NumPy takes no copy between 1-D arrays whose strides have one sign. If the strides differ,
    what it then writes depends on its own order, so such an overlap is left to it."""
    if len(destination.shape) != 1 or len(source.shape) != 1:
        return False
    return _stride(destination) != _stride(source)


def _stride(vector: Value) -> object:
    """Equal for vectors whose strides are known to be."""
    if vector.array.layout.unit:
        return vector.dtype.itemsize
    view = vector.made_by("view")
    return (view.args[0], view.attrs["axes"]) if view else vector
