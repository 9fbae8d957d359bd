"""What machine code calls. A symbol's name says where it is found, in this process or a later."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from ...runtime import _runtime, generators

_RUNTIME = _runtime.symbols()


@functools.cache
def address_of(name: str) -> int:
    """Zero if there is no such thing."""
    if name.startswith("numpy."):  # an inner loop, such as numpy.exp.d, or its numpy.exp.d.data
        _, function, char, *is_data = name.split(".")
        ufunc = getattr(np, function)
        index = ufunc.types.index(f"{char * ufunc.nin}->{char}")
        return _runtime.inner_loop(ufunc, index)[bool(is_data)]
    if name.startswith(("random_", "pijit_fill")):
        return generators.routine_address(name) or 0
    return _RUNTIME.get(name) or _exported(name)


def _exported(name: str) -> int:
    try:
        return ctypes.cast(_process()[name], ctypes.c_void_p).value or 0
    except AttributeError:
        return 0


@functools.cache
def _process() -> Any:
    return ctypes.CDLL(None)
