"""Places a kernel: in the driver if it is always short, else in a function that threads share."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...analysis.fp_errors import notes_errors
from ...cost import task_count, weight_of
from ...exits import Cause
from ...ir.graph import Node, Value
from ...ir.types import INT64
from ...nest.lower import lower
from ...nest.sum_order import ordered_tree_of
from ...ops.lanes import Lane
from ..native import POINTER
from ..native.abi import word_total
from .code import Function, element
from .fp_checks import FpChecker, Place
from .nests import NestWriter

if TYPE_CHECKING:
    from .driver import Driver

_WORTH_A_FUNCTION = 20_000 * 256  # in the units of a nest's weight: 20 microseconds
_MOST_TASKS = 256


class _Outlined:
    """A function of its own. What it takes of the driver's arrives as words."""

    def __init__(self, driver: Driver) -> None:
        parameters = {"arguments": POINTER, "task": INT64, "tasks": INT64}
        self.driver = driver
        self.function = Function(driver.module, driver.settings.exact, **parameters)
        self.arguments: list[Lane] = []
        self.causes: dict[Cause, None] = {}
        self._taken: dict[str, Lane] = {}
        self._arrays: dict[Value, str] = {}

    def take(self, lane: Lane, stem: str = "v") -> Lane:
        function = self.function
        if lane.known is not None:
            return function.constant(lane.known, lane.dtype)
        if lane.text not in self._taken:
            position = word_total(self.arguments)
            self.arguments.append(lane)
            with function.at_entry():
                address = function.offset(function.parameters[0], position, 8)
                self._taken[lane.text] = function.load(address, lane.dtype, stem)
        return self._taken[lane.text]

    def scalar(self, value: Value) -> Lane:
        return self.take(self.driver.scalar(value), "n" if value.dtype == INT64 else "v")

    def element(self, array: Value, indices: Sequence[Lane]) -> str:
        if array not in self._arrays:
            descriptor = self.driver.array(array)
            data = self.take(descriptor.data, "data")
            strides = [self.take(stride, "stride") for stride in descriptor.strides]
            with self.function.at_entry():
                self._arrays[array] = self.function.array(array, data, strides)
        return element(self._arrays[array], indices)

    def failure(self, cause: Cause) -> str:
        self.causes[cause] = None
        return f"return {cause:d}"

    @property
    def run(self) -> Lane:
        return self.take(self.driver.run, "run")


def write_kernel(driver: Driver, kernel: Node) -> Lane:
    """Write a kernel and its launch. Gives the number of elements that it visits."""
    nest, function = lower(kernel), driver.function
    sizes = [driver.scalar(size) for loop in nest.loops for size in loop]
    elements = functools.reduce(operator.mul, sizes, function.constant(1))

    def writer(place: Place) -> NestWriter:
        checker = FpChecker(
            place,
            driver.replay,
            driver.nonfinite_expected,
            not notes_errors(kernel, driver.nonfinite_expected),
        )
        return NestWriter(nest, checker, driver.aliases)

    if nest.most_elements * weight_of(nest) < _WORTH_A_FUNCTION:
        writer(driver).write()
        return elements

    outlined = _Outlined(driver)
    inside, (_, task, tasks_inside) = writer(outlined), outlined.function.parameters
    is_total = nest.reduced == [True]
    # A sum that NumPy takes in pieces has no subtree that a task could take.
    in_pieces = is_total and ordered_tree_of(nest.phases[0]).piece
    is_shared = nest.split is not None and not in_pieces
    time = elements * weight_of(nest) >> 8
    tasks = task_count(nest, elements, time) if is_shared else function.constant(1)
    partials = None
    if is_shared and is_total:
        partials = function.reserve_bytes(_MOST_TASKS * inside.partial_bytes())
        inside.write_subtree(task, tasks_inside, outlined.take(partials, "memory"))
    else:
        inside.write(*((task, tasks_inside) if is_shared else ()))
    outlined.function.do("return 0")

    address = function.lane(POINTER, 1, driver.module.define(outlined.function).upper())
    driver.calls.write(outlined.arguments)
    result = function.call("pijit_launch", address, driver.calls.words, tasks, time, result=INT64)
    for cause in outlined.causes:
        function.jump_if(result.eq(int(cause)), driver.failure(cause))
    if partials is not None:
        writer(driver).join_subtrees(tasks, partials)
    return elements
