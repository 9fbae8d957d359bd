"""How values cross between machine code and the C runtime. `runtime.h` is the other side."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from ...ir.graph import Value
from ...ir.types import BOOL, ArrayType, ScalarType
from ...nest.replay import FpErrorSite
from ...ops.vec import Vec
from ...origins import Named
from . import POINTER, Code
from .blueprint import Blueprint, Callee

OUT_OF_MEMORY, MISTYPED_EFFECT, DEVICE_ERROR = -1, -2, -3  # outcomes that are no exit
_ARRAY, _NUMPY_SCALAR, _PYTHON_SCALAR, _OBJECT = range(4)


def formats(values: Sequence[Value]) -> bytes:
    def format_of(value: Value) -> tuple[int, int, int]:
        if isinstance(value.type, ArrayType):
            return _ARRAY, value.dtype.num, len(value.shape)
        if isinstance(value.type, ScalarType):
            return _PYTHON_SCALAR if value.type.python else _NUMPY_SCALAR, value.dtype.num, 0
        return _OBJECT, 0, 0

    return bytes(byte for value in values for byte in (*format_of(value), 0))


def is_reference(value: Value) -> bool:
    """Whether its first word is an object that some slot has to keep alive."""
    return not isinstance(value.type, ScalarType)


def word_count(dtype: Any) -> int:
    return int(-(-dtype.itemsize // 8))


def word_total(vecs: Iterable[Vec]) -> int:
    return sum(word_count(vec.dtype) for vec in vecs)


def position_of(vec: Vec, vecs: Sequence[Vec]) -> int:
    """Its first word, when these are written."""
    return word_total(itertools.takewhile(lambda other: other.text != vec.text, vecs))


class Calls:
    """The tables that the runtime needs beside the code, and the words that both sides use."""

    def __init__(self, code: Code, words: Vec, objects: Vec, inputs: Sequence[Value]) -> None:
        self.code, self.words, self._objects = code, words, objects
        self.input_formats = formats(inputs)
        self.exits: dict[int, bytes] = {}
        self.hosts: list[tuple[Callee, bytes, bytes]] = []
        self.objects: list[Named] = []
        self.word_count, self.slot_count = 1, 0
        self._cursor = 0

    def blueprint(self, error_sites: list[FpErrorSite]) -> Blueprint:
        exits = tuple(self.exits.get(n, b"") for n in range(max(self.exits, default=0) + 1))
        sizes = self.word_count, self.slot_count
        return Blueprint(
            self.input_formats, exits, self.hosts, self.objects, error_sites.copy, *sizes
        )

    def new_slots(self, count: int = 1) -> int:
        self.slot_count += count
        return self.slot_count - count

    def refer_to(self, value: Named) -> Vec:
        """The address of an object, which the code reads from a table so that it holds none."""
        self.objects.append(value)
        return self.code.load(self.code.offset(self._objects, len(self.objects) - 1, 8), POINTER)

    def write(self, vecs: Sequence[Vec], skipping: Sequence[bool] = ()) -> None:
        self.rewind()
        for vec, is_skipped in itertools.zip_longest(vecs, skipping):
            if is_skipped:
                self._advance(word_count(vec.dtype))
            else:
                self.code.store(self._next(vec.dtype), vec)

    def skip(self, vecs: Sequence[Vec]) -> None:
        """Go to just past where these will be written."""
        self.write(vecs, skipping=[True] * len(vecs))

    def append(self, data: Vec, size: int) -> Vec:
        """Copy bytes to just past what has been written, and give their address there."""
        code, pointer = self.code, self.code.offset(self.words, self._cursor, 8)
        self._advance(-(-size // 8))
        is_volatile = code.constant(0, BOOL)
        code.call("llvm.memcpy.p0.p0.i64", pointer, data, code.constant(size), is_volatile)
        return pointer

    def rewind(self) -> None:
        self._cursor = 0

    def read(self, dtype: Any) -> Vec:
        return self.code.load(self._next(dtype), dtype)

    def _next(self, dtype: Any) -> Vec:
        pointer = self.code.offset(self.words, self._cursor, 8)
        self._advance(word_count(dtype))
        return pointer

    def _advance(self, count: int) -> None:
        self._cursor += count
        self.word_count = max(self.word_count, self._cursor)
