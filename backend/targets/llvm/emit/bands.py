"""Lets threads share the rows of a nest that adds down its columns.

Each band of rows has totals of its own, and these are joined in order. The number of bands follows
from the sizes alone, so the threads never change a result.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING

from ....exits import Cause
from ....ir.graph import Value
from ....ir.sizes import most_elements
from ....nest.ir import Nest, Term
from ....ops.lanes import Lane
from ..instructions.code import POINTER
from .elements import combiner, identity

if TYPE_CHECKING:
    from ..driver import Driver
    from .kernels import Outlined

_FEWEST_ROWS = 48  # of a band, whose totals cost about as much as three of them
_LEAST_TIMES = {2: 6_000, 4: 100_000, 8: 400_000, 16: 1_600_000}  # nanoseconds for so many bands
_WIDTH = 4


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
    """The first band uses the kernel's own totals. `outline` starts another function."""

    def __init__(
        self, driver: Driver, nest: Nest, time: Lane, outline: Callable[[], Outlined]
    ) -> None:
        self.driver, self.nest, self.outline, function = driver, nest, outline, driver.function

        def product(sizes: tuple[Value, ...]) -> Lane:
            return functools.reduce(operator.mul, map(driver.scalar, sizes), function.constant(1))

        self.count, rows = function.constant(1), product(nest.loops[0])
        for count, least_time in _LEAST_TIMES.items():
            pays = (time >= least_time) & (rows >= count * _FEWEST_ROWS)
            self.count = pays.select(count, self.count)
        self.length = product(nest.totals[0].access.array.shape)  # of each array of totals

    def allocate(self, failure: str) -> None:
        function = self.driver.function
        size = _room(self.length) * len(self.nest.totals) * (self.count - 1)
        self.memory = function.call("malloc", size + 1, result=POINTER)
        function.jump_if(self.memory.eq(None), failure, rarely=True)
        self._for_each_total(_reset)

    def _start(self, around: Outlined, band: Lane, number: int) -> Lane:
        place = ((band - 1) * len(self.nest.totals) + number) * _room(around.take(self.length))
        return around.function.offset(around.take(self.memory), place)

    def shares(self, kernel: Outlined) -> dict[int, tuple[Lane, Lane]]:
        """Point a task at its band's totals, and give its part of each loop. Where there are more
        tasks than bands, they share the columns too."""
        (_, task, tasks), count = kernel.function.parameters, kernel.take(self.count)
        stripes = tasks / count
        band = task / stripes
        for number, array in enumerate(store.access.array for store in self.nest.totals):
            own = self._start(kernel, band, number)
            kernel.moved[array] = band.eq(0).select(kernel.data(array), own)
        columns = {} if self.nest.split is None else {self.nest.split: (task % stripes, stripes)}
        return {0: (band, count)} | columns

    def join(self) -> None:
        function, result = self.driver.function, self._for_each_total(_add)
        function.call("free", self.memory)
        if any(store.term.is_watched for store in self.nest.totals):
            function.jump_if(result.ne(0), self.driver.failure(Cause.FINITE), rarely=True)

    def _for_each_total(self, step: Callable[[Outlined, Term, Lane, Lane, int], None]) -> Lane:
        """Call a new function that visits the totals of each band but the first, beside those of
        the first."""
        around, driver = self.outline(), self.driver
        function, length = around.function, around.take(self.length)
        zero, middle = function.constant(0), length & -_WIDTH
        with function.loop(function.constant(1), around.take(self.count)) as band:
            for number, store in enumerate(self.nest.totals):
                starts = around.data(store.access.array), self._start(around, band, number)
                for first, stop, width in (zero, middle, _WIDTH), (middle, length, 1):
                    with function.loop(first, stop, width) as index:
                        size = store.term.dtype.itemsize
                        result, own = (function.offset(start, index, size) for start in starts)
                        step(around, store.term, result, own, width)
        around.finish()
        name, unused = driver.module.define(function), driver.function.constant(0)
        driver.calls.write(around.arguments)
        return driver.function.call_own(name, driver.calls.words, unused, unused)


def _room(length: Lane) -> Lane:
    """A word holds any total, and a spare line of the cache keeps bands apart."""
    return length * 8 + 64


def _reset(around: Outlined, total: Term, result: Lane, own: Lane, width: int) -> None:
    around.function.store(own, around.function.splat(identity(around.function, total), width))


def _add(around: Outlined, total: Term, result: Lane, own: Lane, width: int) -> None:
    function = around.function
    both = combiner(total)(*(function.load(place, total.dtype, width) for place in (result, own)))
    function.store(result, both)
    if total.is_watched:
        function.jump_if(function.any(~both.is_finite()), around.failure(Cause.FINITE), rarely=True)
