"""The `numba` target: the whole graph as Python source, which Numba compiles.

Numba is imported only to compile, so that other targets can use the spellings without it.
"""

from __future__ import annotations

from ... import clock
from ...exits import Observer, Program, Settings
from ...ir.graph import Graph
from ..llvm.loading.engine import Loaded


def build(graph: Graph, settings: Settings, observe: Observer) -> Program:
    from .compiling import compiled
    from .emitter import FunctionEmitter

    start = clock.monotonic()
    emitter = FunctionEmitter(graph, settings)
    text = emitter.write()
    written = clock.monotonic()
    observe("numba", text, written - start)
    code = compiled(text)
    observe("machine-code", code, clock.monotonic() - written)
    loaded = Loaded(b"", code.entry.address, code, unpolished=None)
    return emitter.calls.blueprint(emitter.replay.error_sites).program(loaded, settings)
