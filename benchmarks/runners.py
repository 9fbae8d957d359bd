"""The ways to run a kernel. Each imports its library in ``compile``, where that is timed."""

import functools
import importlib
import inspect
import types
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from benchmarks.kernel import Arguments, Function, Kernel, Updated
from benchmarks.reference import copies

# Of the peers, only serial Numba has anything to offer for these.
LOOP_GROUPS = ("scalar", "statements")


class UnsupportedKernelError(Exception):
    """The runner has no fair way to run this kernel."""


class Runner:
    """Plain NumPy, and the defaults for the others."""

    name = "numpy"
    package = "numpy"
    is_peer = False
    is_exact = False  # its answers must have NumPy's bits
    runs_loops = True
    # How long a worker process is kept. One that is kept for the whole run times no first call.
    lifetime: Literal["case", "kernel", "run"] = "case"

    def accepts(self, kernel: Kernel) -> bool:
        return self.runs_loops or kernel.group not in LOOP_GROUPS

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
        pijit = importlib.import_module("pijit")
        compiled: Function = pijit.pijit(kernel.function, exact=self.is_exact)
        return compiled

    def diagnose(self, function: Function, arguments: Arguments) -> dict[str, Any]:
        pijit = importlib.import_module("pijit")
        calls_before = pijit.stats().native_calls
        function(*copies(arguments))
        native_calls = pijit.stats().native_calls - calls_before
        breaks = pijit.explain(function, *copies(arguments)).breaks
        return {"native_calls": native_calls, "graph_breaks": len(breaks)}


class PijitExact(Pijit):
    name = "pijit-exact"
    is_exact = True


class Numba(Runner):
    name = package = "numba"
    is_peer = True
    lifetime: Literal["kernel", "run"] = "kernel"
    parallel = False

    def compile(self, kernel: Kernel) -> Function:
        source, fast = kernel.function, kernel.group not in (*LOOP_GROUPS, "overhead")
        if fast:
            versions = importlib.import_module(f"benchmarks.peers.for_numba.{kernel.group}")
            source = getattr(versions, kernel.name, source)
        return _njit(source, fast=fast, parallel=self.parallel)


@functools.cache  # Numba's code serves every size.
def _njit(source: Function, *, fast: bool, parallel: bool) -> Function:
    import numba
    from numba.extending import register_jitable

    # A careful user lets Numba vectorise sums and divisions, as the other compilers do.
    options = {"fastmath": True, "error_model": "numpy"} if fast else {}
    for helper in set(_helpers(source)):
        register_jitable(**options, forceinline=fast)(helper)
    compiled: Function = numba.njit(parallel=parallel, **options)(source)
    return compiled


class NumbaParallel(Numba):
    name = "numba-parallel"
    lifetime = "run"
    parallel = True
    runs_loops = False


class Jax(Runner):
    """The kernel's version for JAX, or else its plain source with ``np`` bound to ``jax.numpy``.

    The arrays are already on the device, and integers are static. An ``Updated`` argument becomes a
    mutable reference, which JAX updates in place.
    """

    name = package = "jax"
    is_peer = True
    lifetime = "kernel"
    runs_loops = False

    def compile(self, kernel: Kernel) -> Function:
        import jax

        jitted = self.jitted(kernel)
        if self.needs_marker(kernel):
            return lambda *arguments: jax.block_until_ready(jitted(*arguments))[0]
        return lambda *arguments: jax.block_until_ready(jitted(*arguments))

    def needs_marker(self, kernel: Kernel) -> bool:
        """Only an output can be waited for, and the outputs of one call are ready together."""
        return Updated in _parameter_types(kernel)

    def jitted(self, kernel: Kernel) -> Function:
        import jax

        from benchmarks.peers import for_jax

        jax.config.update("jax_enable_x64", True)
        jax.devices()  # Starts the runtime, which `place` would otherwise do untimed.
        source = getattr(for_jax, kernel.name, None) or rebound(kernel.function, np=jax.numpy)
        static = [index for index, kind in enumerate(_parameter_types(kernel)) if kind is int]
        marked = (lambda *given: (source(*given), 0)) if self.needs_marker(kernel) else source
        jitted: Function = jax.jit(marked, static_argnums=static)
        return jitted

    def place(self, kernel: Kernel, arguments: Arguments) -> Arguments:
        import jax

        def placed(kind: Any, argument: Any) -> Any:
            if kind is int:
                return argument
            array = jax.device_put(argument).block_until_ready()
            return jax.new_ref(array) if kind is Updated else array

        return tuple(map(placed, _parameter_types(kernel), arguments))

    def fetch(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.fetch, value))
        return np.asarray(value[...]) if hasattr(value, "shape") else value

    def overwrite(self, argument: Any, values: Any) -> None:
        argument[...] = values
        argument[...].block_until_ready()


class NumExpr(Runner):
    name = package = "numexpr"
    is_peer = True
    lifetime = "run"
    runs_loops = False

    def compile(self, kernel: Kernel) -> Function:
        from benchmarks.peers import for_numexpr

        version: Function | None = getattr(for_numexpr, kernel.name, None)
        if version is None:
            raise UnsupportedKernelError("not a few elementwise expressions")
        return version


class Torch(Runner):
    """``torch.compile`` traces NumPy source itself, and shares memory with the arrays."""

    name = package = "torch"
    is_peer = True
    lifetime = "run"
    runs_loops = False

    def compile(self, kernel: Kernel) -> Function:
        from benchmarks.peers import for_torch

        if kernel.name in for_torch.UNSUITED:
            raise UnsupportedKernelError("a long loop of small steps")
        return getattr(for_torch, kernel.name, None) or for_torch.compiled(kernel.function)


RUNNERS = {
    runner.name: runner
    for runner in (
        *(Runner(), Pijit(), PijitExact()),
        *(Numba(), NumbaParallel(), Jax(), NumExpr(), Torch()),
    )
}
PEERS = tuple(name for name, runner in RUNNERS.items() if runner.is_peer)


def _parameter_types(kernel: Kernel) -> list[Any]:
    return [p.annotation for p in inspect.signature(kernel.function).parameters.values()]


def rebound(function: Function, **names: Any) -> Function:
    """A copy of a function that, like its helpers, sees other values under these global names."""
    namespace = {**function.__globals__, **names}
    for source in (function, *_helpers(function)):
        namespace[source.__name__] = types.FunctionType(source.__code__, namespace)
    copy: Function = namespace[function.__name__]
    return copy


def _helpers(function: Function, callers: tuple[Function, ...] = ()) -> Iterator[Function]:
    """The Python functions of the benchmarks that a function calls, directly or not."""
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        is_own = inspect.isfunction(value) and value.__module__.startswith("benchmarks.")
        if is_own and value is not None and value not in callers:
            yield value
            yield from _helpers(value, (*callers, value))
