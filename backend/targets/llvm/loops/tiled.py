"""Takes tiles of rows through many iterations of a sweep, as a fast path past the loop's body.

`runtime/sweeps.c` packs each tile so that its columns are contiguous. The kernel here does one
iteration on the packed tile, with whole vectors only.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from .... import cost
from ....machine import LINE
from ....ops.vec import Vec
from ....passes.loops.tiled_interchange import ROWS_AT_ONCE, TILE_ROWS, Strip, TiledPlan, tiled_plan
from ....runtime import thread_count
from ...native.abi import word_total
from ..emit.accesses import Lanes, Memory, Span
from ..emit.body import Body
from ..emit.context import OutlinedContext
from ..emit.row import Row
from ..emitter import FunctionEmitter
from ..instructions.code import POINTER
from .chunks import ENTRY_BYTES, clamped, entry, tabulating
from .counted import CountedLoop

_BLOCK = 128  # columns, as in the runtime
_MOST_ITERATIONS = 4 * _BLOCK  # in a chunk
_CHUNK_NANOSECONDS = 2**26
_STRIP_WORDS, _PLAN_WORDS = 13, 5


def write_chunk(loop: CountedLoop) -> None:
    emitter, function, first = loop.emitter, loop.function, loop.counter.get()
    plan, one = tiled_plan(loop.loop, emitter.aliases), function.constant(1)
    assert plan
    outer, rows = [one, *map(emitter.product, plan.nest.loops)][-2:]
    time = cost.time_of(outer * rows, plan.nest.weight) + 1
    most = clamped(time.like(_CHUNK_NANOSECONDS) / time, _BLOCK, _MOST_ITERATIONS)
    applies = rows >= ROWS_AT_ONCE
    for pair in plan.apart:
        applies &= emitter.are_disjoint(*pair)
    table = function.reserve_bytes(_MOST_ITERATIONS * ENTRY_BYTES * len(plan.inputs) + 8)
    layout = function.reserve_bytes(8 * (_PLAN_WORDS + _STRIP_WORDS * len(plan.strips)))
    *places, tile_bytes = itertools.accumulate(map(_room, plan.strips), initial=0)
    room = applies.select(one.like(thread_count() * tile_bytes), LINE)
    tiles = function.call("aligned_alloc", function.constant(LINE), room, result=POINTER)
    with function.when(applies & tiles.ne(None)):
        emitter.wait()
        left = clamped(loop.count - first, 0, most)
        with (
            tabulating(loop, plan.scalars, plan.inputs, table, left) as number,
            function.when(number.eq(0)),
        ):
            described = map(_describe, itertools.repeat(emitter), plan.strips, places)
            _store(emitter, layout, _PLAN_WORDS, list(itertools.chain(*described)))
        count = loop.counter.get() - first
        with function.when(count > 0):
            context = OutlinedContext(emitter, plan.kernel)
            with emitter.noting():
                _write_kernel(plan, context, loop.loop.attrs["tiled_interchange"], table, places)
            address, arguments = context.outlined.define(), context.outlined.arguments
            sizes = len(plan.strips), word_total(arguments), tile_bytes
            _store(emitter, layout, 0, [*sizes, outer, rows])
            emitter.calls.write(arguments)
            operands = emitter.run, address, emitter.calls.words, layout, count, time * count
            function.call("pijit_sweep", *operands, tiles, function.constant(thread_count()))
            emitter.fuel.count_kernel(plan.kernel, outer * rows * count)
            emitter.settle()
            function.call("free", tiles)
            loop.start_again()
    function.call("free", tiles)


def _pitch(strip: Strip) -> int:
    """Room for the last tile and its spare lanes. An odd number of lines uses the whole cache."""
    size = (TILE_ROWS + ROWS_AT_ONCE + 8) * strip.base.dtype.itemsize
    return (-(-size // LINE) | 1) * LINE


def _room(strip: Strip) -> int:
    return _pitch(strip) * (strip.width + abs(strip.step) * (_BLOCK - 1))


def _describe(emitter: FunctionEmitter, strip: Strip, place: int) -> list[Vec | int]:
    """The runtime's words for a strip, in the first iteration of a chunk."""
    last, moves, least = strip.last, abs(strip.step), strip.offsets[strip.last]
    array = emitter.array(last.array)
    strides = [0, *(0 if axis is None else array.strides[axis] for axis in last.axes)][-2:]
    along = emitter.array(strip.base).strides[strip.axis] * strip.step if moves else 0
    read, written = [0, strip.width, moves], [0, 0, 0]
    if offsets := strip.written.values():
        written = [min(offsets) - least, max(offsets) - least + 1, moves]
        if all(offset < max(offsets) for offset in strip.read.values()):
            read = [0, strip.width - 1, 0]  # the rest is written before it is read
    return [
        array.data,
        *strides,
        along,
        strip.base.dtype.itemsize,
        place,
        _pitch(strip),
        *read,
        *written,
    ]


def _store(emitter: FunctionEmitter, start: Vec, position: int, words: Sequence[Vec | int]) -> None:
    function = emitter.function
    for number, word in enumerate(words, position):
        vec = function.constant(word) if isinstance(word, int) else word
        function.store(function.offset(start, number, 8), vec)


def _write_kernel(
    plan: TiledPlan, context: OutlinedContext, width: int, table: Vec, places: Sequence[int]
) -> None:
    """It takes the number of an iteration in the chunk, and the number of rows in the tile."""
    function, (_, number, rows) = context.function, context.function.parameters
    tile = context.take(context.emitter.function.vec(POINTER, 1, "undef"))  # the runtime's word
    row, table = Row(plan.nest, Memory(context, Lanes.PACKED)), context.take(table)
    for strip, place in zip(plan.strips, places, strict=True):
        moved = (number & _BLOCK - 1) * (abs(strip.step) * _pitch(strip))
        for access, offset in strip.offsets.items():
            column = place + (offset - strip.offsets[strip.last]) * _pitch(strip)
            row.memory.starts[access] = function.offset(tile, moved + column)
    for term in plan.inputs:
        row.vecs[term] = function.load(
            entry(function, plan.inputs, table, number, term), term.dtype
        )
    row.compute(0)
    with function.loop(function.constant(0), rows, width) as index:
        Body(row, plan.nest.phases[0]).write(Span(index, width))
