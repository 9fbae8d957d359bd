"""Which arrays may share memory, and which nodes read and write them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ..ops import Kind
from .graph import Graph, Node, Region, Value

Roots = frozenset[Value]


def base_of(array: Value) -> Value:
    while array.node and array.node.op.kind is Kind.VIEW:
        array = array.node.args[0]
    return array


def is_fresh(array: Value) -> bool:
    """Whether its node allocates it."""
    node = array.node
    if node is None or node.op.kind in (Kind.VIEW, Kind.REGION):
        return False
    return not node.attrs.get("aliases")


def is_on_stack(array: Value) -> bool:
    node = base_of(array).node
    return node is not None and "stack" in node.attrs


def writes(node: Node) -> list[Value]:
    if node.name in ("store", "assign", "scatter"):
        return node.args[:1]
    if node.name == "host" and node.attrs.get("effect") == "write":
        return [arg for arg in node.args if arg.is_array]
    return []


def reads(node: Node) -> list[Value]:
    """The arrays whose elements it reads."""
    if node.op.computes or node.name in ("load", "host"):
        return [arg for arg in node.args if arg.is_array]
    if node.name in ("assign", "scatter"):
        return [arg for arg in node.args["combine" not in node.attrs :] if arg.is_array]
    return []


def flows(graph: Graph) -> Iterator[tuple[Value, Value]]:
    """Each (value, receiver) for a value that is passed to a region's parameter or result."""
    receivers: dict[Region, list[Value]] = {}
    for node in graph.walk():
        if node.target:
            yield from zip(node.args, receivers[node.target], strict=True)
        elif node.body and node.name == "block":
            receivers[node.body] = node.results
        elif node.body and node.op.is_loop:
            first = int(node.name == "for")
            carried = receivers[node.body] = node.body.params[first:]
            yield from zip(node.args[first:], carried, strict=True)
            yield from zip(carried, node.results, strict=False)


def _edges_through_objects(graph: Graph) -> list[tuple[Value, Value]]:
    """An array that is fetched from a Python object may be any that Python has seen."""
    hosts = [node for node in graph.walk() if node.name == "host"]
    fetched = [r for n in hosts if n.attrs.get("aliases") == "any" for r in n.results if r.is_array]
    if not fetched:
        return []
    seen = [*graph.inputs, *fetched, *(arg for node in hosts for arg in node.args)]
    first, *others = fetched
    return [(array, first) for array in seen if array.is_array] + [(first, a) for a in others]


class Aliases:
    """Traces every array back to the inputs and allocations that it may be part of."""

    def __init__(self, graph: Graph) -> None:
        self._position: dict[Value, int] = {}
        self._number(graph.body)
        self._roots: dict[Value, Roots] = {v: frozenset({v}) for v in graph.inputs}
        for group in graph.shared:
            members = frozenset(graph.inputs[index] for index in group)
            self._roots.update(dict.fromkeys(members, members))
        edges = [(a, b) for a, b in flows(graph) if a.is_array]
        for node in graph.walk():
            if node.attrs.get("aliases"):
                results = [result for result in node.results if result.is_array]
                self._roots.update({result: frozenset({node.results[0]}) for result in results})
                edges += [(arg, result) for arg in reads(node) for result in results]
        edges += _edges_through_objects(graph)
        changed = True
        while changed:
            changed = False
            for source, receiver in edges:
                if not self.roots(source) <= self.roots(receiver):
                    self._roots[receiver] = self.roots(receiver) | self.roots(source)
                    changed = True
        hosts = (node for node in graph.walk() if node.name == "host")
        self._published = {r for node in hosts for a in reads(node) for r in self.roots(a)}

    def _number(self, region: Region) -> None:
        self._position.update(zip(region.params, itertools.count(len(self._position))))
        for node in region.nodes:
            if node.body:
                self._number(node.body)
            self._position.update(dict.fromkeys(node.results, len(self._position)))

    def roots(self, array: Value) -> Roots:
        base = base_of(array)
        return frozenset({base}) if is_fresh(base) else self._roots.get(base, frozenset())

    def may_alias(self, first: Value, second: Value) -> bool:
        first, second = base_of(first), base_of(second)
        if first is second:
            return True
        # An allocation is distinct from all that existed before it, even its own last instance.
        newest = len(self._position)
        if is_fresh(max(first, second, key=lambda base: self._position.get(base, newest))):
            return False
        return not self.roots(first).isdisjoint(self.roots(second))

    def is_private(self, array: Value) -> bool:
        """Whether it is made here and never given to Python, so that no other thread can see it."""
        return all(is_fresh(root) and root not in self._published for root in self.roots(array))

    def storage(self, array: Value) -> int:
        """A number that is the same for any two arrays that may share memory."""
        return min((self._position[root] for root in self._closure(self.roots(array))), default=0)

    def _closure(self, roots: Roots) -> Roots:
        linked = roots.union(*(other for other in self._roots.values() if other & roots))
        return roots if linked == roots else self._closure(linked)

    def written(self, graph: Graph) -> Roots:
        """The roots of everything that the graph writes to."""
        return frozenset().union(*(self.roots(a) for node in graph.walk() for a in writes(node)))


def may_ignore_overlap(destination: Value, source: Value) -> bool:
    """NumPy takes no copy between 1-D arrays whose strides have one sign. If the strides differ,
    what it then writes depends on its own order, so such an overlap is left to it."""
    if len(destination.shape) != 1 or len(source.shape) != 1:
        return False
    return _stride(destination) != _stride(source)


def _stride(vector: Value) -> object:
    """Equal for vectors whose strides are known to be."""
    if vector.array.layout.unit:
        return vector.dtype.itemsize
    view = vector.made_by("view")
    return (view.args[0], view.attrs["axes"]) if view else vector
