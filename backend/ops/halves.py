"""`float16`, which graphs hold as the `uint16` of its bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from .table import elementwise
from .vec import Vec

_FRACTION_BITS, _BIAS = 10, 15
_INFINITY, _SIGN = 0x7C00, 0x8000
_LEAST_NORMAL, _OVERFLOWS_FROM = 2.0**-14, 65520.0


def _widened(bits: Vec) -> Vec:
    word = bits.astype(np.uint32)
    size = word & (_SIGN - 1)
    rebiased = (size << 13) + (size >= _INFINITY).select(size.like(224 << 23), 112 << 23)
    subnormal = (size.view(np.int32).astype(np.float32) * 2.0**-24).view(np.uint32)
    unsigned = (size < 1 << _FRACTION_BITS).select(subnormal, rebiased)
    return (unsigned | ((word & _SIGN) << 16)).view(np.float32)


def _narrowed(x: Vec) -> Vec:
    """To nearest, ties to even. Adding `anchor` leaves a subnormal's bits at the end of a sum."""
    info, words = np.finfo(x.dtype), np.dtype(f"u{x.dtype.itemsize}")
    dropped, size = info.nmant - _FRACTION_BITS, abs(x)
    bits, anchor = size.view(words), size.like(2.0 ** (info.nmant - 24))
    rounded = (bits + ((1 << dropped - 1) - 1) + ((bits >> dropped) & 1)) >> dropped
    normal = rounded - ((info.maxexp - 1 - _BIAS) << _FRACTION_BITS)
    subnormal = (size + anchor).view(words) - anchor.view(words)
    sign = (x.view(words) >> (info.bits - 16)) & _SIGN
    return ((size < _LEAST_NORMAL).select(subnormal, normal) | sign).astype(np.uint16)


def _to_half(x: Any) -> Any:
    if not np.all(abs(x) < _OVERFLOWS_FROM):
        raise ValueError
    return x.astype(np.float16).view(np.uint16)


elementwise(
    "from_half", 1, lambda x: x.view(np.float16).astype(np.float32), _widened, kinds="u", cost=8
)
# It fails unless the result is finite, as the result of every floating-point error is not.
elementwise(
    "to_half",
    1,
    _to_half,
    _narrowed,
    kinds="f",
    cost=10,
    fails=lambda x: ~(abs(x) < _OVERFLOWS_FROM),
    fails_on="f",
)
