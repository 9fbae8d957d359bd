"""Writes a scheduled graph as a module of LLVM text: the entry, and its kernels beside it."""

from __future__ import annotations

from ...exits import Settings
from ...ir.graph import Graph, Node
from ...ir.types import INT64
from ..native import draws, hosts, inner_loops
from ..native.blueprint import Blueprint
from ..native.emitter import Writer, Writers
from . import accesses
from .effort import effort_for_entry
from .emit.fp_checks import NOTE_SIZE
from .emit.kernels import write_kernel
from .emitter import FunctionEmitter, writes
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


def _write_host(emitter: FunctionEmitter, node: Node) -> None:
    if not node.is_replayable:
        emitter.warn()
    _HOST_WRITERS[node.attrs.get("native")](emitter, node)


def _write_for(emitter: FunctionEmitter, loop: Node) -> None:
    """Most graphs have no loop, and most loops no fast path, so neither is imported before."""
    if "in_blocks" in loop.attrs and emitter.may_launch:
        from .loops.chains import write_chain

        write_chain(emitter, loop)
        return
    from .loops.counted import CountedLoop, FastPath

    fast_path: FastPath | None = None
    if "interchange" in loop.attrs:
        from .loops.interchanged import write_chunk as fast_path
    elif "tiled_interchange" in loop.attrs:
        from .loops.tiled import write_chunk as fast_path
    elif "parallel" in loop.attrs:
        from .loops.parallel import write_chunk as fast_path
    (count, *initial), zero = loop.args, emitter.function.constant(0)
    with emitter.running(loop):
        counted = CountedLoop(emitter, loop, fast_path if emitter.may_launch else None)
        counted.write(zero, emitter.scalar(count), initial)


_WRITERS = Writers(
    writes | hosts.WRITERS | {"host": _write_host, "kernel": write_kernel, "for": _write_for}
)


def write_module(graph: Graph, settings: Settings) -> tuple[str, Blueprint]:
    parameters = dict.fromkeys(("run", "words", "slots", "objects"), POINTER)
    function = Function(module := Module(), settings.exact, **parameters)
    run, words, slots, objects = function.parameters
    emitter = FunctionEmitter(graph, settings, function, _WRITERS, run, words, slots, objects)
    emitter.calls.rewind()
    for value in graph.inputs:
        emitter.receive(value)
    emitter.region(graph.body)
    function.is_hot = True  # nothing that an exit computes is worth a copy
    for checkpoint, labels in emitter.failures.items():
        shared, cause = function.label(), Variable(function, INT64)
        for which, label in labels.items():
            function.start(label)
            cause.set(function.constant(int(which)))
            function.jump(shared)
        function.start(shared)
        emitter.leave(checkpoint, cause.get())
    for outcome, label in emitter.abandonments.items():
        function.start(label)
        function.do(f"ret i64 {outcome}")
    module.define(function, ENTRY, effort_for_entry(graph))
    text = module.text().replace(NOTE_SIZE, str(emitter.replay.note_size))
    blueprint = emitter.calls.blueprint(emitter.replay.error_sites)
    return text.replace(SAVED_COUNT, str(emitter.saved.count)), blueprint
