"""Turns a module's text into machine code in this process, from the disk cache if it can.

The caller lets one thread at a time in here, and no fork meanwhile.
"""

from __future__ import annotations

import functools
import marshal
import os
import re
import weakref

import llvmlite

from .... import cache
from ....records import frozen, record
from ....runtime import _runtime
from . import codegen, elf, processor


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
def vector_bytes() -> int:
    """The first processors with AVX-512, which lack VBMI2, slow their clock to use all of it."""
    return 64 if processor.has("avx512vbmi2") else 32 if processor.has("avx2") else 16


def has_masks() -> bool:
    """Whether storing some lanes of a vector is as fast as storing all."""
    return vector_bytes() == 64


@functools.cache
def fuses_multiply_add() -> bool:
    return processor.has("fma") or processor.has("neon")


@functools.cache
def gathers_quickly() -> bool:
    """On AMD's processors, and on older ones of Intel's, a load for each lane is faster."""
    return processor.has("avx512fp16")


@functools.cache
def toolchain() -> str:
    """Besides the text, all that the code depends on. Each build of pijit counts as a version."""
    build = os.stat(_runtime.__file__)
    return f"{build.st_size} {build.st_mtime_ns} {llvmlite.__version__} {processor.describe()[0]}"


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
