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
_FILL = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 2, ctypes.c_int64, *[ctypes.c_double] * 2)
_TRIAL_DRAWS = 4096  # enough to reach every layer of the ziggurat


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
    if name.startswith("pijit_fill"):
        _prepare_fills()
    return _runtime.symbols().get(name)


@functools.cache
def _prepare_fills() -> bool:
    """Lets `fills.c` step the two usual bit generators itself, if it draws what this NumPy does."""
    normal, sources = routine_address("random_standard_normal"), _usual_bit_generators()
    assert normal
    _runtime.prepare_fills(normal, *(bits.ctypes.bit_generator.value for bits in sources))
    if not (agree := all(map(_fills_agree, sources, _usual_bit_generators()))):
        _runtime.prepare_fills(normal, 0, 0)
    return agree


def _usual_bit_generators() -> list[np.random.BitGenerator]:
    return [np.random.PCG64(0), np.random.MT19937(0)]


def _fills_agree(bits: np.random.BitGenerator, twin: np.random.BitGenerator) -> bool:
    generator, drawn = np.random.Generator(twin), np.empty(_TRIAL_DRAWS)
    for name in ("uniform", "normal"):
        fill = _FILL(_runtime.symbols()[f"pijit_fill_{name}"])
        fill(bits.ctypes.bit_generator, drawn.ctypes.data, drawn.size, 0.0, 1.0)
        if drawn.tobytes() != getattr(generator, name)(size=drawn.size).tobytes():
            return False
    return True
