"""What a graph shows of its Python objects, and the tags of a packed list's items."""

from __future__ import annotations

import functools

from ...accesses import Manner, access_of, callee_of
from ...ir.graph import Graph, Node, Value
from ...ir.types import BOOL, FLOAT64, INT64, OBJECT, ScalarType, Type

REFERENCE, INT_TAG, FLOAT_TAG = 0, 4, 6  # NumPy's numbers have the tags after Python's
PYTHON_BOOL, PYTHON_INT = ScalarType(BOOL, python=True), ScalarType(INT64, python=True)
BOXES: dict[Type, str] = {  # the numbers that are one word after the header, and their classes
    ScalarType(INT64): "np.int64",
    ScalarType(FLOAT64, python=True): "float",
    ScalarType(FLOAT64): "np.float64",
}
TAGS: dict[Type, int] = {PYTHON_BOOL: 1} | {
    t: tag for tag, t in enumerate([PYTHON_INT, *BOXES], INT_TAG)
}
_PASS_ON_PACKED = (
    "list.__getitem__",
    "runtime.deep_copy",
    "runtime.expect",
    "runtime.repeated",
    "runtime.sliced",
)


class Objects:
    """What is known of a graph's objects."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @functools.cached_property
    def _makes_lists(self) -> bool:
        return any(map(_makes_packed, self.graph.walk()))

    def may_be_packed(self, value: Value) -> bool:
        if not (node := value.node) or node.body:
            return self._makes_lists and value not in self.graph.inputs
        if callee_of(node) in ("runtime.choose", "runtime.concatenated"):
            return any(self.may_be_packed(arg) for arg in node.args if arg.type == OBJECT)
        passes_on = callee_of(node) in _PASS_ON_PACKED
        return _makes_packed(node) or (passes_on and self.may_be_packed(node.args[0]))

    @functools.cached_property
    def unboxings(self) -> dict[Value, Node]:
        """For a fetched object that is at once unboxed as a number, and has no other use."""
        users = self.graph.users()
        return {
            fetch.result: unboxing
            for region in self.graph.body.regions()
            for fetch, unboxing in zip(region.nodes, region.nodes[1:], strict=False)
            if _is_unboxing(unboxing) and unboxing.args[:1] == fetch.results
            if (access := access_of(fetch)) and access.manner is Manner.LOCATES
            if users[fetch.result] == [unboxing]
        }


def _makes_packed(node: Node) -> bool:
    is_copy = callee_of(node) == "runtime.sliced" and all(x.type == OBJECT for x in node.args)
    return is_copy or callee_of(node) == "runtime.list_of"


def _is_unboxing(node: Node) -> bool:
    callee = callee_of(node)
    return callee == "runtime.split_number" or (
        callee == "runtime.expect" and node.result.type in TAGS
    )
