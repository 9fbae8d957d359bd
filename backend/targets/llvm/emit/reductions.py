"""Privatised reductions: each task has accumulators of its own, which are then joined in order.

How a nest is cut follows from its sizes alone, so the number of threads changes no bit.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from .... import cost
from ....exits import Cause
from ....machine import LINE
from ....nest.ir import Nest, Term
from ....nest.schedule import Schedule
from ....ops.vec import Vec
from ..instructions.code import POINTER
from . import sums
from .accesses import Memory, store_masked
from .context import InlineContext, OutlinedContext
from .outer_loops import NestEmitter
from .row import Row, checked_sums, combined
from .tables import Bins

_WIDTH = 4  # of the loops that join bands


def _allocate(context: OutlinedContext, allocator: str, *sizes: Vec) -> Vec:
    emitter = context.emitter
    memory = emitter.function.call(allocator, *sizes, result=POINTER)
    emitter.function.jump_if(memory.eq(None), emitter.lack_of_memory(context.kernel), rarely=True)
    return memory


def write_total(
    context: OutlinedContext, nest: Nest, schedule: Schedule, run: Callable[[], Vec]
) -> None:
    """A reduction of everything. A task takes a subtree of its tree, or else some pieces."""
    emitter, caller, (phase,) = context.emitter, context.emitter.function, nest.phases
    terms, tree = phase.reductions + checked_sums(phase), phase.tree
    loops, elements = NestEmitter(nest, schedule, context), emitter.product(nest.sizes)
    size, has_pieces = 16 * len(phase.reductions), tree.has_pieces(elements)
    if has_pieces:
        partials = _allocate(context, "malloc", tree.piece_count(elements) * size + 1)
    else:
        partials = caller.reserve_bytes(size * cost.most_tasks())

    def write(row: Row, memory: Vec, number: Vec, totals: Sequence[Vec]) -> None:
        for i, total in enumerate(totals):
            row.function.store(row.function.offset(memory, number * len(totals) + i, 8), total)

    def read(number: Vec) -> list[Vec]:
        first = number * len(terms)
        return [
            caller.load(caller.offset(partials, first + i, 8), t.dtype) for i, t in enumerate(terms)
        ]

    function, row, memory = context.function, loops.row, context.take(partials)
    (_, task, tasks), (count,) = function.parameters, row.counts
    row.compute(0)
    if has_pieces:
        pieces = tree.piece_count(count)
        with function.loop(pieces * task / tasks, pieces * (task + 1) / tasks) as number:
            write(row, memory, number, loops.write_phase(0, *tree.piece_range(count, number)))
    else:
        write(
            row,
            memory,
            task,
            loops.write_phase(0, *sums.subtree(function, tree, count, task, tasks)),
        )
    outcome = run()

    root, combine = (
        Row(nest, Memory(InlineContext(emitter, context.kernel))),
        functools.partial(combined, phase),
    )
    if has_pieces:
        totals = sums.join_pieces(caller, terms, tree.piece_count(elements), read, combine)
        caller.call("free", partials)
    else:
        totals = sums.join_subtrees(
            caller, context.tasks, read, functools.partial(write, root, partials), combine
        )
    context.conclude(outcome)
    root.accept_totals(phase, totals)
    root.finish()


def write_bands(context: OutlinedContext, nest: Nest, schedule: Schedule, time: Vec) -> None:
    """Totals down columns. A task takes a band of rows, and the first band uses the kernel's own
    totals. Where there are more tasks than bands, they share the columns too."""
    emitter, caller, totals = context.emitter, context.emitter.function, nest.totals
    count = cost.band_count(emitter.product(nest.loops[0]), time)
    length = emitter.product(totals[0].access.array.shape)
    context.tasks = (context.tasks > count).select(context.tasks, count)

    def room(length: Vec) -> Vec:
        """A word holds any total, and a spare line of the cache keeps bands apart."""
        return length * 8 + LINE

    def start(inside: OutlinedContext, band: Vec, number: int) -> Vec:
        place = ((band - 1) * len(totals) + number) * room(inside.take(length))
        return inside.function.offset(inside.take(memory), place)

    def for_each_total(step: Callable[[OutlinedContext, Term, Vec, Vec, int], None]) -> Vec:
        """Call a new function that visits those of each later band, beside those of the first."""
        inside = OutlinedContext(emitter, context.kernel)
        function, stop = inside.function, inside.take(length)
        zero, middle = function.constant(0), stop & -_WIDTH
        with function.loop(function.constant(1), inside.take(count)) as band:
            for number, store in enumerate(totals):
                starts = inside.data(store.access.array), start(inside, band, number)
                for first, end, width in (zero, middle, _WIDTH), (middle, stop, 1):
                    with function.loop(first, end, width) as index:
                        size = store.term.dtype.itemsize
                        result, own = (function.offset(each, index, size) for each in starts)
                        step(inside, store.term, result, own, width)
        return inside.outlined.call(inside.outlined.define(), count.like(0), count.like(0))

    loops = NestEmitter(nest, schedule, context)
    memory = _allocate(context, "malloc", room(length) * len(totals) * (count - 1) + 1)
    for_each_total(_reset)
    (_, task, tasks), bands = context.function.parameters, context.take(count)
    stripes = tasks / bands
    band = task / stripes
    for number, array in enumerate(store.access.array for store in totals):
        own = start(context, band, number)
        context.private[array] = band.eq(0).select(context.data(array), own)
    columns = {} if schedule.parallel is None else {schedule.parallel: (task % stripes, stripes)}
    loops.write({0: (band, bands)} | columns)
    outcome = context.outlined.launch(context.outlined.define(), context.tasks, time)
    has_overflowed = for_each_total(_join)
    caller.call("free", memory)
    if any(store.term.is_checked for store in totals):
        caller.jump_if(has_overflowed.ne(0), emitter.failure(Cause.FINITE), rarely=True)
    context.conclude(outcome)


def _reset(context: OutlinedContext, total: Term, result: Vec, own: Vec, width: int) -> None:
    context.function.store(own, sums.identity(context.function, total, width))


def _join(context: OutlinedContext, total: Term, result: Vec, own: Vec, width: int) -> None:
    function = context.function
    both = sums.combiner(total)(*(function.load(x, total.dtype, width) for x in (result, own)))
    function.store(result, both)
    if total.is_checked:
        function.jump_if(
            function.any(~both.is_finite()), context.failure(Cause.FINITE), rarely=True
        )


def write_histogram(context: OutlinedContext, nest: Nest, schedule: Schedule, time: Vec) -> None:
    """Each task has bins of its own, and the first adds to the arrays themselves."""
    emitter, caller, function = context.emitter, context.emitter.function, context.function
    counts = {store.array: emitter.product(store.array.shape) for store in nest.serial_stores}
    starts, size = {}, caller.constant(0)
    for array, count in counts.items():
        starts[array], size = size, size + (count * array.dtype.itemsize + 2 * LINE & -8)
    pieces = context.tasks = cost.histogram_count(emitter.product(nest.sizes), size)
    memory = _allocate(context, "calloc", (pieces - 1) * size + 1, size.like(1))

    _, task, tasks = function.parameters
    own = function.offset(context.take(memory), (task - 1) * context.take(size))
    loops = NestEmitter(nest, schedule, context)
    for array, start in starts.items():
        data = task.eq(0).select(context.data(array), function.offset(own, context.take(start)))
        loops.row.bins[array] = Bins(function, data, array.dtype)
    loops.write({0: (task, tasks)})
    for bins in loops.row.bins.values():
        bins.flush()
    outcome = context.outlined.launch(context.outlined.define(), pieces, time)

    with caller.loop(pieces.like(0), pieces - 1) as piece:
        for array, count in counts.items():
            firsts = emitter.array(array).data, caller.offset(memory, piece * size + starts[array])
            with caller.loop(count.like(0), count) as index:
                total, part = (
                    caller.offset(first, index, array.dtype.itemsize) for first in firsts
                )
                # A bin that was given nothing is not touched: another thread may be adding to it.
                added = caller.load(part, array.dtype)
                store_masked(caller, [total], added.ne(0), caller.load(total, array.dtype) + added)
    caller.call("free", memory)
    context.conclude(outcome)
