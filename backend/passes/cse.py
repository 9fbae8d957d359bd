"""Common subexpressions."""

from __future__ import annotations

from collections.abc import Hashable

from ..analysis.domain import is_along_rows
from ..ir.aliases import Aliases, reads, writes
from ..ir.builder import Builder, is_shareable, node_key
from ..ir.graph import ZERO, Graph, Node, Region, Value
from ..ops import Kind
from .simplify import is_only_read


def eliminate_common_subexpressions(graph: Graph) -> None:
    """Merge equal nodes. Arrays merge only while their operands are unchanged, and only if nobody
    could tell: the first is never written, and the second is only read."""
    users, aliases = graph.users(), Aliases(graph)
    written = aliases.written(graph)
    mapping: dict[Value, Value] = {}
    scalars: dict[Hashable, Node] = {}  # in scope, in the order that they were met

    def visit(region: Region) -> None:
        arrays: dict[Hashable, Node] = {}
        readers: dict[Value, list[Hashable]] = {}  # for each root, the keys of those that read it
        kept, outer_count = [], len(scalars)
        for node in region.nodes:
            node.substitute(mapping)
            first = node
            if is_shareable(node):
                first = scalars.setdefault(node_key(node), node)
            elif node.is_array_operation and node.results and node.result not in written:
                first = arrays.setdefault(key := _column_key(node) or node_key(node), node)
                for root in (root for array in reads(node) for root in aliases.roots(array)):
                    readers.setdefault(root, []).append(key)
                if first is node or not (is_only_read(node.result, users) and _absorb(first, node)):
                    first = node
            elif node.body or not node.is_replayable:
                arrays.clear()
            elif node.name == "checkpoint":
                arrays = {key: other for key, other in arrays.items() if _column_key(other)}
            for root in (root for array in writes(node) for root in aliases.roots(array)):
                for key in readers.pop(root, ()):
                    arrays.pop(key, None)
            if node.body:
                visit(node.body)
            if first is node:
                kept.append(node)
            elif _column_key(node) and len(first.result.shape) != len(node.result.shape):
                mapping[node.result] = _with_rank_of(node, first.result, Builder(Region([], kept)))
            else:
                mapping.update(zip(node.results, first.results, strict=True))
        region.nodes = kept
        while len(scalars) > outer_count:
            scalars.popitem()

    visit(graph.body)


def _absorb(first: Node, later: Node) -> bool:
    """Have one node answer for another's errors, if it can. A warning cannot pass a checkpoint, as
    totals of columns may, so of two such nodes one must fail instead: `std` does, beside `mean`."""
    if not (_column_key(later) and "errors" in later.attrs):
        first.origins += later.origins  # each still gives its own warning
        return True
    if fails := first.can_fail or later.can_fail:
        first.attrs["errors"] = "check"
    return fails


def _column_key(node: Node) -> Hashable:
    """Equal for the same totals of columns, whether or not they keep their axes. These take a
    kernel of their own and little memory, so they are worth keeping beyond a checkpoint too."""
    if node.op.kind is not Kind.REDUCTION:
        return None
    manner = node.attrs["axes"], "any_order" in node.attrs, "errors" in node.attrs
    return None if is_along_rows(node) else (node.op, *node.args, node.result.dtype, *manner)


def _with_rank_of(reduction: Node, totals: Value, builder: Builder) -> Value:
    shape, reduced = reduction.result.shape, reduction.attrs["axes"]
    others = [axis for axis in range(len(reduction.args[0].shape)) if axis not in reduced]
    places = (
        others
        if len(totals.shape) < len(shape)
        else [None if axis in reduced else others.index(axis) for axis in range(len(totals.shape))]
    )
    return builder.view(totals, [ZERO] * len(places), tuple((p, 1) for p in places), shape)
