"""Dead code: unused nodes, carried values and checkpoints."""

from __future__ import annotations

from collections.abc import Iterator

from ..ir.aliases import flows
from ..ir.graph import ABSENT, Graph, Node, Region, Value
from ..ops import Kind

_CARRIERS = ("block", "for", "while", "jump")


def _must_run(node: Node) -> bool:
    """An unused result may still owe a warning or an exception."""
    if node.op.computes:
        return "errors" in node.attrs or node.can_fail
    return node.op.kind is not Kind.VIEW and node.name not in ("empty", "load", "disjoint")


def _needs(node: Node) -> list[Value]:
    """What a node needs whether or not the values that it carries are used."""
    if node.name in _CARRIERS:
        return node.args[:1] if node.name == "for" else []
    return node.required_args() + node.sizes()


def _live_values(graph: Graph) -> set[Value]:
    sources: dict[Value, list[Value]] = {}
    for value, receiver in flows(graph):
        sources.setdefault(receiver, []).append(value)
    pending = [value for node in graph.walk() if _must_run(node) for value in _needs(node)]
    pending += [
        v
        for node in graph.walk()
        if node.name not in _CARRIERS and _must_run(node)
        for v in node.results
    ]
    live = set(graph.inputs)
    while pending:
        value = pending.pop()
        if value not in live:
            live.add(value)
            pending += [*sources.get(value, ()), *value.shape]
            pending += [value.binder] if value.binder else _needs(value.node) if value.node else []
    return live


def remove_dead_code(graph: Graph) -> None:
    live = _live_values(graph)
    kept_positions: dict[Region, list[bool]] = {}

    def keep(values: list[Value], flags: list[bool]) -> list[Value]:
        return [value for value, flag in zip(values, flags, strict=False) if flag]

    def is_needed(node: Node) -> bool:
        if node.body and node.name == "kernel":
            return any(map(is_needed, node.body.nodes))
        return _must_run(node) or node.results[0] in live

    for region in graph.body.regions():
        region.nodes = list(filter(is_needed, region.nodes))
    for node in graph.walk():
        first = int(node.name == "for")
        if node.target:
            node.args = keep(node.args, kept_positions[node.target])
        elif node.body and node.name in _CARRIERS:
            receivers = node.results if node.name == "block" else node.body.params[first:]
            flags = kept_positions[node.body] = [value in live for value in receivers]
            node.results = keep(node.results, flags)
            node.args[first:] = keep(node.args[first:], flags)
            node.body.params[first:] = keep(node.body.params[first:], flags)
        elif node.name == "checkpoint":
            node.args = [a if a in live or a.known is not None else ABSENT for a in node.args]


def failures(region: Region, checkpoint: Node | None = None) -> Iterator[tuple[Node, Node]]:
    """Each node that can fail, with the checkpoint that it would leave by."""
    for node in region.nodes:
        if node.name == "checkpoint":
            checkpoint = node
        elif node.can_fail or "allocates" in node.attrs:
            assert checkpoint
            yield node, checkpoint
        elif node.body:
            yield from failures(node.body, checkpoint)


def remove_unused_checkpoints(graph: Graph) -> None:
    used = {checkpoint for _, checkpoint in failures(graph.body)}
    for region in graph.body.regions():
        region.nodes = [n for n in region.nodes if n.name != "checkpoint" or n in used]
