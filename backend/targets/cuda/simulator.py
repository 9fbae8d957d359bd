"""Numba's CUDA simulator as a device: a thread of Python's for each of a kernel's.

Its memory is the host's, but apart from the host's arrays, filled with NaN, and checked.
"""

from __future__ import annotations

import collections
import ctypes
import itertools
import threading
import weakref
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import cuda

from ...ir.types import DType
from ..numba.vocabulary import in_plain_python
from .device import Device, Kernel, Parameter, defined_by
from .views import Array, View

_ONE_KERNEL, _ATOMIC = threading.Lock(), threading.Lock()


class _Memory:
    """As CuPy's `UnownedMemory`."""

    def __init__(self, address: int, size: int, owner: Any) -> None:
        self.address, self.size, self.owner = address, size, owner


class _MemoryPointer:
    """As CuPy's."""

    def __init__(self, memory: _Memory, offset: int) -> None:
        self.memory, self.ptr = memory, memory.address + offset

    def __add__(self, offset: int) -> _MemoryPointer:
        return _MemoryPointer(self.memory, self.ptr - self.memory.address + offset)


_ALLOCATIONS: weakref.WeakValueDictionary[int, _Memory] = weakref.WeakValueDictionary()
_INPUTS: collections.deque[_Memory] = collections.deque(maxlen=1024)  # the latest


def _allocate(size: int) -> _MemoryPointer:
    data = np.full(size, 0xFF, np.uint8)
    memory = _Memory(View.of(data).address, size, data)
    _ALLOCATIONS[memory.address] = memory
    return _MemoryPointer(memory, 0)


def _memory_at(address: int) -> _Memory:
    known = filter(None, [*(each() for each in _ALLOCATIONS.valuerefs()), *_INPUTS.copy()])
    return next((m for m in known if 0 <= address - m.address < m.size), _Memory(address, 0, None))


def _admit(address: int, size: int) -> None:
    """An object of the user's may describe any memory."""
    _INPUTS.appendleft(_Memory(address, size, None))


class _Pointer:
    """A kernel's. It reaches only the allocation or the input that it starts in."""

    def __init__(self, address: int, dtype: DType, memory: _Memory | None = None) -> None:
        self.memory = memory or _memory_at(address)
        self.address, self.dtype = address, dtype
        self._first, rest = divmod(address - self.memory.address, dtype.itemsize)
        count = (self.memory.size - rest) // dtype.itemsize
        start = self.memory.address + rest
        self._elements = View(start, (count,), (dtype.itemsize,), dtype).array()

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
    "shifted": lambda at, distance: _Pointer(at.address + int(distance), at.dtype, at.memory),
    "scaled": lambda n, by, shift: np.int64(2 * int(n) * (int(by) % 2**64) >> 64 + int(shift)),
}


class SimulatedArray:
    """Stands for a CuPy array."""

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: DType,
        pointer: _MemoryPointer | None = None,
        strides: tuple[int, ...] = (),
    ) -> None:
        view = View(pointer.ptr if pointer else 0, shape, strides or (0,) * len(shape), dtype)
        self.pointer, self.view, self.shape, self.dtype = pointer, view, shape, dtype
        self.__cuda_array_interface__ = view.interface()

    def get(self) -> Array:
        return self.view.array().copy()


def _matmul(a: SimulatedArray, b: SimulatedArray, out: SimulatedArray) -> None:
    with np.errstate(all="ignore"):
        np.matmul(a.view.array(), b.view.array(), out=out.view.array())


def _copy(to: int, source: int, size: int, direction: int, stream: int) -> None:
    ctypes.memmove(to, source, size)


def _fill(address: int, byte: int, size: int, stream: int) -> None:
    ctypes.memset(address, byte, size)


def _arguments(parameters: Sequence[Parameter], address: int) -> list[Any]:
    """From a launch's array of addresses, in which a complex number has two."""
    found = []
    for dtype, is_pointer in parameters:
        place = ctypes.c_int64.from_address(address).value
        value = View(place, (), (), np.dtype(np.int64) if is_pointer else dtype).array()[()]
        found.append(_Pointer(int(value), dtype) if is_pointer else value)
        address += 16 if dtype.kind == "c" and not is_pointer else 8
    return found


class Simulator(Device):
    warp, threads, blocks = 2, 4, 2  # few, since they are slow, but enough for every path
    memory = 1 << 30

    def __init__(self) -> None:
        self.allocate, self.array = _allocate, SimulatedArray
        self.borrow, self.pointer = _Memory, _MemoryPointer
        self.copy, self.fill = _copy, _fill
        self.current_stream, self.wait = lambda: SimpleNamespace(ptr=0), lambda stream: None
        self.launch, self.matmul = self._launch, _matmul
        self.admit = _admit
        self._kernels = weakref.WeakValueDictionary[int, Kernel]()
        self._handles = itertools.count()

    def attach_thread(self) -> None:
        pass

    def _launch(self, handle: int, *numbers: int) -> None:
        (kernel, parameters), grid, block = self._kernels[handle].owner, numbers[:3], numbers[3:6]
        with _ONE_KERNEL:
            kernel[grid, block](*_arguments(parameters, numbers[-2]))

    def function(self, source: str) -> Any:
        return defined_by(source, dict(_NAMES))

    def kernel(
        self, source: str, parameters: Sequence[Parameter], functions: Mapping[str, Any]
    ) -> Kernel:
        # The simulator looks for `cuda` among the globals of the function that it is given.
        names = _NAMES | dict(functions)
        names["body"] = defined_by(source, names)
        quietly = "def thread(*arguments):\n with np.errstate(all='ignore'): body(*arguments)"
        kernel = Kernel(next(self._handles), (cuda.jit(defined_by(quietly, names)), parameters))
        self._kernels[kernel.handle] = kernel
        return kernel
