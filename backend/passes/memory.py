"""Memory planning: gives kernels their outputs, and says when each array dies."""

from __future__ import annotations

from collections.abc import Iterator

from ..analysis.domain import Domain
from ..ir.aliases import base_of, reads
from ..ir.graph import ABSENT, ONE, Constant, Graph, Node, Region, Value, kernel_of, make
from ..ir.layouts import dense_type
from ..ir.sizes import forget_forms, most_elements
from ..ops import Kind
from .dead_code import failures

STACK_BYTES = 1024  # the largest array on the stack
TOTAL_STACK_BYTES = 32 * 1024


def plan_memory(graph: Graph) -> None:
    _Outputs(graph).allocate()
    _place_on_stack(graph)
    _insert_releases(graph)
    forget_forms(graph)  # no later pass replaces a value


def _last_uses(region: Region, checkpoints: dict[Node, Node]) -> dict[Value, Node]:
    """For each base array, the last node of the region that needs it at any depth."""
    last: dict[Value, Node] = {}
    for node in region.nodes:
        for inner in [node, *node.body.walk()] if node.body else [node]:
            used = inner.args + checkpoints[inner].args if inner in checkpoints else inner.args
            if inner.name != "checkpoint":
                last.update({base_of(value): node for value in used if value.is_array})
    return last


class _Outputs:
    """Each value that is used outside its kernel gets a buffer, and an assignment to it."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.users = graph, graph.users()
        self.checkpoints = dict(failures(graph.body))
        self.buffers: dict[Value, Value] = {}
        self.made_here: set[Value] = set()  # by kernels and inner loops of the region being planned

    def allocate(self) -> None:
        for region in [r for r in self.graph.body.regions() if r.nodes[-1].op.ends_region]:
            last = _last_uses(region, self.checkpoints)
            self.made_here.clear()
            nodes, region.nodes = region.nodes, []
            for node in nodes:
                planned = self.kernel(node, last) if node.name == "kernel" else [node]
                region.nodes += planned
                if "allocates" in node.attrs:
                    for empty in (each for each in planned if each.name == "empty"):
                        empty.attrs["allocates"] = True
                self.made_here.update(node.results if is_inner_loop(node) else ())
        self.redirect(self.graph.body)

    def redirect(self, region: Region) -> None:
        for node in region.nodes:
            if node.body and node.name == "kernel":
                own = {value for member in node.body.nodes for value in member.results}
                for member in node.body.nodes:
                    member.substitute(
                        {
                            v: self.buffers[v]
                            for v in member.args + member.sizes()
                            if v in self.buffers and v not in own
                        }
                    )
            else:
                node.substitute(self.buffers)
                if node.body:
                    self.redirect(node.body)

    def kernel(self, kernel: Node, last: dict[Value, Node]) -> list[Node]:
        assert kernel.body
        members = kernel.body.nodes
        domain = Domain.of(members)
        assert domain
        dying = [] if kernel.can_fail else list(self.dying_inputs(kernel, domain, last))
        before: list[Node] = []
        after: list[Node] = []
        for scan in filter(domain.scans_in_memory, members):
            before += _running_totals(scan, domain)
        for value in [value for member in members for value in member.results]:
            outside = [user for user in self.users.get(value, ()) if user not in members]
            accumulates = domain.accumulates(value)
            if not accumulates and not any(value in user.required_args() for user in outside):
                self.buffers[value] = ABSENT
                continue
            reusable = [v for v in dying if v.type == value.type and value.shape == domain.shape]
            if reusable:
                dying.remove(reusable[0])
                buffer = self.buffers.get(reusable[0], reusable[0])
            else:
                type = value.type if value.is_array else dense_type(value.dtype, ())
                before.append(make("empty", type=type))
                buffer = before[-1].result
                if len(members) == 1 and _is_zeros(members[0]):
                    before[-1].attrs["zeroed"] = True
                    self.buffers[value] = buffer
                    return before
            if accumulates:
                before += _initialise(buffer, value)
            members.append(make("assign", [buffer, value], output=True))
            if not value.is_array:
                after.append(make("load", [buffer], value.type))
            self.buffers[value] = buffer if value.is_array else after[-1].result
            self.made_here.add(value)
        return [*before, kernel, *after]

    def dying_inputs(
        self, kernel: Node, domain: Domain, last: dict[Value, Node]
    ) -> Iterator[Value]:
        """Temporaries of this region that nothing but kernels has seen, and that end here."""
        for value in dict.fromkeys(array for member in domain.nodes for array in reads(member)):
            if (
                last.get(value) is kernel
                and value in self.made_here
                and all(member.table is not value for member in domain.nodes)
                and all(u.is_array_operation or u.name == "checkpoint" for u in self.users[value])
            ):
                yield value


def _is_zeros(node: Node) -> bool:
    return node.name == "copy" and node.args[0] == Constant(0, node.result.dtype)


def _running_totals(scan: Node, domain: Domain) -> list[Node]:
    """Give a scan across rows a row in which to keep its totals."""
    shape = [ONE if axis in domain.reduced else size for axis, size in enumerate(domain.shape)]
    totals = make("empty", type=dense_type(scan.result.dtype, shape, domain.order))
    scan.args.append(totals.result)
    return [totals, *_initialise(totals.result, scan.result)]


def _initialise(buffer: Value, reduction: Value) -> list[Node]:
    assert buffer.node and reduction.node
    identity = Constant(reduction.node.op.identity(buffer.dtype), buffer.dtype)
    if identity == Constant(0, buffer.dtype):
        buffer.node.attrs["zeroed"] = True
        return []
    return [kernel_of([make("assign", [buffer, identity])])]


def _place_on_stack(graph: Graph) -> None:
    """A small array needs no owner if at most a copy of it ever leaves compiled code."""
    needs_owner: set[Value] = set()
    for node in graph.walk():
        if node.op.kind is not Kind.VIEW and not node.is_array_operation:
            arrays = [arg for arg in node.required_args() if arg.is_array]
            if node.name == "checkpoint":
                needs_owner.update(base_of(a) for a in arrays if base_of(a) is not a)
            elif node.name not in ("load", "store", "disjoint") and not is_inner_loop(node):
                needs_owner.update(map(base_of, arrays))
    budget = TOTAL_STACK_BYTES
    for node in graph.walk():
        arrays = [result for result in node.results if result.is_array]
        allocates = node.name == "empty" or is_inner_loop(node)
        if allocates and arrays and needs_owner.isdisjoint(arrays):
            size = sum(map(most_bytes, arrays))
            if size <= min(STACK_BYTES, budget) or not any(array.shape for array in arrays):
                node.attrs["stack"] = True
                budget -= size


def is_inner_loop(node: Node) -> bool:
    """A ufunc's loop that is called by pointer borrows its operands, and is given its results."""
    return node.attrs.get("native") == "loop"


def owns_reference(value: Value) -> bool:
    """Whether a value of the graph's body holds its array, as opposed to borrowing it."""
    node = value.node
    return value.is_array and not (node and (node.op.kind is Kind.VIEW or "stack" in node.attrs))


def _insert_releases(graph: Graph) -> None:
    """Releases only lower the peak: what is still held is dropped when the program ends."""
    checkpoints = dict(failures(graph.body))
    for region in [r for r in graph.body.regions() if r.nodes[-1].op.ends_region]:
        last = _last_uses(region, checkpoints)
        dying: dict[Node, list[Value]] = {}
        for node in region.nodes:
            for value in filter(owns_reference, node.results):
                dying.setdefault(last.get(value, node), []).append(value)
        nodes, region.nodes = region.nodes, []
        for node in nodes:
            region.nodes.append(node)
            releases = [make("release", [value]) for value in dying.get(node, ())]
            if node.body and node.op.is_loop:
                # A loop holds its own reference to each initial value.
                inside = _last_uses(node.body, checkpoints)
                early = [
                    r for r in releases if r.args[0] not in inside and r.args[0].node is not node
                ]
                node.body.nodes[:0] = [
                    make("release", r.args) for r in early if most_bytes(r.args[0]) > STACK_BYTES
                ]
            if not node.op.ends_region:
                region.nodes += releases


def most_bytes(array: Value) -> int:
    return most_elements(array.shape) * array.dtype.itemsize
