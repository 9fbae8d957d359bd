"""Finds the device."""

from __future__ import annotations

import functools
import importlib.util

from .device import Device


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
