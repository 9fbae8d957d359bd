"""Rewrites a lowered graph so that its machine code drives the device.

What is placed there becomes a call of the graph's last input, a `Run`. Further calls tell the run
what the host is about to do to memory that the device may also use. Around a loop that gives the
device no work they are made once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...exits import Cause
from ...ir.aliases import base_of, writes
from ...ir.builder import Builder
from ...ir.graph import Constant, Graph, Node, Region, Value
from ...ir.layouts import dense_type
from ...ir.types import INDEX, OBJECT
from ...ops import OPS, Kind
from ...passes.partition import cluster_of
from .launches import Launch
from .placement import Placement, arrays_of, is_loop

_LOOK_AT_NO_ELEMENT = ("checkpoint", "disjoint", "empty", "exit", "jump", "release")
_NEVER_KEEP_OPERANDS = ("loop", "draw", "twister")  # by the attribute `native`
# Direct calls that pass objects along, and look inside none but their first operand.
_SHALLOW_CALLS = (
    "dict.__setitem__(",
    "dict.get(",
    "len(",
    "list.append(",
    "list.insert(",
    "object.__",
    "operator.getitem(",
    "operator.is_(",
    "operator.setitem(",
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
    arrays = [arg for arg in node.args if arg.is_array]
    return arrays, writes(node) if node.name in ("host", "load", "store") else arrays


class Offloader:
    def __init__(self, graph: Graph, placement: Placement) -> None:
        self.graph, self.placement = graph, placement
        self.run = Value(OBJECT)
        self.launches: list[Launch] = []
        self.out: list[Node] = []

    def rewrite(self) -> None:
        self.region(self.graph.body)
        self.graph.inputs.append(self.run)
        for node in self.graph.walk():
            if any(map(self.placement.is_mirrored, node.results)):
                node.attrs.pop("stack", None)  # a mirror needs an owner

    def call(
        self, method: str, args: Sequence[Value], results: Sequence[Value] = (), **attrs: Any
    ) -> Node:
        operands = ", ".join(f"_{number + 1}" for number in range(len(args)))
        attrs |= {"call": f"_0.{method}({operands})", "effect": "write", "native": "device"}
        self.out.append(node := Node(OPS["host"], [self.run, *args], list(results), attrs))
        return node

    def tell(self, method: str, arrays: Sequence[Value]) -> None:
        if mirrored := list(filter(self.placement.is_mirrored, dict.fromkeys(arrays))):
            self.call(method, mirrored)

    def region(self, region: Region) -> None:
        outer, self.out = self.out, []
        for node in region.nodes:
            self.node(node)
        region.nodes, self.out = self.out, outer

    def node(self, node: Node) -> None:
        is_mirrored = self.placement.is_mirrored
        if node in self.placement.chosen:
            (self.launch if node.body else self.multiply)(node)
        elif is_loop(node) and not self.uses_device(node):
            self.host_loop(node)
        elif node.body and node.name != "kernel":
            self.region(node.body)
            self.out.append(node)
        elif node.name == "empty" and is_mirrored(node.result):
            self.out.append(node)
            self.call("created", [node.result, Constant(int(node.attrs.pop("zeroed", False)))])
        elif node.name == "load" and is_mirrored(node.args[0]):
            self.call("loading", node.args)
            self.out.append(node)
        elif node.name == "store" and is_mirrored(node.args[0]):
            self.out.append(node)
            self.call("stored", [node.args[0], *node.args[2:]])
        else:
            self.host_work(node)

    def uses_device(self, loop: Node) -> bool:
        assert loop.body
        return any(n in self.placement.chosen or "exports" in n.attrs for n in loop.body.walk())

    def launch(self, kernel: Node) -> None:
        assert kernel.body
        launch = Launch(*self.placement.texts[kernel], self.placement.device)
        members = [member for member in kernel.body.nodes if "output" not in member.attrs]
        call = self.call(
            "launch",
            [Constant(len(self.launches)), *launch.operands],
            [outcome := Value(INDEX)],
            kind=f"{cluster_of(kernel)} kernel",
            operations=tuple(member.name for member in members),
        )
        call.origins = next((member.origins for member in members if member.origins), ())
        self.launches.append(launch)
        if kernel.can_fail:
            builder = Builder(Region(nodes=self.out))
            for name in dict.fromkeys(
                m.attrs["speculation"] for m in members if "speculation" in m.attrs
            ):
                holds = builder.test("not_equal", outcome, Constant(int(Cause[name])))
                builder.check(holds, speculation=name)
            builder.check(builder.test("equal", outcome, Constant(int(Cause.REACHED))))

    def multiply(self, product: Node) -> None:
        result = product.result
        out = result if result.is_array else Value(dense_type(result.dtype, ()))
        self.out.append(Node(OPS["empty"], [], [out]))
        self.call("created", [out])
        call = self.call("multiply", [*product.args, out], kind="product", operations=("matmul",))
        call.origins = product.origins
        if out is not result:
            self.call("loading", [out])
            self.out.append(Node(OPS["load"], [out], [result]))

    def host_work(self, node: Node) -> None:
        for position in node.attrs.get("exports", ()):
            self.call("export", [node.args[position]], [exported := Value(OBJECT)])
            node.args[position] = exported
        arrays, written = _accesses(node)
        if _looks_into_objects(node):
            self.call("revealing", [Constant(int(node.attrs.get("effect") == "write"))])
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
            self.call("revealing", [Constant(1)])
        self.tell("reading", [base for base in earlier if storage(base) not in written])
        self.tell("writing", [base for base in earlier if storage(base) in written])
        if any(node.name == "host" for node in nodes):
            self.tell("sharing", earlier)
        self.out.append(loop)
