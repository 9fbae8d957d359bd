"""Writes a scheduled graph as a module of LLVM text: the entry, and its kernels beside it."""

from __future__ import annotations

from ...exits import Settings
from ...ir.graph import Graph, Node
from ...ir.types import INT64
from ..native import draws, hosts, inner_loops
from ..native.blueprint import Blueprint
from ..native.driver import Writer, Writers
from . import accesses
from .driver import Driver, writes
from .effort import effort_for_entry
from .emit.fp_checks import NOTE_SIZE
from .emit.kernels import write_kernel
from .functions import ENTRY
from .instructions.code import POINTER, Module, Variable
from .instructions.function import Function
from .saved import SAVED_COUNT

_HOST_WRITERS: dict[str | None, Writer] = {
    None: hosts.write_python_call,
    "direct": accesses.write_direct_call,
    "device": hosts.write_device_call,
    "loop": inner_loops.write_call,
    "draw": draws.write_draw,
    "twister": draws.write_twister,
}


def _write_host(driver: Driver, node: Node) -> None:
    if not node.is_replayable:
        driver.warn()
    _HOST_WRITERS[node.attrs.get("native")](driver, node)


def _write_for(driver: Driver, loop: Node) -> None:
    """Most graphs have no loop, and most loops no fast path, so neither is imported before."""
    if "in_blocks" in loop.attrs and driver.may_launch:
        from .loops.chains import write_chain

        write_chain(driver, loop)
        return
    from .loops.counted import CountedLoop, FastPath

    fast_path: FastPath | None = None
    if "interchange" in loop.attrs:
        from .loops.interchanged import write_chunk as fast_path
    elif "tiled_interchange" in loop.attrs:
        from .loops.tiled import write_chunk as fast_path
    elif "parallel" in loop.attrs:
        from .loops.parallel import write_chunk as fast_path
    (count, *initial), zero = loop.args, driver.function.constant(0)
    with driver.running(loop):
        counted = CountedLoop(driver, loop, fast_path if driver.may_launch else None)
        counted.write(zero, driver.scalar(count), initial)


_WRITERS = Writers(
    writes | hosts.WRITERS | {"host": _write_host, "kernel": write_kernel, "for": _write_for}
)


def write_module(graph: Graph, settings: Settings) -> tuple[str, Blueprint]:
    parameters = dict.fromkeys(("run", "words", "slots", "objects"), POINTER)
    function = Function(module := Module(), settings.exact, **parameters)
    run, words, slots, objects = function.parameters
    driver = Driver(graph, settings, function, _WRITERS, run, words, slots, objects)
    driver.calls.rewind()
    for value in graph.inputs:
        driver.receive(value)
    driver.region(graph.body)
    function.is_hot = True  # nothing that an exit computes is worth a copy
    for checkpoint, labels in driver.failures.items():
        shared, cause = function.label(), Variable(function, INT64)
        for which, label in labels.items():
            function.start(label)
            cause.set(function.constant(int(which)))
            function.jump(shared)
        function.start(shared)
        driver.leave(checkpoint, cause.get())
    for outcome, label in driver.abandonments.items():
        function.start(label)
        function.do(f"ret i64 {outcome}")
    module.define(function, ENTRY, effort_for_entry(graph))
    text = module.text().replace(NOTE_SIZE, str(driver.replay.note_size))
    blueprint = driver.calls.blueprint(driver.replay.error_sites)
    return text.replace(SAVED_COUNT, str(driver.saved.count)), blueprint
