"""Works on the elements that a mask selects where they lie, without a compacted copy.

`f(x[m])` is `f(x)[m]`. A reduction of that skips the other elements, and a write through the same
mask is a selection. No element outside the mask may warn or fail, so such an operation is given
harmless operands there.
"""

from __future__ import annotations

from ..ir.aliases import Aliases, reads, writes
from ..ir.builder import Builder
from ..ir.folding import is_clean
from ..ir.graph import ONE, Constant, Graph, Node, Region, Value
from ..ir.layouts import dense_type, moving_axes, result_order
from ..ir.types import INDEX, ScalarType, Type
from ..ops import OPS, Kind
from ..records import field, record
from .dead_code import remove_dead_code
from .simplify import fold_constants

_MOST_COST = 150  # of the work for an element; NumPy's compaction wins where more is wasted


def _has_masks(graph: Graph) -> bool:
    return any(node.op.kind is Kind.FILTER for node in graph.walk())


@record
class _Group:
    """The nodes that work on what one mask selects, while its arrays are unchanged."""

    mask: Value
    nodes: list[Node] = field(default_factory=list)
    arrays: set[Value] = field(default_factory=set)  # that they read or make
    selections: set[Value] = field(default_factory=set)


def avoid_compaction(graph: Graph) -> None:
    if not _has_masks(graph):
        return
    fold_constants(graph)  # the counts of one mask have been merged, and need no comparing
    aliases, users = Aliases(graph), graph.users()
    widened: set[Node] = set()
    for region in graph.body.regions():
        masks = {
            node: group.mask
            for group in _groups(region, aliases)
            if _pays(group, users)
            for node in group.nodes
        }
        nodes, region.nodes = region.nodes, []
        widener = _Widener(Builder(region))
        for node in nodes:
            if node in masks:
                first = len(region.nodes)
                widener.rewrite(node, masks[node])
                widened.update(region.nodes[first:])
            region.nodes.append(node)
    remove_dead_code(graph)
    for region in graph.body.regions():
        _delay_uses_of_counts(region, widened)


def unmask_private_writes(graph: Graph) -> None:
    """Storing whole vectors is quicker, and will do where no other thread can tell."""
    masked = [node for node in graph.walk() if node.name == "assign" and node.args[2:]]
    if masked:
        aliases = Aliases(graph)
        for node in masked:
            if aliases.is_private(node.args[0]):
                node.args.pop()


def _delay_uses_of_counts(region: Region, widened: set[Node]) -> None:
    """Work on whole arrays does not need the mask's count. Ahead of the scalars and checks that
    do, it shares the count's kernel, and the mask is never stored."""
    nodes, region.nodes = region.nodes, []
    counts: set[Value] = set()  # and what is computed from them
    delayed: list[Node] = []
    for node in nodes:
        is_scalar = node.op.kind is Kind.ELEMENTWISE and not node.result.is_array
        uses_count = not counts.isdisjoint(node.args + node.sizes())
        if uses_count and (is_scalar or node.name == "check"):
            delayed.append(node)
            counts.update(node.results)
            continue
        if uses_count or node not in widened:
            region.nodes += delayed
            delayed, counts = [], set()
        region.nodes.append(node)
        if node.name == "sum" and node.result.type == INDEX:
            counts.add(node.result)


def _groups(region: Region, aliases: Aliases) -> list[_Group]:
    found: list[_Group] = []
    by_mask: dict[Value, _Group] = {}
    by_selection: dict[Value, _Group] = {}
    for node in region.nodes:
        group = next((by_selection[arg] for arg in node.args if arg in by_selection), None)
        if node.op.kind is Kind.FILTER:
            if (mask := node.args[1]) not in by_mask:
                found.append(by_mask.setdefault(mask, _Group(mask)))
            group = by_mask[mask]
        elif group and not (by_mask.get(group.mask) is group and _can_widen(node, group)):
            group = None
        if group:
            group.nodes.append(node)
            group.arrays.update(reads(node))
            if node.op.kind in (Kind.FILTER, Kind.ELEMENTWISE):
                group.arrays.add(node.result)
                group.selections.add(node.result)
                by_selection[node.result] = group
        if node.body or node.name == "checkpoint":
            by_mask = {}
        for written in writes(node):
            by_mask = {
                mask: kept
                for mask, kept in by_mask.items()
                if not any(aliases.may_alias(written, array) for array in kept.arrays)
            }
    return found


def _can_widen(node: Node, group: _Group) -> bool:
    if node.name == "scatter":
        destination, *operands = node.args
        positions = [_position_in(index, destination) for index in operands[1:]]
        is_in_place = positions == list(range(len(positions))) and "combine" not in node.attrs
        return is_in_place and group.selections.issuperset(operands)
    if node.op.kind is Kind.REDUCTION:
        return not (node.is_in_order or "order" in node.attrs)
    return (
        node.op.kind is Kind.ELEMENTWISE
        and not node.table
        and all(arg in group.selections or arg.shape in ((), (ONE,)) for arg in node.args)
        and any(node.result.shape == arg.shape for arg in node.args if arg in group.selections)
    )


def _position_in(index: Value, array: Value) -> int | None:
    """The axis of an array along which an index holds the positions of the selected elements."""
    compression = index.made_by("compress")
    iota = compression and compression.args[0].made_by("iota")
    return iota.attrs["axis"] if iota and iota.result.shape == array.shape else None


def _pays(group: _Group, users: dict[Value, list[Node]]) -> bool:
    """Whether every compacted array goes, unless a failure needs it."""
    members = set(group.nodes)
    return (
        bool(moving_axes(group.mask.shape))
        and sum(n.op.cost for n in members if n.op.kind is Kind.ELEMENTWISE) <= _MOST_COST
        and all(
            user in members or user.name == "checkpoint"
            for selection in group.selections
            for user in users.get(selection, ())
        )
    )


class _Widener:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.whole: dict[Value, Value] = {}  # the array that each selection is taken from

    def rewrite(self, node: Node, mask: Value) -> None:
        """Put the work on whole arrays before the node, and make the node what is left of it."""
        self.builder.origin = node.origins[0] if node.origins else None
        operands = [self.whole.get(arg, arg) for arg in node.args]
        if node.op.kind is Kind.FILTER:
            self.whole[node.result] = node.args[0]
        elif node.name == "scatter":
            destination, values, *_ = operands
            chosen = self.select(mask, values, destination, destination)
            node.op, node.args = OPS["assign"], [destination, chosen, mask]
        elif node.op.kind is Kind.REDUCTION:
            dtype = node.result.dtype
            terms = self.select(mask, operands[0], Constant(node.op.identity(dtype), dtype))
            total = self.like(node, [terms], ScalarType(dtype), axes=moving_axes(terms.shape))
            node.op, node.args, node.attrs = OPS["copy"], [total], {}
        else:
            type = dense_type(node.result.dtype, mask.shape, result_order(mask.shape, operands))
            whole = self.whole[node.result] = self.like(node, self.guarded(node, mask), type)
            node.op, node.args, node.attrs = OPS["compress"], [whole, mask], {}

    def like(self, node: Node, args: list[Value], type: Type, **attrs: object) -> Value:
        return self.builder.append(node.clone(args, type, **attrs)).result

    def select(
        self, mask: Value, chosen: Value, other: Value, model: Value | None = None, **attrs: bool
    ) -> Value:
        shape = (model or mask).shape
        type = dense_type(chosen.dtype, shape, result_order(shape, [mask, chosen, other]))
        return self.builder.emit("where", [mask, chosen, other], type, **attrs)

    def guarded(self, node: Node, mask: Value) -> list[Value]:
        """The operands, made harmless outside the mask. Such a selection has the attribute
        `guards`, since what it gives there has no bearing on any result."""
        operands = [self.whole.get(arg, arg) for arg in node.args]
        if not ("errors" in node.attrs or node.rejects_operands):
            return operands
        harmless = [Constant(node.op.harmless, arg.dtype) for arg in operands]
        mixed = [a if a.known is not None else h for a, h in zip(operands, harmless, strict=True)]
        idle = mixed if is_clean(node, mixed) else harmless
        return [
            operand if operand == other else self.select(mask, operand, other, guards=True)
            for operand, other in zip(operands, idle, strict=True)
        ]
