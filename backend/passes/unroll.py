"""Writes out a short loop that builds up a large new array, as a filter does tap by tap.

Its iterations then fuse into one kernel. They write nothing that a failure would have to keep, so
they need no checkpoints, and an error fails to the one before the loop.
"""

from __future__ import annotations

from collections.abc import Sequence

from .. import cost
from ..analysis.domain import iterated_shape
from ..exits import Cause, Settings
from ..ir.aliases import base_of, is_fresh, reads, writes
from ..ir.builder import Builder
from ..ir.folding import fold
from ..ir.graph import Constant, Graph, Node, Value
from ..ir.sizes import most_elements
from ..ops import Kind
from .dead_code import remove_dead_code
from .fuse import MAX_NODES

_MOST_OPERATIONS = 2 * MAX_NODES
_DROPPED = ("checkpoint", "poll", "jump")


def unroll_accumulations(graph: Graph, settings: Settings) -> None:
    changed = False
    for region in [] if Cause.FINITE in settings.refuted else list(graph.body.regions()):
        unseen: set[Value] = set()  # made since the last checkpoint
        for node in region.nodes[:]:
            if node.name == "for" and _is_worth_it(node, unseen):
                builder, position = Builder(), region.nodes.index(node)
                results = _unrolled(builder, node, node.args)
                region.nodes[position : position + 1] = builder.region.nodes
                graph.substitute(dict(zip(node.results, results, strict=True)))
                changed = True
            elif node.name == "checkpoint" or node.body:
                unseen.clear()
            else:
                unseen.update(filter(is_fresh, node.results))
    if changed:
        remove_dead_code(graph)


def _is_worth_it(loop: Node, unseen: set[Value]) -> bool:
    """Whether its iterations read views of other arrays, and update their totals element by
    element."""
    assert loop.body
    if not 0 < _operation_count(loop) <= _MOST_OPERATIONS:
        return False
    nodes = list(loop.body.walk())
    written = {array for node in nodes for array in writes(node)}
    carried = {p for region in loop.body.regions() for p in region.params if p.is_array}
    totals = written | carried
    others = (a for node in nodes for a in reads(node) if a not in totals)
    return (
        len(totals) > 0
        and any(node.name == "view" for node in nodes)
        and written <= unseen
        and not any(total.bound_sizes() for total in totals)
        and totals.isdisjoint(map(base_of, others))
    )


def _operation_count(loop: Node) -> float:
    """The array operations of all its iterations, or infinity if something in it would not fuse."""
    assert loop.body
    *nodes, last = loop.body.nodes
    count = 0.0 if last.target is loop.body and loop.args[0].known else float("inf")
    for node in nodes if not count else ():
        if node.name == "for":
            count += _operation_count(node)
        elif node.op.kind is Kind.ELEMENTWISE or node.name == "assign":
            count += node.is_array_operation and (1 if _is_light_and_large(node) else float("inf"))
        elif node.name not in ("view", "load", "check", *_DROPPED):
            return float("inf")
    return count * (loop.args[0].known or 1)


def _is_light_and_large(node: Node) -> bool:
    return node.op.cost <= cost.RELOAD and most_elements(iterated_shape(node)) >= cost.LARGE


def _unrolled(
    builder: Builder, loop: Node, args: Sequence[Value], outer: dict[Value, Value] | None = None
) -> Sequence[Value]:
    """Gives the loop's results. `outer` holds the clones of the values of enclosing iterations."""
    assert loop.body
    count, *carried = args
    for index in range(count.known):
        clones = (outer or {}) | dict(
            zip(loop.body.params, [Constant(index), *carried], strict=True)
        )
        for node in loop.body.nodes:
            args = [clones.get(arg, arg) for arg in node.args]
            if node.name == "for":
                clones.update(
                    zip(node.results, _unrolled(builder, node, args, clones), strict=True)
                )
            elif node.name == "jump":
                carried = args
            elif node.name not in _DROPPED:
                clones.update(zip(node.results, _clone(builder, node, clones), strict=True))
    return carried


def _clone(builder: Builder, node: Node, clones: dict[Value, Value]) -> list[Value]:
    clone = node.clone()
    clone.substitute(clones)
    clone.fail_on_errors()
    for result, original in zip(clone.results, node.results, strict=True):
        result.low, result.high = original.low, original.high
    is_scalar = node.op.kind is Kind.ELEMENTWISE and not node.is_array_operation
    if is_scalar and (value := fold(clone)) is not None:
        return [value]
    return builder.append(clone).results
