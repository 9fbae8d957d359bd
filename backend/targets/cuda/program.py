"""From a graph to a program that runs its kernels on the device."""

from __future__ import annotations

import functools
import itertools
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from ...exits import CAUSES, Cause, Observer, Program, Settings
from ...ir.graph import Graph
from ...records import replace
from ..signals import run_without_signals, with_signals
from . import _queue, devices
from .device import Device
from .offload import Offloader
from .placement import Placement
from .runs import Run

# One that failed would leave the rest of the call to Python, but a device's array may be a mere
# handle, with no operators.
_SPECULATIONS = frozenset({Cause.FINITE, Cause.DISJOINT, Cause.HOISTED})


class Offloading:
    """It is made before the passes run, and `settings` are those to compile with."""

    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.graph, self.exported = graph, _follow_device_arrays(graph)
        refuted = settings.refuted | _SPECULATIONS if graph.on_device else settings.refuted
        self.settings = replace(settings, refuted=refuted)

    def offload(self, observe: Observer) -> Callable[[Program], Program]:
        """Rewrite the lowered graph. Gives what makes a whole program of its machine code."""
        graph, exported, start = self.graph, self.exported, time.perf_counter()
        ways_out = {node.attrs["number"]: node for node in graph.walk() if "number" in node.attrs}
        leaving = [
            arg
            for number, node in ways_out.items()
            for arg in itertools.compress(node.args, exported[number * CAUSES])
        ]
        placement = Placement(graph, self.settings, device := devices.current(), leaving)
        if not (placement.chosen or graph.on_device):
            return lambda host: host
        offloader = Offloader(graph, placement)
        inputs = list(enumerate(graph.inputs))
        own = [i for i, x in inputs if x not in graph.on_device and placement.is_used(x)]
        shadowed = [i for i, x in inputs if x in graph.on_device and offloader.is_mirrored(x)]
        is_foreign = bytes(x in graph.on_device for x in graph.inputs)
        offloader.rewrite()
        observe("offload", graph, 0)
        texts = [launch.text for launch in offloader.launches]
        sources = [x for text in texts for x in (*text.page.functions.values(), text.source)]
        observe("cuda", "\n\n".join(dict.fromkeys(sources)), time.perf_counter() - start)
        if not offloader.needs_run:
            flags = bytes(2) + is_foreign
            return lambda host: functools.partial(_queue.call, device, flags, host, exported)
        self.settings = replace(self.settings, poll=with_signals(self.settings.poll))
        return lambda host: _ProgramWithRun(host, device, is_foreign, own, shadowed, exported)


def _follow_device_arrays(graph: Graph) -> tuple[bytes, ...]:
    """Treat the device's arrays as their own library does: it reports no floating-point errors,
    and its objects are what Python gets. Gives a flag for each value of each outcome."""
    exported: dict[int, bytes] = {}
    for node in graph.walk():
        positions = [i for i, arg in enumerate(node.args) if arg in graph.on_device]
        if "number" in node.attrs:
            exported[node.attrs["number"]] = bytes(arg in graph.on_device for arg in node.args)
        if not positions:
            continue
        if node.attrs.get("native") == "direct":
            node.attrs["exports"] = tuple(positions)
        elif node.attrs.get("native") == "loop":
            node.attrs["quiet"] = True
        node.attrs.pop("errors", None)
    outcomes = range((max(exported) + 1) * CAUSES)
    return tuple(exported.get(outcome // CAUSES, b"") for outcome in outcomes)


class _ProgramWithRun:
    def __init__(
        self,
        driver: Program,
        device: Device,
        is_foreign: bytes,
        own: Sequence[int],
        shadowed: Sequence[int],
        exported: tuple[bytes, ...],
    ) -> None:
        self.driver, self.device, self.exported = driver, device, exported
        self.is_foreign = is_foreign
        # The inputs that are NumPy's, and those of the device's that the host works on.
        self.own, self.shadowed = own, shadowed

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        try:
            return self._start(inputs)
        except BaseException as error:
            # A debugger that printed a resident array would crash.
            del inputs
            traceback.clear_frames(error.__traceback__)
            raise

    def _start(self, given: Sequence[Any]) -> tuple[Any, ...]:
        pairs = zip(given, self.is_foreign, strict=True)
        inputs = [_queue.stand_in(x) if is_foreign else x for x, is_foreign in pairs]
        run = Run(_queue.Queue(self.device, tuple(inputs)))
        return run_without_signals(
            self._run, run, inputs, before_handlers=lambda: run.revealing(may_write=True)
        )

    def _run(self, run: Run, inputs: list[Any]) -> tuple[Any, ...]:
        try:
            run.open([inputs[i] for i in self.own])
            shadows = run.shadow([inputs[i] for i in self.shadowed])
            for i, shadow in zip(self.shadowed, shadows, strict=True):
                inputs[i] = shadow
            return run.queue.execute(self.driver, self.exported, *inputs)
        finally:
            run.close()
            run.queue.finish()
