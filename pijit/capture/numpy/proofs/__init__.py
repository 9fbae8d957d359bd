"""Tests of the running NumPy, which show that compiled code would give its very bits.

With `exact=True` a model asks here before it relies on how NumPy computes, and leaves the call to
NumPy if the answer is no. Each test runs once in a process. `backend/fingerprint.py` tells one
process whether another's answers hold for it too.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from ....guards.float_policy import USUAL_BUFFER

Numbers = np.ndarray[Any, Any]
_Test = TypeVar("_Test", bound=Callable[..., Any])


def proof(test: _Test) -> _Test:
    """Run a test once for each set of arguments, whatever settings the program has made."""

    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):  # which also restores the buffer's size
            np.setbufsize(USUAL_BUFFER)
            return test(*arguments)

    return cast(_Test, functools.cache(run))


def scrambled(count: int, seed: int = 0) -> Numbers:
    """Signed 64-bit integers that look random. `np.random` takes too long to import."""
    bits = np.arange(seed * count + 1, (seed + 1) * count + 1, dtype=np.uint64)
    for _ in range(2):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return bits.view(np.int64)


def samples(shape: Sequence[int], dtype: np.dtype[Any], seed: int = 0) -> Numbers:
    """Numbers between -1 and 1, with every digit in use."""
    parts = 1 + (dtype.kind == "c")
    numbers = scrambled(parts * math.prod(shape), seed) * 2.0**-63
    return numbers.astype(f"f{dtype.itemsize // parts}").view(dtype).reshape(shape)


def are_same(one: Any, other: Any) -> bool:
    """In every bit."""
    return bool(one.tobytes() == other.tobytes())
