"""Writes a kernel: as a function that threads may share if it is launched, and else in place.

Of its schedule it takes only that and the parallel loop. The inner loops are left to Numba.
"""

from __future__ import annotations

from collections.abc import Sequence

from ... import cost
from ...analysis.fp_errors import notes_errors
from ...exits import Cause
from ...ir.graph import Node, Value
from ...ir.types import INT64
from ...nest.lower import lower
from ...nest.schedule import Run, parse_schedule
from ...ops.lanes import Lane
from ..native import POINTER
from ..native import driver as native
from ..native.closure import Closure
from .code import Function, Module, element
from .fp_checks import FpChecker, Place
from .nests import NestWriter
from .phases import ordered_tree_of


class Caller(native.Driver):
    """What a kernel needs of the function around it."""

    function: Function
    module: Module

    def element(self, array: Value, indices: Sequence[Lane]) -> str:
        raise NotImplementedError


class _Outlined:
    """A function of its own. What it takes of the driver's arrives as words."""

    def __init__(self, driver: Caller) -> None:
        parameters = {"arguments": POINTER, "task": INT64, "tasks": INT64}
        self.driver = driver
        self.function = Function(driver.module, driver.settings.exact, **parameters)
        self.closure = Closure(self.function)
        self.causes: dict[Cause, None] = {}
        self._arrays: dict[Value, str] = {}

    def take(self, lane: Lane, stem: str = "v") -> Lane:
        return self.closure.take(lane, stem=stem)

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


def write_kernel(driver: Caller, kernel: Node) -> Lane:
    """Write a kernel and its launch. Gives the number of elements that it visits."""
    nest, function = lower(kernel), driver.function
    schedule, elements = parse_schedule(kernel.attrs["schedule"]), driver.product(nest.sizes)

    def writer(place: Place) -> NestWriter:
        checker = FpChecker(
            place,
            driver.replay,
            driver.nonfinite_expected,
            not notes_errors(kernel, driver.nonfinite_expected),
        )
        return NestWriter(nest, checker, driver.aliases)

    if schedule.run is not Run.LAUNCH:
        writer(driver).write()
        return elements

    outlined = _Outlined(driver)
    inside, (_, task, tasks_inside) = writer(outlined), outlined.function.parameters
    loop, tree, partials = schedule.parallel, ordered_tree_of(nest.phases[0]), None
    time, tasks = cost.time_of(elements, nest.weight), function.constant(1)
    # A sum that NumPy takes in pieces has no subtree that a task could take.
    if loop is None or (nest.reduced[loop] and tree.piece):
        inside.write()
    else:
        tasks = cost.task_count(elements, time, 2 * tree.leaf, loop == len(nest.loops) - 1 > 0)
        if nest.reduced[loop]:
            partials = function.reserve_bytes(cost.most_tasks() * inside.partial_bytes())
            inside.write_subtree(task, tasks_inside, outlined.take(partials, "memory"))
        else:
            inside.write({loop: (task, tasks_inside)})
    outlined.function.do("return 0")

    address = function.lane(POINTER, 1, driver.module.define(outlined.function).upper())
    driver.calls.write(outlined.closure.arguments)
    result = function.call("pijit_launch", address, driver.calls.words, tasks, time, result=INT64)
    for cause in outlined.causes:
        function.jump_if(result.eq(int(cause)), driver.failure(cause))
    if partials is not None:
        writer(driver).join_subtrees(tasks, partials)
    return elements
