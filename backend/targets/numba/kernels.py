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
from ...ops.vec import Vec
from ..native import POINTER
from ..native import emitter as native
from ..native.closure import Closure
from .code import Function, Module, element
from .fp_checks import FpChecker, NestContext
from .nests import NestWriter
from .phases import ordered_tree_of


class Caller(native.FunctionEmitter):
    """What a kernel needs of the function around it."""

    function: Function
    module: Module

    def element(self, array: Value, indices: Sequence[Vec]) -> str:
        raise NotImplementedError


class _Outlined:
    """A function of its own. What it takes of its caller's arrives as words."""

    def __init__(self, emitter: Caller) -> None:
        parameters = {"arguments": POINTER, "task": INT64, "tasks": INT64}
        self.emitter = emitter
        self.function = Function(emitter.module, emitter.settings.exact, **parameters)
        self.closure = Closure(self.function)
        self.causes: dict[Cause, None] = {}
        self._arrays: dict[Value, str] = {}

    def take(self, vec: Vec, stem: str = "v") -> Vec:
        return self.closure.take(vec, stem=stem)

    def scalar(self, value: Value) -> Vec:
        return self.take(self.emitter.scalar(value), "n" if value.dtype == INT64 else "v")

    def element(self, array: Value, indices: Sequence[Vec]) -> str:
        if array not in self._arrays:
            descriptor = self.emitter.array(array)
            data = self.take(descriptor.data, "data")
            strides = [self.take(stride, "stride") for stride in descriptor.strides]
            with self.function.at_entry():
                self._arrays[array] = self.function.array(array, data, strides)
        return element(self._arrays[array], indices)

    def failure(self, cause: Cause) -> str:
        self.causes[cause] = None
        return f"return {cause:d}"

    @property
    def run(self) -> Vec:
        return self.take(self.emitter.run, "run")


def write_kernel(emitter: Caller, kernel: Node) -> Vec:
    """Write a kernel and its launch. Gives the number of elements that it visits."""
    nest, function = lower(kernel), emitter.function
    schedule, elements = parse_schedule(kernel.attrs["schedule"]), emitter.product(nest.sizes)

    def writer(place: NestContext) -> NestWriter:
        checker = FpChecker(
            place,
            emitter.replay,
            emitter.nonfinite_expected,
            not notes_errors(kernel, emitter.nonfinite_expected),
        )
        return NestWriter(nest, checker, emitter.aliases)

    if schedule.run is not Run.LAUNCH:
        writer(emitter).write()
        return elements

    outlined = _Outlined(emitter)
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

    address = function.vec(POINTER, 1, emitter.module.define(outlined.function).upper())
    emitter.calls.write(outlined.closure.arguments)
    result = function.call("pijit_launch", address, emitter.calls.words, tasks, time, result=INT64)
    for cause in outlined.causes:
        function.jump_if(result.eq(int(cause)), emitter.failure(cause))
    if partials is not None:
        writer(emitter).join_subtrees(tasks, partials)
    return elements
