"""What `explain` gives: the graphs of one call, and what became of their parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .backend.records import frozen

if TYPE_CHECKING:
    from .backend.ir.graph import Graph
    from .backend.outline import HostOp, Kernel
    from .capture.breaks import Break
    from .diagnostics import Entry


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
