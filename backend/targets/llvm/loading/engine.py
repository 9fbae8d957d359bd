"""Turns a module's text into machine code in this process, from the disk cache if it can.

The caller lets one thread at a time in here, and no fork meanwhile.
"""

from __future__ import annotations

import contextlib
import functools
import marshal
import os
import re
import weakref

import llvmlite

from .... import cache
from ....records import frozen, record
from ....runtime import _runtime
from . import codegen, elf

_PROCESSOR_FIELDS = ("model name", "flags", "CPU part", "Features")


@record
class Loaded:
    """Machine code, which is freed with this."""

    key: bytes  # in the disk cache
    address: int
    memory: object


_loaded: weakref.WeakValueDictionary[bytes, Loaded] = weakref.WeakValueDictionary()


@frozen
class MachineCode:
    loaded: Loaded
    source: str
    was_cached: bool

    def __str__(self) -> str:
        return codegen.assembly(self.source)


@functools.cache
def _processor() -> str:
    """Its model and its features. Asking the kernel saves loading LLVM."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo", "rb") as file:
        lines = file.read(8192).decode("latin-1").partition("\n\n")[0].splitlines()
        found = [line for line in lines if line.startswith(_PROCESSOR_FIELDS)]
        if len(found) > 1:
            return " ".join(found)
    return " ".join(codegen.processor()).replace(",", " ").replace("+", "")


@functools.cache
def vector_bytes() -> int:
    """The first processors with AVX-512, which lack VBMI2, slow their clock to use all of it."""
    features = _processor().replace("_", "").split()
    return 64 if "avx512vbmi2" in features else 32 if "avx2" in features else 16


def has_masks() -> bool:
    """Whether storing some lanes of a vector is as fast as storing all."""
    return vector_bytes() == 64


@functools.cache
def fuses_multiply_add() -> bool:
    return not {"fma", "asimd", "neon"}.isdisjoint(_processor().split())


@functools.cache
def gathers_quickly() -> bool:
    """On AMD's processors, and on older ones of Intel's, a load for each lane is faster."""
    return "avx512fp16" in _processor().replace("_", "").split()


@functools.cache
def toolchain() -> str:
    """Besides the text, all that the code depends on. Each build of pijit counts as a version."""
    build = os.stat(_runtime.__file__)
    return f"{build.st_size} {build.st_mtime_ns} {llvmlite.__version__} {_processor()}"


def load(text: str) -> MachineCode:
    """The text holds no address and no name of the user's, so equal graphs share their code."""
    key = cache.key_of(toolchain(), text)
    if loaded := fetch(key):
        return MachineCode(loaded, text, was_cached=True)
    images = codegen.object_files(text)
    imports = re.findall(r'\ndeclare .*?@"(?!llvm\.)(.*?)"', text)
    cache.store(key, marshal.dumps((images, imports)))
    return MachineCode(_link(key, images, imports), text, was_cached=False)


def fetch(key: bytes) -> Loaded | None:
    if loaded := _loaded.get(key):
        return loaded
    entry = cache.fetch(key)
    return _link(key, *marshal.loads(entry)) if entry else None


def _link(key: bytes, images: list[bytes], imports: list[str]) -> Loaded:
    if elf.can_load(images[0]):
        loaded = Loaded(key, *elf.load(images))
    else:
        from . import mcjit

        loaded = Loaded(key, *mcjit.load(images, imports))
    _loaded[key] = loaded
    return loaded


def forget() -> None:
    _loaded.clear()
