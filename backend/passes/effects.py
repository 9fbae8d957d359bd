"""Effect ordering: makes explicit the copy that NumPy takes when a write overlaps its operands."""

from __future__ import annotations

from ..analysis.dependence import disjointness
from ..ir.aliases import Aliases, base_of, may_ignore_overlap
from ..ir.builder import Builder
from ..ir.graph import TRUE, Graph, Node, Value, make
from ..ir.layouts import dense_type, moving_axes, result_order
from ..ops import Kind
from .partition import is_tiny


def order_effects(graph: Graph) -> None:
    """Afterwards no assignment or scatter reads memory that it may write. Fusion removes the copy
    again wherever it can show, or check, that the two are apart."""
    aliases = Aliases(graph)
    for region in graph.body.regions():
        nodes, region.nodes = region.nodes, []
        broadcasts = _overwritten_broadcasts(nodes)
        for node in nodes:
            for operand in broadcasts.get(node, ()):
                copy = _copy(operand, Builder(region))
                node.args = [copy if arg is operand else arg for arg in node.args]
            if node.name == "assign" and node.args[0] is node.args[1]:
                continue
            if node.name in ("assign", "scatter"):
                _copy_overlapping_operands(node, aliases, Builder(region))
            region.nodes.append(node)


def _copy_overlapping_operands(write: Node, aliases: Aliases, before: Builder) -> None:
    destination = write.args[0]
    for position, source in enumerate(write.args[1:], 1):
        if source.is_array and aliases.may_alias(destination, source):
            is_plain = write.name == "assign" and not write.args[2:]
            if is_plain and may_ignore_overlap(destination, source):
                before.effect("check", [disjointness(before, destination, source)])
            write.args[position] = _copy(source, before)


def _copy(array: Value, builder: Builder) -> Value:
    type = dense_type(array.dtype, array.shape, result_order(array.shape, [array]))
    return builder.append(make("copy", [array], type)).result


def _overwritten_broadcasts(nodes: list[Node]) -> dict[Node, list[Value]]:
    """The rows and columns of an array that an expression for the whole of it reads, as in
    `a[:] = a - a[0]`. With copies of those, the expression needs no temporary."""
    found: dict[Node, list[Value]] = {}
    unvisited = {n for n in nodes if n.op.kind is Kind.ELEMENTWISE and n.result.is_array}
    for write in nodes:
        if write.name != "assign" or is_tiny(write):
            continue
        destination, pending = write.args[0], [write.args[1].node]
        rank = len(moving_axes(destination.shape))
        while pending:
            node = pending.pop()
            if not node or node not in unvisited or len(moving_axes(node.result.shape)) < rank:
                continue
            unvisited.remove(node)
            pending += [arg.node for arg in node.aligned_args]
            found[node] = [
                arg
                for arg in dict.fromkeys(node.aligned_args)
                if arg.made_by("view")
                and len(moving_axes(arg.shape)) < rank
                and base_of(arg) is base_of(destination)
                and disjointness(Builder(), destination, arg) != TRUE
            ]
    return found
