"""How an elementwise kernel is cut into slices, and which slices of each array one of them touches.

That is all that the runtime needs to know to interleave the slices of several kernels.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence

from ...ir.aliases import base_of
from ...ir.graph import ONE, ZERO, Node, Value
from ...ir.sizes import difference, linear_form
from ...nest.ir import Access, Nest
from ...ops import Kind
from ...records import frozen

_FEWEST_SLICES = 16  # in an axis with fewer, one index is a component and not an edge


class Use(enum.IntEnum):
    """`batches.c` knows these."""

    READ = 0
    WRITE = 1
    DEFINE = 2  # writes all of a new array


@frozen
class Touch:
    """Slice r of the kernel touches `length` slices of the base, from `start + r` on."""

    array: Value
    use: Use
    axis: int | None = None  # of the base; without one, any part may be touched
    start: Value = ZERO
    length: Value = ONE

    @property
    def base(self) -> Value:
        return viewed(self.array)[0]

    def is_beside(self, other: Touch) -> bool:
        """Whether the two differ only by a constant offset."""
        is_alike = (self.use, self.axis, self.length) == (other.use, other.axis, other.length)
        return is_alike and offset_between(self.array, other.array) is not None


@frozen
class Slicing:
    count: Value
    unit: tuple[Value, ...]  # the sizes whose product is a slice's passes of the shared loop
    touches: tuple[Touch, ...]  # the reads come first


def viewed(array: Value) -> tuple[Value, Sequence[Value]]:
    """What an array is a view of, and its first index on each axis of that."""
    view = array.made_by("view")
    return (view.args[0], view.args[1:]) if view else (array, [ZERO] * len(array.shape))


def offset_between(array: Value, other: Value) -> list[int] | None:
    """How many indices further on each axis a view starts than another, if that is constant."""
    (base, starts), (other_base, other_starts) = viewed(array), viewed(other)
    if base is not other_base:
        return None
    forms = [(linear_form(a), linear_form(b)) for a, b in zip(starts, other_starts, strict=True)]
    if any(a.terms != b.terms for a, b in forms):
        return None
    return [a.offset - b.offset for a, b in forms]


def may_be_sliced(kernel: Node) -> bool:
    assert kernel.body
    members = kernel.body.nodes
    return not kernel.can_fail and all(
        node.name == "assign" or node.op.kind is Kind.ELEMENTWISE for node in members
    )


def slicing_of(kernel: Node, nest: Nest) -> Slicing | None:
    """None if some slice may touch what another writes."""
    assert kernel.body
    if nest.split is None or not nest.stores:
        return None
    members = kernel.body.nodes
    outputs = {node.args[0] for node in members if "output" in node.attrs}
    uses = [(access, Use.READ) for access in nest.loads]
    uses += [
        (s.access, Use.DEFINE if s.access.array in outputs else Use.WRITE) for s in nest.stores
    ]
    touches = [Touch(node.table, Use.READ) for node in members if node.table]
    sizes = nest.loops[nest.split]
    if all(edge_index(store.access.array) for store in nest.stores):
        touches += [_touch_of_whole(access.array, use) for access, use in uses]
        sizes = (ONE, *sizes)
    else:
        touches += [_touch(access, use, nest.split, len(sizes)) for access, use in uses]
    written = {base_of(touch.array) for touch in touches if touch.use}
    if any(touch.axis is None and base_of(touch.array) in written for touch in touches):
        return None
    return Slicing(sizes[0], sizes[1:], tuple(touches))


def _steps(array: Value) -> Sequence[tuple[int | None, int]]:
    """For each axis of the base, the array's axis and its step."""
    view = array.made_by("view")
    return view.attrs["axes"] if view else [(axis, 1) for axis in range(len(array.shape))]


def _slowest_axis(array: Value) -> int | None:
    layout = viewed(array)[0].array.layout
    return layout.order[0] if layout.dense and layout.order else None


def edge_index(array: Value) -> Value | None:
    """Which row it is of its base, if it is one fixed row, as in a boundary condition. Its kernel
    is then a single slice, whereas a sweep over the rows is cut along them."""
    (base, starts), axis = viewed(array), _slowest_axis(array)
    if axis is None or base.shape[axis].high < _FEWEST_SLICES:
        return None
    along, _ = _steps(array)[axis]
    is_fixed = all(term.binder for term, _ in linear_form(starts[axis]).terms)
    return starts[axis] if is_fixed and (along is None or array.shape[along] == ONE) else None


def are_different_edges(array: Value, other: Value) -> bool:
    if viewed(array)[0] is not viewed(other)[0]:
        return False
    index, other_index = edge_index(array), edge_index(other)
    if not (index and other_index):
        return False
    low, high = difference(index, other_index)
    return low > 0 or high < 0


def _touch_of_whole(array: Value, use: Use) -> Touch:
    axis = _slowest_axis(array)
    if axis is None or _steps(array)[axis][1] != 1:
        return Touch(array, use)
    along, _ = _steps(array)[axis]
    length = ONE if along is None else array.shape[along]
    return Touch(array, use, axis, viewed(array)[1][axis], length)


def _touch(access: Access, use: Use, loop: int, merged: int) -> Touch:
    """A loop that merges several axes is sliced along the slowest."""
    array, fastest = access.array, access.axes[loop]
    (base, starts), order, steps = viewed(array), array.array.layout.order, _steps(array)
    if fastest in order and base.array.layout.dense:
        sliced = order[order.index(fastest) + 1 - merged], 1
        if sliced in steps:
            return Touch(array, use, steps.index(sliced), starts[steps.index(sliced)])
    return Touch(array, use)
