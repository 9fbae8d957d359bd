"""The disk cache of whole programs, by the structure of the captured graph.

A warm start runs no pass and writes no text, and so imports neither. The key therefore holds all
that those depend on: the graph, the settings, the backend's source files, NumPy and the machine.
"""

from __future__ import annotations

import functools
import os
import sys
import time

import numpy as np

from ... import cache
from ...compiler import Compiled, transform
from ...exits import Observer, Settings
from ...ir.graph import Graph
from ...ir.structure import Structure
from ...outline import Outline
from ...runtime import thread_count
from . import codegen, engine, storing, translate
from .blueprint import Blueprint

_BACKEND = os.path.dirname(cache.__file__)


def recall_or_compile(
    graph: Graph, settings: Settings, observe: Observer, recalls: bool
) -> Compiled:
    """Without `recalls`, every stage runs, and so can be observed."""
    start, structure = time.perf_counter(), Structure(graph)
    choices = settings.exact, settings.errors_raise, sorted(settings.refuted), thread_count()
    key = cache.key_of(_surroundings(), repr(choices), structure.data.decode("latin-1"))
    if recalls and (entry := cache.fetch(key)):
        blueprint, outline, source = storing.loads(entry, structure)
        if code := _code_from(source, settings):
            compiled = _linked(blueprint, outline, code, settings)
            observe("recall", code, time.perf_counter() - start)
            return compiled
    codegen.start_loading()
    transform(graph, True, settings, observe)
    (blueprint, code), outline = translate(graph, settings, observe), Outline.of(graph)
    source = code.source if code.is_quick else code.loaded.key
    cache.store(key, storing.dumps((blueprint, outline, source), structure))
    return _linked(blueprint, outline, code, settings)


def _code_from(source: str | bytes, settings: Settings) -> engine.MachineCode | None:
    """From its key or, where it may have to be improved, from its text."""
    if isinstance(source, str):
        return engine.load(source, settings.quick)
    loaded = engine.fetch(source)
    return engine.MachineCode(loaded, "", is_quick=False, was_cached=True) if loaded else None


def _linked(
    blueprint: Blueprint, outline: Outline, code: engine.MachineCode, settings: Settings
) -> Compiled:
    compiled = Compiled(blueprint.program(code.loaded, settings), outline)
    if code.is_quick:
        compiled.improve = lambda: blueprint.program(engine.load(code.source).loaded, settings)
    return compiled


@functools.cache
def _surroundings() -> str:
    numpy = np.__version__, _stamp(os.stat(np.__file__))
    libc = "CS_GNU_LIBC_VERSION" in os.confstr_names and os.confstr("CS_GNU_LIBC_VERSION")
    return repr((engine.toolchain(), sys.version, numpy, libc, _sources(_BACKEND)))


def _sources(folder: str) -> list[object]:
    """As Python tells whether a module has changed: by its size and its time."""
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    return [
        _sources(entry.path) if entry.is_dir() else (entry.name, _stamp(entry.stat()))
        for entry in entries
        if entry.name.endswith((".py", ".pyc")) or (entry.is_dir() and entry.name != "__pycache__")
    ]


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
