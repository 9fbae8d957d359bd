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

from .... import cache
from ....compiler import Compiled, transform
from ....exits import Observer, Settings
from ....ir.graph import Graph
from ....ir.structure import Structure
from ....outline import Outline
from ....runtime import thread_count
from .. import translate
from . import codegen, engine, storing

_BACKEND = os.path.dirname(os.path.realpath(cache.__file__))
_CODE = (".py", ".pyc", ".so")


def recall_or_compile(
    graph: Graph, settings: Settings, observe: Observer, recalls: bool
) -> Compiled:
    """Without `recalls`, every stage runs, and so can be observed."""
    start, structure = time.perf_counter(), Structure(graph)
    choices = settings.exact, settings.errors_raise, sorted(settings.refuted), thread_count()
    key = cache.key_of(_surroundings(), repr(choices), structure.data.decode("latin-1"))
    if recalls and (entry := cache.fetch(key)):
        blueprint, outline, code_key = storing.loads(entry, structure)
        if loaded := engine.fetch(code_key):
            compiled = Compiled(blueprint.program(loaded, settings), outline)
            code = engine.MachineCode(loaded, "", was_cached=True)
            observe("recall", code, time.perf_counter() - start)
            return compiled
    codegen.start_loading()
    transform(graph, "llvm", settings, observe)
    (blueprint, code), outline = translate(graph, settings, observe), Outline.of(graph)
    cache.store(key, storing.dumps((blueprint, outline, code.loaded.key), structure))
    return Compiled(blueprint.program(code.loaded, settings), outline)


@functools.cache
def _surroundings() -> str:
    """Paths tell installations apart where every file is given the same time."""
    numpy = np.__version__, np.__file__, _stamp(os.stat(np.__file__))
    libc = "CS_GNU_LIBC_VERSION" in os.confstr_names and os.confstr("CS_GNU_LIBC_VERSION")
    return repr((engine.toolchain(), sys.version, numpy, libc, _BACKEND, _sources(_BACKEND)))


def _sources(folder: str) -> list[object]:
    """As Python tells whether a module has changed: by its size and its time."""
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    return [
        _sources(entry.path) if entry.is_dir() else (entry.name, _stamp(entry.stat()))
        for entry in entries
        if entry.name.endswith(_CODE) or (entry.is_dir() and entry.name != "__pycache__")
    ]


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
