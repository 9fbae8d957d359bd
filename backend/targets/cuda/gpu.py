"""A real device: numba-cuda compiles and launches, and CuPy pools memory and calls cuBLAS.

All work goes to the default stream, whose order makes it safe to reuse a buffer at once.
"""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cupy
from cupy.cuda import runtime
from numba import cuda

from ...ir.types import DType
from . import intrinsics
from .devices import Buffer, Launcher, Pair, Parameter, defined_by
from .views import View

_STREAM = 0
_STAGED_BYTES = 1 << 16  # the driver takes so little from pageable memory without waiting
_FEWEST_BLOCKS = 128  # Numba warns of a smaller grid; blocks with nothing to do end at once


class Gpu:
    warp, threads, blocks = 32, 256, 8192

    @contextlib.contextmanager
    def session(self, streams: set[int]) -> Iterator[None]:
        for stream in streams:
            runtime.streamSynchronize(stream)
        with cupy.cuda.Stream.null:
            yield
        if streams:
            runtime.streamSynchronize(_STREAM)

    def allocate(self, size: int) -> Buffer:
        memory = cupy.cuda.alloc(size)
        return Buffer(memory.ptr, size, memory)

    def borrow(self, address: int, size: int, owner: Any) -> Buffer:
        memory = cupy.cuda.UnownedMemory(address, size, owner)
        if memory.device_id != (current := runtime.getDevice()):
            raise ValueError(f"an array is on GPU {memory.device_id}, but GPU {current} is current")
        return Buffer(address, size, cupy.cuda.MemoryPointer(memory, 0))

    def zero(self, address: int, size: int) -> None:
        runtime.memsetAsync(address, 0, size, _STREAM)

    def upload(self, address: int, host_address: int, size: int) -> None:
        if size > _STAGED_BYTES:
            runtime.memcpy(address, host_address, size, runtime.memcpyHostToDevice)
            return
        # The user's own memory may be pinned, and would then be read after this has returned.
        pageable = (ctypes.c_char * size).from_buffer_copy(ctypes.string_at(host_address, size))
        source = ctypes.addressof(pageable)
        runtime.memcpyAsync(address, source, size, runtime.memcpyHostToDevice, _STREAM)

    def download(self, host_address: int, address: int, size: int) -> None:
        runtime.memcpy(host_address, address, size, runtime.memcpyDeviceToHost)

    def pointer(self, buffer: Buffer, address: int, dtype: DType) -> int:
        return address

    def array(self, buffer: Buffer, view: View) -> Any:
        start = buffer.owner + (view.address - buffer.address)
        return cupy.ndarray(view.shape, view.dtype, start, view.strides)

    def matmul(self, a: Any, b: Any, out: Any) -> None:
        cupy.matmul(a, b, out=out)

    def function(self, source: str) -> Any:
        return cuda.jit(device=True)(defined_by(source, dict(intrinsics.NAMES)))

    def kernel(
        self, source: str, parameters: Sequence[Parameter], functions: Mapping[str, Any]
    ) -> Launcher:
        function = defined_by(source, {**intrinsics.NAMES, **functions})
        kernel = cuda.jit(intrinsics.signature(parameters))(function)

        def launch(grid: Pair, block: Pair, arguments: Sequence[Any]) -> None:
            across = max(grid[0], -(-_FEWEST_BLOCKS // grid[1]))
            kernel[(across, grid[1]), block](*arguments)

        return launch
