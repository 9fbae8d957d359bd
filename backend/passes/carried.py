"""Merges carried scalars that are always equal, such as the tags of a loop's temporaries."""

from __future__ import annotations

from collections.abc import Hashable

from ..ir.aliases import flows
from ..ir.graph import Graph, Value


def merge_carried_values(graph: Graph) -> None:
    """Assume that all of one type in one place are equal, and split them until that holds."""
    sources: dict[Value, list[Value]] = {}
    for value, receiver in flows(graph):
        sources.setdefault(receiver, []).append(value)
    keys: dict[Value, Hashable] = {}
    for node in graph.walk():
        for place, values in enumerate((node.body.params, node.results) if node.body else ()):
            keys |= {v: (node, place, v.type) for v in values if v in sources and not v.is_array}
    leaders: dict[Value, Value] = {}
    while True:
        first: dict[Hashable, Value] = {}
        refined = {value: first.setdefault(key, value) for value, key in keys.items()}
        if refined == leaders:
            break
        leaders = refined
        keys = {v: (leaders[v], *(leaders.get(s, s) for s in sources[v])) for v in leaders}
    graph.substitute({value: leader for value, leader in leaders.items() if value is not leader})
