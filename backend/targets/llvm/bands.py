"""Lets threads share the rows of a nest that adds down its columns.

Each band of rows has totals of its own, and these are joined in order. The number of bands follows
from the sizes alone, so the threads never change a result.
"""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING

from ...exits import Cause
from ...ir.graph import Value
from ...ir.sizes import most_elements
from ...ir.types import BOOL
from ...loops.nest import Nest, Term
from ...ops.lanes import Lane
from .abi import OUT_OF_MEMORY
from .code import POINTER
from .elements import combiner, identity

if TYPE_CHECKING:
    from .driver import Driver
    from .kernels import Outlined

_FEWEST_ROWS = 48  # of a band, whose totals cost about as much as three of them
_LEAST_TIMES = {2: 6_000, 4: 100_000, 8: 400_000, 16: 1_600_000}  # nanoseconds for so many bands


def has_bands(nest: Nest) -> bool:
    """Whether the outermost loop may be cut, and there is no better one."""
    return (
        nest.split in (None, len(nest.loops) - 1)
        and most_elements(nest.loops[0]) >= 2 * _FEWEST_ROWS
        and bool(nest.totals)
        and not nest.serial_stores
        and all((s in nest.totals) == (s.access.axes[0] is None) for s in nest.stores)
        and all(map(_has_no_order, (store.term for store in nest.totals)))
    )


def _has_no_order(total: Term) -> bool:
    assert total.node
    return total.is_in_any_order or total.dtype.kind != "f" or not total.node.op.warns


class Bands:
    """The first band uses the kernel's own totals."""

    def __init__(self, driver: Driver, nest: Nest, time: Lane) -> None:
        self.driver, self.nest, function = driver, nest, driver.function

        def product(sizes: tuple[Value, ...]) -> Lane:
            return functools.reduce(operator.mul, map(driver.scalar, sizes), function.constant(1))

        self.count, rows = function.constant(1), product(nest.loops[0])
        for count, least_time in _LEAST_TIMES.items():
            pays = (time >= least_time) & (rows >= count * _FEWEST_ROWS)
            self.count = pays.select(count, self.count)
        # Totals have one shape. Words hold any of them, and a spare line keeps bands apart.
        self.length = product(nest.totals[0].access.array.shape)
        self.size = self.length * 8 + 64
        bytes = self.size * len(nest.totals) * (self.count - 1)
        self.memory = function.call("malloc", bytes + 1, result=POINTER)
        function.jump_if(self.memory.eq(None), driver.abandon(OUT_OF_MEMORY), rarely=True)
        with function.loop(function.constant(1), self.count) as band:
            for number, store in enumerate(nest.totals):
                start = function.offset(self.memory, self._place(band, number, self.size))
                with function.loop(function.constant(0), self.length) as index:
                    place = function.offset(start, index, store.term.dtype.itemsize)
                    function.store(place, identity(function, store.term))

    def _place(self, band: Lane, number: int, size: Lane) -> Lane:
        return ((band - 1) * len(self.nest.totals) + number) * size

    def shares(self, kernel: Outlined) -> dict[int, tuple[Lane, Lane]]:
        """Point a task at its band's totals, and give its part of each loop. Where there are more
        tasks than bands, they share the columns too."""
        function, (_, task, tasks) = kernel.function, kernel.function.parameters
        count, memory, size = map(kernel.take, (self.count, self.memory, self.size))
        stripes = tasks / count
        band = task / stripes
        for number, store in enumerate(self.nest.totals):
            own = function.offset(memory, self._place(band, number, size))
            array = store.access.array
            kernel.moved[array] = band.eq(0).select(kernel.data(array), own)
        columns = {} if self.nest.split is None else {self.nest.split: (task % stripes, stripes)}
        return {0: (band, count)} | columns

    def join(self) -> None:
        driver, function = self.driver, self.driver.function
        is_finite = function.variable(function.constant(True, BOOL))
        with function.loop(function.constant(1), self.count) as band:
            for number, store in enumerate(self.nest.totals):
                dtype, result = store.term.dtype, driver.array(store.access.array).data
                start = function.offset(self.memory, self._place(band, number, self.size))
                with function.loop(function.constant(0), self.length) as index:
                    places = [function.offset(p, index, dtype.itemsize) for p in (result, start)]
                    total = combiner(store.term)(*(function.load(p, dtype) for p in places))
                    function.store(places[0], total)
                    if store.term.is_watched:
                        is_finite.set(is_finite.get() & total.is_finite())
        function.call("free", self.memory)
        if any(store.term.is_watched for store in self.nest.totals):
            function.jump_unless(is_finite.get(), driver.failure(Cause.FINITE), rarely=True)
