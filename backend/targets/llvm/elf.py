"""Loads an x86-64 object file without LLVM.

In the large code model every reference is one absolute address, so linking is only addition.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
from typing import NamedTuple

from .abi import ENTRY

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


def load(image: bytes, symbols: dict[str, int]) -> tuple[int, object]:
    """The address of its entry, and the memory, which is unmapped when nothing refers to it."""
    table, count = struct.unpack_from("<Q12xH", image, 40)
    sections = [
        _Section(*fields)
        for fields in _SECTION.iter_unpack(image[table : table + count * _SECTION.size])
    ]

    def contents(section: _Section) -> bytes:
        return image[section.offset : section.offset + section.size]

    places, size = {}, 0
    for number, section in enumerate(sections):
        if section.flags & _ALLOCATED:
            places[number] = size + -size % max(section.alignment, 1)
            size = places[number] + section.size
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for number, place in places.items():
        if sections[number].type != _ZEROS:
            memory[place : place + sections[number].size] = contents(sections[number])

    symbol_table = next(section for section in sections if section.type == _SYMBOL_TABLE)
    names, addresses, entry = contents(sections[symbol_table.link]), [], 0
    for start, number, value in _SYMBOL.iter_unpack(contents(symbol_table)):
        name = names[start : names.index(0, start)].decode()
        if name and not number:
            addresses.append(symbols.get(name) or _address_in_process(name))
        else:
            addresses.append(base + places.get(number, 0) + value)
        entry = addresses[-1] if name == ENTRY else entry

    for section in sections:
        if section.type == _RELOCATIONS and section.target in places:
            for offset, kind, symbol, addend in _RELOCATION.iter_unpack(contents(section)):
                if kind != _ABSOLUTE_64:
                    raise NotImplementedError(f"the relocation R_X86_64 {kind}")
                place = places[section.target] + offset
                _ADDRESS.pack_into(memory, place, addresses[symbol] + addend)
    _make_executable(base, size)
    return entry, memory


def _address_in_process(name: str) -> int:
    return ctypes.cast(getattr(_process, name), ctypes.c_void_p).value or 0


def _make_executable(base: int, size: int) -> None:
    protection = mmap.PROT_READ | mmap.PROT_EXEC
    if _process.mprotect(ctypes.c_void_p(base), ctypes.c_size_t(size), protection):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
