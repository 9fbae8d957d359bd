"""How a kernel is declared."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

# NumPy's stubs type much array arithmetic as Any; NDArray would force casts into the kernels.
Array: TypeAlias = Any
Updated: TypeAlias = Annotated[Any, "an array that the kernel writes to"]
Arguments = tuple[Any, ...]
Function = Callable[..., Any]
InputMaker = Callable[[np.random.Generator, int], Arguments]

# Tiny is for tests. In NumPy, small takes about 10 ms and large some tenths of a second.
TINY, SMALL, LARGE = SIZES = ("tiny", "small", "large")
FIXED = "fixed"


class Work(NamedTuple):
    """What a call cannot avoid, to leading order.

    The bytes are those of reading each operand once and writing each result once, or once for each
    time step, or pass, that needs the whole of the one before. Each arithmetic operation or
    comparison of floats is a flop. So is a transcendental, though it costs many.
    """

    bytes: float
    flops: float
    precision: int = 64


@dataclass(frozen=True)
class Kernel:
    """A plain NumPy function and its inputs. Its group is the module that declares it."""

    function: Function
    make_inputs: InputMaker
    extents: Mapping[str, int]
    count_work: Callable[[int], Work] | None = None

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def group(self) -> str:
        return self.function.__module__.rpartition(".")[2]

    @property
    def address(self) -> str:
        """What ``pkgutil.resolve_name`` needs to find this kernel in another process."""
        return f"{self.function.__module__}:{self.name}"


@dataclass(frozen=True)
class Case:
    """A kernel at one of its sizes."""

    kernel: Kernel
    size: str

    @property
    def label(self) -> str:
        return self.kernel.name if self.size == FIXED else f"{self.kernel.name}, {self.size}"

    @property
    def suite(self) -> str:
        """Which cases are averaged together: all array kernels of a size, or a fixed group."""
        return self.kernel.group if self.size == FIXED else self.size

    @property
    def work(self) -> Work | None:
        count = self.kernel.count_work
        return count(self.kernel.extents[self.size]) if count else None

    def inputs(self) -> Arguments:
        """New arguments, with the same values every time."""
        return self.kernel.make_inputs(np.random.default_rng(0), self.kernel.extents[self.size])


def kernel(make_inputs: Callable[[np.random.Generator], Arguments]) -> Callable[[Function], Kernel]:
    """Declare a kernel of one size: ``@kernel(lambda rng: (rng.random(1000), 2.0))``."""
    return lambda function: Kernel(function, lambda rng, _: make_inputs(rng), {FIXED: 0})


def array_kernel(
    make_inputs: InputMaker, extents: tuple[int, int, int], work: Callable[[int], Work]
) -> Callable[[Function], Kernel]:
    """Declare a kernel whose inputs and work follow an extent ``n``: tiny, small and large."""
    by_size = dict(zip(SIZES, extents, strict=True))
    return lambda function: Kernel(function, make_inputs, by_size, work)


def uniform(rng: np.random.Generator, *shapes: int | tuple[int, ...]) -> Arguments:
    """Doubles between 0 and 1, an array for each shape."""
    return tuple(rng.random(shape) for shape in shapes)


def singles(rng: np.random.Generator, *shapes: int | tuple[int, ...]) -> Arguments:
    """Normal deviates in single precision, an array for each shape."""
    return tuple(rng.standard_normal(shape, np.float32) for shape in shapes)


def positive_definite(rng: np.random.Generator, n: int) -> Array:
    """Symmetric and diagonally dominant, so that no factorisation needs pivoting."""
    matrix = rng.random((n, n))
    return matrix + matrix.T + 2.0 * n * np.eye(n)
