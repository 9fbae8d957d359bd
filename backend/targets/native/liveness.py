"""Which references a program still needs at a node."""

from __future__ import annotations

from ...ir.aliases import base_of
from ...ir.graph import Graph, Node, Value
from ...passes.dead_code import failures


def needed_from(graph: Graph, node: Node) -> set[Value]:
    """The values, and the bases of the views, that this node or anything after it may use."""
    nodes, checkpoints = list(graph.walk()), dict(failures(graph.body))

    def used_by(users: list[Node]) -> set[Value]:
        readers = [user for user in users if user.name not in ("checkpoint", "release")]
        readers += [checkpoints[user] for user in users if user in checkpoints]
        return {base_of(arg) for reader in readers for arg in reader.args}

    needed = used_by(nodes[nodes.index(node) :])
    for loop in (each for each in nodes if each.op.is_loop):
        assert loop.body
        if node in (inside := list(loop.body.walk())):
            # Its next iteration uses again what was defined before it.
            defined = [v for each in inside for v in each.results]
            defined += [v for region in loop.body.regions() for v in region.params]
            needed |= used_by(inside).difference(defined)
    return needed
