"""Samples: small values that say what the items of a live container are like."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backend.ir.types import is_native
from .symbols import Array, Scalar, Symbol, Tuple, literal

_LONGEST_AXIS = 6


def _sample_array(shape: list[int | None], dtype: np.dtype[Any]) -> Any:
    return np.ones([min(_LONGEST_AXIS, size or _LONGEST_AXIS) for size in shape], dtype)


def _all_or_none(samples: list[Any]) -> tuple[Any, ...] | None:
    return None if any(sample is None for sample in samples) else tuple(samples)


def sample_of_value(value: Any) -> Any:
    """None unless it is a number, an array or a tuple of those."""
    if type(value) is np.ndarray and is_native(value.dtype):
        return _sample_array(list(value.shape), value.dtype)
    if type(value) is tuple:
        return _all_or_none([sample_of_value(item) for item in value])
    return type(value)(1) if isinstance(literal(value), Scalar) else None


def sample_of_symbol(symbol: Symbol) -> Any:
    if isinstance(symbol, Array):
        return _sample_array([size.known for size in symbol.shape], symbol.dtype)
    if isinstance(symbol, Tuple) and symbol.is_plain:
        return _all_or_none([sample_of_symbol(part) for part in symbol.parts])
    if isinstance(symbol, Scalar):
        return symbol.classes[-1](1)
    return sample_of_value(getattr(symbol, "example", None))


def has_arrays(sample: Any) -> bool:
    return any(map(has_arrays, sample)) if type(sample) is tuple else type(sample) is np.ndarray
