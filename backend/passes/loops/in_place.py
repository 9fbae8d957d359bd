"""Finds the statements that move a vector along itself, such as `a[k:] += a[:-k]`.

Such a statement is two kernels, with a temporary between them. One thread can do without that, as
`memmove` does, if it starts at the end that is read first.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ...ir.aliases import Aliases, reads
from ...ir.graph import ONE, Graph, Node, Region, Value, make
from ...ir.sizes import difference
from ...ops import Kind
from ...records import record
from ..partition import is_tiny


@record
class Shift:
    first: Node  # fills the temporary
    second: Node  # copies it
    whole: Node  # a kernel that does the work of both
    temporary: Value
    descends: bool


def shifts(graph: Graph, aliases: Aliases) -> Iterator[Shift]:
    for region in graph.body.regions():
        nodes = (node for node in region.nodes if node.name != "release")
        for first, second in itertools.pairwise(nodes):
            if first.name == second.name == "kernel" and (shift := _shift(first, second, aliases)):
                users = [node for node in region.walk() if shift.temporary in node.args]
                if sum(user.name != "release" for user in users) == 2:
                    yield shift


def _shift(first: Node, second: Node, aliases: Aliases) -> Shift | None:
    assert first.body and second.body
    (*members, output), (write, *others) = first.body.nodes, second.body.nodes
    if others or write.name != "assign" or "output" not in output.attrs or first.can_fail:
        return None
    if write.args[2:]:  # a mask
        return None
    (destination, source), (temporary, result) = write.args, output.args
    if source is not temporary or len(source.shape) != 1 or source.shape != destination.shape:
        return None
    if is_tiny(write) or any(n.op.kind is not Kind.ELEMENTWISE or n.table for n in members):
        return None
    own = {member.result for member in members}
    operands = [array for member in members for array in reads(member) if array not in own]
    leads = [_lead(destination, x) for x in operands if aliases.may_alias(destination, x)]
    descends = all(low >= 0 for low, _ in leads)
    if not leads or not (descends or all(high <= 0 for _, high in leads)):
        return None
    whole = make("kernel")
    whole.body = Region(nodes=[*members, make("assign", [destination, result])])
    return Shift(first, second, whole, temporary, descends)


def _lead(destination: Value, operand: Value) -> tuple[int, int]:
    """The interval of how many elements further on a vector starts than an operand, if they are
    parts of one row. Parts of different rows never meet, so any answer will do for them."""
    one, other = destination.made_by("view"), operand.made_by("view")
    if not (one and other and one.args[0] is other.args[0] and one.args[0].array.layout.dense):
        return -1, 1
    axes = one.attrs["axes"]
    if axes != other.attrs["axes"] or (0, 1) not in axes or operand.shape == (ONE,):
        return -1, 1
    start = 1 + axes.index((0, 1))
    return difference(one.args[start], other.args[start])
