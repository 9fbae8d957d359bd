"""The iteration space that the operations of one kernel share.

Every member is defined on the whole domain, or on its *rows*: the axes that are not reduced. When
the reduced axes are the innermost, a row's result is ready at the end of that row, and later
members may use it. Otherwise it accumulates in memory, and is ready only after the kernel. A sum
with the attribute `across_rows` may do that beside reductions of the rows.

A scan runs like a reduction, but has a result for every element. A scatter or a compression needs
the elements in C order, and shares its domain with neither.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from ..ir.graph import Node, Value
from ..ir.layouts import moving_axes
from ..ir.sizes import most_elements
from ..ops import Kind
from ..records import field, record, replace
from .sum_order import tree_for

_COST_PER_ROW_ELEMENT = 2
Axes = tuple[int, ...]  # for each axis of a value, the domain's axis
_ELSEWHERE = (-1,)  # a compressed array's axis is none of the domain's


def _iterated(node: Node) -> Value:
    return node.result if node.op.kind is Kind.ELEMENTWISE else node.aligned_args[0]


def _needs_c_order(node: Node) -> bool:
    return node.op.kind is Kind.FILTER or node.name == "scatter"


def iterated_shape(node: Node) -> tuple[Value, ...]:
    return _iterated(node).shape


def loop_order(array: Value) -> tuple[int, ...]:
    """The axes that need a loop, the outermost first, for walking an array through memory."""
    order = array.array.layout.order
    return (*(axis for axis in moving_axes(array.shape) if axis not in order), *order)


def is_along_rows(reduction: Node) -> bool:
    """Whether it reduces the axis that is the fastest in memory."""
    return set(loop_order(reduction.args[0])[-1:]) <= set(reduction.attrs["axes"])


@record
class Domain:
    shape: tuple[Value, ...]
    order: tuple[int, ...]
    reduced: tuple[int, ...] = ()
    is_serial: bool = False  # one thread visits the elements, in C order
    nodes: list[Node] = field(default_factory=list)
    axes: dict[Value, Axes] = field(default_factory=dict)  # of the members' results
    placed: dict[Node, Axes] = field(default_factory=dict)  # of what each member iterates over

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> Domain | None:
        """The domain of these operations, or None if they cannot share one."""
        first = _iterated(nodes[0])
        return cls(first.shape, loop_order(first)).extended(nodes)

    def extended(self, nodes: Sequence[Node]) -> Domain | None:
        new = replace(self, nodes=self.nodes[:], axes=dict(self.axes), placed=dict(self.placed))
        if not all(map(new._admit, nodes)):
            return None
        if new.reduced and new.order[-1] in new.reduced:
            # A row must be one loop.
            whole_row = new.by_rows and (
                len(new.reduced) == 1 or len(new.runs()[-1]) == len(new.reduced)
            )
            return new if whole_row else None
        return new

    @property
    def by_rows(self) -> bool:
        return bool(self.reduced) and set(self.order[-len(self.reduced) :]) == set(self.reduced)

    def is_whole(self, value: Value) -> bool:
        return value.shape == self.shape and self.axes[value] == tuple(range(len(self.shape)))

    def accumulates(self, value: Value) -> bool:
        node = value.node
        is_reduction = node and node.op.kind is Kind.REDUCTION
        return bool(node and is_reduction and (not self.by_rows or "across_rows" in node.attrs))

    def scans_in_memory(self, node: Node) -> bool:
        return node.op.kind is Kind.SCAN and not self.by_rows

    def _admit(self, node: Node) -> bool:
        placed = self._place(node)
        if placed is None:
            return False
        self.nodes.append(node)
        self.placed[node] = placed
        is_whole = iterated_shape(node) == self.shape
        if _needs_c_order(node):
            self.is_serial, self.order = True, moving_axes(self.shape)
            self.axes.update(dict.fromkeys(node.results, _ELSEWHERE))
            return True
        if node.op.combine:
            axes, keeps = node.attrs["axes"], len(node.result.shape) == len(self.shape)
            if not (self.by_rows and "across_rows" in node.attrs):
                self.reduced, self.order = axes, loop_order(node.args[0])
            self.axes[node.result] = tuple(a for a in placed if keeps or a not in axes)
            return True
        if is_whole and not (self.reduced or self.is_serial):
            self.order = loop_order(_iterated(node))
        self.axes.update(dict.fromkeys(node.results, placed))
        return True

    def _place(self, node: Node) -> Axes | None:
        shape, whole = iterated_shape(node), tuple(range(len(self.shape)))
        if node.table in self.axes:
            return None
        members = [arg for arg in node.args if arg in self.axes]
        rows = [value for value in members if not self.is_whole(value)]
        if node.op.combine or _needs_c_order(node):
            return whole if self._can_walk_for(node) and shape == self.shape and not rows else None
        if node.name == "assign" and "output" in node.attrs:
            return self.axes[node.args[1]]
        has_rows = self.by_rows and len(self.order) > len(self.reduced)
        if rows and (not has_rows or any(map(self.accumulates, rows))):
            return None
        if shape == self.shape:
            aligned = all(self.axes[v] == whole[len(whole) - len(v.shape) :] for v in rows)
            return whole if aligned else None
        if node.name == "assign" or not rows or rows != members:
            return None
        row_length = most_elements(self.shape[axis] for axis in self.reduced)
        if node.op.cost > _COST_PER_ROW_ELEMENT * row_length:
            return None  # once a row is scalar code, and a kernel of its own is vectorised
        same = all(v.shape == shape and self.axes[v] == self.axes[rows[0]] for v in rows)
        return self.axes[rows[0]] if same else None

    def _can_walk_for(self, node: Node) -> bool:
        """Whether the order that a node needs agrees with what the members need."""
        if _needs_c_order(node):
            return not self.reduced
        if self.is_serial or not self.reduced:
            return not self.is_serial
        others = [member for member in (*self.nodes, node) if member.op.combine]
        axes = {member.attrs["axes"] for member in others if "across_rows" not in member.attrs}
        trees = {tree_for(m) for m in others if m.name == "sum" and m.result.dtype.kind == "f"}
        return len(axes) <= 1 and len(trees) <= 1 and loop_order(node.args[0]) == self.order

    def array_axes(self, node: Node, array: Value) -> dict[int, int]:
        """For each axis of the domain along which a member's operand moves, the operand's axis."""
        placed = self.axes[array] if array in self.axes else self.placed[node]
        aligned = placed[len(placed) - len(array.shape) :]
        return {aligned[axis]: axis for axis in moving_axes(array.shape)}

    def _accesses(self) -> Iterator[tuple[Value, dict[int, int]]]:
        """Every array that is in memory, or that might be chosen as an output."""
        for node in self.nodes:
            for array in node.aligned_args + node.results:
                if array.is_array:
                    yield array, self.array_axes(node, array)

    def runs(self) -> list[list[int]]:
        """The loops, the outermost first. Axes that every array crosses in one stride are one."""
        runs: list[list[int]] = []
        for axis in self.order:
            if runs and self._continues(runs[-1][-1], axis):
                runs[-1].append(axis)
            else:
                runs.append([axis])
        return runs or [[]]

    def _continues(self, outer: int, inner: int) -> bool:
        if (outer in self.reduced) != (inner in self.reduced):
            return False
        if any(node.attrs["axis"] in (outer, inner) for node in self.nodes if node.name == "iota"):
            return False
        if any(node.name == "rolled" for node in self.nodes):
            return False
        for array, axes in self._accesses():
            if outer in axes or inner in axes:
                layout, pair = array.array.layout, (axes.get(outer, -1), axes.get(inner, -1))
                if not layout.dense or pair not in itertools.pairwise(layout.order):
                    return False
        return True
