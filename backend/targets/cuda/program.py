"""From a graph to a program that runs its kernels on the device."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from ...compiler import transform
from ...exits import CAUSES, Cause, Observer, Program, Settings
from ...ir.graph import Graph
from ...ir.verifier import verify
from ...records import replace
from .. import llvm
from ..signals import run_without_signals, with_signals
from . import devices
from .launches import Launch
from .offload import Offloader
from .placement import Placement
from .runs import Run
from .views import INTERFACE

_DEFAULT_STREAMS = {None, 1}  # as the array interface writes them
# One that failed would leave the rest of the call to Python, but a device's array may be a mere
# handle, with no operators.
_SPECULATIONS = frozenset({Cause.FINITE, Cause.DISJOINT, Cause.HOISTED})


def compile_for_device(graph: Graph, settings: Settings, observe: Observer) -> Program:
    exported = _follow_device_arrays(graph)
    if graph.on_device:
        settings = replace(settings, refuted=settings.refuted | _SPECULATIONS)
    transform(graph, "cuda", settings, observe)
    start = time.perf_counter()
    placement = Placement(graph, settings, devices.current())
    mirrored = [i for i, value in enumerate(graph.inputs) if placement.is_mirrored(value)]
    foreign = [i for i in mirrored if graph.inputs[i] in graph.on_device]
    if not (placement.chosen or foreign):
        return llvm.build(graph, settings, observe)
    offloader = Offloader(graph, placement)
    offloader.rewrite()
    if settings.verify:
        verify(graph)
    observe("offload", graph, 0)
    texts = [launch.text for launch in offloader.launches]
    sources = [x for text in texts for x in (*text.page.functions.values(), text.source)]
    observe("cuda", "\n\n".join(dict.fromkeys(sources)), time.perf_counter() - start)
    driver = llvm.build(graph, replace(settings, poll=with_signals(settings.poll)), observe)
    own = [i for i in mirrored if i not in foreign]
    return _Program(driver, placement.device, offloader.launches, own, foreign, exported)


def _follow_device_arrays(graph: Graph) -> dict[int, list[int]]:
    """Treat the device's arrays as their own library does: it reports no floating-point errors,
    and its objects are what Python gets. Gives their positions in each exit."""
    exported = {}
    for node in graph.walk():
        positions = [i for i, arg in enumerate(node.args) if arg in graph.on_device]
        if not positions:
            continue
        if "number" in node.attrs:
            exported[node.attrs["number"]] = positions
        elif node.attrs.get("native") == "direct":
            node.attrs["exports"] = tuple(positions)
        elif node.attrs.get("native") == "loop":
            node.attrs["quiet"] = True
        node.attrs.pop("errors", None)
    return exported


class _Program:
    def __init__(
        self,
        driver: Program,
        device: devices.Device,
        launches: Sequence[Launch],
        own: Sequence[int],
        foreign: Sequence[int],
        exported: dict[int, list[int]],
    ) -> None:
        self.driver, self.device, self.launches = driver, device, launches
        self.own, self.foreign = own, foreign  # the inputs that are NumPy's, and the device's
        self.exported = exported

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        run = Run(self.device, self.launches)
        outcome, work, *values = run_without_signals(
            self._run, run, list(inputs), before_handlers=lambda: run.revealing(may_write=True)
        )
        return outcome, work + run.work, *values

    def _run(self, run: Run, inputs: list[Any]) -> tuple[Any, ...]:
        objects = [inputs[i] for i in self.foreign]
        streams = {getattr(each, INTERFACE).get("stream") for each in objects} - _DEFAULT_STREAMS
        with self.device.session(streams):
            try:
                run.take([inputs[i] for i in self.own])
                for i, shadow in zip(self.foreign, run.shadow(objects), strict=True):
                    inputs[i] = shadow
                outcome, work, *values = self.driver(*inputs, run)
                for i in self.exported.get(outcome // CAUSES, ()):
                    values[i] = run.export(values[i])
            finally:
                run.close()
        return outcome, work, *values
