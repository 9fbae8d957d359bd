"""What `explain` gives: the graphs of one call, and what became of their parts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .backend.records import frozen

if TYPE_CHECKING:
    from .backend.ir.graph import Graph, Node, Region
    from .capture.breaks import Break
    from .diagnostics import Entry


@frozen
class Kernel:
    """A piece of machine code: fused array operations, or a whole loop."""

    filename: str
    lineno: int
    kind: str
    operations: tuple[str, ...]

    def __str__(self) -> str:
        operations = ", ".join(self.operations) or "no operations"
        return f"{self.filename}:{self.lineno}: {self.kind} of {operations}"


@frozen
class HostOp:
    """An array operation that NumPy runs, without a graph break."""

    filename: str
    lineno: int
    call: str

    def __str__(self) -> str:
        return f"{self.filename}:{self.lineno}: {self.call} runs in NumPy"


def _place(nodes: Sequence[Node]) -> tuple[str, int]:
    return next(((o.filename, o.line) for node in nodes for o in node.origins), ("<graph>", 0))


def kernels_of(graph: Graph) -> list[Kernel]:
    from .backend.passes.partition import cluster_of

    def pieces(region: Region, in_loop: bool) -> Iterator[Kernel]:
        for node in region.nodes:
            if not node.body:
                continue
            is_loop = node.name in ("for", "while")
            members = [
                n for n in node.body.walk() if (n.results or n.is_array_operation) and not n.body
            ]
            names = [n.name for n in members if "output" not in n.attrs and n.name != "item"]
            if node.name == "kernel":
                yield Kernel(*_place(members), f"{cluster_of(node)} kernel", tuple(names))
            elif is_loop and not in_loop:
                yield Kernel(
                    *_place(list(node.body.walk())), "native loop", tuple(dict.fromkeys(names))
                )
            yield from pieces(node.body, in_loop or is_loop)

    return list(pieces(graph.body, in_loop=False))


def host_ops_of(graph: Graph) -> list[HostOp]:
    hosts = [node for node in graph.walk() if node.name == "host" and "native" not in node.attrs]
    return [HostOp(*_place([node]), re.sub(r"\b_\d+\b", "_", node.attrs["call"])) for node in hosts]


@frozen
class Report:
    graphs: tuple[Graph, ...] = ()
    breaks: tuple[Break, ...] = ()
    guards: tuple[str, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    host_ops: tuple[HostOp, ...] = ()

    @classmethod
    def of(cls, entries: Sequence[Entry], limits: Sequence[Break]) -> Report:
        breaks = [*(item for entry in entries for item in entry.breaks), *limits]
        return cls(
            tuple(entry.graph for entry in entries if entry.graph),
            tuple(dict.fromkeys(breaks)),
            tuple(item for entry in entries for item in entry.guards),
            tuple(item for entry in entries for item in entry.kernels),
            tuple(item for entry in entries for item in entry.host_ops),
        )

    def __str__(self) -> str:
        sections: dict[str, Sequence[object]] = {
            "Kernels": self.kernels,
            "Host operations": self.host_ops,
            "Graph breaks": self.breaks,
            "Guards": self.guards,
        }
        lines = [f"Graphs: {len(self.graphs)}"]
        for title, items in sections.items():
            lines += [f"{title}: {len(items)}", *(f"  {item}" for item in items)]
        return "\n".join(lines)
