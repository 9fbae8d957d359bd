"""Delays scalar stores, so that neighbouring statements share one checkpoint and one error test."""

from __future__ import annotations

from ..ir.aliases import Aliases
from ..ir.graph import Graph, Node
from ..ir.sizes import difference
from ..ops import Kind

_MOST_DELAYED = 3  # each holds a register, and waits in the processor for the shared test


def delay_stores(graph: Graph) -> None:
    """While stores wait, nothing visible has happened, so the checkpoint before them holds."""
    aliases = Aliases(graph)
    for region in graph.body.regions():
        nodes, region.nodes = region.nodes, []
        stores: list[Node] = []
        checkpoint: list[Node] = []  # the latest one that a waiting store has passed
        for node in nodes:
            if node.name == "store" and len(stores) < _MOST_DELAYED:
                stores.append(node)
            elif node.name == "checkpoint" and stores:
                checkpoint = [node]
            elif all(_commutes(node, store, aliases) for store in stores):
                region.nodes.append(node)
            else:
                region.nodes += [*stores, *checkpoint, node]
                stores, checkpoint = [], []


def _commutes(node: Node, store: Node, aliases: Aliases) -> bool:
    if node.name != "load":
        is_scalar = node.op.kind is Kind.ELEMENTWISE and not node.result.is_array
        return is_scalar or node.name == "check"
    (array, *indices), (written, _, *written_indices) = node.args, store.args
    if array is not written:
        return not aliases.may_alias(array, written)
    gaps = map(difference, indices, written_indices)
    return any(low > 0 or high < 0 for low, high in gaps)
