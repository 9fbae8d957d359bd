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

_NO_GAIN = "it runs plainly: without array arithmetic or a loop of numbers there is nothing to gain"
_NO_CAPTURE = (
    "it runs plainly: it is a generator, a coroutine or not Python code, "
    "or else pijit is off, by PIJIT=0 or under a debugger"
)


@frozen
class Report:
    graphs: tuple[Graph, ...] = ()
    breaks: tuple[Break, ...] = ()
    guards: tuple[str, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    host_ops: tuple[HostOp, ...] = ()
    _has_program: bool = False

    @classmethod
    def of(cls, entries: Sequence[Entry], limits: Sequence[Break]) -> Report:
        breaks = [*(item for entry in entries for item in entry.breaks), *limits]
        return cls(
            tuple(entry.graph for entry in entries if entry.graph),
            tuple(dict.fromkeys(breaks)),
            tuple(item for entry in entries for item in entry.guards),
            tuple(item for entry in entries for item in entry.kernels),
            tuple(item for entry in entries for item in entry.host_ops),
            any(entry.has_program for entry in entries),
        )

    def __str__(self) -> str:
        sections: dict[str, Sequence[object]] = {
            "Kernels": self.kernels,
            "Host operations": self.host_ops,
            "Graph breaks": self.breaks,
            "Guards": self.guards,
        }
        lines = [f"Graphs: {len(self.graphs)}"]
        if not (self._has_program or self.breaks):
            lines.append(f"  {_NO_GAIN if self.graphs else _NO_CAPTURE}")
        for title, items in sections.items():
            lines += [f"{title}: {len(items)}", *(f"  {item}" for item in items)]
        return "\n".join(lines)
