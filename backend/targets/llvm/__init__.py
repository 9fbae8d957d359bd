"""The `llvm` target: the whole graph as one native function, with its kernels beside it."""

from __future__ import annotations

import time

from ...exits import Program, Settings
from ...ir.graph import Graph
from ...passes.pipeline import Observer
from ...runtime import _runtime
from .driver import Driver
from .engine import load


def build(graph: Graph, settings: Settings, observe: Observer) -> Program:
    start = time.perf_counter()
    driver = Driver(graph, settings)
    text = driver.write()
    written = time.perf_counter()
    observe("llvm", text, written - start)
    code = load(text, settings.quick)
    observe("machine-code", code, time.perf_counter() - written)
    calls = driver.calls
    return _runtime.Program(
        code.loaded.address,
        code,
        calls.input_formats,
        calls.exit_formats(),
        tuple(calls.hosts),
        tuple(calls.objects),
        driver.replay,
        calls.word_count,
        calls.slot_count,
    )
