"""Parallel loops: threads share the iterations of one of the user's own.

No iteration may read what another writes, in memory or in a variable. All that an iteration writes
to an array must lie in one *slab* of it, so that a copy of the slab can undo the iteration. That
would also undo what another thread has written to a part of the slab that the iteration leaves
alone.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

from ... import cost
from ...analysis.dependence import Dependences, Footprint, Meeting
from ...analysis.domain import iterated_shape
from ...exits import Settings
from ...ir.aliases import Aliases, base_of, flows, reads, writes
from ...ir.graph import Graph, Node, Region, Value
from ...ir.sizes import Affine
from ...ops import Kind
from ...records import record
from ...runtime import thread_count
from ..licm import may_leave
from . import is_candidate, polls_first

_WITHOUT_PYTHON = ("load", "store", "disjoint", "check", "empty", "kernel")
_PASSES_ON = ("checkpoint", "exit", "jump", "block", "for", "while", "item")
_MOST_NODES = 600
_LONGEST_STEP = 2**12
_SHARED_ANYWAY = 2**15  # elements; threads share such a kernel, and keep its halves in their caches
_QUICKER_TO_REDUCE = 8  # an element that is not stored
# Work is in additions.
_WORK_PER_COPY = 6  # the least that pays for copying one element of a slab
_KERNEL_CALL, _LANES = 30, 4


@record
class Slab:
    """Iteration `i` has `abs(step)` indices of one axis, from `start + step * i` up."""

    array: Value
    axis: int
    start: Affine
    step: int
    fixed: dict[int, Affine]  # the one index that it has on some slower axes
    spanned: list[int]  # the other slower axes, which are neighbours in memory
    may_be_shared: bool = False  # with other threads, which may write what the iterations do not

    @property
    def whole_axes(self) -> list[int]:
        axes = range(len(self.array.shape))
        return [axis for axis in axes if axis != self.axis and axis not in self.fixed]


@record
class ParallelPlan:
    slabs: list[Slab]
    apart: list[tuple[Value, Value]]  # arrays that must not overlap
    unread: set[Value]  # they may hold what an earlier iteration left, and are only passed on


def parallelize_loops(graph: Graph, settings: Settings) -> None:
    """Only the outermost: a third copy of an inner loop would seldom run."""
    aliases = functools.cache(lambda: Aliases(graph))

    def pays(loop: Node) -> bool:
        assert loop.body
        work, size = _work(loop.body.nodes), sum(1 for _ in loop.body.walk())
        if size > _MOST_NODES or work * _likely(loop.args[0]) < cost.WORTH_A_FAST_PATH:
            return False
        if any(node.name == "kernel" and _is_shared_anyway(node) for node in loop.body.walk()):
            return False
        plan = parallel_plan(loop, aliases(), graph)
        return bool(plan and work >= _WORK_PER_COPY * sum(map(_elements, plan.slabs)))

    def visit(region: Region) -> None:
        for node in region.nodes:
            if is_candidate(node) and polls_first(node) and pays(node):
                node.attrs["parallel"] = True
            elif node.body:
                visit(node.body)

    if thread_count() > 1:
        visit(graph.body)


def parallel_plan(loop: Node, aliases: Aliases, graph: Graph | None = None) -> ParallelPlan | None:
    """With the graph, it leaves out the slabs of arrays that hold nothing yet."""
    assert loop.body
    dependences, regions = Dependences(loop, aliases), set(loop.body.regions())
    if not all(_suits_a_thread(node, regions) for node in dependences.nodes):
        return None
    unread, written = _unread(loop, dependences.nodes), list(dependences.footprints(written=True))
    slabs = [_slab(dependences, base, written) for base in dict.fromkeys(x.base for x in written)]
    if unread is None or not slabs or None in slabs:
        return None
    apart: dict[frozenset[Value], tuple[Value, Value]] = {}
    for one, other in itertools.product(
        written, [*written, *dependences.footprints(written=False)]
    ):
        dependence = dependences.between(one, other)
        if dependence.meeting is Meeting.IF_ALIASED and base_of(one.base) is not base_of(
            other.base
        ):
            apart[frozenset((one.base, other.base))] = one.base, other.base
        elif dependence.meeting is not Meeting.NEVER and dependence.distance != 0:
            return None
    copied = [s for s in slabs if s and not (graph and _is_blank(s.array, loop, graph, aliases))]
    for slab in copied:
        slab.may_be_shared = not (aliases.is_private(slab.array) or _is_filled(slab, loop.body, {}))
    return ParallelPlan(copied, list(apart.values()), unread)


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


def _is_shared_anyway(kernel: Node) -> bool:
    assert kernel.body
    members = kernel.body.nodes
    reduces = any(member.op.kind is Kind.REDUCTION for member in members)
    most = _SHARED_ANYWAY * (_QUICKER_TO_REDUCE if reduces else 1)
    return math.prod(size.low for size in iterated_shape(members[0])) >= most


def _suits_a_thread(node: Node, regions: set[Region]) -> bool:
    """Whether it needs neither Python nor an array's owner, and stays in the loop."""
    if node.body:
        return all(value.is_scalar for value in node.results + node.body.params)
    if node.target:
        return node.target in regions and all(value.is_scalar for value in node.args)
    is_known = node.name in _WITHOUT_PYTHON + _PASSES_ON or node.op.kind is Kind.VIEW
    return is_known or node.op.is_bookkeeping or node.op.computes or node.is_array_operation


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
    return count.high if count.known is not None else min(count.high, cost.GUESSED_ITERATIONS)


def _work(nodes: Iterable[Node]) -> float:
    total = 0.0
    for node in nodes:
        if not node.body:
            total += node.op.cost * (node.name not in _PASSES_ON)
        elif node.name == "kernel":
            members = node.body.nodes
            each = sum(member.op.cost + len(reads(member)) for member in members) / _LANES
            total += _KERNEL_CALL + each * math.prod(map(_likely, iterated_shape(members[0])))
        elif node.name == "for":
            lanes = _LANES if "vectorize" in node.attrs else 1
            total += _work(node.body.nodes) * _likely(node.args[0]) / lanes
        else:
            total += _work(node.body.nodes) * (
                cost.GUESSED_ITERATIONS if node.name == "while" else 1
            )
    return total


def _elements(slab: Slab) -> int:
    return abs(slab.step) * math.prod(_likely(slab.array.shape[a]) for a in slab.whole_axes)


def _slab(dependences: Dependences, array: Value, written: Sequence[Footprint]) -> Slab | None:
    layout, boxes = array.array.layout, [each.extents for each in written if each.base is array]
    for rank, axis in enumerate(layout.order if layout.dense else ()):
        step = dependences.step(boxes[0][axis][0])
        floors = [dependences.ceiling(box[axis][0].scaled(-1), -step).scaled(-1) for box in boxes]
        start = min(floors, key=lambda floor: floor.offset)
        spans = [dependences.ceiling(box[axis][1], step).plus(start.scaled(-1)) for box in boxes]
        if (
            0 < abs(step) <= _LONGEST_STEP
            and all(floor.terms == start.terms for floor in floors)
            and all(span.interval()[1] < abs(step) for span in spans)
        ):
            slower = {a: {end for box in boxes for end in box[a]} for a in layout.order[:rank]}
            spanned = _spanned(slower, dependences.varying)
            fixed = {a: boxes[0][a][0] for a in slower if a not in spanned}
            return Slab(array, axis, start, step, fixed, spanned)
    return None


def _spanned(indices: Mapping[int, set[Affine]], varying: set[Value]) -> list[int]:
    """The axes from the first on which the index moves to the last."""
    ranks = [
        rank
        for rank, forms in enumerate(indices.values())
        if len(forms) > 1 or any(value in varying for form in forms for value, _ in form.terms)
    ]
    return list(indices)[ranks[0] : ranks[-1] + 1] if ranks else []
