"""The machine that code is generated for: its vectors, its instructions and its caches."""

from __future__ import annotations

import functools

from .targets.llvm.loading import processor

LINE, PAGE = 64, 4096  # bytes; the processor's prefetcher stops at the end of each page
# Typical sizes, in bytes, and not this processor's. No decision needs them more exactly.
L2_CACHE, L3_CACHE = 2**20, 2**24


@functools.cache
def vector_bytes() -> int:
    """The first processors with AVX-512, which lack VBMI2, slow their clock to use all of it."""
    return 64 if processor.has("avx512vbmi2") else 32 if processor.has("avx2") else 16


def vector_registers() -> int:
    return 32 if vector_bytes() == 64 else 16


def has_masks() -> bool:
    """Whether storing some lanes of a vector is as fast as storing all."""
    return vector_bytes() == 64


def has_streaming_stores() -> bool:
    return vector_bytes() >= 32


@functools.cache
def fuses_multiply_add() -> bool:
    return processor.has("fma") or processor.has("neon")


@functools.cache
def gathers_quickly() -> bool:
    """On AMD's processors, and on older ones of Intel's, a load for each lane is faster."""
    return processor.has("avx512fp16")
