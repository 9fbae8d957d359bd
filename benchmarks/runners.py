"""The ways to run a kernel. Each imports its library in ``compile``, where that is timed."""

import importlib
import inspect
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.kernel import Arguments, Function, Kernel


class UnsupportedKernelError(Exception):
    """The runner needs a version of this kernel written for it, and there is none."""


class Runner:
    """Plain NumPy, and the defaults for the others."""

    name = "numpy"
    package = "numpy"
    runs_loops = True

    def accepts(self, kernel: Kernel) -> bool:
        return self.runs_loops or kernel.group == "fused"

    def compile(self, kernel: Kernel) -> Function:
        """A function that has finished all its work when it returns."""
        return kernel.function

    def place(self, kernel: Kernel, arguments: Arguments) -> Arguments:
        """The arguments as this runner's users would hold them."""
        return arguments

    def fetch(self, value: Any) -> Any:
        """A result or a placed argument, as NumPy would hold it."""
        return value

    def overwrite(self, argument: Any, values: Any) -> None:
        argument[...] = values

    def diagnose(self, function: Function, arguments: Arguments) -> dict[str, Any]:
        """Further fields of the measurement; may make calls, and comes after the timings."""
        return {}


class Pijit(Runner):
    name = package = "pijit"

    def compile(self, kernel: Kernel) -> Function:
        compiled: Function = importlib.import_module("pijit").pijit(kernel.function)
        return compiled

    def diagnose(self, function: Function, arguments: Arguments) -> dict[str, Any]:
        pijit = importlib.import_module("pijit")
        calls_before = pijit.stats().native_calls
        function(*_copies(arguments))
        native_calls = pijit.stats().native_calls - calls_before
        breaks = pijit.explain(function, *_copies(arguments)).breaks
        return {"native_calls": native_calls, "graph_breaks": len(breaks)}


class Numba(Runner):
    name = package = "numba"
    parallel = False

    def compile(self, kernel: Kernel) -> Function:
        import numba
        from numba.extending import register_jitable

        from benchmarks.peers import for_numba

        source = getattr(for_numba, kernel.name, kernel.function)
        for helper in set(_helpers(source)):
            register_jitable(helper)
        options = for_numba.OPTIONS.get(kernel.name, {})
        compiled: Function = numba.njit(parallel=self.parallel, **options)(source)
        return compiled


class NumbaParallel(Numba):
    name = "numba-parallel"
    parallel = True
    runs_loops = False


class Jax(Runner):
    """The plain source with ``np`` bound to ``jax.numpy``, on arrays already on the device.

    An argument named ``out`` becomes a mutable reference, which JAX updates in place.
    """

    name = package = "jax"
    runs_loops = False

    def compile(self, kernel: Kernel) -> Function:
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.devices()  # Starts the runtime, which `place` would otherwise do untimed.
        plain = kernel.function
        source = types.FunctionType(plain.__code__, {**plain.__globals__, "np": jax.numpy})
        if "out" not in inspect.signature(plain).parameters:
            jitted = jax.jit(source)
            return lambda *arguments: jitted(*arguments).block_until_ready()

        # Only an output can be waited for, and the outputs of one call are ready together.
        with_marker = jax.jit(lambda *arguments: (source(*arguments), 0))
        return lambda *arguments: jax.block_until_ready(with_marker(*arguments))[0]

    def place(self, kernel: Kernel, arguments: Arguments) -> Arguments:
        import jax

        names = inspect.signature(kernel.function).parameters
        arrays = jax.block_until_ready([jax.device_put(argument) for argument in arguments])
        return tuple(
            jax.new_ref(array) if name == "out" else array
            for name, array in zip(names, arrays, strict=True)
        )

    def fetch(self, value: Any) -> Any:
        return None if value is None else np.asarray(value[...])

    def overwrite(self, argument: Any, values: Any) -> None:
        argument[...] = values
        argument[...].block_until_ready()


class NumExpr(Runner):
    name = package = "numexpr"
    runs_loops = False

    def compile(self, kernel: Kernel) -> Function:
        from benchmarks.peers import for_numexpr

        version: Function | None = getattr(for_numexpr, kernel.name, None)
        if version is None:
            raise UnsupportedKernelError(f"{for_numexpr.__name__} has no {kernel.name}")
        return version


class Torch(Runner):
    """``torch.compile`` traces NumPy source itself, and shares memory with the arrays."""

    name = package = "torch"
    runs_loops = False

    def compile(self, kernel: Kernel) -> Function:
        import torch

        compiled: Function = torch.compile(kernel.function, fullgraph=True)
        return compiled


RUNNERS = {
    runner.name: runner
    for runner in (Runner(), Pijit(), Numba(), NumbaParallel(), Jax(), NumExpr(), Torch())
}
PEERS = tuple(name for name in RUNNERS if name not in ("numpy", "pijit"))


def _copies(arguments: Arguments) -> Arguments:
    return tuple(a.copy("K") if isinstance(a, np.ndarray) else a for a in arguments)


def _helpers(function: Function, callers: tuple[Function, ...] = ()) -> Iterator[Function]:
    """The Python functions of its own module that a function calls, directly or not."""
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        is_own = inspect.isfunction(value) and value.__module__ == function.__module__
        if is_own and value is not None and value not in callers:
            yield value
            yield from _helpers(value, (*callers, value))
