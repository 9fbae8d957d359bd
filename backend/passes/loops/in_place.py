"""Does without the temporary of a statement such as `a[k:] += a[:-k]`.

Such a statement is two kernels: one fills the temporary, and one copies it. One thread needs
neither, as `memmove` does not, if it starts at the end that is read first. A vector that is long
enough for threads keeps both kernels.
"""

from __future__ import annotations

import itertools

from ... import cost
from ...analysis.dependence import lead_of
from ...ir.aliases import Aliases, reads
from ...ir.builder import Builder
from ...ir.graph import Graph, Node, Region, Value, kernel_of, make
from ...nest.lower import lower
from ...ops import Kind
from ..partition import is_tiny


def update_in_place(graph: Graph) -> None:
    pairs = [
        (region, first, second)
        for region in graph.body.regions()
        for first, second in itertools.pairwise(n for n in region.nodes if n.name != "release")
        if _is_through_temporary(first, second)
    ]
    aliases, users = (Aliases(graph), graph.users()) if pairs else (None, {})
    for region, first, second in pairs:
        assert aliases and first.body and second.body
        (*members, output), (write,) = first.body.nodes, second.body.nodes
        (destination, temporary), result = write.args, output.args[1]
        is_needed = sum(user.name != "release" for user in users[temporary]) > 2
        if not is_needed and (direction := _direction(destination, members, aliases)):
            assign = make("assign", [destination, result])
            whole = kernel_of(_cloned([*members, assign]), in_place=direction)
            _replace(region, first, second, whole, temporary)


def _is_through_temporary(first: Node, second: Node) -> bool:
    if not (first.body and second.body and first.name == second.name == "kernel"):
        return False
    (*members, output), (write, *others) = first.body.nodes, second.body.nodes
    if others or write.name != "assign" or write.args[2:] or "output" not in output.attrs:
        return False
    destination, source = write.args
    return (
        source is output.args[0]
        and bool(source.made_by("empty"))
        and len(source.shape) == 1
        and source.shape == destination.shape
        and not (first.can_fail or is_tiny(write))
        and all(node.op.kind is Kind.ELEMENTWISE and not node.table for node in members)
    )


def _direction(destination: Value, members: list[Node], aliases: Aliases) -> str | None:
    own = {member.result for member in members}
    operands = [array for member in members for array in reads(member) if array not in own]
    leads = [
        lead_of(destination, x) or (-1, 1) for x in operands if aliases.may_alias(destination, x)
    ]
    if leads and all(low >= 0 for low, _ in leads):
        return "down"
    return "up" if leads and all(high <= 0 for _, high in leads) else None


def _cloned(nodes: list[Node]) -> list[Node]:
    results: dict[Value, Value] = {}
    clones = []
    for node in nodes:
        clones.append(node.clone(results.get(arg, arg) for arg in node.args))
        results.update(zip(node.results, clones[-1].results, strict=True))
    return clones


def _replace(region: Region, first: Node, second: Node, whole: Node, temporary: Value) -> None:
    """What was released between the kernels is released after them."""
    assert temporary.node
    (size,), nodes = temporary.shape, region.nodes
    longest = (cost.WORTH_A_TEMPORARY << cost.WEIGHT_BITS) // lower(whole).weight
    if size.low > longest:
        return
    releases = [node for node in nodes if node.name == "release" and node.args[0] is temporary]
    old, position = [temporary.node, first, second, *releases], nodes.index(first)
    if nodes[position - 1] is not temporary.node:
        return
    builder = Builder()
    if size.high <= longest:
        builder.append(whole)
    else:
        branch = make("if", [builder.test("less_equal", size, longest)])
        block, jumps = builder.append(make("block")), [make("jump"), make("jump")]
        branch.body, block.body = (
            Region(nodes=[whole, jumps[0]]),
            Region(nodes=[branch, *old, jumps[1]]),
        )
        for jump in jumps:
            jump.target = block.body
    later = [node for node in nodes[position:] if node not in old]
    region.nodes = [*nodes[: position - 1], *builder.region.nodes, *later]
