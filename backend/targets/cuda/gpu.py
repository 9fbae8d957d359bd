"""A real device: numba-cuda compiles, and CuPy pools memory, launches and calls cuBLAS."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import cupy
from cupy.cuda import driver, runtime
from numba import cuda

from . import intrinsics
from .device import Device, Kernel, Parameter, defined_by


class Gpu(Device):
    warp, threads, blocks = 32, 256, 4096

    def __init__(self) -> None:
        self.allocate, self.array = cupy.cuda.alloc, cupy.ndarray
        self.borrow, self.pointer = cupy.cuda.UnownedMemory, cupy.cuda.MemoryPointer
        self.copy, self.fill = runtime.memcpyAsync, runtime.memsetAsync
        self.current_stream, self.wait = cupy.cuda.get_current_stream, runtime.streamSynchronize
        self.launch, self.matmul = driver.launchKernel, cupy.matmul
        self.admit = _check_address if runtime.getDeviceCount() > 1 else None
        self.memory: int = runtime.memGetInfo()[1]

    def attach_thread(self) -> None:
        runtime.setDevice(runtime.getDevice())

    def function(self, source: str) -> Any:
        return cuda.jit(device=True)(defined_by(source, dict(intrinsics.NAMES)))

    def kernel(
        self, source: str, parameters: Sequence[Parameter], functions: Mapping[str, Any]
    ) -> Kernel:
        function = defined_by(source, {**intrinsics.NAMES, **functions})
        (compiled,) = cuda.jit(intrinsics.signature(parameters))(function).overloads.values()
        loaded = compiled.library.get_cufunc()
        return Kernel(int(loaded.handle), loaded)


def _check_address(address: int, size: int) -> None:
    found, current = runtime.pointerGetAttributes(address).device, runtime.getDevice()
    if found != current:
        raise ValueError(f"an array is on GPU {found}, but GPU {current} is current")
