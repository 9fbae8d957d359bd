"""Writes a nest whose elements are independent. `grids.c` chooses the shape of its tiles."""

from __future__ import annotations

from ...ops.vec import Vec
from .writer import Batch, Writer


class TileWriter(Writer):
    def write(self) -> None:
        source, nest = self.source, self.nest
        *outer, inner = range(len(nest.loops))
        along = outer[-1] if outer else inner
        batch = Batch(nest.terms, [along], {})
        self.batch = batch.size
        if outer:
            indices, step = self.place_in_tile(outer, inner), source.constant(1)
        else:
            step = source.constant(self.device.threads)
            start = source.register("blockIdx.x") * (self.device.threads * batch.size)
            indices = {inner: start + source.register("threadIdx.x")}
        first, stop = indices[along], self.count([along])
        source.jump_unless(first < stop, "return")
        with self.each_of(batch, first, stop, step, lambda i: indices | {along: i}) as elements:
            self.compute(elements, nest.terms)
            for store in nest.stores:
                elements.store(store.access, store.term)

    def place_in_tile(self, outer: list[int], inner: int) -> dict[int, Vec]:
        """The indices of this thread's first element."""
        source, planes = self.source, outer[:-1]
        tiles = {"z": inner + 3, "y": inner + 2, "x": inner + 1}  # numbered as extents
        if not planes:
            del tiles["z"]
        tile = self.unravel(source.register("blockIdx.x"), list(tiles.values()))
        place = {
            axis: tile[extent] * source.register(f"blockDim.{axis}")
            + source.register(f"threadIdx.{axis}")
            for axis, extent in tiles.items()
        }
        indices = {inner: place["x"], outer[-1]: place["y"] * self.batch}
        source.jump_unless(place["x"] < self.count([inner]), "return")
        if planes:
            source.jump_unless(place["z"] < self.count(planes), "return")
            indices |= self.unravel(place["z"], planes)
        return indices
