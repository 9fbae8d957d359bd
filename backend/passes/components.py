"""Takes apart the short last axis of a broadcast expression, as in `p[:, None] - p` for points.

A reduction of such an expression is computed one component at a time, from the small arrays that
were broadcast. Vectors then lie along a long axis, and the expression is never stored. Every total
still takes its elements in NumPy's order.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from .. import cost
from ..analysis.domain import loop_order
from ..exits import Cause, Settings
from ..ir.aliases import Aliases, reads, writes
from ..ir.builder import Builder
from ..ir.graph import ONE, Graph, Node, Region, Value, make
from ..ir.layouts import dense_type, moving_axes
from ..ir.sizes import most_elements
from ..ir.slabs import Span, fill, slab
from ..ops import OPS, Kind
from ..records import frozen
from .dead_code import remove_dead_code
from .short_axes import combined_in_order
from .simplify import Users, without_whole_view

_MOST_REDUCED, _MOST_KEPT = 12, 4  # components
_MOST_NODES = 64  # for all the components together
_SHORTEST_ROW, _FEWEST_USES = 8, 8


@frozen
class _Expression:
    total: Node  # the reduction
    tree: list[Node]  # the elementwise nodes that give its operand, operands first
    axis: int  # of the components
    order: tuple[int, ...]  # of the loops over the other axes

    @property
    def count(self) -> int:
        return int(self.total.args[0].shape[self.axis].known)

    @property
    def keeps_components(self) -> bool:
        return self.axis not in self.total.attrs["axes"]

    @property
    def leaves(self) -> list[Value]:
        arrays = dict.fromkeys(array for node in self.tree for array in reads(node))
        return [array for array in arrays if array.node not in self.tree]


def split_components(graph: Graph, settings: Settings) -> None:
    """Each component would warn, so an error fails instead."""
    if Cause.FINITE in settings.refuted or not any(map(_loops_for, graph.walk())):
        return
    users, aliases = graph.users(), Aliases(graph)
    for region in graph.body.regions():
        found = [_expression(region, node, aliases) for node in region.nodes]
        if expressions := _self_contained(list(filter(None, found)), users):
            _split(region, expressions)
    remove_dead_code(graph)


def has_components(array: Value) -> bool:
    order = loop_order(array)
    is_short = len(order) > 2 and 0 < (array.shape[order[-1]].known or 0) <= _MOST_REDUCED
    return is_short and most_elements(array.shape) >= cost.SMALL


def _loops_for(node: Node) -> tuple[int, ...]:
    """The order of the loops that would remain of a suitable reduction."""
    if node.op.kind is not Kind.REDUCTION or node.is_in_order or not has_components(node.args[0]):
        return ()
    (array,), reduced = node.args, node.attrs["axes"]
    *order, last = loop_order(array)
    count, kept = array.shape[last].known, [axis for axis in order if axis not in reduced]
    if last in reduced:
        return tuple(order) if kept == order else ()
    if "any_order" not in node.attrs:  # a row would be added up pairwise
        order = [axis for axis in order if axis in reduced] + kept
    is_worth_it = count <= _MOST_KEPT and array.shape[order[-1]].high >= _SHORTEST_ROW
    return tuple(order) if is_worth_it and 0 < len(kept) < len(order) else ()


def _expression(region: Region, total: Node, aliases: Aliases) -> _Expression | None:
    if not (order := _loops_for(total)):
        return None
    (array,), written = total.args, []
    tree: list[Node] = []
    wanted, whole = {array}, (len(array.shape), moving_axes(array.shape))
    for node in reversed(region.nodes[: region.nodes.index(total)]):
        if not wanted or node.body or node.name == "checkpoint":
            break
        written += writes(node)
        if wanted.intersection(node.results):
            is_plain = node.op.kind is Kind.ELEMENTWISE and node.name != "iota"
            is_stale = any(aliases.may_alias(a, b) for a in written for b in reads(node))
            if not is_plain or is_stale or node.table or node.rejects_operands:
                return None
            tree.insert(0, node)
            wanted.remove(node.result)
            wanted.update(x for x in node.args if (len(x.shape), moving_axes(x.shape)) == whole)
    found = _Expression(total, tree, loop_order(array)[-1], order)
    is_stored = wanted or any(len(moving_axes(x.shape)) > len(order) for x in found.leaves)
    return None if is_stored or len(tree) * found.count > _MOST_NODES else found


def _self_contained(expressions: list[_Expression], users: Users) -> list[_Expression]:
    """Those whose nodes nothing else needs, and are cheap where they would be repeated."""
    uses = Counter(node for each in expressions for node in [*each.tree, each.total])

    def can_go(node: Node) -> bool:
        readers = (user for user in users[node.result] if node.result in user.required_args())
        is_cheap = uses[node] == 1 or node.op.cost <= cost.RELOAD
        return is_cheap and all(reader in uses for reader in readers)

    kept = [each for each in expressions if all(map(can_go, each.tree))]
    return kept if len(kept) == len(expressions) else _self_contained(kept, users)


def _split(region: Region, expressions: Sequence[_Expression]) -> None:
    nodes, region.nodes = region.nodes, []
    builder = Builder(region)
    copies: dict[tuple[Node, Value], Value] = {}
    splitters = {each.total: _Splitter(builder, each, expressions, copies) for each in expressions}
    for node in nodes:
        if node in splitters:
            splitters[node].replace_total()
        region.nodes.append(node)
    for each in expressions:
        for node in each.tree:
            node.attrs.pop("errors", None)


class _Splitter:
    """Expressions that share nodes are given one shape and order so that they fuse."""

    def __init__(
        self,
        builder: Builder,
        expression: _Expression,
        others: Sequence[_Expression],
        copies: dict[tuple[Node, Value], Value],
    ) -> None:
        self.builder, self.expression, self.copies = builder, expression, copies
        self.axis, self.rank = expression.axis, len(expression.total.args[0].shape)
        related = [expression, *(x for x in others if set(x.tree) & set(expression.tree))]
        keeping = (other for other in related if other.keeps_components)
        self.order = next(keeping, expression).order
        reducing = (other for other in related if not other.keeps_components)
        model = next(reducing, None)
        self.drops_axis = not model or len(model.total.result.shape) < self.rank

    def replace_total(self) -> None:
        builder, total, axis = self.builder, self.expression.total, self.axis
        parts = [self.component(index) for index in range(self.expression.count)]
        if self.expression.keeps_components:
            result = builder.append(make("empty", type=total.result.type)).result
            place = axis - (len(result.shape) < self.rank) * self.reduced_before(axis)
            for index, part in enumerate([self.reduced(part) for part in parts]):
                fill(builder, slab(builder, result, {place: self.item(index)}), part)
        else:
            result = combined_in_order(builder, total, [parts], is_innermost=True)
        total.op, total.args, total.attrs = OPS["copy"], [result], {}

    def reduced_before(self, axis: int) -> int:
        return sum(other < axis for other in self.expression.total.attrs["axes"])

    def item(self, index: int) -> Span | int:
        return index if self.drops_axis else Span(index, 1)

    def moved(self, axes: Sequence[int]) -> tuple[int, ...]:
        return tuple(axis - (self.drops_axis and axis > self.axis) for axis in axes)

    def clone(
        self, node: Node, args: list[Value], shape: Sequence[Value], order: Sequence[int]
    ) -> Value:
        clone = node.clone(args, dense_type(node.result.dtype, shape, order))
        clone.fail_on_errors()
        return self.builder.append(clone).result

    def component(self, index: int) -> Value:
        clones: dict[Value, Value] = {}
        for node in self.expression.tree:
            args = [clones.get(arg) or self.of_leaf(node, arg, index) for arg in node.args]
            shape = list(node.result.shape)
            shape[self.axis : self.axis + 1] = [] if self.drops_axis else [ONE]
            clones[node.result] = self.clone(node, args, shape, self.moved(self.order))
        return clones[self.expression.total.args[0]]

    def of_leaf(self, reader: Node, leaf: Value, index: int) -> Value:
        """One that the inner loop walks many times is copied, to make its components contiguous."""
        skipped, moving = self.rank - len(leaf.shape), moving_axes(leaf.shape)
        axis = self.axis - skipped
        if axis < 0 or not leaf.is_array:
            return leaf
        uses = (n for a, n in enumerate(reader.result.shape) if a - skipped not in moving)
        if {axis, self.order[-1] - skipped} <= set(moving) and most_elements(uses) >= _FEWEST_USES:
            if (reader, leaf) not in self.copies:
                order = [axis, *(other - skipped for other in self.order)]
                copy = make("copy", [leaf], dense_type(leaf.dtype, leaf.shape, order))
                self.copies[reader, leaf] = self.builder.append(copy).result
            leaf = self.copies[reader, leaf]
        part = slab(self.builder, leaf, {axis: self.item(index if axis in moving else 0)})
        return without_whole_view(part)

    def reduced(self, part: Value) -> Value:
        total = self.expression.total
        axes, keeps = self.moved(total.attrs["axes"]), len(total.result.shape) == self.rank
        kept = [axis for axis in range(len(part.shape)) if keeps or axis not in axes]
        shape = [ONE if axis in axes else part.shape[axis] for axis in kept]
        order = [kept.index(axis) for axis in loop_order(part) if axis not in axes]
        result = self.clone(total, [part], shape, order)
        assert result.node
        result.node.attrs["axes"] = axes
        return result
