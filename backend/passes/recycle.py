"""Lets a loop keep one buffer for a tiny array that each iteration replaces, as in `x = m @ x`.

The new array can then live on the stack, and is copied over the old one at the end of the
iteration. The first iteration has an old array that is not the loop's own, so it allocates the
buffer. So does a way out of the loop that takes the new array along.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..cost import TINY
from ..ir.aliases import base_of, is_fresh
from ..ir.graph import FALSE, TRUE, Graph, Node, Region, Value, kernel_of, make
from ..ir.sizes import most_elements
from ..ops import Kind
from .memory import is_inner_loop


def recycle_carried_arrays(graph: Graph) -> None:
    for loop in [node for node in graph.walk() if node.op.is_loop]:
        assert loop.body
        jump = loop.body.nodes[-1]
        if jump.target is not loop.body or not any(map(_is_tiny_and_new, jump.args)):
            continue
        inside = list(loop.body.walk())
        pairs = zip(jump.args, loop.body.params[loop.name == "for" :], strict=True)
        recycled = {new: old for new, old in pairs if _can_replace(new, old, jump, inside)}
        if recycled and sum(node.target is loop.body for node in inside) == 1:
            _recycle(loop, loop.body, recycled)


def _is_tiny_and_new(array: Value) -> bool:
    is_tiny = array.is_array and all(size.known for size in array.shape)
    return is_tiny and is_fresh(array) and most_elements(array.shape) <= TINY


def _can_replace(new: Value, old: Value, jump: Node, inside: Sequence[Node]) -> bool:
    """Nothing else may keep either array, or a view of one, except on the way out of the loop."""
    if not (_is_tiny_and_new(new) and new.type == old.type and new.node in inside):
        return False
    staying = {jump.target, *(node.body for node in inside if node.body)}

    def is_harmless(node: Node, array: Value) -> bool:
        if node.name == "exit" or (node.target and node.target not in staying):
            return array is new or base_of(array) is old
        return node is jump and array is new and jump.args.count(new) == 1

    keepers = (node for node in inside if not _only_borrows(node))
    return all(is_harmless(n, x) for n in keepers for x in n.args if base_of(x) in (new, old))


def _only_borrows(node: Node) -> bool:
    is_access = node.is_array_operation or node.name in ("load", "store", "disjoint")
    return (
        is_access or node.op.kind is Kind.VIEW or is_inner_loop(node) or node.name == "checkpoint"
    )


def _recycle(loop: Node, body: Region, recycled: dict[Value, Value]) -> None:
    jump, is_first = body.nodes.pop(), Value(TRUE.type)
    loop.args.append(TRUE)
    body.params.append(is_first)
    if loop.name == "for":
        loop.results.append(Value(TRUE.type))
        loop.results[-1].node = loop
    jumps = [make("jump", [*jump.args, FALSE]) for _ in range(2)]
    for each in jumps:
        each.target = body
    first_iteration = make("if", [is_first])
    first_iteration.body = Region(nodes=jumps[:1])
    body.nodes.append(first_iteration)
    for region in list(body.regions())[1:]:
        if (end := region.nodes[-1]).name in ("jump", "exit"):
            copies = {new: make("copy", [new], new.type) for new in recycled if new in end.args}
            region.nodes[-1:-1] = [kernel_of([copy]) for copy in copies.values()]
            end.substitute({new: copy.result for new, copy in copies.items()})
    body.nodes += [kernel_of([make("assign", [old, new])]) for new, old in recycled.items()]
    body.nodes.append(jumps[1])
    jumps[1].substitute(recycled)
