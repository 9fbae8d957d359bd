"""Writes a kernel, and whatever starts it: nothing, a call, a launch, or an entry in the queue."""

from __future__ import annotations

from .... import cost
from ....ir.graph import Node
from ....machine import LINE
from ....nest.ir import Nest
from ....nest.lower import lower
from ....nest.schedule import Run, Schedule, parse_schedule
from ....nest.transforms import privatized
from ....ops.vec import Vec
from ....passes.loops.queue import Slicing, slicing_of
from ...native.abi import position_of, word_total
from ..emitter import FunctionEmitter
from ..instructions.code import POINTER
from . import reductions
from .context import InlineContext, OutlinedContext
from .outer_loops import NestEmitter


def write_kernel(emitter: FunctionEmitter, kernel: Node) -> None:
    schedule, nest = parse_schedule(kernel.attrs["schedule"]), lower(kernel)
    nest, elements = privatized(nest) if schedule.private else nest, emitter.product(nest.sizes)
    with emitter.noting():
        if schedule.run is Run.INLINE:
            NestEmitter(nest, schedule, InlineContext(emitter, kernel)).write()
        else:
            write = _write_queued if schedule.run is Run.QUEUE else _write_outlined
            write(OutlinedContext(emitter, kernel), nest, schedule, elements)
    emitter.fuel.count_kernel(kernel, elements)


def _write_outlined(
    context: OutlinedContext, nest: Nest, schedule: Schedule, elements: Vec
) -> None:
    """Code that is itself a task of the pool calls what it would launch."""
    outlined, loop, time = context.outlined, schedule.parallel, cost.time_of(elements, nest.weight)
    is_launched = schedule.run is Run.LAUNCH and context.emitter.may_launch
    if is_launched and loop is not None:
        least = 2 * nest.phases[0].tree.leaf  # no subtree is smaller than a leaf
        context.tasks = cost.task_count(elements, time, least, loop == len(nest.loops) - 1 > 0)

    def run() -> Vec:
        if is_launched:
            return outlined.launch(outlined.define(), context.tasks, time)
        return outlined.call(outlined.define(), time.like(0), context.tasks)

    if schedule.private:
        write = reductions.write_histogram if nest.serial_stores else reductions.write_bands
        write(context, nest, schedule, time)
    elif loop is not None and nest.reduced[loop]:
        reductions.write_total(context, nest, schedule, run)
    else:
        _, task, tasks = context.function.parameters
        NestEmitter(nest, schedule, context).write({} if loop is None else {loop: (task, tasks)})
        context.conclude(run())


def _write_queued(context: OutlinedContext, nest: Nest, schedule: Schedule, elements: Vec) -> None:
    """Its function takes any range of the parallel loop."""
    emitter, outlined, loop = context.emitter, context.outlined, schedule.parallel
    assert loop is not None
    time, (_, start, stop) = cost.time_of(elements, nest.weight), context.function.parameters
    NestEmitter(nest, schedule, context).write(chosen={loop: (start, stop)})
    address, words = outlined.define(), outlined.arguments[:]
    if not emitter.may_launch:
        outlined.call(address, time.like(0), emitter.product(nest.loops[loop]))
        return
    slicing = slicing_of(context.kernel, nest, loop)
    assert slicing
    fields = _description(context, nest, loop, slicing, time)
    table = emitter.module.table([_encoded(field, words) for field in fields])
    emitter.calls.write(words)
    operands = emitter.run, emitter.calls.words, address, emitter.function.vec(POINTER, 1, table)
    emitter.function.call("pijit_queue", *operands)


def _description(
    context: OutlinedContext, nest: Nest, loop: int, slicing: Slicing, time: Vec
) -> list[Vec]:
    """The fields that `runtime/batches.c` reads."""
    emitter, function = context.emitter, context.emitter.function
    merged, unit = slicing.merged(), emitter.product(slicing.unit)
    others = [size for n, sizes in enumerate(nest.loops) if n != loop for size in sizes]
    slice_bytes = unit * emitter.product(others, _bytes_touched(nest, slicing))
    counts = map(function.constant, (word_total(context.outlined.arguments), len(merged)))
    fields = [*counts, emitter.scalar(slicing.count), unit, time, slice_bytes]
    for touch, least, most in merged:
        base, itemsize = emitter.array(touch.base), touch.base.dtype.itemsize
        if touch.base.array.layout.dense:
            data, size = base.data, emitter.product(touch.base.shape, itemsize)
        else:
            data, end = base.extent(function, itemsize)
            size = function.distance(data, end)
        axis, start, zero = touch.axis, emitter.scalar(touch.start), function.constant(0)
        fields += [function.constant(context.word_of(touch.array)), data, size]
        fields += [zero, zero] if axis is None else [base.strides[axis], base.shape[axis]]
        last = start + emitter.scalar(touch.length) + (most - 1)
        fields += [start + least, last, function.constant(int(touch.use))]
    return fields


def _bytes_touched(nest: Nest, slicing: Slicing) -> int:
    """For each element. One that has no neighbour in its row takes a line of the cache."""
    scattered = {a.array for a in nest.accesses if not a.is_contiguous and a.axes[-1] is not None}
    sizes = {
        (touch.base, touch.array in scattered): touch.array.dtype.itemsize
        for touch in slicing.touches
        if touch.axis is not None
    }
    return sum(LINE if apart else size for (_, apart), size in sizes.items())


def _encoded(field: Vec, words: list[Vec]) -> int:
    """Twice a constant, or else one more than twice the position of a word, which may be new."""
    if field.known is not None:
        return 2 * int(field.known)
    if all(word.text != field.text for word in words):
        words.append(field)
    return 2 * position_of(field, words) + 1
