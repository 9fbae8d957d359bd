"""Whether batching a loop gains, and where its axis should lie in memory."""

from __future__ import annotations

from collections.abc import Sequence

from ... import cost
from ...analysis.domain import is_along_rows, iterated_shape, loop_order
from ...analysis.sum_order import SEQUENTIAL
from ...ir.graph import Node, Value
from ...ir.layouts import unit_axes
from ...ir.sizes import linear_form, most_elements
from .iteration import Iteration
from .rules import require

_SHORT_ROW, _PART_OF_A_VECTOR = 32, 7
_WORK_PER_WRITE = 4  # additions; what is written is stored once before, and then copied
_MOST_STRIDED = 512  # elements of an iteration; with more, rows that are read side by side collide


def pays(iteration: Iteration, batched: Sequence[Node], size: Value, has_unrolled: bool) -> bool:
    """Long rows fill vectors as they are, and threads share their loop without storing them."""
    if any(node.name == "host" for node in batched):
        return True
    if is_innermost(iteration):
        views = (node.result for node in batched if node.name == "view")
        strided = (
            x for x in views if x.shape[-1:] == (size,) and len(x.shape) - 1 not in unit_axes(x)
        )
        return all(most_elements(x.shape[:-1]) <= _MOST_STRIDED for x in strided)
    if any(map(_is_pooling, batched)):
        return False
    work = sum(n.op.cost for n in iteration.nodes if n.op.computes and n.result.dtype.kind == "f")
    is_busy = has_unrolled and work >= _WORK_PER_WRITE * len(iteration.writes)
    return is_busy or _takes_columns(iteration) or any(map(_wastes_vectors, iteration.nodes))


def _is_pooling(node: Node) -> bool:
    """Whether it reduces blocks of a few elements each way, which no vector can be loaded from."""
    copy = node.args[0].made_by("copy") if node.op.combine and node.attrs["axes"][1:] else None
    blocks = copy and copy.args[0].made_by("restride")
    return bool(blocks and any(step.known > 1 for step in blocks.args[1:]))


def _wastes_vectors(node: Node) -> bool:
    if node.op.combine:
        (array,), most = node.args, _SHORT_ROW if is_along_rows(node) else _PART_OF_A_VECTOR
        return all(array.shape[axis].high <= most for axis in loop_order(array)[-1:])
    is_costly = node.is_array_operation and node.op.cost >= cost.HEAVY
    return is_costly and most_elements(iterated_shape(node)) <= _SHORT_ROW


def is_innermost(iteration: Iteration) -> bool:
    """Whether the batch axis should be the fastest in memory: an inner loop's total has no other
    axis to fill vectors with, or the iterations take columns or sliding windows."""
    totals = [node for node in iteration.nodes if node.op.combine]
    can_be = all(map(_takes_any_layout, totals))
    if any(node.attrs.get("order") == SEQUENTIAL and is_along_rows(node) for node in totals):
        require(can_be, "its sums need different layouts")
        return True
    return can_be and _takes_columns(iteration)


def _takes_columns(iteration: Iteration) -> bool:
    """Whether its views move by one element from each iteration to the next."""
    moves = []
    for base, *starts in (node.args for node in iteration.nodes if node.name == "view"):
        steps = enumerate(map(iteration.dependences.step, map(linear_form, starts)))
        if moved := {axis: step for axis, step in steps if step}:
            moves.append(any(moved == {axis: 1} for axis in unit_axes(base)))
    return bool(moves) and all(moves)


def _takes_any_layout(total: Node) -> bool:
    """A sum of floats along a row is added pairwise, and would not be down a column."""
    is_free = "any_order" in total.attrs or total.attrs.get("order") == SEQUENTIAL
    is_pairwise = total.name == "sum" and total.result.dtype.kind == "f" and not is_free
    return len(total.attrs["axes"]) == 1 and not (is_pairwise and is_along_rows(total))
