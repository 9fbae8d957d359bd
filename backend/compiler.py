"""From a graph to a program. This alone drives the passes, the disk cache and the targets.

Each is imported when it is first needed, since a warm start needs hardly any of them.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .exits import Observer, Program, Settings
from .outline import Compiled, Outline
from .targets import TARGETS

if TYPE_CHECKING:
    from .ir.graph import Graph

Target = str | Callable[["Graph"], Any]


def compile_or_recall(
    graph: Graph, target: Target, settings: Settings, observe: Observer, recalls: bool = True
) -> Compiled:
    """The graph is transformed in place, unless its program is recalled from the disk cache.
    Without `recalls`, every stage runs, and so can be observed."""
    if target != "llvm" or settings.on_difference:
        return Compiled(compile_graph(graph, target, settings, observe), Outline.of(graph))
    from .targets import llvm
    from .targets.llvm.loading import codegen, recall

    receipt = recall.receipt_for(graph, settings)
    if recalls and (compiled := recall.recall(receipt, settings, observe)):
        return compiled
    codegen.start_loading()
    _transform(graph, target, settings, observe)
    (blueprint, code), outline = llvm.translate(graph, settings, observe), Outline.of(graph)
    recall.store(receipt, blueprint, outline, code.loaded)
    return Compiled(blueprint.program(code.loaded, settings), outline, receipt)


def compile_graph(graph: Graph, target: Target, settings: Settings, observe: Observer) -> Program:
    """Transform the graph in place, and build it."""
    if callable(target):
        from .custom import compile_with

        _transform(graph, "numpy", settings, observe)
        return compile_with(
            target, graph, lambda name: compile_graph(graph, name, settings, observe)
        )
    if target == "cuda":
        return _compile_for_device(graph, settings, observe)
    _transform(graph, target, settings, observe)
    build = importlib.import_module(f".targets{TARGETS[target]}", __package__).build
    program: Program = build(graph, settings, observe)
    return program


def _compile_for_device(graph: Graph, settings: Settings, observe: Observer) -> Program:
    """What stays on the CPU, and the calls that drive the device, are the `llvm` target's."""
    from .passes.pipeline import SCHEDULE, run_passes
    from .targets import llvm
    from .targets.cuda.program import Offloading

    offloading = Offloading(graph, settings)
    _transform(graph, "cuda", offloading.settings, observe)
    wrap = offloading.offload(observe)
    run_passes(graph, SCHEDULE, offloading.settings, observe)
    return wrap(llvm.build(graph, offloading.settings, observe))


def _transform(graph: Graph, target: str, settings: Settings, observe: Observer) -> None:
    from .ir.verifier import verify
    from .passes.pipeline import passes_for, run_passes

    if settings.verify:
        verify(graph)
    run_passes(graph, passes_for(target), settings, observe)
