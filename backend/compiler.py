"""From a graph to a program, for a named target or a custom backend."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .exits import Observer, Program, Settings
from .ir.origin import Origin
from .outline import Outline
from .records import record
from .targets import TARGETS

if TYPE_CHECKING:
    from .ir.graph import Graph

Target = str | Callable[["Graph"], Any]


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


def compile_or_recall(
    graph: Graph, target: Target, settings: Settings, observe: Observer, recalls: bool = True
) -> Compiled:
    """The graph is transformed in place, unless its program is recalled from the disk cache."""
    if target == "llvm" and not settings.on_difference:
        from .targets.llvm.loading.recall import recall_or_compile

        return recall_or_compile(graph, settings, observe, recalls)
    program = compile_graph(graph, target, settings, observe)
    return Compiled(program, Outline.of(graph))


def compile_graph(graph: Graph, target: Target, settings: Settings, observe: Observer) -> Program:
    """Transform the graph in place, and build it."""
    if callable(target):
        from .custom import compile_with

        return compile_with(target, graph, settings, observe)
    if target == "cuda":
        from .targets.cuda.program import compile_for_device

        return compile_for_device(graph, settings, observe)
    transform(graph, target, settings, observe)
    build = importlib.import_module(f".targets{TARGETS[target]}", __package__).build
    program: Program = build(graph, settings, observe)
    return program


def transform(graph: Graph, target: str, settings: Settings, observe: Observer) -> None:
    from .ir.verifier import verify  # a warm start does without these
    from .passes.pipeline import passes_for, run_passes

    if settings.verify:
        verify(graph)
    run_passes(graph, passes_for(target), settings, observe)
