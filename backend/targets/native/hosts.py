"""Calls from machine code into Python."""

from __future__ import annotations

from collections.abc import Sequence

from ...analysis.fp_errors import any_of
from ...exits import Cause
from ...ir.aliases import is_fresh
from ...ir.graph import Node, Value
from ...ir.types import BOOL, INT64, ScalarType
from ...ops.vec import Vec
from ...origins import HostCall, Named
from .abi import DEVICE_ERROR, MISTYPED_EFFECT, formats, is_reference
from .arrays import order_conditions
from .blueprint import Callee, Poll
from .emitter import FunctionEmitter, Writers
from .liveness import needed_from

WRITERS = Writers()


def start(
    emitter: FunctionEmitter,
    callee: Callee,
    args: Sequence[Value],
    results: Sequence[Value] = (),
    replayable: bool = False,
) -> Vec:
    """Gives the status of `pijit_host`. An exception that nothing looks at waits for an exit."""
    code, calls = emitter.function, emitter.calls
    owned = list(filter(is_reference, results))
    first = calls.new_slots(len(owned))
    emitter.slots.update((value, first + i) for i, value in enumerate(owned))
    calls.write(emitter.words(args))
    fresh = replayable and all(is_fresh(value) for value in results if value.is_array)
    drops_errors = replayable and not (isinstance(callee, HostCall) and callee.raises)
    numbers = map(code.constant, (len(calls.hosts), first, int(drops_errors), int(fresh)))
    calls.hosts.append((callee, formats(args), formats(results)))
    calls.rewind()
    return code.call("pijit_host", emitter.run, *numbers, result=INT64)


def call(
    emitter: FunctionEmitter,
    callee: Callee,
    args: Sequence[Value],
    results: Sequence[Value],
    replayable: bool,
) -> str:
    """Leaves the results in the words. Gives the label to go to if they are not as typed."""
    code, status = emitter.function, start(emitter, callee, args, results, replayable)
    mistyped = emitter.failure(Cause.FAILED) if replayable else emitter.abandon(MISTYPED_EFFECT)
    code.jump_if(status.eq(int(Cause.RAISED)), emitter.failure(Cause.RAISED), rarely=True)
    if isinstance(callee, HostCall) and callee.is_muted:
        code.jump_if(status.eq(int(Cause.SILENT)), emitter.failure(Cause.SILENT), rarely=True)
    code.jump_if(status.ne(0), mistyped, rarely=True)
    return mistyped


@WRITERS("observe")
def _observe(emitter: FunctionEmitter, node: Node) -> None:
    start(emitter, node.attrs["function"], node.args)


@WRITERS("poll")
def _poll(emitter: FunctionEmitter, node: Node) -> None:
    with emitter.fuel.when_due(emitter.run):
        call(emitter, Poll(), node.args, [Value(ScalarType(BOOL, python=True))], replayable=False)
        cause = Cause[node.attrs.get("speculation", "FAILED")]
        emitter.function.jump_unless(emitter.calls.read(BOOL), emitter.failure(cause))


def write_python_call(emitter: FunctionEmitter, node: Node) -> None:
    _call_and_receive(emitter, node, HostCall.of(node))


def write_direct_call(emitter: FunctionEmitter, node: Node) -> None:
    if "calls_out" in node.attrs:
        _let_go(emitter, node)
    _call_and_receive(emitter, node, Named.callee_of(node))


def _let_go(emitter: FunctionEmitter, node: Node) -> None:
    """Empty every slot that is no longer needed. A callee could tell what lingers there: by a weak
    reference, a buffer that is still exported, or a copy that it makes on writing."""
    code, needed = emitter.function, needed_from(emitter.graph, node)
    kept = sorted(
        {slot for value, slot in emitter.slots.items() if value in needed and is_reference(value)}
    )
    emitter.calls.write([code.constant(slot) for slot in (*kept, -1)])
    code.call("pijit_release_others", emitter.run)


def write_device_call(emitter: FunctionEmitter, node: Node) -> None:
    """It needs no checkpoint: like a lack of memory, an exception in it ends the program."""
    callee = node.attrs.get("function") or HostCall.of(node)
    status = start(emitter, callee, node.args, node.results)
    emitter.function.jump_if(status.ne(0), emitter.abandon(DEVICE_ERROR), rarely=True)
    for result in node.results:
        emitter.receive(result)


def _call_and_receive(emitter: FunctionEmitter, node: Node, callee: Callee) -> None:
    receive(emitter, node, call(emitter, callee, node.args, node.results, node.is_replayable))


def receive(emitter: FunctionEmitter, node: Node, mistyped: str) -> None:
    for result in node.results:
        conditions = emitter.receive(result)
        if result.is_array and node.is_replayable:
            found = emitter.array(result)
            conditions += order_conditions(result.array, found.shape, found.strides)
        # The strides of an array with no elements mean nothing.
        is_empty = [size.eq(0) for size in emitter.shape(result)]
        for number, condition in enumerate(conditions):
            excused = is_empty if number >= len(is_empty) else []
            emitter.function.jump_unless(any_of([condition, *excused]), mistyped, rarely=True)


def subject(emitter: FunctionEmitter, node: Node, name: str) -> tuple[Vec, Sequence[Value]]:
    """The ufunc or generator that an operation names, or takes first, and its other operands."""
    if name == "_0":
        return emitter.scalar(node.args[0]), node.args[1:]
    return emitter.calls.refer_to(Named(name)), node.args
