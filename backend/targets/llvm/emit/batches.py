"""Which kernels join the run's batch (`runtime/batches.c`), and what has to wait for it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ....ir.aliases import Aliases, reads, writes
from ....ir.graph import Graph, Node, Region, Value
from ....ir.sizes import linear_form, most_elements
from ....nest import transforms
from ....nest.ir import Nest
from ....nest.lower import lower
from ....ops.lanes import Lane
from ....passes.loops.queue import Slicing, Touch, may_be_sliced, slicing_of
from ....passes.partition import is_tiny
from ...native.abi import position_of, word_total
from ...native.driver import is_on_stack
from ..instructions.code import POINTER

if TYPE_CHECKING:
    from ..driver import Driver
    from .kernels import Outlined

_MOST_ACCESSES = 32  # the runtime's MOST_ARRAYS
_CACHE_LINE = 64
_SMALL = 512  # elements, which take about as long as queueing them
_LOOPS = ("for", "while")


class Batches:
    def __init__(self, graph: Graph, aliases: Aliases) -> None:
        self.aliases = aliases
        self.queued: dict[Node, tuple[Nest, Slicing]] = {}
        self.waits: set[Node] = set()  # before these
        kernels = [node for node in graph.walk() if node.name == "kernel" and _may_queue(node)]
        if not kernels[1:] and not (kernels and any(n.name in _LOOPS for n in graph.walk())):
            return
        for kernel in kernels:
            nest = lower(kernel)
            slicing = slicing_of(kernel, nest)
            if slicing and _fits(nest, slicing):
                self.queued[kernel] = nest, slicing
        touches = [touch for _, slicing in self.queued.values() for touch in slicing.touches]
        self.written = frozenset().union(*(aliases.roots(t.array) for t in touches if t.use))
        for kernel in list(self.lone_kernels(graph.body, is_loop=False)):
            del self.queued[kernel]
        self.place_waits(graph.body, is_pending=False)

    def queues(self, node: Node) -> bool:
        """Whether it is a queued kernel, or has one inside."""
        return node in self.queued or bool(node.body and self.queued.keys() & node.body.walk())

    def needs_batch_run(self, node: Node) -> bool:
        """A new array may lie where a queued kernel uses a dead one, so any write has to wait."""
        if node.name in ("host", "observe"):
            return True
        if node.name in _LOOPS:
            return not self.queues(node)
        members = node.body.nodes if node.body and node.name == "kernel" else [node]
        if node in self.queued or not all(is_tiny(m) for m in members if m.is_array_operation):
            return node not in self.queued
        own = {value for member in members for value in member.results}
        return any(
            not is_on_stack(array) and array not in own for m in members for array in writes(m)
        ) or any(self.written & self.aliases.roots(array) for m in members for array in reads(m))

    def lone_kernels(self, region: Region, is_loop: bool) -> Iterator[Node]:
        """Those that would be alone in every batch, or among a few that are all small."""
        groups = itertools.groupby(region.nodes, self.needs_batch_run)
        stretches = [[] if waits else list(filter(self.queues, nodes)) for waits, nodes in groups]
        has_waits = len(stretches) > 1
        if is_loop:
            stretches[0] += stretches[-1]
            del stretches[max(len(stretches) - 1, 1) :]
        for stretch in (s for s in stretches if all(node in self.queued for node in s)):
            if len(stretch) == 1 or (has_waits and all(map(_is_small, stretch))):
                yield from stretch
        for node in region.nodes:
            if node.body and node.name != "kernel":
                yield from self.lone_kernels(node.body, is_loop or node.name in _LOOPS)

    def place_waits(self, region: Region, is_pending: bool) -> None:
        for node in region.nodes:
            if is_pending and self.needs_batch_run(node):
                self.waits.add(node)
                is_pending = False
            queues = self.queues(node)
            if node.body and node.name != "kernel" and (is_pending or queues):
                self.place_waits(node.body, is_pending or node.name in _LOOPS)
            is_pending |= queues


def _may_queue(kernel: Node) -> bool:
    assert kernel.body
    members = kernel.body.nodes
    arrays = [arg for member in members for arg in member.args if arg.is_array]
    return may_be_sliced(kernel) and not is_tiny(members[0]) and not any(map(is_on_stack, arrays))


def _is_small(kernel: Node) -> bool:
    assert kernel.body
    values = (value for member in kernel.body.nodes for value in member.args + member.results)
    return all(most_elements(value.shape) <= _SMALL for value in values if value.is_array)


def _fits(nest: Nest, slicing: Slicing) -> bool:
    return transforms.jammed_loop(nest) is None and len(_merged(slicing.touches)) <= _MOST_ACCESSES


def _merged(touches: Sequence[Touch]) -> list[tuple[Touch, int, int]]:
    """Touches that differ by a constant offset are one, with the least and the most of those."""
    merged: list[tuple[Touch, int, int]] = []
    for touch in touches:
        for number, (first, least, most) in enumerate(merged):
            if touch.is_beside(first):
                offset = linear_form(touch.start).offset - linear_form(first.start).offset
                merged[number] = first, min(least, offset), max(most, offset)
                break
        else:
            merged.append((touch, 0, 0))
    return merged


def _bytes_touched(nest: Nest, touches: Sequence[Touch]) -> int:
    """For each element. One that has no neighbour in its row takes a line of the cache."""
    scattered = {a.array for a in nest.accesses if not a.is_contiguous and a.axes[-1] is not None}
    sizes = {
        (touch.base, touch.array in scattered): touch.array.dtype.itemsize
        for touch in touches
        if touch.axis is not None
    }
    return sum(_CACHE_LINE if apart else size for (_, apart), size in sizes.items())


def write_queueing(driver: Driver, kernel: Node, outlined: Outlined, nanoseconds: Lane) -> None:
    (nest, slicing), function = driver.batches.queued[kernel], driver.function

    def product(sizes: Sequence[Value], factor: int = 1) -> Lane:
        return math.prod(map(driver.scalar, sizes), start=function.constant(factor))

    merged, unit = _merged(slicing.touches), product(slicing.unit)
    others = [size for n, loop in enumerate(nest.loops) if n != nest.split for size in loop]
    band_bytes = unit * product(others, _bytes_touched(nest, slicing.touches))
    counts = map(function.constant, (word_total(outlined.arguments), len(merged)))
    fields = [*counts, driver.scalar(slicing.count), unit, nanoseconds, band_bytes]
    for touch, least, most in merged:
        base, itemsize = driver.array(touch.base), touch.base.dtype.itemsize
        if touch.base.array.layout.dense:
            data, size = base.data, product(touch.base.shape, itemsize)
        else:
            data, end = base.extent(function, itemsize)
            size = function.distance(data, end)
        axis, start, zero = touch.axis, driver.scalar(touch.start), function.constant(0)
        fields += [function.constant(outlined.word_of(touch.array)), data, size]
        fields += [zero, zero] if axis is None else [base.strides[axis], base.shape[axis]]
        last = start + driver.scalar(touch.length) + (most - 1)
        fields += [start + least, last, function.constant(int(touch.use))]

    name, words = driver.module.define(outlined.function), outlined.arguments[:]
    table = driver.module.table([_encoded(field, words) for field in fields])
    driver.calls.write(words)
    pointers = (function.lane(POINTER, 1, text) for text in (f"@{name}", table))
    function.call("pijit_queue", driver.run, driver.calls.words, *pointers)


def _encoded(field: Lane, words: list[Lane]) -> int:
    """Twice a constant, or else one more than twice the position of a word, which may be new."""
    if field.known is not None:
        return 2 * int(field.known)
    if all(word.text != field.text for word in words):
        words.append(field)
    return 2 * position_of(field, words) + 1
