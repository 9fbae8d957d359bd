"""Turns a module's text into machine code in this process, from the disk cache if it can.

The caller lets one thread at a time in here, and no fork meanwhile.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import weakref
from types import ModuleType

import llvmlite

from ...records import frozen
from ... import cache
from ...runtime import _runtime
from . import elf
from .abi import Loops

_PROCESSOR_FIELDS = ("model name", "flags", "CPU part", "Features")
_symbols = _runtime.symbols()


def _codegen() -> ModuleType:
    from . import codegen

    return codegen


@frozen
class Loaded:
    """Machine code, which is freed with this."""

    address: int
    memory: object


_loaded: weakref.WeakValueDictionary[bytes, Loaded] = weakref.WeakValueDictionary()


@frozen
class MachineCode:
    loaded: Loaded
    source: str
    loops: Loops
    was_cached: bool

    def __str__(self) -> str:
        return str(_codegen().assembly(self.source, self.loops))


@functools.cache
def _processor() -> str:
    """Its model and its features. Asking the kernel saves importing LLVM."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo", "rb") as file:
        lines = file.read(8192).decode("latin-1").partition("\n\n")[0].splitlines()
        found = [line for line in lines if line.startswith(_PROCESSOR_FIELDS)]
        if len(found) > 1:
            return " ".join(found)
    return " ".join(_codegen().processor()).replace(",", " ").replace("+", "")


@functools.cache
def vector_bytes() -> int:
    return 32 if "avx2" in _processor().split() else 16


@functools.cache
def fuses_multiply_add() -> bool:
    return not {"fma", "asimd", "neon"}.isdisjoint(_processor().split())


@functools.cache
def _toolchain() -> str:
    """Besides the text, all that the code depends on. Each build of pijit counts as a version."""
    build = os.stat(_runtime.__file__)
    return f"{build.st_size} {build.st_mtime_ns} {llvmlite.__version__} {_processor()}"


def link(name: str, address: int) -> None:
    _symbols[name] = address


@functools.cache
def link_vector_routine(name: str) -> bool:
    """Whether glibc's vector library is here and has this routine."""
    try:
        routine = ctypes.CDLL("libmvec.so.1")[name]
    except (OSError, AttributeError):
        return False
    link(name, ctypes.cast(routine, ctypes.c_void_p).value or 0)
    return True


def _load(image: bytes) -> Loaded:
    if elf.can_load(image):
        return Loaded(*elf.load(image, _symbols))
    return Loaded(*_codegen().load(image, _symbols))


def load(text: str, loops: Loops) -> MachineCode:
    """The text holds no address and no name of the user's, so equal graphs share their code."""
    key, was_cached = cache.key_of(_toolchain(), loops.name, text), True
    if (loaded := _loaded.get(key)) is None:
        if (image := cache.fetch(key)) is None:
            image, was_cached = _codegen().object_file(text, loops), False
            cache.store(key, image)
        loaded = _loaded[key] = _load(image)
    return MachineCode(loaded, text, loops, was_cached)


def forget() -> None:
    _loaded.clear()
