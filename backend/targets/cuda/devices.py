"""What the target needs of a device. A GPU and the simulator differ in nothing else."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ...ir.types import DType
from .views import View

Pair = tuple[int, int]  # along x and y
Launcher = Callable[[Pair, Pair, Sequence[Any]], None]  # takes a grid, a block and arguments


class Buffer(NamedTuple):
    address: int
    size: int
    owner: Any  # keeps the memory alive


class Parameter(NamedTuple):
    dtype: DType
    is_pointer: bool = False


class Device(Hashable, Protocol):
    """It does its work in the order that it is asked to. Only `download` waits for it."""

    warp: int  # neighbouring threads whose accesses are served together
    threads: int  # in a block
    blocks: int  # enough to keep it busy

    def session(self, streams: set[int]) -> contextlib.AbstractContextManager[None]:
        """One run, which follows what other streams have been given, and precedes the rest."""

    def allocate(self, size: int) -> Buffer: ...
    def borrow(self, address: int, size: int, owner: Any) -> Buffer: ...
    def zero(self, address: int, size: int) -> None: ...
    def upload(self, address: int, host_address: int, size: int) -> None: ...
    def download(self, host_address: int, address: int, size: int) -> None: ...

    def pointer(self, buffer: Buffer, address: int, dtype: DType) -> Any:
        """A kernel's argument."""

    def array(self, buffer: Buffer, view: View) -> Any:
        """An object with the CUDA array interface."""

    def matmul(self, a: Any, b: Any, out: Any) -> None: ...

    def function(self, source: str) -> Any:
        """A device function, for kernels to call."""

    def kernel(
        self, source: str, parameters: Sequence[Parameter], functions: Mapping[str, Any]
    ) -> Launcher: ...


def defined_by(source: str, names: dict[str, Any]) -> Any:
    """The one function of a source text, with these globals."""
    found: dict[str, Any] = {}
    exec(compile(source, "<pijit>", "exec"), names, found)
    (function,) = found.values()
    return function


@functools.cache
def current() -> Device:
    """Raises if there is none, and says what is missing."""
    missing = [
        name for name in ("numba", "numba_cuda", "cupy") if not importlib.util.find_spec(name)
    ]
    if "numba" not in missing:
        from numba import config

        if config.ENABLE_CUDASIM:
            from .simulator import Simulator

            return Simulator()
    if missing:
        raise ModuleNotFoundError(
            f"device='cuda' needs an NVIDIA GPU, numba-cuda and CuPy, but {missing[0]} is not "
            'installed: pip install "pijit[cuda]"',
            name=missing[0],
        )
    from numba import cuda

    if not cuda.is_available():
        cause = " ".join(str(cuda.cuda_error() or "NVVM cannot be found").split())
        raise RuntimeError(f"device='cuda' found no GPU that it can use: {cause}")
    from .gpu import Gpu

    return Gpu()
