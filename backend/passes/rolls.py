"""Expands each `roll`, so that no element's index needs a modulo.

Rolls of one array by small shifts, as in a periodic stencil, fuse with what reads them. Long rows
are read in place, and short ones from a single copy with wrapped borders. Any other roll is copied
in two pieces for each axis.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from ..ir.aliases import Aliases, writes
from ..ir.builder import Builder
from ..ir.graph import ABSENT, ZERO, Constant, Graph, Node, Region, Value
from ..ir.layouts import dense_type
from ..ir.slabs import Span, fill, fill_padded, slab
from ..ops import OPS

WIDEST_BORDER = 8
_LONG_ROW = 96  # elements; the seam costs as much as copying so many


def expand_rolls(graph: Graph) -> None:
    regions = [r for r in graph.body.regions() if any(node.name == "roll" for node in r.nodes)]
    if not regions:
        return
    aliases = Aliases(graph)
    for region in regions:
        _Rolls(region, aliases).compose()
    users, unneeded = graph.users(), dict[Value, Value]()
    for region in regions:
        unneeded |= dict.fromkeys(_Rolls(region, aliases).expand(users), ABSENT)
    graph.substitute(unneeded)


class _Rolls:
    def __init__(self, region: Region, aliases: Aliases) -> None:
        self.region, self.aliases, self.nodes = region, aliases, region.nodes
        self.position = {node: index for index, node in enumerate(self.nodes)}
        self.rolls = [node for node in self.nodes if node.name == "roll"]

    def is_unchanged(self, array: Value, first: Node, last: Node) -> bool:
        between = Region(nodes=self.nodes[self.position[first] + 1 : self.position[last]])
        return not any(
            node.name == "poll" or any(self.aliases.may_alias(array, a) for a in writes(node))
            for node in between.walk()
        )

    def compose(self) -> None:
        """A roll of a roll along other axes is one roll."""
        for outer in self.rolls:
            inner = outer.args[0].made_by("roll")
            if inner and inner in self.position:
                pairs = list(zip(inner.args[1:], outer.args[1:], strict=True))
                if all(ZERO in pair for pair in pairs) and all(
                    self.is_unchanged(array, inner, outer)
                    for array in (inner.args[0], inner.result)
                ):
                    outer.args = [inner.args[0], *(a if b == ZERO else b for a, b in pairs)]

    def expand(self, users: dict[Value, list[Node]]) -> Iterator[Value]:
        """Gives the results that are no longer made."""
        readers = {
            roll: [u for u in users.get(roll.result, ()) if roll.result in u.required_args()]
            for roll in self.rolls
        }
        stencils = {
            group[0]: group for group in self.stencils([r for r in self.rolls if readers[r]])
        }
        shared = {roll for stencil in stencils.values() for roll in stencil}
        stored = {
            found[0]: roll
            for roll, found in readers.items()
            if len(found) == 1 and roll not in shared and self.can_store(roll, found[0])
        }
        self.region.nodes = []
        builder = Builder(self.region)
        for node in self.nodes:
            builder.origin = next(iter(node.origins), None)
            if node in stencils and _has_long_rows(node.args[0]):
                for roll in stencils[node]:
                    roll.op = OPS["rolled"]
            elif node in stencils:
                _share_borders(builder, stencils[node])
            if node in stored:
                for destination, source in _pieces(builder, stored[node].args, node.args[0]):
                    builder.effect("assign", [destination, source])
            elif node.name != "roll":
                builder.append(node)
            elif not readers[node] or node in stored.values():
                yield node.result
            else:
                operands, node.op, node.args = node.args, OPS["empty"], []
                for destination, source in _pieces(builder, operands, builder.append(node).result):
                    fill(builder, destination, source)

    def stencils(self, rolls: Sequence[Node]) -> Iterator[list[Node]]:
        """The groups of rolls that move the same elements by small shifts."""
        groups: list[list[Node]] = []
        latest: dict[Value, list[Node]] = {}
        for roll in rolls:
            source, *shifts = roll.args
            if all(s.known is not None and abs(s.known) <= WIDEST_BORDER for s in shifts):
                if source not in latest or not self.is_unchanged(source, latest[source][0], roll):
                    groups.append([])
                    latest[source] = groups[-1]
                latest[source].append(roll)
        return (group for group in groups if group[1:] or _is_long_vector(group[0].args[0]))

    def can_store(self, roll: Node, user: Node) -> bool:
        """Whether the pieces can go straight to where an assignment would copy them."""
        return (
            user.name == "assign"
            and user in self.position
            and user.args[0] is not roll.result
            and user.args[1:] == [roll.result]
            and user.args[0].shape == roll.result.shape
            and not self.aliases.may_alias(user.args[0], roll.args[0])
            and self.is_unchanged(roll.args[0], roll, user)
        )


def _has_long_rows(array: Value) -> bool:
    layout = array.array.layout
    return layout.unit and any(array.shape[axis].high >= _LONG_ROW for axis in layout.order[-1:])


def _is_long_vector(array: Value) -> bool:
    """Even a lone roll of one is read in place, since that keeps no loops from merging."""
    return len(array.shape) == 1 and _has_long_rows(array)


def _share_borders(builder: Builder, rolls: Sequence[Node]) -> None:
    """Make the bordered copy, and turn each roll into a copy of a view of it."""
    source, order = rolls[0].args[0], rolls[0].result.array.layout.order
    by_axis = zip(*([shift.known for shift in roll.args[1:]] for roll in rolls), strict=True)
    widths = [(Constant(max(0, *shifts)), Constant(-min(0, *shifts))) for shifts in by_axis]
    shape = [
        builder.add(n, builder.add(*pair)) for n, pair in zip(source.shape, widths, strict=True)
    ]
    padded = builder.emit("empty", [], dense_type(source.dtype, shape, order))
    fill_padded(builder, padded, source, widths, "wrap")
    for roll in rolls:
        spans = {
            axis: Span(widths[axis][0].known - shift.known, roll.result.shape[axis])
            for axis, shift in enumerate(roll.args[1:])
        }
        roll.op, roll.args = OPS["copy"], [slab(builder, padded, spans)]


def _pieces(
    builder: Builder, operands: Sequence[Value], result: Value
) -> Iterator[tuple[Value, Value]]:
    """The pairs of a part of the result and the part of the source that goes there."""
    source, *shifts = operands
    halves = {}
    for axis, (shift, size) in enumerate(zip(shifts, source.shape, strict=True)):
        if shift != ZERO:
            head = builder.add(size, shift) if (shift.known or 0) < 0 else shift
            tail = builder.subtract(size, head)
            halves[axis] = (Span(head, tail), Span(0, tail)), (Span(0, head), Span(tail, head))
    for choice in itertools.product(*halves.values()):
        to, origin = (dict(zip(halves, [c[end] for c in choice], strict=True)) for end in (0, 1))
        yield slab(builder, result, to), slab(builder, source, origin)
