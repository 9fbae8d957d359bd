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
    from .driver import Driver

    start = clock.monotonic()
    driver = Driver(graph, settings)
    text = driver.write()
    written = clock.monotonic()
    observe("numba", text, written - start)
    code = compiled(text)
    observe("machine-code", code, clock.monotonic() - written)
    loaded = Loaded(b"", code.entry.address, code, unpolished=None)
    return driver.calls.blueprint(driver.replay.error_sites).program(loaded, settings)
