"""Finds the nodes that ask for much memory, and whether each could fail to its checkpoint.

Such a node gets the attribute `allocates`. It asks before it does anything else, so unlike one
that `can_fail` it may be a kernel that writes, or that spans several statements.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..analysis.domain import iterated_shape
from ..ir.aliases import base_of, is_fresh, writes
from ..ir.graph import Node, Region, Value
from ..ir.sizes import most_elements
from ..ops import Kind
from .memory import STACK_BYTES, most_bytes

_FEWEST_FOR_SCRATCH = 2**11  # elements; a row of fewer waits on the stack


def allocations(
    region: Region, users: Mapping[Value, Sequence[Node]], inherits_checkpoint: bool
) -> Iterator[tuple[Node, bool]]:
    """Each such node of a fused region, and whether nothing visible has happened since the last
    checkpoint. A lack of a few bytes is not provided for: CPython could not run on either."""
    is_undoable, new_values = inherits_checkpoint, set[Value]()
    present = set(region.walk())  # fusion has left some checkpoints out
    for node in region.nodes:
        if node.name == "checkpoint":
            is_undoable, new_values = True, set()
        elif _asks_for_memory(node, users, present):
            yield node, is_undoable
        for member in Region(nodes=[node]).walk():
            new_values.update(member.results)
            written = map(base_of, writes(member))
            is_undoable &= member.is_replayable and all(
                is_fresh(base) and base in new_values for base in written
            )


def _asks_for_memory(node: Node, users: Mapping[Value, Sequence[Node]], present: set[Node]) -> bool:
    if node.name == "empty":
        return most_bytes(node.result) > STACK_BYTES
    members = node.body.nodes if node.body and node.name == "kernel" else []

    def is_output(value: Value) -> bool:
        outside = (u for u in users.get(value, ()) if u in present and u not in members)
        return any(value in user.required_args() for user in outside)

    return any(
        most_elements(iterated_shape(member)) >= _FEWEST_FOR_SCRATCH
        for member in members
        if member.op.kind is not Kind.ELEMENTWISE and member.name != "assign"
    ) or any(
        most_bytes(value) > STACK_BYTES and is_output(value)
        for member in members
        for value in member.results
    )
