"""Keeps a tile of column totals in registers while every reduced loop runs.

Each total still takes its elements in their own order. A tile tests for errors only at its end,
and leaves them, and whatever is too small for a tile, to the nest's ordinary rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ....analysis.fp_errors import any_of
from ....ir.sizes import most_elements
from ....nest import transforms
from ....nest.ir import Nest, Term
from ....ops.lanes import Lane
from ....records import frozen
from ..instructions.code import Variable
from ..loading import engine
from .elements import Elements, identity, pieces
from .rows import Range, RowWriter

_REGISTERS = 12  # for the totals
_FEWEST_ELEMENTS, _FEWEST_PASSES = 128, 4
_LIGHT_COST = 48
_HEIGHTS = (4, 5, 6, 3)  # the best first


@frozen
class Tile:
    width: int
    loop: int | None = None  # whose passes are its rows
    height: int = 1


def tile_for(nest: Nest) -> Tile | None:
    *outer, inner = (most_elements(sizes) for sizes in nest.loops)
    reduced = [loop for loop, is_reduced in enumerate(nest.reduced) if is_reduced]
    if (
        nest.reduced[-1]
        or not reduced
        or nest.totals != nest.stores
        or nest.cost > _LIGHT_COST
        or nest.most_elements < _FEWEST_ELEMENTS
        or most_elements(size for loop in reduced for size in nest.loops[loop]) < _FEWEST_PASSES
        or any(size.known is None for size in nest.loops[-1])
    ):
        return None
    lanes = engine.vector_bytes() // max(store.term.dtype.itemsize for store in nest.stores)
    vectors, room = -(-inner // lanes), _REGISTERS // len(nest.stores)
    free = [loop for loop in range(len(outer)) if loop not in reduced]
    if not free or any(None not in access.axes for access in nest.loads):
        # Nothing is read twice, so memory must be walked in its own order.
        room *= 1 + (engine.vector_bytes() == 64)  # AVX-512 has twice the registers
        return Tile(inner) if vectors <= room and free == list(range(len(free))) else None
    width, vectors = (inner, vectors) if vectors <= 3 else (2 * lanes, 2)
    loop, tallest = free[-1], min(room // vectors, max(_HEIGHTS))
    count = outer[loop]
    if loop > reduced[0] and (count > tallest or free[1:] or width < inner):
        return None  # each tile would make its own pass through the operands
    heights = sorted((h for h in _HEIGHTS if h <= tallest), key=lambda h: count % h > 0)
    if count <= tallest:
        heights = [count] * all(size.known is not None for size in nest.loops[loop])
    return Tile(width, loop, heights[0]) if heights and heights[0] else None


def write_tiles(
    rows: RowWriter, tile: Tile, ranges: Sequence[Range], plainly: Callable[[list[Range]], None]
) -> None:
    """The last tile along a loop moves back to fit, and stores some totals a second time."""
    nest, function = rows.nest, rows.function
    retreat, done = function.label(), function.label()
    tall = nest if tile.loop is None else transforms.jam(nest, tile.loop, tile.height)
    writer = _TileWriter(tall, function, rows.around, rows.retreating_to(retreat))
    steps = {loop: 1 for loop, is_reduced in enumerate(nest.reduced) if not is_reduced}
    steps |= {len(ranges) - 1: tile.width} | ({} if tile.loop is None else {tile.loop: tile.height})
    with rows.loops([(*ranges[loop], step) for loop, step in steps.items()]) as firsts:
        part, corner = list(ranges), {}
        for (loop, step), first in zip(steps.items(), firsts, strict=True):
            stop, end = ranges[loop][1], first + step
            end = end if step == 1 else (end < stop).select(end, stop)
            part[loop], corner[loop] = (first, end), first if step == 1 else end - step
        fits = [corner[loop] >= ranges[loop][0] for loop, step in steps.items() if step > 1]
        for condition in fits:
            function.jump_unless(condition, retreat, rarely=True)
        writer.write_tile(ranges, corner, tile.width, retreat)
        function.jump(done)
        function.start(retreat)
        plainly(part)
        function.go_on_at(done)


class _TileWriter(RowWriter):
    def write_tile(
        self, ranges: Sequence[Range], corner: dict[int, Lane], width: int, retreat: str
    ) -> None:
        function, (phase,), column = self.function, self.nest.phases, corner[len(ranges) - 1]
        parts = [(column + first, n, _Totals(self, phase, {})) for first, n in pieces(width, phase)]
        for _, lanes, body in parts:
            body.totals = {
                s.access: function.variable(function.splat(identity(function, s.term), lanes))
                for s in phase.stores
            }
        self.tested_later.update(store.term for store in phase.stores if store.term.is_watched)
        outer = range(len(ranges) - 1)
        reduced = [loop for loop in outer if loop not in corner]
        with self.loops([ranges[loop] for loop in reduced]) as passes:
            indices = corner | dict(zip(reduced, passes, strict=True))
            self.indices = [indices[loop] for loop in outer]
            self.compute_row_terms(0)
            for first, lanes, body in parts:
                body.write(first, lanes, [])
        for _, _, body in parts:
            totals = [body.totals[s.access].get() for s in phase.stores if s.term.is_watched]
            if watched := [(lane - lane).is_nan() for lane in totals]:
                function.jump_if(function.any(any_of(watched)), retreat, rarely=True)
        for store in phase.stores:
            self.row_starts[store.access] = self.row_start(store.access)
            for first, lanes, body in parts:
                addresses = body.addresses(store.access, first, lanes)
                function.store_at(addresses, body.totals[store.access].get())


class _Totals(Elements):
    """Writes the body of a phase whose totals are in variables."""

    totals: dict[object, Variable]

    def prefetch(self, index: Lane, width: int) -> None:
        """Short rows follow each other closely, and long ones are in the cache."""

    def compute(
        self,
        terms: Sequence[Term],
        lanes: dict[Term, Lane],
        index: Lane,
        width: int,
        specials: dict[Term, Variable],
    ) -> None:
        lanes.update((t, self.totals[t.source].get()) for t in terms if t.source in self.totals)
        super().compute([t for t in terms if t not in lanes], lanes, index, width, specials)

    def finish(self, lanes: dict[Term, Lane], index: Lane, totals: Sequence[Variable]) -> None:
        for store in self.phase.stores:
            self.totals[store.access].set(lanes[store.term])
