"""Chooses the kernels that are queued, and puts a `wait` before whatever needs their memory.

The runtime interleaves the *slices* of queued kernels, which is time skewing (`runtime/batches.c`).
All that it needs to know is which slices of each array a slice of a kernel touches.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterator, Sequence

from ... import cost
from ...analysis.dependence import ArrayRef, edge_index, offset_between
from ...exits import Settings
from ...ir.aliases import Aliases, base_of, is_on_stack, reads, writes
from ...ir.graph import ONE, ZERO, Graph, Node, Region, Value, make
from ...ir.sizes import linear_form, most_elements
from ...nest.ir import Access, Nest
from ...nest.lower import lower
from ...ops import Kind
from ...records import frozen
from ..partition import is_tiny
from .schedule import choose, jammed_loop, parallel_loop

_MOST_TOUCHES = 32  # the runtime's MOST_ARRAYS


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
        return ArrayRef.of(self.array).base


@frozen
class Slicing:
    count: Value
    unit: tuple[Value, ...]  # the sizes whose product is a slice's iterations of the parallel loop
    touches: tuple[Touch, ...]  # the reads come first

    def merged(self) -> list[tuple[Touch, int, int]]:
        """Touches that differ by a constant offset are one, with the least and most of those."""
        merged: list[tuple[Touch, int, int]] = []
        for touch in self.touches:
            for number, (first, least, most) in enumerate(merged):
                is_alike = (touch.use, touch.axis, touch.length) == (
                    first.use,
                    first.axis,
                    first.length,
                )
                if is_alike and offset_between(touch.array, first.array) is not None:
                    offset = linear_form(touch.start).offset - linear_form(first.start).offset
                    merged[number] = first, min(least, offset), max(most, offset)
                    break
            else:
                merged.append((touch, 0, 0))
        return merged


def queue_kernels(graph: Graph, settings: Settings) -> None:
    kernels = [node for node in graph.walk() if node.name == "kernel" and _may_queue(node)]
    if not kernels[1:] and not (kernels and any(node.op.is_loop for node in graph.walk())):
        return
    queue, nests = _Queue(Aliases(graph)), {kernel: lower(kernel) for kernel in kernels}
    for kernel, nest in nests.items():
        if jammed_loop(nest) is None and (slicing := slicing_of(kernel, nest, parallel_loop(nest))):
            queue.add(kernel, slicing)
    queue.kernels -= set(queue.lone_kernels(graph.body, is_loop=False))
    queue.insert_waits(graph.body, is_pending=False)
    for kernel in queue.kernels:
        schedule = choose(kernel, nests[kernel], settings, is_repeated=True, is_queued=True)
        kernel.attrs["schedule"] = str(schedule)


def _may_queue(kernel: Node) -> bool:
    assert kernel.body
    members = kernel.body.nodes
    return (
        not (is_tiny(members[0]) or kernel.can_fail)
        and all(node.name == "assign" or node.op.kind is Kind.ELEMENTWISE for node in members)
        and not any(is_on_stack(arg) for node in members for arg in node.args if arg.is_array)
    )


class _Queue:
    def __init__(self, aliases: Aliases) -> None:
        self.aliases, self.kernels, self.written = aliases, set[Node](), set[Value]()

    def add(self, kernel: Node, slicing: Slicing) -> None:
        self.kernels.add(kernel)
        self.written.update(*(self.aliases.roots(t.array) for t in slicing.touches if t.use))

    def queues(self, node: Node) -> bool:
        """Whether it is a queued kernel, or has one inside."""
        return node in self.kernels or bool(
            node.body and self.kernels.intersection(node.body.walk())
        )

    def must_wait(self, node: Node) -> bool:
        """A new array may lie where a queued kernel uses a dead one, so any write has to wait."""
        if node.name in ("host", "observe"):
            return True
        if node.op.is_loop:
            return not self.queues(node)
        members = node.body.nodes if node.body and node.name == "kernel" else [node]
        if node in self.kernels or not all(is_tiny(m) for m in members if m.is_array_operation):
            return node not in self.kernels
        own = {value for member in members for value in member.results}
        return any(
            not is_on_stack(array) and array not in own for m in members for array in writes(m)
        ) or any(self.written & self.aliases.roots(array) for m in members for array in reads(m))

    def lone_kernels(self, region: Region, is_loop: bool) -> Iterator[Node]:
        """Those that would be alone in every batch, or among a few that are all small."""
        groups = itertools.groupby(region.nodes, self.must_wait)
        stretches = [[] if waits else list(filter(self.queues, nodes)) for waits, nodes in groups]
        has_waits = len(stretches) > 1
        if is_loop:
            stretches[0] += stretches[-1]
            del stretches[max(len(stretches) - 1, 1) :]
        for stretch in filter(self.kernels.issuperset, stretches):
            if len(stretch) == 1 or (has_waits and all(map(_is_small, stretch))):
                yield from stretch
        for node in region.nodes:
            if node.body and "in_blocks" in node.attrs:  # threads run all of it
                yield from node.body.walk()
            elif node.body and node.name != "kernel":
                yield from self.lone_kernels(node.body, is_loop or node.op.is_loop)

    def insert_waits(self, region: Region, is_pending: bool) -> None:
        nodes, region.nodes = region.nodes, []
        for node in nodes:
            if is_pending and self.must_wait(node):
                region.nodes.append(make("wait"))
                is_pending = False
            region.nodes.append(node)
            queues = self.queues(node)
            if node.body and node.name != "kernel" and (is_pending or queues):
                self.insert_waits(node.body, is_pending or node.op.is_loop)
            is_pending |= queues


def _is_small(kernel: Node) -> bool:
    assert kernel.body
    values = (value for member in kernel.body.nodes for value in member.args + member.results)
    return all(most_elements(value.shape) <= cost.SMALL for value in values if value.is_array)


def slicing_of(kernel: Node, nest: Nest, loop: int | None) -> Slicing | None:
    """Along this loop. None if some slice may touch what another writes. A kernel that writes
    only edges is a single slice."""
    assert kernel.body
    if loop is None or not (nest.stores and _may_queue(kernel)):
        return None
    outputs = {node.args[0] for node in kernel.body.nodes if "output" in node.attrs}
    uses = [(access, Use.READ) for access in nest.loads]
    uses += [
        (s.access, Use.DEFINE if s.access.array in outputs else Use.WRITE) for s in nest.stores
    ]
    touches = [Touch(node.table, Use.READ) for node in kernel.body.nodes if node.table]
    sizes: Sequence[Value] = nest.loops[loop]
    if all(edge_index(store.access.array) for store in nest.stores):
        touches += [_touch_of_whole(access.array, use) for access, use in uses]
        sizes = (ONE, *sizes)
    else:
        touches += [_touch(access, use, loop, len(sizes)) for access, use in uses]
    written = {base_of(touch.array) for touch in touches if touch.use}
    if any(touch.axis is None and base_of(touch.array) in written for touch in touches):
        return None
    slicing = Slicing(sizes[0], tuple(sizes[1:]), tuple(touches))
    return slicing if len(slicing.merged()) <= _MOST_TOUCHES else None


def _touch_of_whole(array: Value, use: Use) -> Touch:
    ref = ArrayRef.of(array)
    if (axis := ref.slowest_axis) is None or ref.axes[axis][1] != 1:
        return Touch(array, use)
    along, _ = ref.axes[axis]
    return Touch(array, use, axis, ref.starts[axis], ONE if along is None else array.shape[along])


def _touch(access: Access, use: Use, loop: int, merged: int) -> Touch:
    """A loop that merges several axes is sliced along the slowest."""
    array, fastest = access.array, access.axes[loop]
    ref, order = ArrayRef.of(array), array.array.layout.order
    if fastest in order and ref.base.array.layout.dense:
        sliced = order[order.index(fastest) + 1 - merged], 1
        if sliced in ref.axes:
            return Touch(array, use, axis := ref.axes.index(sliced), ref.starts[axis])
    return Touch(array, use)
