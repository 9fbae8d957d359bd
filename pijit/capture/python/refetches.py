"""What a live instance has answered is used again, unless something may have changed it since."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from ...backend.accesses import callee_of
from ...backend.ir.graph import Node, Region
from ...backend.ir.sizes import most_elements
from ..context import Context
from ..state import Heap
from ..symbols import Mutable, Symbol, within

_FURTHEST = 400  # nodes that are searched, backwards
_BRIEF = 500  # elements; NumPy lets no other thread in while it works on no more than these


class Answer(NamedTuple):
    symbol: Symbol
    heap: Heap  # of the live objects in it


def remembered(context: Context, key: Hashable, name: str, ask: Callable[[], Symbol]) -> Symbol:
    """The answer to a question about an attribute of this name."""
    answers: dict[Node, Answer] = context.outside.answers.setdefault(key, {})
    for count, node in enumerate(_backwards(context) if answers else ()):
        if answer := answers.get(node):
            context.state.heap = {**context.state.heap, **answer.heap}
            return answer.symbol
        nodes = Region(nodes=[node]).walk() if node.body else [node]
        if count == _FURTHEST or any(_may_change(context, each, name) for each in nodes):
            break
    nodes_before, symbol = context.builder.node_count, ask()
    if context.builder.node_count > nodes_before:
        heap: Heap = {x: context.state.heap[x] for x in within(symbol) if isinstance(x, Mutable)}
        last = context.builder.region.nodes[-1]
        answers[last] = Answer(symbol, heap)
    return symbol


def _backwards(context: Context) -> Iterator[Node]:
    """The nodes that every path to here has run."""
    for region in (context.builder.region, *reversed(context.builder.enclosing)):
        yield from reversed(region.nodes)


def _may_change(context: Context, node: Node, name: str) -> bool:
    """Each iteration of a loop starts with a poll."""
    if node.name != "host" or node.attrs.get("native") in ("loop", "draw"):
        works = node.is_array_operation or node.name in ("host", "roll")
        values = node.args + node.results if works else ()
        return node.name == "poll" or any(most_elements(x.shape) > _BRIEF for x in values)
    if node.attrs.get("native") != "direct":
        return node.attrs.get("native") != "twister"
    if callee_of(node) == "object.__setattr__":
        assigned = context.inputs.values.get(node.args[1])
        return not assigned or assigned.parent is not None or assigned.step.object == name
    return node.attrs.get("effect") != "read" and not callee_of(node).startswith("list.")
