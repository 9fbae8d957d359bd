"""From a graph to a program, for a named target or a custom backend."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from .exits import Program, Settings
from .ir.graph import Graph
from .ir.verifier import verify
from .passes.pipeline import LOWER, SIMPLIFY, Observer, run_passes
from .targets import TARGETS


def compile_graph(
    graph: Graph, target: str | Callable[[Graph], Any], settings: Settings, observe: Observer
) -> Program:
    """Transform the graph in place, and build it."""
    if callable(target):
        from .custom import compile_with

        return compile_with(target, graph, settings, observe)
    module, is_lowered = TARGETS[target]
    if settings.verify:
        verify(graph)
    run_passes(graph, SIMPLIFY + LOWER if is_lowered else SIMPLIFY, settings, observe)
    build = importlib.import_module(f".targets{module}", __package__).build
    program: Program = build(graph, settings, observe)
    return program
