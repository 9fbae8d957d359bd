"""From a graph to a program, for a named target."""

from __future__ import annotations

import importlib

from .exits import Program, Settings
from .ir.graph import Graph
from .ir.verifier import verify
from .passes.pipeline import LOWER, SIMPLIFY, Observer, run_passes

# Each target's module, which is imported when first used, and the passes that it needs.
TARGETS = {
    "llvm": (".targets.llvm", SIMPLIFY + LOWER),
    "numpy": (".targets.numpy_target", SIMPLIFY),
}


def compile_graph(graph: Graph, target: str, settings: Settings, observe: Observer) -> Program:
    """Transform the graph in place, and build it."""
    module, passes = TARGETS[target]
    if settings.verify:
        verify(graph)
    run_passes(graph, passes, settings, observe)
    program: Program = importlib.import_module(module, __package__).build(graph, settings, observe)
    return program
