"""What became of a graph: all that is asked about it once it has been compiled."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .exits import Program
from .ir.origin import Origin
from .records import frozen, record

if TYPE_CHECKING:
    from .ir.graph import Graph, Node, Region


@frozen
class _Placed:
    origin: Origin | None

    @property
    def filename(self) -> str:
        return self.origin.filename if self.origin else "<graph>"

    @property
    def lineno(self) -> int:
        return self.origin.line if self.origin else 0


@frozen
class Kernel(_Placed):
    """A piece of machine code: fused array operations, or a whole loop."""

    kind: str
    operations: tuple[str, ...]
    device: str = "cpu"
    reason: str = ""  # why it is not on the device that was asked for

    def __str__(self) -> str:
        operations = ", ".join(self.operations) or "no operations"
        place = f" stays on the CPU: {self.reason}" if self.reason else ""
        place += " runs on the GPU" * (self.device == "cuda")
        return f"{self.filename}:{self.lineno}: {self.kind} of {operations}{place}"


@frozen
class HostOp(_Placed):
    """An array operation that NumPy runs, without a graph break."""

    text: str

    @property
    def call(self) -> str:
        return re.sub(r"\b_\d+\b", "_", self.text)

    def __str__(self) -> str:
        return f"{self.filename}:{self.lineno}: {self.call} runs in NumPy"


@record
class Outline:
    exits: frozenset[int]  # the numbers of the exits and checkpoints that remain
    kernels: list[Kernel]
    host_ops: list[HostOp]

    @classmethod
    def of(cls, graph: Graph) -> Outline:
        exits = frozenset(node.attrs["number"] for node in graph.walk() if "number" in node.attrs)
        return cls(exits, list(_kernels(graph.body, in_loop=False)), host_ops_of(graph))


@record
class Receipt:
    """What it takes to get a program from the disk cache without its graph."""

    key: bytes
    given: tuple[Origin | str, ...]


@record
class Compiled:
    program: Program
    outline: Outline
    receipt: Receipt | None = None


def host_ops_of(graph: Graph) -> list[HostOp]:
    hosts = [node for node in graph.walk() if node.name == "host" and "native" not in node.attrs]
    return [HostOp(_first_origin([node]), node.attrs["call"]) for node in hosts]


def _first_origin(nodes: Sequence[Node]) -> Origin | None:
    return next((origin for node in nodes for origin in node.origins), None)


def _operations(node: Node) -> Sequence[str]:
    if node.attrs.get("native") == "device":
        return tuple(node.attrs.get("operations", ()))
    return [] if "output" in node.attrs or node.name == "item" else [node.name]


def _kernels(region: Region, in_loop: bool) -> Iterator[Kernel]:
    from .passes.partition import cluster_of

    for node in region.nodes:
        reason = node.attrs.get("stays", "")
        if "operations" in node.attrs:
            yield Kernel(
                _first_origin([node]), node.attrs["kind"], node.attrs["operations"], "cuda"
            )
        elif reason and not node.body:
            yield Kernel(_first_origin([node]), "call", (node.attrs["ufunc"],), reason=reason)
        if not node.body:
            continue
        is_loop = node.op.is_loop
        if node.name == "kernel" or (is_loop and not in_loop):
            inside = list(node.body.walk())
            members = [n for n in inside if (n.results or n.is_array_operation) and not n.body]
            names = tuple(name for member in members for name in _operations(member))
            if is_loop:
                distinct = tuple(dict.fromkeys(names))
                yield Kernel(_first_origin(inside), "native loop", distinct, reason=reason)
            else:
                kind = f"{cluster_of(node)} kernel"
                yield Kernel(_first_origin(members), kind, names, reason=reason)
        yield from _kernels(node.body, in_loop or is_loop)
