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
    return _RUNTIME.get(name) or _exported("libmvec.so.1" if name[:4] == "_ZGV" else None, name)


def _exported(library: str | None, name: str) -> int:
    try:
        routine = _library(library)[name]
    except (OSError, AttributeError):
        return 0
    return ctypes.cast(routine, ctypes.c_void_p).value or 0


@functools.cache
def _library(name: str | None) -> Any:
    return ctypes.CDLL(name)
