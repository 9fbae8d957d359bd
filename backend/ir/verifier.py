"""Checks that a graph is well formed. Under PIJIT_STRICT it runs after every pass."""

from __future__ import annotations

from typing import NoReturn

from ..exits import Cause
from ..ops import Kind
from .graph import ABSENT, Graph, Node, Region, Value
from .types import BOOL, INDEX, ArrayType, ScalarType

_CHOICES = {
    "errors": ("warn", "check"),
    "speculation": tuple(cause.name for cause in Cause),
    "which": ("real", "imag"),
    "in_place": ("up", "down"),
}


class InvalidGraph(Exception):
    """A graph that breaks a rule of the IR: a bug in pijit."""

    def __init__(self, message: str, node: Node | None = None) -> None:
        super().__init__(message)
        self.node = node


def reject(graph: Graph, node: Node, rule: str) -> NoReturn:
    position = next(i for i, other in enumerate(graph.walk()) if other is node) + 1
    lines = str(graph).splitlines()
    lines[position] += "    <-- here"
    context = "\n".join(lines[max(position - 10, 0) : position + 11])
    raise InvalidGraph(f"{node.name}: {rule}\n{context}", node)


class _Verifier:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.visible: dict[Value, None] = {ABSENT: None}
        self.targets: dict[Region, list[Value]] = {}

    def require(self, holds: object, node: Node, rule: str) -> None:
        if not holds:
            reject(self.graph, node, rule)

    def define(self, values: list[Value]) -> None:
        for value in values:
            self.visible.update(dict.fromkeys([value, *value.bound_sizes()]))

    def region(self, region: Region, checkpointed: bool) -> None:
        self.define(region.params)
        for node in region.nodes:
            self.node(node, checkpointed)
            self.require(node.op.ends_region == (node is region.nodes[-1]), node, _TERMINATOR)
            checkpointed = checkpointed or node.name == "checkpoint"

    def node(self, node: Node, checkpointed: bool) -> None:
        siblings = node.results + node.body.params if node.body else node.results
        used = node.args + [size for size in node.sizes() if size.binder not in siblings]
        defined = all(value.known is not None or value in self.visible for value in used)
        self.require(defined, node, "it uses a value that is not in scope")
        self.require(node.op.arity in (None, len(node.args)), node, "wrong number of operands")
        self.require(checkpointed or not node.can_fail, node, "it can fail, with no checkpoint")
        self.require((node.op.kind is Kind.REGION) == bool(node.body), node, "misplaced region")
        self.attributes(node)
        self.types(node)
        self.require(not node.body or node.body.nodes, node, "its region is empty")
        if node.body and node.name == "kernel":
            for member in node.body.nodes:
                self.require(member.is_array_operation, member, "it does not belong in a kernel")
                self.node(member, checkpointed)
        elif node.body:
            self.nested(node, node.body, checkpointed)
        self.define(node.results)

    def nested(self, node: Node, body: Region, checkpointed: bool) -> None:
        carried = body.params[1:] if node.name == "for" else body.params
        if node.op.is_loop:
            self.carries(node, node.args[node.name == "for" :], carried)
        if node.name != "if":
            self.targets[body] = node.results if node.name == "block" else carried
        outer = len(self.visible)
        self.region(body, checkpointed)
        self.targets.pop(body, None)
        while len(self.visible) > outer:
            self.visible.popitem()

    def carries(self, node: Node, args: list[Value], receivers: list[Value]) -> None:
        self.require(len(args) == len(receivers), node, "wrong number of carried values")
        for arg, receiver in zip(args, receivers, strict=True):
            self.require(arg is ABSENT or _fits(arg, receiver), node, "a carried type differs")

    def attributes(self, node: Node) -> None:
        for name, value in node.attrs.items():
            self.require(name in node.op.attributes, node, f"it takes no attribute {name!r}")
            if choices := _CHOICES.get(name):
                self.require(value in choices, node, f"{name} must be one of {', '.join(choices)}")
        for name in node.op.needs.split():
            self.require(name in node.attrs, node, f"it needs the attribute {name!r}")

    def types(self, node: Node) -> None:
        args, name = node.args, node.name
        if node.op.kind is Kind.ELEMENTWISE:
            args = node.aligned_args
            operands = args[name in ("where", "provided") :]
            self.require(len({a.dtype for a in operands}) <= 1, node, "operand dtypes differ")
            rank = len(node.result.shape)
            self.require(all(len(a.shape) <= rank for a in args), node, "an operand has more axes")
        elif name == "jump":
            self.require(node.target in self.targets, node, "its target does not enclose it")
            assert node.target
            self.carries(node, args, self.targets[node.target])
        elif name in ("if", "check"):
            self.require(args[0].type == ScalarType(BOOL), node, "the condition is not a boolean")
        elif name in ("view", "load", "store"):
            indices = args[1 + (name == "store") :]
            valid = len(indices) == len(args[0].shape) and all(i.type == INDEX for i in indices)
            self.require(args[0].is_array and valid, node, "it needs one index for each axis")
        if "order" in node.attrs and name == "sum":
            order, axes = args[0].array.layout.order, node.attrs["axes"]
            is_row = set(order[-len(axes) :]) == set(axes)
            valid = order[-1] not in axes if node.attrs["order"] == "sequential" else is_row
            self.require(valid, node, "its order does not suit its operand's layout")
        if name in ("gather", "scatter"):
            dtypes = [index.dtype for index in node.aligned_args[name == "scatter" :]]
            valid = dtypes == [INDEX.dtype] * len(node.args[0].shape) and node.is_array_operation
            self.require(valid, node, "it needs one index for each axis")
        if name in ("store", "assign", "scatter"):
            self.require(args[0].dtype == args[1].dtype, node, "the value has another dtype")


_TERMINATOR = "a region ends with a jump, an exit or a while, and nothing follows one"


def _fits(arg: Value, receiver: Value) -> bool:
    given, wanted = arg.type, receiver.type
    if not (isinstance(given, ArrayType) and isinstance(wanted, ArrayType)):
        return given == wanted
    return (
        (given.dtype, len(given.shape)) == (wanted.dtype, len(wanted.shape))
        and given.layout.order == wanted.layout.order
        and given.layout.dense >= wanted.layout.dense
        and given.layout.unit >= wanted.layout.unit
    )


def verify(graph: Graph) -> None:
    if not graph.body.nodes:
        raise InvalidGraph("the graph is empty")
    _Verifier(graph).region(graph.body, checkpointed=False)
