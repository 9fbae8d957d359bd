from collections.abc import Callable
from typing import Any

import numpy as np

class Program:
    def __new__(
        cls,
        address: int,
        code: object,
        inputs: bytes,
        exits: tuple[bytes, ...],
        hosts: tuple[tuple[Callable[..., Any], bytes, bytes], ...],
        objects: tuple[object, ...],
        replay: Callable[[bytes], None],
        word_count: int,
        slot_count: int,
        /,
    ) -> Program: ...
    def __call__(self, *inputs: Any) -> tuple[Any, ...]: ...

def pack(*items: Any) -> tuple[Any, ...]: ...
def native_calls() -> int: ...
def symbols() -> dict[str, int]: ...
def inner_loop(ufunc: np.ufunc, index: int, /) -> tuple[int, int]: ...
def set_thread_count(count: int, /) -> None: ...
