"""Fusion: gathers array operations into kernels.

A region is read in order. Array operations collect in pending clusters, which are independent of
each other, and a cluster is emitted when something needs its results or its memory. A checkpoint
that nothing fails to waits too, so that statements fuse across it unless a speculation needs it, or
an allocation that follows a write.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

from ..analysis.dependence import are_different_edges, are_shifted, disjointness, edge_index
from ..analysis.domain import Domain, iterated_shape, loop_order
from ..exits import Cause, Settings
from ..ir.aliases import Aliases, base_of, is_fresh, reads, writes
from ..ir.builder import Builder
from ..ir.graph import ONE, TRUE, Graph, Node, Region, Value, kernel_of
from ..ir.layouts import dense_type
from ..ir.sizes import most_elements
from ..nest.fission import SHORTEST_ROW
from ..ops import Kind
from ..records import record, replace
from .allocations import allocations

MAX_NODES = 96  # larger kernels spill registers, and take long to compile
_MOST_PENDING = 24  # every node is compared with each of them


@record
class _Cluster:
    domain: Domain
    wary: set[Node]  # of the region: they are kept in order like nodes that can fail
    precedes_checkpoint: bool = False

    @property
    def nodes(self) -> list[Node]:
        return self.domain.nodes

    @cached_property
    def can_fail(self) -> bool:
        return any(node.can_fail or node in self.wary for node in self.nodes)

    @cached_property
    def reads(self) -> list[Value]:
        arrays = dict.fromkeys(array for node in self.nodes for array in reads(node))
        return [array for array in arrays if array not in self.domain.axes]

    @cached_property
    def writes(self) -> list[Value]:
        return list(dict.fromkeys(array for node in self.nodes for array in writes(node)))

    @property
    def tables(self) -> list[Value]:
        return [node.table for node in self.nodes if node.table]

    def defines(self, values: Sequence[Value]) -> bool:
        return any(value in self.domain.axes for value in values)

    def adopt_sizes(self, consumer: Node) -> None:
        """Take the sizes of an operation on a member. Where neither of two sizes is the constant
        one, a check before the operation has made them equal, though they are different values."""
        own, wanted = self.domain.shape, iterated_shape(consumer)
        if (
            own != wanted
            and [size == ONE for size in own] == [size == ONE for size in wanted]
            and self.defines(consumer.aligned_args)
            and all(node.op.kind is Kind.ELEMENTWISE for node in self.nodes)
        ):
            for node in self.nodes:
                node.result.type = replace(node.result.array, shape=wanted)
            self.domain.shape = wanted


def fuse(graph: Graph, settings: Settings) -> None:
    aliases, users = Aliases(graph), graph.users()
    arms = {node.body for node in graph.walk() if node.name in ("if", "block")}
    arms |= {node.body for node in graph.walk() if _repeats_from_outside(node)}
    for region in list(graph.body.regions()):
        fuser = partial(_Fuser, region, aliases, users, Cause.DISJOINT not in settings.refuted)
        _fuse_region(region, fuser, partial(allocations, region, users, region in arms))


def _repeats_from_outside(node: Node) -> bool:
    """Whether it is a loop without effects, whose failures leave by the checkpoint before it."""
    members = node.body.walk() if node.body and node.name == "for" else ()
    return node.name == "for" and all(member.name != "checkpoint" for member in members)


def _fuse_region(
    region: Region,
    fuser: Callable[[set[Node]], _Fuser],
    find_allocations: Callable[[], Iterator[tuple[Node, bool]]],
) -> None:
    """Only fusion shows what needs memory. Where an allocation turns out to lack a checkpoint, it
    starts again and keeps that checkpoint, and if that is not enough, the order of its nodes."""
    nodes, checkpoints = region.nodes, _checkpoint_of_each(region.nodes)
    operations = [node for node in nodes if node.is_array_operation]
    before = [(n, n.args[:], n.attrs.copy(), [v.type for v in n.results]) for n in operations]
    # A checkpoint before all array operations holds nothing back.
    wary = {checkpoints[node] for node in operations[:1] if node in checkpoints}
    while True:
        fuser(wary).run()
        found = dict(find_allocations())
        exposed = [node for node, is_undoable in found.items() if not is_undoable]
        members = [n for n in Region(nodes=exposed).walk() if n in checkpoints]
        more = {checkpoints[member] for member in members} - wary or set(members) - wary
        if not more:
            break
        wary |= more
        region.nodes = nodes
        for node, args, attrs, types in before:
            node.args, node.attrs = args[:], attrs.copy()
            for value, type in zip(node.results, types, strict=True):
                value.type = type
    for node in found.keys() - exposed:
        node.attrs["allocates"] = True


class _Fuser:
    def __init__(
        self,
        region: Region,
        aliases: Aliases,
        users: dict[Value, list[Node]],
        speculate: bool,
        wary: set[Node],
    ) -> None:
        self.nodes, region.nodes = region.nodes, []
        self.out = Builder(region)
        self.aliases, self.users, self.speculate = aliases, users, speculate
        self.wary, self.unvisited = wary, set(self.nodes)
        self.pending: list[_Cluster] = []
        self.checkpoint: Node | None = None
        self.new_values: set[Value] = set()  # since the last checkpoint

    def run(self) -> None:
        failed_to = self.wary | {
            checkpoint
            for node, checkpoint in _checkpoint_of_each(self.nodes).items()
            if node.can_fail or node.body or node in self.wary
        }
        for node in self.nodes:
            self.unvisited.remove(node)
            if node.name == "checkpoint" or (writes(node) and not self.is_unseen(node)):
                # What can fail must do so before the next effect, and under its own checkpoint.
                self.emit([cluster for cluster in self.pending if cluster.can_fail])
            self.new_values.update(node.results)
            if node.name == "checkpoint":
                self.checkpoint = node
                self.new_values.clear()
                for cluster in self.pending:
                    cluster.precedes_checkpoint = True
                if node in failed_to:
                    # What follows it is run again after a failure, and must not have warned yet.
                    self.place_checkpoint()
            elif node.is_array_operation:
                self.add(node)
            else:
                is_fence = "effect" in node.attrs and "relaxed" not in node.attrs
                is_barrier = node.body or node.op.ends_region or is_fence
                self.emit([c for c in self.pending if is_barrier or self.depends(node, c)])
                self.out.region.nodes.append(node)

    def is_unseen(self, node: Node) -> bool:
        """Whether it assigns to an array that a failure would discard."""
        base = base_of(node.args[0])
        is_safe = node.name == "assign" or "checked" in node.attrs
        return is_safe and is_fresh(base) and base in self.new_values

    def place_checkpoint(self) -> None:
        if self.checkpoint:
            self.emit([cluster for cluster in self.pending if cluster.precedes_checkpoint])
            self.out.region.nodes.append(self.checkpoint)
            self.checkpoint = None

    def conflicts(self, node: Node, cluster: _Cluster) -> list[tuple[Value, Value]]:
        """The pairs of arrays, the node's first, whose order of access may matter."""
        pairs = [(a, b) for a in reads(node) + writes(node) for b in cluster.writes]
        pairs += [(a, b) for a in writes(node) for b in cluster.reads]
        pairs = [(a, b) for a, b in dict.fromkeys(pairs) if self.aliases.may_alias(a, b)]
        # A kernel that wrote two far edges would tie together the first band and the last.
        return [(a, b) for a, b in pairs if not are_different_edges(a, b)]

    def depends(self, node: Node, cluster: _Cluster) -> bool:
        return cluster.defines(node.args) or bool(self.conflicts(node, cluster))

    def add(self, node: Node) -> None:
        related = [cluster for cluster in self.pending if self.depends(node, cluster)]
        joinable = [cluster for cluster in related if node.table not in cluster.domain.axes]
        joinable = [cluster for cluster in joinable if self.can_share_memory(node, cluster)]
        joinable = [cluster for cluster in joinable if cluster in self.pending]
        for cluster in joinable:
            cluster.adopt_sizes(node)
        if node.op.kind is Kind.REDUCTION and not _joined(joinable, node) and self.split(node):
            return
        choices = [joinable, *([cluster] for cluster in reversed(joinable) if joinable[1:]), []]
        chosen, domain = next((choice, d) for choice in choices if (d := _joined(choice, node)))
        self.emit([cluster for cluster in related if cluster not in chosen], sparing=chosen)
        self.pending = [cluster for cluster in self.pending if cluster not in chosen]
        self.pending.append(_Cluster(domain, self.wary, any(c.precedes_checkpoint for c in chosen)))
        self.emit(self.pending[:-_MOST_PENDING])

    def can_share_memory(self, node: Node, cluster: _Cluster) -> bool:
        """Whether every element that both touch is touched in one and the same iteration."""
        conflicts, tables = self.conflicts(node, cluster), [node.table, *cluster.tables]
        if any(a is b and a in tables for a, b in conflicts):
            return False
        pairs = [(a, b) for a, b in conflicts if a is not b]
        apart = self.out.all(*(disjointness(self.out, a, b) for a, b in pairs))
        if apart.known is not None:
            return apart == TRUE
        if not (self.speculate and writes(node) and cluster.defines(node.args)):
            return False
        if any(are_shifted(a, b) for a, b in pairs):
            return False
        self.place_checkpoint()
        self.out.check(apart, speculation=Cause.DISJOINT.name)
        return True

    def split(self, node: Node) -> bool:
        """Reduce along the innermost axis first, where the axes do not make one run in memory."""
        (operand,), axes = node.args, node.attrs["axes"]
        order = loop_order(operand)
        if len(axes) < 2 or order[-1] not in axes or node.is_in_order or "order" in node.attrs:
            return False
        keeps = len(node.result.shape) == len(operand.shape)
        kept = [axis for axis in range(len(operand.shape)) if keeps or axis != order[-1]]
        shape = [ONE if axis == order[-1] else operand.shape[axis] for axis in kept]
        type = dense_type(operand.dtype, shape, [kept.index(axis) for axis in order[:-1]])
        inner = node.clone([operand], type, axes=order[-1:])
        node.args = inner.results[:]
        node.attrs["axes"] = tuple(kept.index(axis) for axis in axes if axis != order[-1])
        self.add(inner)
        self.add(node)
        return True

    def emit(self, clusters: Sequence[_Cluster], sparing: Sequence[_Cluster] = ()) -> None:
        for cluster in clusters:
            if cluster not in self.pending:
                continue  # it went with a sibling
            self.pending.remove(cluster)
            for other in list(self.pending):
                wanted = other not in sparing and (other in clusters or self.is_complete(other))
                if (
                    wanted
                    and _are_siblings(cluster, other)
                    and (domain := _joined([cluster, other]))
                ):
                    cluster = _Cluster(domain, self.wary)
                    self.pending.remove(other)
            self.out.region.nodes.append(kernel_of(cluster.nodes))

    def is_complete(self, cluster: _Cluster) -> bool:
        """Whether nothing still to come could join it."""
        ready = (value for value in cluster.domain.axes if not cluster.domain.accumulates(value))
        users = (user for value in ready for user in self.users.get(value, ()))
        return not any(user.is_array_operation and user in self.unvisited for user in users)


def _checkpoint_of_each(nodes: Sequence[Node]) -> dict[Node, Node]:
    """For the nodes that follow one in their own region."""
    found, checkpoint = {}, None
    for node in nodes:
        if node.name == "checkpoint":
            checkpoint = node
        elif checkpoint:
            found[node] = checkpoint
    return found


def _are_siblings(one: _Cluster, other: _Cluster) -> bool:
    """Whether one kernel for both would save reading an array twice."""
    if (one.can_fail or other.can_fail) and (one.writes or other.writes):
        return False
    bases = {base_of(array) for array in one.reads if not edge_index(array)}
    return not bases.isdisjoint(map(base_of, other.reads))


def _joined(clusters: Sequence[_Cluster], *extra: Node) -> Domain | None:
    nodes = [node for cluster in clusters[1:] for node in cluster.nodes] + list(extra)
    if not clusters:
        return Domain.of(nodes)
    first = clusters[0].domain
    domain = first.extended(nodes) if len(first.nodes) + len(nodes) <= MAX_NODES else None
    if domain and any("long_rows" in node.attrs for node in domain.nodes):
        row = most_elements(domain.shape[axis] for axis in domain.runs()[-1])
        return domain if row >= SHORTEST_ROW else None
    return domain
