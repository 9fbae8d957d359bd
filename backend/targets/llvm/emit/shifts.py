"""Writes a shift of a vector along itself: in place, unless it is long enough for threads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ....cost import weight_of
from ....ir.graph import Node
from ....nest.lower import lower
from ....ops.lanes import Lane
from ....passes.loops.in_place import Shift
from .elements import Elements
from .kernels import Outlined, write_kernel
from .nests import NestWriter

if TYPE_CHECKING:
    from ..driver import Driver

_LONGEST = 32_000 * 256  # in the unit of a kernel's weight


class _Writer(NestWriter):
    def write_range(self, elements: Elements, width: int, start: Lane, count: Lane) -> list[Lane]:
        middle = count & -width
        for first, stop, step in [(count.like(0), middle, width), (middle, count, 1)]:
            with self.function.loop(first, stop, step) as done:
                elements.write(start + (done if self.ascends else count - step - done), step, [])
        return []


def write_shift(driver: Driver, shift: Shift, kernel: Node) -> Lane:
    """Write either of its two kernels. Gives the number of elements that this visits."""
    function, nest, (size,) = driver.function, lower(shift.whole), shift.temporary.shape
    length, longest = driver.scalar(size), _LONGEST // weight_of(nest)
    if size.high > longest:
        with function.when(length > longest):
            write_kernel(driver, kernel)
    if size.low <= longest and kernel is shift.first:
        with function.when(length <= longest):
            outlined = Outlined(driver, shift.whole)
            writer = _Writer(nest, outlined.function, outlined, outlined.checker)
            writer.ascends = not shift.descends
            writer.write()
            outlined.finish()
            driver.wait()
            driver.calls.write(outlined.arguments)
            name = driver.module.define(outlined.function)
            function.call_own(name, driver.calls.words, length.like(0), length.like(1))
    return length
