"""The disk cache of whole programs, by the structure of the captured graph.

A warm start runs no pass and writes no text, and so imports neither. The key therefore holds all
that those depend on: the graph, the settings, the backend's source files, NumPy and the machine.
"""

from __future__ import annotations

import functools
import os
import sys
from typing import TYPE_CHECKING

import numpy as np

from .... import cache, clock
from ....exits import Observer, Settings
from ....outline import Compiled, Outline, Receipt
from ....runtime import thread_count
from ...native.blueprint import Blueprint
from . import engine, storing

if TYPE_CHECKING:
    from ....ir.graph import Graph

_BACKEND = os.path.dirname(os.path.realpath(cache.__file__))


def receipt_for(graph: Graph, settings: Settings) -> Receipt:
    from ....ir.structure import Structure

    structure = Structure(graph)
    choices = settings.exact, settings.errors_raise, sorted(settings.refuted), thread_count()
    key = cache.key_of(surroundings(), repr(choices), structure.data.decode("latin-1"))
    return Receipt(key, (*structure.origins, *structure.texts))


def store(receipt: Receipt, blueprint: Blueprint, outline: Outline, code: engine.Loaded) -> None:
    cache.store(receipt.key, storing.dumps((blueprint, outline, code.key), receipt.given))


def recall(receipt: Receipt, settings: Settings, observe: Observer) -> Compiled | None:
    start = clock.monotonic()
    if not (entry := cache.fetch(receipt.key)):
        return None
    blueprint, outline, code_key = storing.loads(entry, receipt.given)
    if not (loaded := engine.fetch(code_key, settings.hurries)):
        return None
    compiled = Compiled(blueprint.program(loaded, settings), outline, receipt)
    observe("recall", engine.MachineCode(loaded, "", was_cached=True), clock.monotonic() - start)
    return compiled


@functools.cache
def surroundings() -> str:
    """Paths tell installations apart where every file is given the same time."""
    numpy = np.__version__, np.__file__, cache.stamp(os.stat(np.__file__))
    libc = "CS_GNU_LIBC_VERSION" in os.confstr_names and os.confstr("CS_GNU_LIBC_VERSION")
    return repr((engine.toolchain(), sys.version, numpy, libc, _BACKEND, cache.stamps(_BACKEND)))
