"""Finds the user's loops whose passes threads can share.

No pass may read what another writes, in memory or in a variable. All that a pass writes to an
array must lie in one *slab* of it, so that a copy of the slab can undo the pass. That would
also undo what another thread has written to a part of the slab that the pass leaves alone.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...analysis.domain import iterated_shape
from ...ir.aliases import Aliases, base_of, flows, reads, writes
from ...ir.graph import Graph, Node, Region, Value
from ...ir.sizes import Affine, linear_form
from ...ops import Kind
from ...records import record
from ..licm import may_leave
from .vectorize import independent_passes

_WITHOUT_PYTHON = ("load", "store", "disjoint", "check", "empty", "release", "poll", "kernel")
_PASSES_ON = ("checkpoint", "exit", "jump", "block", "for", "while", "item")
_FEWEST_PASSES = 8
_MOST_NODES = 600
_LONGEST_STEP = 2**12
_SHARED_ANYWAY = 2**15  # elements; threads share such a kernel, and keep its halves in their caches
_QUICKER_TO_REDUCE = 8  # an element that is not stored
# Work is in additions.
_WORTH_COMPILING = 2**16
_WORK_PER_COPY = 6  # the least that pays for copying one element of a slab
_KERNEL_CALL, _LANES = 30, 4
_GUESSED_COUNT = 512

Extent = tuple[Affine, Affine]  # the least and the greatest index on one axis
Box = tuple[Value, list[Extent]]


@record
class Slab:
    """Pass `p` has `abs(step)` indices of one axis, from `start + step * p` up."""

    array: Value
    axis: int
    start: Affine
    step: int
    fixed: dict[int, Affine]  # the one index that it has on some slower axes
    spanned: list[int]  # the other slower axes, which are neighbours in memory
    may_be_shared: bool = False  # with other threads, which may write what the passes do not

    @property
    def whole_axes(self) -> list[int]:
        axes = range(len(self.array.shape))
        return [axis for axis in axes if axis != self.axis and axis not in self.fixed]


@record
class SharedPasses:
    slabs: list[Slab]
    apart: list[tuple[Value, Value]]  # arrays that must not overlap
    unread: set[Value]  # they may hold what an earlier pass left, and are only passed on


def shared_passes(loop: Node, aliases: Aliases, graph: Graph | None = None) -> SharedPasses | None:
    assert loop.body
    nodes, regions = list(loop.body.walk()), set(loop.body.regions())
    if loop.args[0].high < _FEWEST_PASSES or len(nodes) > _MOST_NODES:
        return None
    work = _work(loop.body.nodes, aliases)
    if work * _likely(loop.args[0]) < _WORTH_COMPILING or independent_passes(loop, aliases):
        return None
    if not all(_suits_a_thread(node, regions) for node in nodes):
        return None
    if (unread := _unread(loop, nodes)) is None:
        return None
    memory = _Memory(loop, nodes)
    slabs = [memory.slab(array) for array in dict.fromkeys(array for array, _ in memory.written)]
    found = [slab for slab in slabs if slab]
    copied = [slab for slab in found if not (graph and _is_blank(slab.array, loop, graph, aliases))]
    if not slabs or len(found) < len(slabs) or work < _WORK_PER_COPY * sum(map(_elements, copied)):
        return None
    for slab in copied:
        slab.may_be_shared = not (aliases.is_private(slab.array) or _is_filled(slab, loop.body, {}))
    apart = memory.arrays_to_keep_apart(aliases)
    return None if apart is None else SharedPasses(copied, apart, unread)


def _is_filled(slab: Slab, region: Region, counts: Mapping[Value, Value]) -> bool:
    """Whether one of a region's writes, whenever the region runs, takes in the whole slab.
    `counts` has the indices of the inner loops around it."""
    for node in region.nodes if abs(slab.step) == 1 else ():
        if node.body and node.name == "for":
            inner = {**counts, node.body.params[0]: node.args[0]}
            if _is_filled(slab, node.body, inner):
                return True
        elif node.name == "store" and node.args[0] is slab.array:
            indices = [node.args[2 + axis] for axis in slab.whole_axes]
            sizes = [slab.array.shape[axis] for axis in slab.whole_axes]
            if len(set(indices)) == len(indices) and list(map(counts.get, indices)) == sizes:
                return True
        elif node.body and node.name == "kernel" and any(_fills(m, slab) for m in node.body.nodes):
            return True
        if node.body and may_leave(node.body):
            break
    return False


def _fills(member: Node, slab: Slab) -> bool:
    view = member.args[0].made_by("view") if member.name == "assign" else None
    if not view or view.args[0] is not slab.array or member.args[2:]:
        return False
    kept = ((axis, view.attrs["axes"][axis][0]) for axis in slab.whole_axes)
    return all(
        own is not None and view.result.shape[own] == slab.array.shape[axis] for axis, own in kept
    )


def _is_blank(array: Value, loop: Node, graph: Graph, aliases: Aliases) -> bool:
    """Whether it holds nothing when the loop starts, and so nothing need be put back."""
    made = array.made_by("empty")
    nodes = next(region.nodes for region in graph.body.regions() if loop in region.nodes)
    if not made or made.attrs.get("zeroed") or made not in nodes:
        return False
    between = Region(nodes=nodes[nodes.index(made) : nodes.index(loop)]).walk()
    touched = (a for node in between for a in (reads if node.name == "host" else writes)(node))
    return not any(aliases.may_alias(array, other) for other in touched)


def _suits_a_thread(node: Node, regions: set[Region]) -> bool:
    """Whether it needs neither Python nor an array's owner, and stays in the loop."""
    if node.name == "kernel":
        assert node.body
        members = node.body.nodes
        reduces = any(member.op.kind is Kind.REDUCTION for member in members)
        most = _SHARED_ANYWAY * (_QUICKER_TO_REDUCE if reduces else 1)
        return math.prod(size.low for size in iterated_shape(members[0])) < most
    if node.body:
        return all(value.is_scalar for value in node.results + node.body.params)
    if node.target:
        return node.target in regions and all(value.is_scalar for value in node.args)
    is_known = node.name in _WITHOUT_PYTHON + _PASSES_ON or node.op.kind is Kind.VIEW
    return is_known or node.op.computes or node.is_array_operation


def _unread(loop: Node, nodes: Sequence[Node]) -> set[Value] | None:
    """All that the carried values are passed to, or None if something computes with one."""
    assert loop.body
    pairs = list(flows(Graph(Region(nodes=[loop]))))
    choices = [node for node in nodes if node.name == "where" and node.result.is_scalar]
    pairs += [(arm, node.result) for node in choices for arm in node.args[1:]]
    pairs += [(node.args[0], node.result) for node in nodes if node.name == "item"]
    unread = set(loop.body.params[1:])
    while more := {receiver for value, receiver in pairs if value in unread} - unread:
        unread |= more
    for node in nodes:
        is_decided = node.name == "for" or node in choices  # by its first operand
        used = node.args[:1] if is_decided else () if node.name in _PASSES_ON else node.args
        if not unread.isdisjoint([*used, *node.sizes()]):
            return None
    return unread


def _likely(count: Value) -> int:
    return count.high if count.known is not None else min(count.high, _GUESSED_COUNT)


def _work(nodes: Iterable[Node], aliases: Aliases) -> float:
    total = 0.0
    for node in nodes:
        if not node.body:
            total += node.op.cost * (node.name not in _PASSES_ON)
        elif node.name == "kernel":
            members = node.body.nodes
            each = sum(member.op.cost + len(reads(member)) for member in members) / _LANES
            total += _KERNEL_CALL + each * math.prod(map(_likely, iterated_shape(members[0])))
        elif node.name == "for":
            lanes = _LANES if independent_passes(node, aliases) else 1
            total += _work(node.body.nodes, aliases) * _likely(node.args[0]) / lanes
        else:
            total += _work(node.body.nodes, aliases) * (
                _GUESSED_COUNT if node.name == "while" else 1
            )
    return total


def _elements(slab: Slab) -> int:
    return abs(slab.step) * math.prod(_likely(slab.array.shape[a]) for a in slab.whole_axes)


def _constant(number: int) -> Affine:
    return Affine(frozenset(), number)


def _last(size: Value) -> Affine:
    return linear_form(size).plus(_constant(-1))


class _Memory:
    """What the passes of a loop access, in the arrays that exist before it."""

    def __init__(self, loop: Node, nodes: Sequence[Node]) -> None:
        assert loop.body
        self.index, self.count = loop.body.params[0], loop.args[0]
        self.varying = {value for node in nodes for value in node.results}
        self.varying.update(value for region in loop.body.regions() for value in region.params)
        self.written = list(self.boxes((node, a) for node in nodes for a in writes(node)))
        self.read = list(self.boxes((node, a) for node in nodes for a in reads(node)))

    def boxes(self, accesses: Iterable[tuple[Node, Value]]) -> Iterator[Box]:
        for node, array in accesses:
            if base_of(array) not in self.varying:
                is_element = node.name in ("load", "store")
                indices = node.args[len(node.args) - len(array.shape) :] if is_element else None
                yield self.box(array, indices)

    def box(self, array: Value, indices: Sequence[Value] | None = None) -> Box:
        extents = [(_constant(0), _last(size)) for size in array.shape]
        if indices is not None:
            extents = [(linear_form(index),) * 2 for index in indices]
        if view := array.made_by("view"):
            array, *starts = view.args
            inner, extents = extents, []
            for start, (axis, step) in zip(starts, view.attrs["axes"], strict=True):
                ends = (_constant(0),) * 2 if axis is None else inner[axis]
                first, last = (linear_form(start).plus(end.scaled(step)) for end in ends)
                extents.append((first, last) if step > 0 else (last, first))
        if array in self.varying:  # another kind of view, which may reach all of its base
            assert array.node
            return self.box(array.node.args[0])
        return array, extents

    def step(self, form: Affine) -> int:
        return dict(form.terms).get(self.index, 0)

    def ceiling(self, form: Affine, step: int = 0) -> Affine:
        """Of values from before the loop, and in no pass `p` less than `form - step * p`."""
        kept = frozenset(term for term in form.terms if term[0] not in self.varying)
        rest = frozenset(term for term in form.terms - kept if term[0] is not self.index)
        total = Affine(kept, Affine(rest, form.offset).interval()[1])
        return total.plus(_last(self.count).scaled(max(self.step(form) - step, 0)))

    def most(self, one: Affine, other: Affine, step: int = 0) -> int:
        """A bound on `one - other - step * (p - q)`, with `one` in pass `p` and `other` in `q`."""
        return self.ceiling(one, step).plus(self.ceiling(other.scaled(-1), -step)).interval()[1]

    def never_meet(self, one: Extent, other: Extent) -> bool:
        """Whether two extents are apart whenever their passes differ."""
        (low, high), (other_low, other_high), step = one, other, self.step(one[0])
        if min(self.most(high, other_low), self.most(other_high, low)) < 0:
            return True
        reach = max(self.most(high, other_low, step), self.most(other_high, low, step))
        return bool(step) and reach < abs(step)

    def arrays_to_keep_apart(self, aliases: Aliases) -> list[tuple[Value, Value]] | None:
        apart: dict[frozenset[Value], tuple[Value, Value]] = {}
        for (one, extents), (other, others) in itertools.product(
            self.written, self.written + self.read
        ):
            if one is other and not any(map(self.never_meet, extents, others)):
                return None
            if one is not other and aliases.may_alias(one, other):
                if base_of(one) is base_of(other):
                    return None
                apart[frozenset((one, other))] = one, other
        return list(apart.values())

    def slab(self, array: Value) -> Slab | None:
        layout = array.array.layout
        boxes = [extents for written, extents in self.written if written is array]
        for rank, axis in enumerate(layout.order if layout.dense else ()):
            step = self.step(boxes[0][axis][0])
            floors = [self.ceiling(box[axis][0].scaled(-1), -step).scaled(-1) for box in boxes]
            start = min(floors, key=lambda floor: floor.offset)
            spans = [self.ceiling(box[axis][1], step).plus(start.scaled(-1)) for box in boxes]
            if (
                0 < abs(step) <= _LONGEST_STEP
                and all(floor.terms == start.terms for floor in floors)
                and all(span.interval()[1] < abs(step) for span in spans)
            ):
                return Slab(array, axis, start, step, *self.slower(layout.order[:rank], boxes))
        return None

    def slower(
        self, axes: Sequence[int], boxes: Sequence[Sequence[Extent]]
    ) -> tuple[dict[int, Affine], list[int]]:
        def moves(axis: int) -> bool:
            first, *others = {end for box in boxes for end in box[axis]}
            return bool(others) or any(value in self.varying for value, _ in first.terms)

        ranks = [rank for rank, axis in enumerate(axes) if moves(axis)]
        spanned = list(axes[ranks[0] : ranks[-1] + 1]) if ranks else []
        return {axis: boxes[0][axis][0] for axis in axes if axis not in spanned}, spanned
