"""What the target needs of a device. A GPU and the simulator differ in nothing else."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ...ir.types import DType
from ...records import record

Pointer = Any  # keeps memory alive; it has the address as `ptr`, and a number can be added to it


@record
class Kernel:
    handle: int
    owner: Any  # keeps it loaded


class Parameter(NamedTuple):
    dtype: DType
    is_pointer: bool = False


class Device(Protocol):
    """Its calls are CuPy's own, which `queue.c` makes with no Python code in between."""

    warp: int  # neighbouring threads whose accesses are served together
    threads: int  # in a block
    blocks: int  # enough to keep it busy
    memory: int  # in bytes

    allocate: Callable[[int], Pointer]
    borrow: Callable[[int, int, Any], Any]  # an address, a size and an owner, for `pointer`
    pointer: Callable[[Any, int], Pointer]  # takes an offset too
    array: Callable[..., Any]  # a shape and a dtype, and perhaps a pointer and strides
    copy: Callable[[int, int, int, int, int], None]  # to, from, size, direction, stream
    fill: Callable[[int, int, int, int], None]  # address, byte, size, stream
    launch: Callable[..., None]  # as cuLaunchKernel
    matmul: Callable[..., Any]
    current_stream: Callable[[], Any]  # it has its number as `ptr`
    wait: Callable[[int], None]  # for a stream
    admit: Callable[[int, int], None] | None  # an input's address and size; it may refuse them

    def __hash__(self) -> int:
        return id(self)

    def attach_thread(self) -> None:
        """Before a thread's first launch."""

    def function(self, source: str) -> Any:
        """A device function, for kernels to call."""

    def kernel(
        self, source: str, parameters: Sequence[Parameter], functions: Mapping[str, Any]
    ) -> Kernel: ...


def defined_by(source: str, names: dict[str, Any]) -> Any:
    """The one function of a source text, with these globals."""
    found: dict[str, Any] = {}
    exec(compile(source, "<pijit>", "exec"), names, found)
    (function,) = found.values()
    return function
