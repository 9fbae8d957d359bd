"""Turns a module's text into machine code in this process, from the disk cache if it can.

The caller lets one thread at a time in here, and no fork meanwhile.
"""

from __future__ import annotations

import functools
import marshal
import os
import re
import weakref
import zlib
from typing import Any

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
    unpolished: bytes | None  # if the code is rough: its text, compressed


_loaded: weakref.WeakValueDictionary[bytes, Loaded] = weakref.WeakValueDictionary()


@frozen
class MachineCode:
    loaded: Loaded
    source: str
    was_cached: bool

    def __str__(self) -> str:
        return codegen.assembly(self.source)


@functools.cache
def toolchain() -> str:
    """Besides the text, all that the code depends on. Each build of pijit counts as a version."""
    build = os.stat(_runtime.__file__)
    return f"{build.st_size} {build.st_mtime_ns} {llvmlite.__version__} {processor.describe()[0]}"


def load(text: str, hurries: bool) -> MachineCode:
    """The text holds no address and no name of the user's, so equal graphs share their code.
    One who `hurries` may get rough code, which is sooner made and gives the same bits."""
    key = cache.key_of(toolchain(), text)
    if loaded := fetch(key, hurries):
        return MachineCode(loaded, text, was_cached=True)
    rough = codegen.roughened(text) if hurries else None
    entry = _store(key, rough or text, zlib.compress(text.encode(), 1) if rough else None)
    loaded = _loaded[key] = _link(key, *entry)
    return MachineCode(loaded, text, was_cached=False)


def fetch(key: bytes, hurries: bool) -> Loaded | None:
    loaded = _loaded.get(key)
    if not loaded and (entry := cache.fetch(key)):
        loaded = _loaded[key] = _link(key, *marshal.loads(entry))
    return loaded if loaded and (hurries or not loaded.unpolished) else None


def polish(loaded: Loaded) -> None:
    """Put optimised code in the cache, in place of the rough."""
    assert loaded.unpolished
    _store(loaded.key, zlib.decompress(loaded.unpolished).decode(), None)


def reload(loaded: Loaded) -> None:
    """Once it has been polished. The rough code stays, since it may be running."""
    if entry := cache.fetch(loaded.key):
        new = _link(loaded.key, *marshal.loads(entry))
        loaded.address, loaded.memory = new.address, (loaded.memory, new.memory)
    loaded.unpolished = None


def _store(key: bytes, text: str, unpolished: bytes | None) -> tuple[Any, ...]:
    imports = re.findall(r'\ndeclare .*?@"(?!llvm\.)(.*?)"', text)
    cache.store(key, marshal.dumps(entry := (codegen.object_files(text), imports, unpolished)))
    return entry


def _link(key: bytes, images: list[bytes], imports: list[str], unpolished: bytes | None) -> Loaded:
    if elf.can_load(images[0]):
        return Loaded(key, *elf.load(images), unpolished)
    from . import mcjit

    return Loaded(key, *mcjit.load(images, imports), unpolished)


def forget() -> None:
    _loaded.clear()
