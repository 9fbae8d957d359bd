"""Compiles a kernel, and describes it to the code that launches it on arrays of any size."""

from __future__ import annotations

import array
import functools
import weakref
from typing import Any

from ...ir.graph import Value
from ...nest.ir import Nest
from ._queue import Launcher
from .arguments import Argument, Role, stride_unit
from .device import Device, Kernel
from .kernels import Text
from .teams import is_in_order

_KERNELS: weakref.WeakValueDictionary[object, Kernel] = weakref.WeakValueDictionary()


@functools.cache
def _function(device: Device, source: str) -> Any:
    return device.function(source)


def _compiled(device: Device, text: Text) -> Kernel:
    """Kernels of one structure are compiled once."""
    parameters = tuple(text.parameters.values())
    if not (kernel := _KERNELS.get(key := (device, text.source, parameters))):
        functions = {name: _function(device, x) for name, x in text.page.functions.items()}
        kernel = _KERNELS[key] = device.kernel(text.source, parameters, functions)
    return kernel


class Launch:
    """Its launcher takes the arrays, the count of each loop, and the scalars."""

    def __init__(self, nest: Nest, text: Text, device: Device) -> None:
        self.text = text
        self._tables = {term.node.table for term in nest.terms if term.node and term.node.table}
        read = {access.array for access in nest.loads} | self._tables
        written = {store.access.array for store in nest.stores}
        arrays, self.scalars = (
            [each.value for each in text.parameters if each.role is role and each.value]
            for role in (Role.DATA, Role.SCALAR)
        )
        reads, writes = ([array for array in arrays if array in used] for used in (read, written))
        self.arrays = reads + writes
        self._first_scalar = len(self.arrays) + len(nest.loops)

        kernel, page = _compiled(device, text), text.page
        reduced = sum(flag << bit for bit, flag in enumerate(reversed(nest.reduced)))
        # As `Shape` in queue.h, and then as the rest of `Plan` in launches.c.
        words = [device.warp, device.threads, device.blocks]
        words += [len(nest.loops), reduced, text.batch, is_in_order(nest)]
        words += [kernel.handle, len(self.arrays), len(reads)]
        words += [self._first_scalar + len(self.scalars), len(text.parameters)]
        words += [len(nest.phases), text.has_last_stage, page.bytes, page.can_fail]
        words += [max(sum(bool(term.node) for term in nest.terms), 1)]
        for argument in text.parameters:
            operand, detail = self._locate(argument)
            words += [argument.role, operand, argument.number, detail]
        self.launcher = Launcher(array.array("q", words).tobytes(), kernel, page)

    def _locate(self, argument: Argument) -> tuple[int, int]:
        """Its operand and its detail, as in launches.c."""
        match argument:
            case (Role.DATA, Value() as data, _):
                return self.arrays.index(data), data in self._tables
            case (Role.STRIDE, Value() as data, _):
                return self.arrays.index(data), stride_unit(data)
            case (Role.SCALAR, Value() as scalar, _):
                return self._first_scalar + self.scalars.index(scalar), scalar.dtype.num
        return 0, 0
