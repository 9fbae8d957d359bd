"""A kernel that is ready to be launched on arrays of any size."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...exits import ARRAY_WORK, Cause
from ...ir.graph import Value
from ...loops.nest import Nest
from .arguments import Argument, stride_unit
from .devices import Device, Launcher
from .grids import Grid, grid_of
from .kernels import Text
from .mirrors import Mirrors
from .notes import Log
from .views import Array

_MOST_PLANS = 16
_LAUNCHERS: weakref.WeakValueDictionary[object, Launcher] = weakref.WeakValueDictionary()


@functools.cache
def _function(device: Device, source: str) -> Any:
    return device.function(source)


def _launcher(device: Device, text: Text) -> Launcher:
    """Kernels of one structure are compiled once."""
    parameters = tuple(text.parameters.values())
    if not (launcher := _LAUNCHERS.get(key := (device, text.source, parameters))):
        functions = {name: _function(device, x) for name, x in text.page.functions.items()}
        launcher = _LAUNCHERS[key] = device.kernel(text.source, parameters, functions)
    return launcher


class _Plan(NamedTuple):
    """All of a launch that follows from sizes and strides, which a loop seldom changes."""

    stages: list[Grid]
    arguments: list[Any]  # with 0 for each of the others
    partials: list[tuple[int, int]]  # the position of each, and its bytes
    is_out_of_range: bool  # a table is empty, so that not even the clamped indices are safe
    work: int


class Launch:
    def __init__(self, nest: Nest, text: Text, device: Device) -> None:
        self.nest, self.text, self.device = nest, text, device
        self.launcher = _launcher(device, text)
        self._tables = {term.node.table for term in nest.terms if term.node and term.node.table}
        read = {access.array for access in nest.loads} | self._tables
        written = {store.access.array for store in nest.stores}
        arrays, scalars = (
            [each.value for each in text.parameters if each.kind == kind and each.value]
            for kind in ("data", "scalar")
        )
        reads, writes = ([array for array in arrays if array in used] for used in (read, written))
        sizes = {size: None for loop in nest.loops for size in loop if size.known is None}
        self._arrays, self._read_count, self._sizes = reads + writes, len(reads), list(sizes)
        self.operands = [*self._arrays, *sizes, *scalars]

        position = {argument: i for i, argument in enumerate(text.parameters)}
        dtypes = [parameter.dtype for parameter in text.parameters.values()]
        data = [position[Argument("data", array)] for array in self._arrays]
        self._data = [(i, dtypes[i]) for i in data]
        self._scalars = [(position[Argument("scalar", x)], x.dtype.type) for x in scalars]
        self._page, self._stage = position.get(Argument("page")), position.get(Argument("stage"))
        self._dtypes, self._plans = dtypes, dict[object, _Plan]()

    def __call__(self, mirrors: Mirrors, log: Log, operands: tuple[Any, ...]) -> tuple[Cause, int]:
        """Gives the cause of its failure, if it can fail, and the work that it has done."""
        first_size, first_scalar = len(self._arrays), len(self._arrays) + len(self._sizes)
        arrays, sizes = operands[:first_size], operands[first_size:first_scalar]
        key = sizes, *[(array.shape, array.strides) for array in arrays]
        if not (plan := self._plans.get(key)):
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = self._plan(arrays, sizes)
        if plan.is_out_of_range or not plan.stages:
            return Cause.FAILED if plan.is_out_of_range else Cause.REACHED, 0

        # Allocating may move arrays off the device, so this launch's own are placed last.
        arguments, pointer = plan.arguments.copy(), self.device.pointer
        partials = [(i, mirrors.allocate(size)) for i, size in plan.partials]
        for i, buffer in partials:
            arguments[i] = pointer(buffer, buffer.address, self._dtypes[i])
        if self._page is not None:
            arguments[self._page] = log.open(self.text.page)
        places = mirrors.to_device(arrays, self._read_count)
        for (i, dtype), (buffer, address) in zip(self._data, places, strict=True):
            arguments[i] = pointer(buffer, address, dtype)
        for (i, convert), scalar in zip(self._scalars, operands[first_scalar:], strict=True):
            arguments[i] = convert(scalar).item()

        for stage, grid in enumerate(plan.stages):
            if self._stage is not None:
                arguments[self._stage] = stage
            self.launcher(grid.blocks, grid.threads, arguments)
        return log.read() if self.text.page.can_fail else Cause.REACHED, plan.work

    def _plan(self, arrays: Sequence[Array], sizes: Sequence[int]) -> _Plan:
        nest = self.nest
        given: dict[Value, Any] = dict(zip(self.operands, [*arrays, *sizes], strict=False))
        counts = [math.prod(int(given.get(s, s.known)) for s in loop) for loop in nest.loops]
        grid = grid_of(nest, counts, self.device)
        across, down = grid.blocks
        pieces = down if any(nest.reduced) else 1
        stages = [grid] if across * down else []
        if stages and pieces > 1:
            stages *= len(nest.phases)
            stages += [Grid((across, 1), grid.threads)] * self.text.has_last_stage
        points = math.prod(
            n for n, reduced in zip(counts, nest.reduced, strict=True) if not reduced
        )

        def argument(wanted: Argument) -> int:
            match wanted:
                case ("stride", Value() as array, axis):
                    return int(given[array].strides[axis] // stride_unit(array))
                case ("count", _, loop):
                    return counts[loop]
            return pieces if wanted.kind == "pieces" else 0

        return _Plan(
            stages,
            list(map(argument, self.text.parameters)),
            [
                (i, points * pieces * self._dtypes[i].itemsize)
                for i, wanted in enumerate(self.text.parameters)
                if wanted.kind == "partials" and pieces > 1
            ],
            self.text.page.can_fail
            and 0 not in counts
            and 0 in [given[t].size for t in self._tables],
            (ARRAY_WORK + math.prod(counts) // 2) * max(sum(bool(t.node) for t in nest.terms), 1),
        )
