"""How a kernel is declared."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

# NumPy's stubs type much array arithmetic as Any; NDArray would force casts into the kernels.
Array: TypeAlias = Any
Arguments = tuple[Any, ...]
Function = Callable[..., Any]
InputMaker = Callable[[np.random.Generator], Arguments]


@dataclass(frozen=True)
class Kernel:
    """A plain NumPy function and its inputs. Its group is the module that declares it."""

    function: Function
    make_inputs: InputMaker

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

    def inputs(self) -> Arguments:
        """New arguments, with the same values every time."""
        return self.make_inputs(np.random.default_rng(0))


def kernel(make_inputs: InputMaker) -> Callable[[Function], Kernel]:
    """Declare a kernel: ``@kernel(lambda rng: (rng.random(1000), 2.0))`` over a function."""
    return lambda function: Kernel(function, make_inputs)
