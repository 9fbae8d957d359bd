"""Takes tiles of rows through many passes of a sweep, as a short cut past the loop's body.

`runtime/sweeps.c` stages each tile so that its columns are contiguous. The kernel here does one
pass on the stage, with whole vectors only.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ....cost import weight_of
from ....nest.ir import Access, Term
from ....nest.prefetch import LINE
from ....ops.lanes import Lane
from ....passes.loops.tiled_interchange import Strip, Sweep
from ....runtime import thread_count
from ...native.abi import word_total
from ..emit.elements import Elements
from ..emit.kernels import Outlined
from ..emit.rows import RowWriter
from ..instructions.code import POINTER
from ..loading import engine
from .chunks import ENTRY_BYTES, clamped, entry, tabulating

if TYPE_CHECKING:
    from ..driver import Driver
    from .counted import Passes

_TILE_ROWS, _ROWS_AT_ONCE, _BLOCK = 32, 16, 128  # as in the runtime
_MOST_PASSES = 4 * _BLOCK  # in a round
_ROUND_NANOSECONDS = 2**26
_STRIP_WORDS, _PLAN_WORDS = 13, 5


def write_round(passes: Passes, found: Sweep) -> None:
    driver, function, first = passes.driver, passes.driver.function, passes.counter.get()
    one = function.constant(1)
    counts = [math.prod(map(driver.scalar, sizes), start=one) for sizes in found.nest.loops]
    outer, rows = [one, *counts][-2:]
    time = (outer * rows * weight_of(found.nest) >> 8) + 1
    most = clamped(time.like(_ROUND_NANOSECONDS) / time, _BLOCK, _MOST_PASSES)
    applies = rows >= _ROWS_AT_ONCE
    for pair in found.apart:
        applies &= driver.are_disjoint(*pair)
    table = function.reserve_bytes(_MOST_PASSES * ENTRY_BYTES * len(found.inputs) + 8)
    plan = function.reserve_bytes(8 * (_PLAN_WORDS + _STRIP_WORDS * len(found.strips)))
    *places, stage_bytes = itertools.accumulate(map(_room, found.strips), initial=0)
    room = applies.select(one.like(thread_count() * stage_bytes), LINE)
    stages = function.call("aligned_alloc", function.constant(LINE), room, result=POINTER)
    with function.when(applies & stages.ne(None)):
        driver.wait()
        left = clamped(passes.count - first, 0, most)
        with (
            tabulating(passes, found.scalars, found.inputs, table, left) as number,
            function.when(number.eq(0)),
        ):
            described = map(_describe, itertools.repeat(driver), found.strips, places)
            _store(driver, plan, _PLAN_WORDS, list(itertools.chain(*described)))
        count = passes.counter.get() - first
        with function.when(count > 0):
            error_sites, outlined = len(driver.replay.error_sites), Outlined(driver, found.kernel)
            _Staged(found, outlined, table, places).write()
            name = function.lane(POINTER, 1, f"@{driver.module.define(outlined.function)}")
            sizes = len(found.strips), word_total(outlined.arguments), stage_bytes
            _store(driver, plan, 0, [*sizes, outer, rows])
            driver.calls.write(outlined.arguments)
            operands = driver.run, name, driver.calls.words, plan, count, time * count
            function.call("pijit_sweep", *operands, stages, function.constant(thread_count()))
            driver.has_notes |= len(driver.replay.error_sites) > error_sites
            driver.fuel.count_kernel(found.kernel, outer * rows * count)
            driver.settle()
            function.call("free", stages)
            passes.start_again()
    function.call("free", stages)


def _pitch(strip: Strip) -> int:
    """Room for the last tile and its spare lanes. An odd number of lines uses the whole cache."""
    size = (_TILE_ROWS + _ROWS_AT_ONCE + 8) * strip.base.dtype.itemsize
    return (-(-size // LINE) | 1) * LINE


def _room(strip: Strip) -> int:
    return _pitch(strip) * (strip.width + abs(strip.step) * (_BLOCK - 1))


def _describe(driver: Driver, strip: Strip, place: int) -> list[Lane | int]:
    """The runtime's words for a strip, in the first pass of a round."""
    last, moves, least = strip.last, abs(strip.step), strip.offsets[strip.last]
    array = driver.array(last.array)
    strides = [0, *(0 if axis is None else array.strides[axis] for axis in last.axes)][-2:]
    along = driver.array(strip.base).strides[strip.axis] * strip.step if moves else 0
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


def _store(driver: Driver, start: Lane, position: int, words: Sequence[Lane | int]) -> None:
    function = driver.function
    for number, word in enumerate(words, position):
        lane = function.constant(word) if isinstance(word, int) else word
        function.store(function.offset(start, number, 8), lane)


class _Staged(RowWriter):
    def __init__(self, found: Sweep, around: Outlined, table: Lane, places: Sequence[int]) -> None:
        self.stage = around.take(around.driver.function.lane(POINTER, 1, "undef"))  # must be first
        super().__init__(found.nest, around.function, around, around.checker)
        self.found, self.outlined, self.table_of_inputs = found, around, around.take(table)
        self.places = {
            access: (strip, place + (offset - strip.offsets[strip.last]) * _pitch(strip))
            for strip, place in zip(found.strips, places, strict=True)
            for access, offset in strip.offsets.items()
        }

    def write(self) -> None:
        function, (phase,), rows = self.function, self.nest.phases, self.function.parameters[2]
        itemsize = max(term.dtype.itemsize for term in self.nest.terms)
        width = min(2 * engine.vector_bytes() // itemsize, _ROWS_AT_ONCE)
        self.compute_row_terms(0)
        with function.loop(function.constant(0), rows, width) as index:
            _Column(self, phase, {}).write(index, width, [])
        results = self.outlined.finish()
        assert not results, "a sweep's kernel cannot fail"

    def row_start(self, access: Access) -> Lane:
        (strip, place), number = self.places[access], self.function.parameters[1]
        moved = (number & _BLOCK - 1) * (abs(strip.step) * _pitch(strip))
        return self.function.offset(self.stage, moved + place)

    def read_for_row(self, term: Term) -> Lane:
        function, inputs = self.function, self.found.inputs
        if term not in inputs:
            return super().read_for_row(term)
        number = function.parameters[1]
        return function.load(
            entry(function, inputs, self.table_of_inputs, number, term), term.dtype
        )

    def short_step(self, access: Access) -> int | None:
        return None


class _Column(Elements):
    def prefetch(self, index: Lane, width: int) -> None:
        """The stage is in the cache."""

    def addresses(self, access: Access, index: Lane, width: int) -> list[Lane]:
        start = self.writer.row_starts[access]
        return [self.function.offset(start, index, access.array.dtype.itemsize)]
