"""Rewrites a lowered graph so that its machine code drives the device.

What is placed there becomes a call on the graph's last input, a `Queue`. The arrays that the host
never reads or writes, but for single elements, are *resident*: they are made on the device, and
compiled code has their addresses there. For the others, calls tell the queue's `Run` what the host
is about to do to them. Around a loop that gives the device no work these are made once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...exits import Cause
from ...ir.aliases import base_of, writes
from ...ir.builder import Builder
from ...ir.graph import Constant, Graph, Node, Region, Value
from ...ir.layouts import allocation_order, dense_type
from ...ir.types import INDEX, OBJECT
from ...ops import OPS, Kind
from ...passes.partition import cluster_of
from ._queue import Queue
from .launches import Launch
from .placement import Placement, arrays_of

_LOOK_AT_NO_ELEMENT = ("checkpoint", "disjoint", "empty", "exit", "jump", "release")
_NEVER_KEEP_OPERANDS = ("loop", "draw", "twister")  # by the attribute `native`
# Direct calls that pass objects along, and look inside none but their first operand.
_SHALLOW_CALLS = (
    "dict.__setitem__(",
    "dict.get(",
    "len(",
    "list.__",
    "list.append(",
    "list.insert(",
    "object.__",
    "operator.getitem(",
    "operator.is_(",
    "operator.setitem(",
    "tuple.__getitem__(",
    "tuple.__len__(",
    "runtime.",
)


def _looks_into_objects(node: Node) -> bool:
    native = node.attrs.get("native")
    if node.name != "host" or native in _NEVER_KEEP_OPERANDS:
        return False
    if native == "direct" and node.attrs["call"].startswith(_SHALLOW_CALLS):
        return False
    generators = node.attrs.get("effect") == "random"
    return sum(arg.type == OBJECT for arg in node.args) > generators


def _accesses(node: Node) -> tuple[list[Value], list[Value]]:
    """The arrays whose elements the host may touch in this node, and those that it may write."""
    if node.name == "kernel":
        assert node.body
        arrays, written = arrays_of(node), {a for member in node.body.nodes for a in writes(member)}
        return arrays, [array for array in arrays if array in written]
    if node.body or node.op.kind is Kind.VIEW or node.name in _LOOK_AT_NO_ELEMENT:
        return [], []
    exports = node.attrs.get("exports", ())
    arrays = [arg for i, arg in enumerate(node.args) if arg.is_array and i not in exports]
    return arrays, writes(node) if node.name in ("host", "load", "store") else arrays


class Offloader:
    def __init__(self, graph: Graph, placement: Placement) -> None:
        self.graph, self.placement = graph, placement
        self.queue = Value(OBJECT)
        self.launches: list[Launch] = []
        self.out: list[Node] = []
        made: list[Value] = []  # by the host
        touched: list[Value] = []
        for node, in_host_loop in self.host_nodes(graph.body):
            if in_host_loop or node.name not in ("empty", "load", "store"):
                touched += node.results if node.name == "empty" else _accesses(node)[0]
                made += node.results if node.op.kind is not Kind.VIEW else ()
        self._touched = set(map(placement.storage, filter(placement.is_used, touched)))
        given = [value for value in graph.inputs if value not in graph.on_device]
        self.needs_run = (
            bool(self._touched)
            or any(map(placement.is_used, made + given))
            or any(not n.body or placement.texts[n][1].page.size for n in placement.chosen)
        )

    def host_nodes(self, region: Region, in_host_loop: bool = False) -> Iterator[tuple[Node, bool]]:
        """What the host runs, and whether that is in a loop which gives the device no work."""
        for node in region.nodes:
            if node.body and node.name != "kernel":
                yield from self.host_nodes(node.body, in_host_loop or self.is_host_loop(node))
            elif node not in self.placement.chosen:
                yield node, in_host_loop

    def is_host_loop(self, node: Node) -> bool:
        inside = node.body.walk() if node.body else ()
        return node.op.is_loop and not any(
            n in self.placement.chosen or "exports" in n.attrs for n in inside
        )

    def is_mirrored(self, value: Value) -> bool:
        """Whether the device uses it, and the host does too."""
        return value.is_array and self.placement.storage(value) in self._touched

    def rewrite(self) -> None:
        for node in self.graph.walk():
            if any(map(self.placement.is_used, node.results)):
                node.attrs.pop("stack", None)  # a mirror needs an owner
        self.region(self.graph.body)
        self.graph.inputs.append(self.queue)

    def emit(self, args: Sequence[Value], results: Sequence[Value], **attrs: Any) -> Node:
        attrs |= {"effect": "write", "native": "device"}
        self.out.append(node := Node(OPS["host"], [self.queue, *args], list(results), attrs))
        return node

    def enqueue(
        self, method: Callable[..., Any], args: Sequence[Value], results: Sequence[Value] = ()
    ) -> None:
        self.emit(args, results, function=method)

    def call(self, method: str, args: Sequence[Value], **attrs: Any) -> Node:
        """Of the run."""
        operands = ", ".join(f"_{number + 1}" for number in range(len(args)))
        return self.emit(args, (), call=f"_0.run.{method}({operands})", **attrs)

    def tell(self, method: str, arrays: Sequence[Value]) -> None:
        if mirrored := list(filter(self.is_mirrored, dict.fromkeys(arrays))):
            self.call(method, mirrored)

    def reveal(self, may_write: bool) -> None:
        if self.needs_run:
            self.call("revealing", [Constant(int(may_write))])

    def region(self, region: Region) -> None:
        outer, self.out = self.out, []
        for node in region.nodes:
            self.node(node)
        region.nodes, self.out = self.out, outer

    def node(self, node: Node) -> None:
        is_used = self.placement.is_used
        if node in self.placement.chosen:
            (self.launch if node.body else self.multiply)(node)
        elif self.is_host_loop(node):
            self.host_loop(node)
        elif node.body and node.name != "kernel":
            self.region(node.body)
            self.out.append(node)
        elif node.name == "empty" and is_used(node.result):
            self.allocate(
                node.result, self.is_mirrored(node.result), node.attrs.get("zeroed", False)
            )
        elif node.name in ("load", "store") and is_used(node.args[0]):
            self.enqueue(getattr(Queue, node.name), node.args, node.results)
        else:
            self.host_work(node)

    def allocate(self, array: Value, is_mirrored: bool, zeroed: bool = False) -> None:
        if is_mirrored:
            self.out.append(Node(OPS["empty"], [], [array]))
            self.call("created", [array, Constant(int(zeroed))])
        else:
            kind = map(Constant, (array.dtype.num, int(zeroed)))
            order = map(Constant, allocation_order(array.array))
            self.enqueue(Queue.allocate, [*kind, *array.shape, *order], [array])

    def launch(self, kernel: Node) -> None:
        assert kernel.body
        nest, text = self.placement.texts[kernel]
        launch, builder = Launch(nest, text, self.placement.device), Builder(Region(nodes=self.out))
        members = [member for member in kernel.body.nodes if "output" not in member.attrs]
        outcome = Value(INDEX)
        call = self.emit(
            [*launch.arrays, *map(builder.product, nest.loops), *launch.scalars],
            [outcome] * kernel.can_fail,
            function=launch.launcher,
            kind=f"{cluster_of(kernel)} kernel",
            operations=tuple(member.name for member in members),
        )
        call.origins = next((member.origins for member in members if member.origins), ())
        self.launches.append(launch)
        if kernel.can_fail:
            for name in dict.fromkeys(
                m.attrs["speculation"] for m in members if "speculation" in m.attrs
            ):
                holds = builder.test("not_equal", outcome, Constant(int(Cause[name])))
                builder.check(holds, speculation=name)
            builder.check(builder.test("equal", outcome, Constant(int(Cause.REACHED))))

    def multiply(self, product: Node) -> None:
        result = product.result
        out = result if result.is_array else Value(dense_type(result.dtype, ()))
        self.allocate(out, self.is_mirrored(result))
        call = self.call("multiply", [*product.args, out], kind="product", operations=("matmul",))
        call.origins = product.origins
        if out is not result:
            self.enqueue(Queue.load, [out], [result])

    def host_work(self, node: Node) -> None:
        for position in node.attrs.get("exports", ()):
            self.enqueue(Queue.export, [node.args[position]], [exported := Value(OBJECT)])
            node.args[position] = exported
        arrays, written = _accesses(node)
        if _looks_into_objects(node):
            self.reveal(node.attrs.get("effect") == "write")
        self.tell("reading", [array for array in arrays if array not in written])
        self.tell("writing", written)
        if node.name == "host" and node.attrs.get("native") not in _NEVER_KEEP_OPERANDS:
            self.tell("sharing", arrays)
        self.out.append(node)

    def host_loop(self, loop: Node) -> None:
        """Whatever the loop touches comes from an array that exists before it, or from an object,
        or is new and has no mirror."""
        assert loop.body
        nodes, storage = list(loop.body.walk()), self.placement.storage
        touched: set[int] = set()
        written: set[int] = set()
        for arrays, changed in map(_accesses, nodes):
            touched.update(map(storage, arrays))
            written.update(map(storage, changed))
        inside = {v for n in [loop, *nodes] for v in n.results + (n.body.params if n.body else [])}
        bases = (base_of(arg) for node in [loop, *nodes] for arg in node.args if arg.is_array)
        earlier = [base for base in bases if base not in inside and storage(base) in touched]
        fetches = any(n.attrs.get("aliases") == "any" and arrays_of(n) for n in nodes)
        if fetches or any(map(_looks_into_objects, nodes)):
            self.reveal(may_write=True)
        self.tell("reading", [base for base in earlier if storage(base) not in written])
        self.tell("writing", [base for base in earlier if storage(base) in written])
        if any(node.name == "host" for node in nodes):
            self.tell("sharing", earlier)
        self.out.append(loop)
