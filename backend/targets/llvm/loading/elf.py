"""Loads x86-64 object files without LLVM.

In the large code model every reference is one absolute address, so linking is only addition.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...native.symbols import address_of
from ..functions import ENTRY

_MAGIC, _X86_64 = b"\x7fELF\x02\x01", b"\x3e\x00"
_SYMBOL_TABLE, _RELOCATIONS, _ZEROS = 2, 4, 8  # types of section
_ALLOCATED = 2  # a flag of one
_ABSOLUTE_64 = 1  # a type of relocation
_SECTION, _SYMBOL = struct.Struct("<4xIQ8xQQIIQ8x"), struct.Struct("<I2xHQ8x")
_RELOCATION, _ADDRESS = struct.Struct("<QIIq"), struct.Struct("<Q")
_process = ctypes.CDLL(None, use_errno=True)


class _Section(NamedTuple):
    type: int
    flags: int
    offset: int
    size: int
    link: int
    target: int
    alignment: int


def can_load(image: bytes) -> bool:
    return image.startswith(_MAGIC) and image[18:20] == _X86_64


def load(images: Sequence[bytes]) -> tuple[int, object]:
    """The address of the entry, and the memory, which is unmapped when nothing refers to it."""
    files, size = [_File(image) for image in images], 0
    for file in files:
        size = file.lay_out(size)
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    defined = {name: base + at for file in files for name, at in file.symbols() if at is not None}
    for file in files:
        file.write(memory, base, defined)
    _make_executable(base, size)
    return defined[ENTRY], memory


class _File:
    def __init__(self, image: bytes) -> None:
        table, count = struct.unpack_from("<Q12xH", image, 40)
        headers = _SECTION.iter_unpack(image[table : table + count * _SECTION.size])
        self.image, self.sections = image, [_Section(*fields) for fields in headers]
        self.places: dict[int, int] = {}  # in memory, by the number of the section

    def contents(self, section: _Section) -> bytes:
        return self.image[section.offset : section.offset + section.size]

    def lay_out(self, place: int) -> int:
        """Gives the next free place."""
        for number, section in enumerate(self.sections):
            if section.flags & _ALLOCATED:
                self.places[number] = place + -place % max(section.alignment, 1)
                place = self.places[number] + section.size
        return place

    def symbols(self) -> Iterator[tuple[str, int | None]]:
        """The name of each, and its place unless it is defined elsewhere."""
        table = next(section for section in self.sections if section.type == _SYMBOL_TABLE)
        names = self.contents(self.sections[table.link])
        for start, number, value in _SYMBOL.iter_unpack(self.contents(table)):
            name = names[start : names.index(0, start)].decode()
            yield name, None if name and not number else self.places.get(number, 0) + value

    def write(self, memory: mmap.mmap, base: int, defined: dict[str, int]) -> None:
        for number, place in self.places.items():
            if (section := self.sections[number]).type != _ZEROS:
                memory[place : place + section.size] = self.contents(section)
        addresses = [
            defined.get(name) or _required(name) if place is None else base + place
            for name, place in self.symbols()
        ]
        for section in self.sections:
            if section.type == _RELOCATIONS and section.target in self.places:
                for offset, kind, symbol, addend in _RELOCATION.iter_unpack(self.contents(section)):
                    if kind != _ABSOLUTE_64:
                        raise NotImplementedError(f"the relocation R_X86_64 {kind}")
                    place = self.places[section.target] + offset
                    _ADDRESS.pack_into(memory, place, addresses[symbol] + addend)


def _required(name: str) -> int:
    if not (address := address_of(name)):
        raise LookupError(f"machine code calls {name}, which is not in this process")
    return address


def _make_executable(base: int, size: int) -> None:
    protection = mmap.PROT_READ | mmap.PROT_EXEC
    if _process.mprotect(ctypes.c_void_p(base), ctypes.c_size_t(size), protection):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
