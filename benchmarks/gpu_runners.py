"""The ways to run a kernel on arrays that stay on a GPU. A call only queues its work."""

import importlib
from typing import Any

import numpy as np

from benchmarks.kernel import Arguments, Function, Kernel
from benchmarks.runners import Jax, Runner, rebound


class GpuRunner(Runner):
    """CuPy: the plain source with ``np`` bound to ``cupy``. It has the defaults for the others."""

    name = "CuPy"

    def compile(self, kernel: Kernel) -> Function:
        return rebound(kernel.function, np=importlib.import_module("cupy"))

    def place(self, kernel: Kernel, arguments: Arguments) -> Arguments:
        return tuple(self.upload(a) if isinstance(a, np.ndarray) else a for a in arguments)

    def upload(self, array: Any) -> Any:
        return importlib.import_module("cupy").asarray(array)

    def fetch(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.fetch, value))
        cupy = importlib.import_module("cupy")
        return cupy.asarray(value).get() if hasattr(value, "__cuda_array_interface__") else value

    def finish(self, kernel: Kernel, returned: Any) -> Any:
        """Wait for all the calls so far, and give the last one's result."""
        importlib.import_module("cupy").cuda.runtime.deviceSynchronize()
        return returned


class GpuPijit(GpuRunner):
    name = "pijit"

    def compile(self, kernel: Kernel) -> Function:
        pijit = importlib.import_module("pijit").pijit
        compiled: Function = pijit(kernel.function, device="cuda", dynamic=False, fullgraph=True)
        return compiled


class GpuJax(Jax, GpuRunner):
    name = "JAX"

    def compile(self, kernel: Kernel) -> Function:
        return self.jitted(kernel)

    def finish(self, kernel: Kernel, returned: Any) -> Any:
        importlib.import_module("jax").block_until_ready(returned)
        return returned[0] if self.needs_marker(kernel) else returned


class GpuTorch(GpuRunner):
    """``torch.compile`` of the plain source, which it traces on tensors, or of its own version."""

    name = "torch.compile"

    def compile(self, kernel: Kernel) -> Function:
        import torch

        from benchmarks.peers import for_torch

        def compiled(function: Function) -> Function:
            return for_torch.compiled(torch.compiler.wrap_numpy(function))

        torch._dynamo.config.recompile_limit = 1000  # all the kernels have one wrapper
        if not (version := getattr(for_torch, kernel.name, None)):
            return compiled(kernel.function)
        on_tensors: Function | None = getattr(version, "__wrapped__", None)
        return on_tensors or for_torch.step_by_step(kernel, compiled)

    def upload(self, array: Any) -> Any:
        return importlib.import_module("torch").from_numpy(array).cuda()


GPU_RUNNERS = {runner.name: runner for runner in (GpuPijit(), GpuRunner(), GpuJax(), GpuTorch())}
