"""Appends nodes to a graph, folding scalars and sharing equal ones as it goes."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ..ops import OPS, Kind
from .folding import evaluate, fold
from .graph import FALSE, ONE, TRUE, Constant, Node, Region, Value
from .layouts import AxisMap, view_layout
from .origin import Origin
from .sizes import node_form
from .types import BOOL, ArrayType, DType, ScalarType, Type

Operand = Value | int
Mark = tuple[int, int]


class AlwaysFails(Exception):
    """A check that is known to fail was asked for."""


_integer = functools.lru_cache(maxsize=1024)(Constant)


def as_value(operand: Operand) -> Value:
    return _integer(operand) if isinstance(operand, int) else operand


def node_key(node: Node) -> Hashable:
    """Equal for nodes that compute the same from the same memory."""
    if node.op.kind is Kind.ELEMENTWISE and (form := node_form(node)):
        return form
    return (node.op, *node.args, *(r.type for r in node.results), *node.attrs.items())


class Builder:
    def __init__(self, region: Region | None = None) -> None:
        self.region = region or Region()
        self.enclosing: list[Region] = []  # the other open ones, the outermost first
        self.origin: Origin | None = None
        self.node_count = 0
        self._shared: dict[Hashable, Node] = {}  # in scope here, in the order they were made

    # Regions

    @contextlib.contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        self.enclosing.append(self.region)
        self.region, shared = region, len(self._shared)
        try:
            yield
        finally:
            self.region = self.enclosing.pop()
            self._forget(shared)

    def mark(self) -> Mark:
        return len(self.region.nodes), len(self._shared)

    def rewind(self, mark: Mark) -> None:
        """Take back everything appended to this region since the mark."""
        del self.region.nodes[mark[0] :]
        self._forget(mark[1])

    def _forget(self, count: int) -> None:
        while len(self._shared) > count:
            self._shared.popitem()

    # Nodes

    def append(self, node: Node) -> Node:
        if self.origin and not node.origins:
            node.origins = (self.origin,)
        self.region.nodes.append(node)
        self.node_count += 1
        return node

    def splice(self, nodes: Sequence[Node]) -> None:
        """Move in nodes that were built inside another region."""
        self.region.nodes += nodes
        for node in nodes:
            if is_shareable(node):
                self._shared.setdefault(node_key(node), node)

    def emit(self, name: str, args: Sequence[Operand], type: Type, **attrs: Any) -> Value:
        node = Node(OPS[name], list(map(as_value, args)), [Value(type)], attrs)
        if not is_shareable(node):
            return self.append(node).result
        if node.op.kind is Kind.ELEMENTWISE and (value := fold(node)) is not None:
            return value
        return self._share(node).result

    def effect(self, name: str, args: Sequence[Value], **attrs: Any) -> Node:
        return self.append(Node(OPS[name], list(args), [], attrs))

    def _share(self, node: Node) -> Node:
        shared = self._shared.setdefault(node_key(node), node)
        return self.append(node) if shared is node else shared

    def check(self, condition: Value, **attrs: Any) -> None:
        """Fail unless the condition holds."""
        if condition == FALSE:
            raise AlwaysFails
        if condition != TRUE:
            self._share(Node(OPS["check"], [condition], [], attrs))

    # Scalars

    def scalar(self, name: str, *args: Operand, dtype: DType | None = None) -> Value:
        """An operation whose errors are ignored. Its dtype is by default its last operand's."""
        values = tuple(map(as_value, args))
        dtype = dtype or values[-1].dtype
        return evaluate(OPS[name], values, dtype) or self.emit(name, values, ScalarType(dtype))

    def item(self, value: Value) -> Value:
        """A scalar as Python's own number. Every checkpoint asks this of every local, so the node
        is also shared under the scalar itself, which is quicker to find."""
        if shared := self._shared.get(value):
            return shared.result
        item = self.emit("item", [value], ScalarType(value.dtype, python=True))
        if item.node:
            self._shared[value] = item.node
        return item

    def test(self, name: str, *args: Operand) -> Value:
        return self.scalar(name, *args, dtype=BOOL)

    def add(self, left: Operand, right: Operand) -> Value:
        return self.scalar("add", left, right)

    def subtract(self, left: Operand, right: Operand) -> Value:
        return self.scalar("subtract", left, right)

    def multiply(self, left: Operand, right: Operand) -> Value:
        return self.scalar("multiply", left, right)

    def product(self, sizes: Sequence[Value]) -> Value:
        """The number of elements in a shape."""
        total: Value = Constant(math.prod(s.known for s in sizes if s.known is not None))
        for size in sizes:
            if size.known is None:
                bound = total.low * size.low, min(total.high * size.high, 2**56)
                total = self.multiply(total, size)
                if total.known is None:
                    total.low, total.high = max(total.low, bound[0]), min(total.high, bound[1])
        return total

    def all(self, *conditions: Value) -> Value:
        result: Value = TRUE
        for condition in conditions:
            result = self.test("logical_and", result, condition)
        return result

    def any(self, *conditions: Value) -> Value:
        result: Value = FALSE
        for condition in conditions:
            result = self.test("logical_or", result, condition)
        return result

    def check_within(self, value: Value, low: Operand, high: Operand) -> None:
        """Fail unless low <= value <= high."""
        self.check(self.test("greater_equal", value, low))
        self.check(self.test("less_equal", value, high))

    def span_length(self, distance: Value, step: int) -> Value:
        """How many steps start short of a distance, which may be negative."""
        distance = self.scalar("maximum", distance, 0)
        if step == 1:
            return distance
        return self.add(self.scalar("floor_divide", self.subtract(distance, ONE), step), ONE)

    # Views

    def view(
        self, base: Value, starts: Sequence[Value], axes: AxisMap, shape: Sequence[Value]
    ) -> Value:
        """A view of a view is made a view of the base, so that the two can be compared."""
        if inner := base.made_by("view"):
            outer_starts, outer_axes = starts, axes
            base, *starts = inner.args
            composed = list(inner.attrs["axes"])
            for axis, (middle, step) in enumerate(inner.attrs["axes"]):
                if middle is not None:
                    offset = self.multiply(outer_starts[middle], step)
                    starts[axis] = self.add(starts[axis], offset)
                    composed[axis] = (outer_axes[middle][0], step * outer_axes[middle][1])
            axes = tuple(composed)
        type = ArrayType(base.dtype, tuple(shape), view_layout(base, axes, shape))
        return self.emit("view", [base, *starts], type, axes=axes)


def is_shareable(node: Node) -> bool:
    """Whether it reads no memory and makes no array that could be written."""
    if node.op.kind is Kind.ELEMENTWISE:
        return not node.result.is_array
    return node.op.kind is Kind.VIEW or node.op.name == "check"
