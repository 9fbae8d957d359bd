"""A kernel that is ready to be launched on arrays of any size."""

from __future__ import annotations

import functools
import math
import weakref
from typing import Any

from ...exits import ARRAY_WORK, Cause
from ...ir.graph import Value
from ...loops.nest import Access, Nest
from .arguments import Argument, stride_unit
from .devices import Device, Launcher
from .grids import grid_of, is_in_order
from .kernels import Text
from .mirrors import Mirrors
from .notes import Log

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


class Launch:
    def __init__(self, nest: Nest, text: Text, device: Device) -> None:
        self.nest, self.text, self.device = nest, text, device
        self.launcher, self.in_order = _launcher(device, text), is_in_order(nest)
        values = [argument.value for argument in text.parameters if argument.value]
        values += [size for loop in nest.loops for size in loop if size.known is None]
        self.operands = list(dict.fromkeys(values))
        arrays = [value for value in self.operands if value.is_array]
        read = {term.source.array for term in nest.terms if isinstance(term.source, Access)}
        self.tables = {term.node.table for term in nest.terms if term.node and term.node.table}
        written = {store.access.array for store in nest.stores}
        self.reads = [array for array in arrays if array in read | self.tables]
        self.writes = [array for array in arrays if array in written]
        self.operation_count = sum(bool(term.node) for term in nest.terms) or 1

    def __call__(self, mirrors: Mirrors, log: Log, operands: tuple[Any, ...]) -> tuple[Cause, int]:
        """Gives the cause of its failure, if it can fail, and the work that it has done."""
        device, page = self.device, self.text.page
        given: dict[Value | None, Any] = dict(zip(self.operands, operands, strict=True))
        counts = [
            math.prod(int(given.get(size, size.known)) for size in loop) for loop in self.nest.loops
        ]
        (across, down), threads = grid_of(self.nest, counts, device, self.in_order)
        if not across * down:
            return Cause.REACHED, 0
        if page.can_fail and all(counts) and not all(given[t].size for t in self.tables):
            return Cause.FAILED, 0  # no index is in range, not even the one that stands in for all
        pieces = down if any(self.nest.reduced) else 1
        points = math.prod(n for n, r in zip(counts, self.nest.reduced, strict=True) if not r)
        sizes = [
            points * pieces * parameter.dtype.itemsize
            for argument, parameter in self.text.parameters.items()
            if argument.kind == "partials" and pieces > 1
        ]
        partials = list(map(mirrors.allocate, sizes))
        page_pointer = log.open(page) if page.size else 0
        places = mirrors.to_device([given[a] for a in self.reads], [given[a] for a in self.writes])
        placed = dict(zip(self.reads + self.writes, places, strict=True))

        arguments: dict[Argument, Any] = {}
        for argument, (dtype, _) in self.text.parameters.items():
            match argument:
                case ("data", Value() as array, _):
                    buffer, view = placed[array]
                    found = device.pointer(buffer, view.address, dtype)
                case ("stride", Value() as array, axis):
                    found = given[array].strides[axis] // stride_unit(array)
                case ("scalar", value, _):
                    found = dtype.type(given[value]).item()
                case ("count", _, loop):
                    found = counts[loop]
                case ("partials", _, number) if partials:
                    found = device.pointer(partials[number], partials[number].address, dtype)
                case ("page", _, _):
                    found = page_pointer
                case ("pieces", _, _):
                    found = pieces
                case _:
                    found = 0
            arguments[argument] = found

        self.launcher((across, down), threads, [*arguments.values()])
        if pieces > 1:
            later = [down] * (len(self.nest.phases) - 1) + [1] * self.text.has_last_stage
            for stage, height in enumerate(later, 1):
                arguments[Argument("stage")] = stage
                self.launcher((across, height), threads, [*arguments.values()])
        work = (ARRAY_WORK + math.prod(counts) // 2) * self.operation_count
        return log.read() if page.can_fail else Cause.REACHED, work
