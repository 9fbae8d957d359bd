"""Places a kernel: inline if it is tiny, else in a function of its own that threads may share."""

from __future__ import annotations

import abc
import functools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ....analysis.domain import iterated_shape
from ....analysis.fp_errors import notes_errors
from ....cost import WORTH_SHARING, most_tasks, task_count, weight_of
from ....exits import Cause
from ....ir.graph import Node, Value, new_size
from ....ir.layouts import dense_type
from ....ir.sizes import most_elements
from ....ir.types import INT64
from ....nest.ir import Nest
from ....nest.lower import lower
from ....nest.prefetch import LINE
from ....nest.sum_order import tree_of
from ....ops.lanes import Lane
from ....passes.loops.queue import offset_between, viewed
from ....passes.partition import TINY
from ...native.abi import position_of, word_total
from ..instructions.code import POINTER
from ..instructions.function import Function
from .bands import Bands, has_bands
from .batches import write_queueing
from .fp_checks import FpChecker
from .nests import NestWriter

if TYPE_CHECKING:
    from ..driver import Driver

_SMALL = 512  # elements
_STACK_SCRATCH = 32 * 1024


class _Surroundings(abc.ABC):
    """Gives a nest the driver's values, as lanes of the function that it is written into."""

    def __init__(self, driver: Driver, kernel: Node, function: Function) -> None:
        assert kernel.body
        self.driver, self.kernel, self.function = driver, kernel, function
        self.checker = FpChecker(
            function,
            driver.replay,
            driver.nonfinite_expected,
            most_elements(iterated_shape(kernel.body.nodes[0])) <= _SMALL,
            not notes_errors(kernel, driver.nonfinite_expected),
            self.failure,
            lambda: self.take(driver.run),
            self.site_number,
        )

    @abc.abstractmethod
    def take(self, lane: Lane) -> Lane: ...

    @abc.abstractmethod
    def failure(self, cause: Cause) -> str: ...

    @abc.abstractmethod
    def site_number(self, number: int) -> Lane: ...

    def scalar(self, value: Value) -> Lane:
        return self.take(self.driver.scalar(value))

    def data(self, array: Value) -> Lane:
        return self.take(self.driver.array(array).data)

    def stride(self, array: Value, axis: int) -> Lane:
        return self.take(self.driver.array(array).strides[axis])


class _Inline(_Surroundings):
    """Of a nest that is written into the driver itself."""

    def __init__(self, driver: Driver, kernel: Node) -> None:
        super().__init__(driver, kernel, driver.function)

    def take(self, lane: Lane) -> Lane:
        return lane

    def failure(self, cause: Cause) -> str:
        return self.driver.failure(cause)

    def site_number(self, number: int) -> Lane:
        return self.function.constant(number)

    def scratch(self, shape: Sequence[Value], itemsize: int) -> Lane:
        return self.function.reserve_bytes(itemsize * min(most_elements(shape), TINY))


class Outlined(_Surroundings):
    """Of a nest in its own function. What it takes arrives as words."""

    def __init__(self, driver: Driver, kernel: Node) -> None:
        parameters = {"arguments": POINTER, "task": INT64, "tasks": INT64}
        function = Function(driver.module, driver.settings.exact, **parameters)
        super().__init__(driver, kernel, function)
        self.arguments: list[Lane] = []
        self.moved: dict[Value, Lane] = {}  # the arrays of which each task has its own
        self._taken: dict[str, Lane] = {}
        self._first_site = len(driver.replay.error_sites)
        self._failures: dict[int, str] = {}
        self.task_count = driver.function.constant(1)
        self.buffers: list[Value] = []  # to release after the launch
        self._anchors: list[Value] = []

    def _anchor(self, array: Value) -> tuple[Value, list[int]]:
        """Views at constant offsets from each other share one pointer, and so one register."""
        for anchor in self._anchors:
            if (offsets := offset_between(array, anchor)) is not None:
                return anchor, offsets
        self._anchors.append(array)
        return array, []

    def data(self, array: Value) -> Lane:
        if array in self.moved:
            return self.moved[array]
        anchor, offsets = self._anchor(array)
        pointer = super().data(anchor)
        for axis, offset in enumerate(offsets):
            if offset:
                distance = self.stride(viewed(array)[0], axis) * offset
                pointer = self.function.offset(pointer, distance)
        return pointer

    def word_of(self, array: Value) -> int:
        """The position of the argument from which an array's addresses are found."""
        return position_of(self.driver.array(self._anchor(array)[0]).data, self.arguments)

    def take(self, lane: Lane) -> Lane:
        if lane.known is not None:
            return self.function.constant(lane.known, lane.dtype)
        return self._argument(lane, f"{lane.dtype} {lane.text}")

    def _argument(self, lane: Lane, key: str) -> Lane:
        function = self.function
        if key not in self._taken:
            position = word_total(self.arguments)
            self.arguments.append(lane)
            with function.at_entry():
                address = function.offset(function.parameters[0], position, 8)
                self._taken[key] = function.load(address, lane.dtype)
        return self._taken[key]

    def failure(self, cause: int) -> str:
        return self._failures.setdefault(cause, f"failure{len(self._failures)}")

    def site_number(self, number: int) -> Lane:
        first = self._argument(self.driver.function.constant(self._first_site), "first site")
        return first + (number - self._first_site)

    def scratch(self, shape: Sequence[Value], itemsize: int) -> Lane:
        """That of all tasks is allocated before the launch, since one that found no memory could
        not undo what the others had written."""
        driver, function = self.driver, self.function
        if (most := itemsize * most_elements(shape)) <= _STACK_SCRATCH:
            return function.reserve_bytes(most)
        size = math.prod(map(driver.scalar, shape), start=driver.function.constant(itemsize))
        pitch, length = size + 2 * LINE & -LINE, new_size()
        driver.values[length] = pitch * self.task_count
        buffer = Value(dense_type(np.dtype(np.uint8), [length]))
        buffer.node = self.kernel
        self.buffers.append(buffer)
        memory = self.take(driver.allocate(buffer, on_stack=False).data)
        return function.offset(memory, function.parameters[1] * self.take(pitch))

    def finish(self) -> list[int]:
        """End the function, and give the non-zero results that it may return."""
        function = self.function
        for result, label in [(0, ""), *self._failures.items()]:
            if label:
                function.start(label)
            function.do(f"ret i64 {int(result)}")
        return list(self._failures)


def write_kernel(driver: Driver, kernel: Node) -> Lane:
    """Write a kernel and its launch. Gives the number of elements that it visits."""
    queued = driver.batches.queued.get(kernel) if driver.may_launch else None
    nest, function = queued[0] if queued else lower(kernel), driver.function
    sizes = [size for loop in nest.loops for size in loop]
    elements = functools.reduce(operator.mul, map(driver.scalar, sizes), function.constant(1))
    most = nest.most_elements
    inline = _Inline(driver, kernel)
    if most <= TINY:
        writer = NestWriter(nest, function, inline, inline.checker)
        writer.is_repeated = not driver.blocks.issuperset(driver.targets)
        writer.write()
        return elements

    outlined = Outlined(driver, kernel)
    new_writer = functools.partial(NestWriter, nest, outlined.function, outlined, outlined.checker)
    _, task, tasks_inside = outlined.function.parameters
    weight = weight_of(nest)
    may_be_long = most * weight >= WORTH_SHARING * 256
    is_shared = nest.split is not None and may_be_long
    time = (
        elements * weight >> 8 if elements.known is None else function.constant(most * weight >> 8)
    )
    if queued:
        new_writer().write_passes(*outlined.function.parameters[1:])
        outlined.finish()
        write_queueing(driver, kernel, outlined, time)
        return elements
    is_launched = may_be_long and driver.may_launch
    tasks = task_count(nest, elements, time) if is_shared and is_launched else function.constant(1)
    partials, bands = None, None
    if is_launched and has_bands(nest):
        bands = Bands(driver, nest, time, lambda: Outlined(driver, kernel))
        tasks = (tasks > bands.count).select(tasks, bands.count)
    outlined.task_count = tasks
    writer = new_writer()
    if bands:
        bands.allocate(driver.lack_of_memory(kernel))
        writer.write_part(bands.shares(outlined))
    elif is_shared and nest.reduced == [True]:
        partials = _allocate_partials(driver, kernel, nest, elements)
        writer.write_share(task, tasks_inside, outlined.take(partials))
    else:
        writer.write(*((task, tasks_inside) if is_shared else ()))
    results = outlined.finish()

    name = driver.module.define(outlined.function)
    driver.calls.write(outlined.arguments)
    if is_launched:
        operands = function.lane(POINTER, 1, f"@{name}"), driver.calls.words, tasks, time
        result = function.call("pijit_launch", *operands, result=INT64)
    else:
        result = function.call_own(name, driver.calls.words, function.constant(0), tasks)
    if partials is not None:
        root = NestWriter(nest, function, inline, inline.checker)
        totals = root.join_shares(tasks, partials)
        if tree_of(nest.phases[0]).has_pieces(elements):
            function.call("free", partials)
    if bands:
        bands.join()
    for buffer in outlined.buffers:
        driver.release(buffer)
    for cause in results:
        function.jump_if(result.eq(cause), driver.failure(Cause(cause)), rarely=True)
    if partials is not None:
        root.accept_totals(nest.phases[0], totals)
        root.finish_row()
    return elements


def _allocate_partials(driver: Driver, kernel: Node, nest: Nest, elements: Lane) -> Lane:
    """Room for the totals and specials of each task, or else of each piece, on the heap."""
    function, size = driver.function, 16 * len(nest.phases[0].reductions)
    if not (tree := tree_of(nest.phases[0])).has_pieces(elements):
        return function.reserve_bytes(size * most_tasks())
    memory = function.call("malloc", tree.piece_count(elements) * size + 1, result=POINTER)
    function.jump_if(memory.eq(None), driver.lack_of_memory(kernel), rarely=True)
    return memory
