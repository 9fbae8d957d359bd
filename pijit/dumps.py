"""The files that `PIJIT_DUMP` asks for. Their names sort by compilation, and then by stage."""

from __future__ import annotations

import itertools
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from .backend.ir.dot import draw_graph
from .backend.ir.graph import Graph
from .backend.ir.printer import Detail, print_graph
from .backend.passes.partition import cluster_of

_GRAPH_SUFFIXES = {Detail.OPERATIONS: "ops", Detail.TYPES: "ir", Detail.SOURCES: "src"}
_CODE_SUFFIXES = {"llvm": "ll", "machine-code": "s", "cuda": "py", "numba": "py", "python": "py"}
_numbers = itertools.count(1)


class Dump:
    """The files of one compilation."""

    def __init__(self, folder: str, function: str) -> None:
        name = re.sub(r"\W+", "_", function, flags=re.ASCII)[:60]
        self.folder, self.prefix = Path(folder), f"{next(_numbers):03}-{name}"
        self.stage_count = 0

    def stage(self, stage: str, output: object) -> None:
        self.stage_count += 1
        stem = f"{self.stage_count:02}-{stage}"
        if isinstance(output, Graph):
            for detail, suffix in _GRAPH_SUFFIXES.items():
                self._write(f"{stem}.{suffix}", print_graph(output, detail, cluster_of))
        else:
            self._write(f"{stem}.{_CODE_SUFFIXES.get(stage, 'txt')}", str(output))

    def finish(self, graph: Graph, times: Iterable[object]) -> None:
        self._write("graph.dot", draw_graph(graph, cluster_of))
        self._write("timing.txt", "".join(f"{time}\n" for time in times))

    def _write(self, name: str, text: str) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / f"{self.prefix}-{name}").write_text(text, encoding="utf-8")
        except OSError as error:
            problem = f"PIJIT_DUMP cannot be written to {self.folder}: {error.strerror}"
            warnings.warn(problem, stacklevel=1)
