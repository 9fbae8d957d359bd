"""Dependence analysis: which elements an access touches, and whether two accesses can meet.

Indices are affine forms (`ir/sizes.py`) on the axes of the array that a view is taken of. Whether
two different arrays share memory is a question for `ir/aliases.py`.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence

from ..ir.aliases import Aliases, base_of, reads, writes
from ..ir.builder import Builder
from ..ir.graph import FALSE, ONE, ZERO, Node, Value
from ..ir.layouts import AxisMap
from ..ir.sizes import Affine, difference, linear_form
from ..records import frozen

_FEWEST_ROWS = 16  # in an axis with fewer, one index is a component and not an edge
_WIDEST_STENCIL = 8  # elements

Extent = tuple[Affine, Affine]  # the least and the greatest index on one axis


@frozen
class ArrayRef:
    """An array as a view. One that is no view is a view of all of itself."""

    base: Value
    starts: tuple[Value, ...]  # the first index on each axis of the base
    axes: AxisMap

    @classmethod
    def of(cls, array: Value) -> ArrayRef:
        if view := array.made_by("view"):
            return cls(view.args[0], tuple(view.args[1:]), view.attrs["axes"])
        rank = len(array.shape)
        return cls(array, (ZERO,) * rank, tuple((axis, 1) for axis in range(rank)))

    @property
    def slowest_axis(self) -> int | None:
        """Of the base, if that is dense."""
        layout = self.base.array.layout
        return layout.order[0] if layout.dense and layout.order else None


def has_distinct_elements(array: Value) -> bool:
    if array.made_by("restride"):  # its windows may overlap
        return False
    return len(array.array.layout.order) == sum(size.known != 1 for size in array.shape)


# Between two arrays


def offset_between(array: Value, other: Value) -> list[int] | None:
    """How many indices further on each axis a view starts than another, if that is constant."""
    one, two = ArrayRef.of(array), ArrayRef.of(other)
    if one.base is not two.base:
        return None
    forms = [(linear_form(a), linear_form(b)) for a, b in zip(one.starts, two.starts, strict=True)]
    if any(a.terms != b.terms for a, b in forms):
        return None
    return [a.offset - b.offset for a, b in forms]


def lead_of(vector: Value, other: Value) -> tuple[int, int] | None:
    """The interval of how many elements further on a vector starts than another, if they are
    parts of one row. Parts of different rows never meet, so any answer will do for them."""
    one, two = ArrayRef.of(vector), ArrayRef.of(other)
    is_alike = one.base is two.base and one.axes == two.axes and other.shape != (ONE,)
    if not (is_alike and one.base.array.layout.dense and (0, 1) in one.axes):
        return None
    axis = one.axes.index((0, 1))
    return difference(one.starts[axis], two.starts[axis])


def are_shifted(array: Value, other: Value) -> bool:
    """Whether they are views of one array a few elements apart, as a stencil's are. Only an array
    of hardly any elements keeps those from overlapping."""
    one, two = ArrayRef.of(array), ArrayRef.of(other)
    axes = zip(one.starts, two.starts, one.axes, two.axes, strict=True)
    return one.base is two.base and all(
        max(map(abs, difference(start, other_start))) <= _WIDEST_STENCIL * (None not in (a, b))
        for start, other_start, (a, _), (b, _) in axes
    )


def edge_index(array: Value) -> Value | None:
    """Which row it is of its base, if it is one fixed row, as in a boundary condition."""
    ref = ArrayRef.of(array)
    if (axis := ref.slowest_axis) is None or ref.base.shape[axis].high < _FEWEST_ROWS:
        return None
    (along, _), start = ref.axes[axis], ref.starts[axis]
    is_fixed = all(term.binder for term, _ in linear_form(start).terms)
    return start if is_fixed and (along is None or array.shape[along] == ONE) else None


def are_different_edges(array: Value, other: Value) -> bool:
    if ArrayRef.of(array).base is not ArrayRef.of(other).base:
        return False
    index, other_index = edge_index(array), edge_index(other)
    if not (index and other_index):
        return False
    low, high = difference(index, other_index)
    return low > 0 or high < 0


def disjointness(builder: Builder, first: Value, second: Value) -> Value:
    """A condition under which two arrays that may alias share no element."""
    base = ArrayRef.of(first).base
    if base is not ArrayRef.of(second).base or not has_distinct_elements(base):
        return builder.emit("disjoint", [first, second], FALSE.type)
    if base in (first, second):
        return FALSE

    def extent(array: Value, axis: int) -> tuple[Value, Value]:
        ref = ArrayRef.of(array)
        (along, step), start = ref.axes[axis], ref.starts[axis]
        if along is None:
            return start, start
        end = builder.add(start, builder.multiply(builder.subtract(array.shape[along], ONE), step))
        return (start, end) if step > 0 else (end, start)

    apart = []
    for axis in range(len(base.shape)):
        (low, high), (other_low, other_high) = extent(first, axis), extent(second, axis)
        apart += [builder.test("less", high, other_low), builder.test("less", other_high, low)]
    return builder.any(*apart)


# Between the iterations of a loop


@frozen
class Footprint:
    """A box that holds all that an access touches in one iteration."""

    base: Value
    extents: tuple[Extent, ...]


class Meeting(enum.Enum):
    NEVER = enum.auto()
    IF_ALIASED = enum.auto()  # never, if their arrays are apart in memory
    AT_DISTANCE = enum.auto()
    UNKNOWN = enum.auto()


@frozen
class Dependence:
    meeting: Meeting
    distance: int | None = None  # how many iterations later the second access can meet the first
    is_certain: bool = False  # it does meet it then


def _constant(number: int) -> Affine:
    return Affine(frozenset(), number)


def _last(size: Value) -> Affine:
    return linear_form(size).plus(_constant(-1))


class Dependences:
    """Of the accesses in a `for` loop."""

    def __init__(self, loop: Node, aliases: Aliases) -> None:
        assert loop.body
        self.aliases, self.nodes = aliases, list(loop.body.walk())
        self.index, self.count = loop.body.params[0], loop.args[0]
        self.varying = {value for node in self.nodes for value in node.results}
        self.varying.update(value for region in loop.body.regions() for value in region.params)

    def footprint(self, array: Value, indices: Sequence[Value] | None = None) -> Footprint:
        """Of one element, or else of the whole array. A part of a complex number counts as all
        of the number."""
        extents = [(_constant(0), _last(size)) for size in array.shape]
        if indices is not None:
            extents = [(linear_form(index),) * 2 for index in indices]
        while node := array.made_by("view", "part"):
            ref, inner, extents = ArrayRef.of(array), extents, []
            for start, (axis, step) in zip(ref.starts, ref.axes, strict=True):
                ends = (_constant(0),) * 2 if axis is None else inner[axis]
                first, last = (linear_form(start).plus(end.scaled(step)) for end in ends)
                extents.append((first, last) if step > 0 else (last, first))
            array = node.args[0]
        if array in self.varying and array is not base_of(array):
            assert array.node  # another kind of view, which may reach all of its base
            return self.footprint(array.node.args[0])
        return Footprint(array, tuple(extents))

    def footprints(self, written: bool) -> Iterator[Footprint]:
        """Of all writes or all reads, in the arrays that exist before the loop."""
        for node in self.nodes:
            for array in writes(node) if written else reads(node):
                if base_of(array) not in self.varying:
                    is_element = node.name in ("load", "store")
                    indices = node.args[len(node.args) - len(array.shape) :] if is_element else None
                    yield self.footprint(array, indices)

    def between(self, one: Footprint, other: Footprint) -> Dependence:
        if one.base is not other.base:
            may_alias = self.aliases.may_alias(one.base, other.base)
            return Dependence(Meeting.IF_ALIASED if may_alias else Meeting.NEVER)
        if not has_distinct_elements(one.base):
            return Dependence(Meeting.UNKNOWN)
        axes = list(zip(one.extents, other.extents, strict=True))
        if any(min(self._most(a[1], b[0]), self._most(b[1], a[0])) < 0 for a, b in axes):
            return Dependence(Meeting.NEVER)
        distances = {self._distance(a, b) for a, b in axes} - {None}
        if len(distances) != 1:
            return Dependence(Meeting.NEVER if distances else Meeting.UNKNOWN)
        is_certain = all(self._are_in_step(a, b) for a, b in axes)
        return Dependence(Meeting.AT_DISTANCE, distances.pop(), is_certain)

    def step(self, form: Affine) -> int:
        """How much it grows with the loop's index."""
        return dict(form.terms).get(self.index, 0)

    def ceiling(self, form: Affine, step: int = 0) -> Affine:
        """Of values from before the loop, and in no iteration `i` less than `form - step * i`."""
        kept = frozenset(term for term in form.terms if term[0] not in self.varying)
        rest = frozenset(term for term in form.terms - kept if term[0] is not self.index)
        total = Affine(kept, Affine(rest, form.offset).interval()[1])
        return total.plus(_last(self.count).scaled(max(self.step(form) - step, 0)))

    def _most(self, one: Affine, other: Affine, step: int = 0) -> int:
        """A bound on `one - other - step * (i - j)`, with `one` in iteration `i` and `other` in
        iteration `j`."""
        return self.ceiling(one, step).plus(self.ceiling(other.scaled(-1), -step)).interval()[1]

    def _are_in_step(self, one: Extent, other: Extent) -> bool:
        """Whether they are single indices that only the loop's index moves, a constant apart."""
        (low, high), (other_low, other_high) = one, other
        others = (value for value, _ in low.terms if value is not self.index)
        is_alike = low == high and other_low == other_high and low.terms == other_low.terms
        return is_alike and self.varying.isdisjoint(others)

    def _distance(self, one: Extent, other: Extent) -> int | None:
        """The only one at which they can meet, if there is just one."""
        (low, high), (other_low, other_high) = one, other
        if not (step := self.step(low)):
            return None
        if self._are_in_step(one, other) and not (low.offset - other_low.offset) % step:
            return (low.offset - other_low.offset) // step
        reach = max(self._most(high, other_low, step), self._most(other_high, low, step))
        return 0 if reach < abs(step) else None
