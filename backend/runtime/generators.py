"""Finds what compiled code needs of random generators. Where it is not found, Python draws."""

from __future__ import annotations

import ctypes
import functools
import importlib
import struct

import numpy as np

from . import _runtime

_BITGEN = struct.Struct("5P")  # `bitgen_t`: its state, and four functions
_LEGACY_TAIL = struct.Struct("Pid")  # the rest of a `LegacyState`


@functools.cache
def state_offset(is_legacy: bool) -> int | None:
    """Where a generator's object holds its `bitgen_t`, as seen in a new one."""
    bits = np.random.PCG64(0)
    wanted = ctypes.string_at(bits.ctypes.bit_generator, _BITGEN.size)
    generator = np.random.RandomState(bits) if is_legacy else np.random.Generator(bits)
    generator.standard_normal()
    memory = ctypes.string_at(id(generator), type(generator).__basicsize__)
    offset = memory.find(wanted)
    if offset >= 0 and isinstance(generator, np.random.RandomState):
        tail = _LEGACY_TAIL.pack(id(generator) + offset, 1, generator.standard_normal())
        return offset if memory.startswith(wanted + tail, offset) else None
    return offset if offset >= 0 else None


@functools.cache
def twister_offset() -> int | None:
    """Where one of Python's own generators holds its position and its words."""
    generator = importlib.import_module("_random").Random(0)
    *words, index = generator.getstate()
    memory = ctypes.string_at(id(generator), type(generator).__basicsize__)
    offset = memory.find(struct.pack("i624I", index, *words))
    return offset if offset >= 0 else None


@functools.cache
def routine_address(name: str) -> int | None:
    """Of one of the runtime's distributions, or one that NumPy exports."""
    library = ctypes.CDLL(importlib.import_module("numpy.random._generator").__file__)
    if routine := getattr(library, name, None):
        return ctypes.cast(routine, ctypes.c_void_p).value
    return _runtime.symbols().get(name)
