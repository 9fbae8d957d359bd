"""Moves views from elementwise results to their operands, so that the results need no memory.

`f(x)[1:]` is `f(x[1:])`. Each view then computes its own elements, so several are worth it only for
cheap work. Errors must still be found in every element, so the views must leave none out.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..analysis.domain import iterated_shape, loop_order
from ..exits import Cause, Settings
from ..ir.aliases import reads, writes
from ..ir.builder import Builder
from ..ir.graph import ONE, ZERO, Graph, Node, Region, Value, make
from ..ir.layouts import dense_type, moving_axes
from ..ir.sizes import linear_form
from ..ir.types import ArrayType
from ..ops import OPS, Kind
from .dead_code import remove_dead_code
from .simplify import Users, is_only_read

_MOST_REPEATED_COST = 24  # about that of storing an element and loading it from a far cache
_MOST_NODES = 48


def sink_views(graph: Graph, settings: Settings) -> None:
    if not any(node.name == "part" or _is_candidate(node) for node in graph.walk()):
        return
    _read_parts_from_whole(graph)
    users, trusts_floats = graph.users(), Cause.FINITE not in settings.refuted
    for region in graph.body.regions():
        _Sinker(region, users, trusts_floats).run()
    remove_dead_code(graph)


def _is_candidate(node: Node) -> bool:
    source = node.name in ("view", "reshape") and node.args[0].node
    return bool(source and source.op.kind is Kind.ELEMENTWISE)


def _read_parts_from_whole(graph: Graph) -> None:
    """`f(z.real)` becomes `f(real(z))`, which fuses with what computes `z` or then updates it."""
    parts = [node.result for node in graph.walk() if node.name == "part"]
    users = graph.users() if parts else {}
    read = {part for part in parts if is_only_read(part, users)}
    read -= {user.table for part in read for user in users.get(part, ())}
    for region in graph.body.regions() if read else ():
        nodes, region.nodes = region.nodes, []
        for node in nodes:
            for part in dict.fromkeys(filter(read.__contains__, reads(node))):
                assert part.node
                type = dense_type(part.dtype, part.shape, loop_order(part))
                region.nodes.append(make(part.node.attrs["which"], part.node.args, type))
                region.nodes[-1].origins = part.node.origins
                node.substitute({part: region.nodes[-1].result})
            region.nodes.append(node)


class _Sinker:
    def __init__(self, region: Region, users: Users, trusts_floats: bool) -> None:
        self.region, self.users, self.trusts_floats = region, users, trusts_floats
        self.positions = {node: position for position, node in enumerate(region.nodes)}
        self.stretches: dict[Node, int] = {}  # equal for nodes with no write between them
        count = 0
        for node in region.nodes:
            self.stretches[node] = count
            count += bool(node.body or writes(node) or node.name == "checkpoint")

    def run(self) -> None:
        sources = dict.fromkeys(n.args[0] for n in self.region.nodes if _is_candidate(n))
        trees = {source: tree for source in sources if (tree := self.movable_tree(source))}
        nodes, self.region.nodes = self.region.nodes, []
        builder = Builder(self.region)
        for node in nodes:
            if _is_candidate(node) and (source := node.args[0]) in trees:
                value = _recomputed(builder, trees[source], node, len(self.readers(source)) > 1)
                node.op, node.args, node.attrs = OPS["copy"], [value], {}
                node.result.type = value.type
            self.region.nodes.append(node)
        for tree in trees.values():
            for node in tree:
                node.attrs.pop("errors", None)

    def readers(self, value: Value) -> list[Node]:
        users = dict.fromkeys(self.users.get(value, ()))
        return [user for user in users if value in user.required_args()]

    def is_read_nearby(self, view: Node) -> bool:
        """Whether it is only read, element by element, before anything is written."""
        return is_only_read(view.result, self.users) and all(
            self.stretches.get(user) == self.stretches[view] and user.table is not view.result
            for user in self.readers(view.result)
        )

    def movable_tree(self, source: Value) -> list[Node]:
        """The operations that compute an array from stored ones, operands first, if nothing but
        views needs them and it pays to move those."""
        views, tree = self.readers(source), self.tree(source)
        if not (tree and views) or not all(
            view.name in ("view", "reshape")
            and self.stretches.get(view) == self.stretches[tree[0]]
            and self.is_read_nearby(view)
            and not any(_stretches(user, view.result) for user in self.readers(view.result))
            for view in views
        ):
            return []
        results = {node.result for node in tree}
        leaves = {a for node in tree for a in node.aligned_args if a.is_array} - results
        if any(view.name == "reshape" for view in views) and not (
            all(_is_flat(array, source.shape) for array in leaves)
            and not any(node.name == "iota" for node in tree)
        ):
            return []
        cost = sum(node.op.cost for node in tree) + 2 * max(len(leaves) - 1, 0)
        repeated = 0 if _are_rows(views) else cost * (len(views) - 1)
        if repeated > _MOST_REPEATED_COST or len(tree) * len(views) > _MOST_NODES:
            return []
        if any("errors" in node.attrs for node in tree):
            return tree if _cover(views, source) and (self.trusts_floats or not views[1:]) else []
        return tree

    def tree(self, source: Value) -> list[Node]:
        found: dict[Node, None] = {}
        pending, stretch = [source], source.node and self.stretches.get(source.node)
        while pending:
            value = pending.pop()
            node = value.node
            is_near = node in self.stretches and self.stretches[node] == stretch
            # One of another shape has a kernel of its own, and is stored.
            is_fused = is_near and value.shape == source.shape
            if node and node.is_array_operation and is_fused and node not in found:
                is_movable = node.op.kind is Kind.ELEMENTWISE and not node.rejects_operands
                if not is_movable or node.name == "rolled" or len(found) == _MOST_NODES:
                    return []
                found[node] = None
                pending += [arg for arg in node.aligned_args if arg.is_array]
        inner = [node.result for node in found if node.result is not source]
        if any(user not in found for value in inner for user in self.readers(value)):
            return []
        return sorted(found, key=self.positions.__getitem__)


def _stretches(user: Node, array: Value) -> bool:
    """Whether an operation broadcasts an array, and so could not share its kernel."""
    return len(moving_axes(iterated_shape(user))) > len(moving_axes(array.shape))


def _is_flat(array: Value, shape: Sequence[Value]) -> bool:
    layout = array.array.layout
    return array.shape == shape and layout.dense and layout.is_c_ordered


def _indexed_axes(views: Sequence[Node]) -> list[int]:
    """The axes of the base on which every view has one index, a constant."""
    if any(view.name != "view" for view in views):
        return []
    return [
        axis
        for axis in range(len(views[0].args) - 1)
        if all(
            v.attrs["axes"][axis][0] is None and v.args[1 + axis].known is not None for v in views
        )
    ]


def _are_rows(views: Sequence[Node]) -> bool:
    """Whether each has indices of its own. Then no element is in two of them."""
    axes = _indexed_axes(views)
    return bool(axes) and len({tuple(v.args[1 + a] for a in axes) for v in views}) == len(views)


def _are_all_rows(views: Sequence[Node], base: Value) -> bool:
    axes = _indexed_axes(views)
    return (
        _are_rows(views)
        and len(views) == math.prod(base.shape[axis].known or 0 for axis in axes)
        and all(
            axis in axes or (target is not None and view.result.shape[target] == base.shape[axis])
            for view in views
            for axis, (target, _) in enumerate(view.attrs["axes"])
        )
    )


def _cover(views: Sequence[Node], base: Value) -> bool:
    """Whether every element is in some view: they are whole but along one axis, which they span."""
    spans: dict[int, list[tuple[Value, Value]]] = {}
    for view in views:
        if view.name == "reshape":
            return True
        partial = {}
        for axis, (target, step) in enumerate(view.attrs["axes"]):
            length = ONE if target is None else view.result.shape[target]
            if length != base.shape[axis]:
                partial[axis] = (view.args[1 + axis], length if step == 1 else ZERO)
        if not partial:
            return True
        if len(partial) == 1:
            ((axis, span),) = partial.items()
            spans.setdefault(axis, []).append(span)
    is_spanned = any(_spans(found, base.shape[axis]) for axis, found in spans.items())
    return is_spanned or _are_all_rows(views, base)


def _spans(ranges: list[tuple[Value, Value]], size: Value) -> bool:
    """Whether ranges, each a start and a length, leave no gap in an axis."""
    reached = linear_form(ZERO)
    for start, length in sorted(ranges, key=lambda pair: pair[0].low):
        if reached.plus(linear_form(start).scaled(-1)).interval()[0] >= 0:
            reached = linear_form(start).plus(linear_form(length))
            if reached == linear_form(size):
                return True
    return False


def _recomputed(builder: Builder, tree: Sequence[Node], view: Node, is_shared: bool) -> Value:
    """A view's elements, from views of the tree's leaves. An element that two views share would
    warn twice, so there an error fails instead."""
    shape, order = view.result.shape, loop_order(view.result)
    clones: dict[Value, Value] = {}
    for node in tree:
        type = dense_type(node.result.dtype, shape, order)
        if node.name == "iota":
            clones[node.result] = _positions(builder, view, node.attrs["axis"], type)
            continue
        args = [clones.get(arg) or _viewed(builder, arg, view) for arg in node.aligned_args]
        clone = node.clone(node.args[: node.op.has_table] + args, type)
        if is_shared:
            clone.fail_on_errors()
        clones[node.result] = builder.append(clone).result
    return clones[view.args[0]]


def _positions(builder: Builder, view: Node, axis: int, type: ArrayType) -> Value:
    start, (target, step) = view.args[1 + axis], view.attrs["axes"][axis]
    if target is None:
        return builder.emit("copy", [start], type)
    steps = builder.emit("multiply", [builder.emit("iota", [], type, axis=target), step], type)
    return builder.emit("add", [steps, start], type)


def _viewed(builder: Builder, operand: Value, view: Node) -> Value:
    """The part of an operand, which may be broadcast, that goes into a view of the result."""
    if not operand.is_array:
        return operand
    if view.name == "reshape":
        return builder.emit("reshape", [operand], dense_type(operand.dtype, view.result.shape))
    skipped = len(view.args[0].shape) - len(operand.shape)
    placements = [
        (ZERO, (None, 1)) if size == ONE else (view.args[1 + axis], view.attrs["axes"][axis])
        for axis, size in enumerate(operand.shape, skipped)
    ]
    targets = {target for _, (target, _) in placements}
    shape = [size if axis in targets else ONE for axis, size in enumerate(view.result.shape)]
    starts, axes = [start for start, _ in placements], tuple(axis for _, axis in placements)
    return builder.view(operand, starts, axes, shape)
