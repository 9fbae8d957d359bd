"""Writes a kernel, and whatever starts it: nothing, a call, a launch, or an entry in the queue."""

from __future__ import annotations

from .... import cost
from ....ir.graph import Node
from ....machine import LINE
from ....nest.ir import Nest
from ....nest.lower import lower
from ....nest.schedule import Run, Schedule, parse_schedule
from ....nest.transforms import privatized
from ....ops.lanes import Lane
from ....passes.loops.queue import Slicing, slicing_of
from ...native.abi import position_of, word_total
from ..driver import Driver
from ..instructions.code import POINTER
from . import reductions
from .context import InlineContext, OutlinedContext
from .outer_loops import NestEmitter


def write_kernel(driver: Driver, kernel: Node) -> None:
    schedule, nest = parse_schedule(kernel.attrs["schedule"]), lower(kernel)
    nest, elements = privatized(nest) if schedule.private else nest, driver.product(nest.sizes)
    with driver.noting():
        if schedule.run is Run.INLINE:
            NestEmitter(nest, schedule, InlineContext(driver, kernel)).write()
        else:
            write = _write_queued if schedule.run is Run.QUEUE else _write_outlined
            write(OutlinedContext(driver, kernel), nest, schedule, elements)
    driver.fuel.count_kernel(kernel, elements)


def _write_outlined(
    context: OutlinedContext, nest: Nest, schedule: Schedule, elements: Lane
) -> None:
    """Code that is itself a task of the pool calls what it would launch."""
    outlined, loop, time = context.outlined, schedule.parallel, cost.time_of(elements, nest.weight)
    is_launched = schedule.run is Run.LAUNCH and context.driver.may_launch
    if is_launched and loop is not None:
        least = 2 * nest.phases[0].tree.leaf  # no subtree is smaller than a leaf
        context.tasks = cost.task_count(elements, time, least, loop == len(nest.loops) - 1 > 0)

    def run() -> Lane:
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


def _write_queued(context: OutlinedContext, nest: Nest, schedule: Schedule, elements: Lane) -> None:
    """Its function takes any range of the parallel loop."""
    driver, outlined, loop = context.driver, context.outlined, schedule.parallel
    assert loop is not None
    time, (_, start, stop) = cost.time_of(elements, nest.weight), context.function.parameters
    NestEmitter(nest, schedule, context).write(chosen={loop: (start, stop)})
    address, words = outlined.define(), outlined.arguments[:]
    if not driver.may_launch:
        outlined.call(address, time.like(0), driver.product(nest.loops[loop]))
        return
    slicing = slicing_of(context.kernel, nest, loop)
    assert slicing
    fields = _description(context, nest, loop, slicing, time)
    table = driver.module.table([_encoded(field, words) for field in fields])
    driver.calls.write(words)
    operands = driver.run, driver.calls.words, address, driver.function.lane(POINTER, 1, table)
    driver.function.call("pijit_queue", *operands)


def _description(
    context: OutlinedContext, nest: Nest, loop: int, slicing: Slicing, time: Lane
) -> list[Lane]:
    """The fields that `runtime/batches.c` reads."""
    driver, function = context.driver, context.driver.function
    merged, unit = slicing.merged(), driver.product(slicing.unit)
    others = [size for n, sizes in enumerate(nest.loops) if n != loop for size in sizes]
    slice_bytes = unit * driver.product(others, _bytes_touched(nest, slicing))
    counts = map(function.constant, (word_total(context.outlined.arguments), len(merged)))
    fields = [*counts, driver.scalar(slicing.count), unit, time, slice_bytes]
    for touch, least, most in merged:
        base, itemsize = driver.array(touch.base), touch.base.dtype.itemsize
        if touch.base.array.layout.dense:
            data, size = base.data, driver.product(touch.base.shape, itemsize)
        else:
            data, end = base.extent(function, itemsize)
            size = function.distance(data, end)
        axis, start, zero = touch.axis, driver.scalar(touch.start), function.constant(0)
        fields += [function.constant(context.word_of(touch.array)), data, size]
        fields += [zero, zero] if axis is None else [base.strides[axis], base.shape[axis]]
        last = start + driver.scalar(touch.length) + (most - 1)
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


def _encoded(field: Lane, words: list[Lane]) -> int:
    """Twice a constant, or else one more than twice the position of a word, which may be new."""
    if field.known is not None:
        return 2 * int(field.known)
    if all(word.text != field.text for word in words):
        words.append(field)
    return 2 * position_of(field, words) + 1
