"""The `llvm` target: the whole graph as one native function, with its kernels beside it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ... import clock
from ...exits import Observer, Program, Settings
from ..native.blueprint import Blueprint
from .loading.engine import MachineCode, load

if TYPE_CHECKING:
    from ...ir.graph import Graph


def translate(graph: Graph, settings: Settings, observe: Observer) -> tuple[Blueprint, MachineCode]:
    from .module import write_module  # which a warm start does without

    start = clock.monotonic()
    text, blueprint = write_module(graph, settings)
    written = clock.monotonic()
    observe("llvm", text, written - start)
    code = load(text, settings.hurries)
    observe("machine-code", code, clock.monotonic() - written)
    return blueprint, code


def build(graph: Graph, settings: Settings, observe: Observer) -> Program:
    blueprint, code = translate(graph, settings, observe)
    return blueprint.program(code.loaded, settings)
