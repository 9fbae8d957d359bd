"""Numba's CUDA simulator as a device: a thread of Python's for each of a kernel's.

Its memory is the host's, but apart from the host's arrays, filled with NaN, and checked.
"""

from __future__ import annotations

import contextlib
import ctypes
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numba import cuda

from ...ir.types import DType
from ..numba.vocabulary import in_plain_python
from .devices import Buffer, Launcher, Pair, Parameter, defined_by
from .views import Array, View

_ONE_KERNEL, _ATOMIC = threading.Lock(), threading.Lock()


class _Pointer:
    def __init__(self, buffer: Buffer, address: int, dtype: DType) -> None:
        self.buffer, self.address, self.dtype = buffer, address, dtype
        self._first, rest = divmod(address - buffer.address, dtype.itemsize)
        count = (buffer.size - rest) // dtype.itemsize
        self._elements = View(buffer.address + rest, (count,), (dtype.itemsize,), dtype).array()

    def _place(self, index: int) -> int:
        if not 0 <= self._first + index < len(self._elements):
            raise IndexError("a kernel left its buffer")
        return self._first + index

    def __getitem__(self, index: int) -> Any:
        return self._elements[self._place(index)]

    def __setitem__(self, index: int, value: Any) -> None:
        self._elements[self._place(index)] = value


def _claim(words: _Pointer, index: int) -> bool:
    with _ATOMIC:
        was_free, words[index] = not words[index], 1
    return was_free


_NAMES = in_plain_python() | {
    "cuda": cuda,
    "np": np,
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "claim": _claim,
    "shifted": lambda at, distance: _Pointer(at.buffer, at.address + int(distance), at.dtype),
}


class SimulatedArray:
    """Stands for a CuPy array."""

    def __init__(self, buffer: Buffer, view: View) -> None:
        self.buffer, self.view, self.shape, self.dtype = buffer, view, view.shape, view.dtype
        self.__cuda_array_interface__ = view.interface()

    def get(self) -> Array:
        return self.view.array().copy()


class Simulator:
    warp, threads, blocks = 2, 4, 2  # few, since they are slow, but enough for every path

    def session(self, streams: set[int]) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def allocate(self, size: int) -> Buffer:
        memory = np.full(size, 0xFF, np.uint8)
        return Buffer(View.of(memory).address, size, memory)

    def borrow(self, address: int, size: int, owner: Any) -> Buffer:
        return Buffer(address, size, owner)

    def zero(self, address: int, size: int) -> None:
        ctypes.memset(address, 0, size)

    def upload(self, address: int, host_address: int, size: int) -> None:
        ctypes.memmove(address, host_address, size)

    def download(self, host_address: int, address: int, size: int) -> None:
        ctypes.memmove(host_address, address, size)

    def pointer(self, buffer: Buffer, address: int, dtype: DType) -> _Pointer:
        return _Pointer(buffer, address, dtype)

    def array(self, buffer: Buffer, view: View) -> SimulatedArray:
        return SimulatedArray(buffer, view)

    def matmul(self, a: SimulatedArray, b: SimulatedArray, out: SimulatedArray) -> None:
        with np.errstate(all="ignore"):
            np.matmul(a.view.array(), b.view.array(), out=out.view.array())

    def function(self, source: str) -> Any:
        return defined_by(source, dict(_NAMES))

    def kernel(
        self, source: str, parameters: Sequence[Parameter], functions: Mapping[str, Any]
    ) -> Launcher:
        # The simulator looks for `cuda` among the globals of the function that it is given.
        names = _NAMES | dict(functions)
        names["body"] = defined_by(source, names)
        quietly = "def thread(*arguments):\n with np.errstate(all='ignore'): body(*arguments)"
        kernel = cuda.jit(defined_by(quietly, names))

        def launch(grid: Pair, block: Pair, arguments: Sequence[Any]) -> None:
            pairs = zip(parameters, arguments, strict=True)
            typed = [x if each.is_pointer else each.dtype.type(x) for each, x in pairs]
            with _ONE_KERNEL:
                kernel[grid, block](*typed)

        return launch
