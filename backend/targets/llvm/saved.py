"""Writes an exit's words by a table, from copies that are made where each word is computed.

A long function has many exits that hand back much the same words. With a store for each, they
would be most of its code, and would keep every one of those words in a register or spilled.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.types import INT64
from ...ops.vec import Vec
from ..native.abi import Calls, word_count
from .instructions.code import POINTER
from .instructions.function import Function

SAVED_COUNT = "$saved_count"  # replaced once every exit is written
_MANY_WORDS = 24


class Saved:
    def __init__(self, function: Function, calls: Calls) -> None:
        self.function, self.calls = function, calls
        self.count = 1  # the first copy is of zero
        self._positions: dict[str, int] = {}
        self._reader: tuple[str, Vec] | None = None

    def write(self, vecs: Sequence[Vec]) -> None:
        """The same as `Calls.write`."""
        if len(vecs) < _MANY_WORDS:
            self.calls.write(vecs)
            return
        function, entries = self.function, [self._entry(vec) for vec in vecs]
        table = [
            number
            for vec, entry in zip(vecs, entries, strict=True)
            for word in range(word_count(vec.dtype))
            for number in ((entry[0] + word, entry[1]) if entry else (0, 0))
        ]
        name, copies = self._prepare()
        numbers = function.vec(POINTER, 1, function.module.table(table))
        function.call_own(name, self.calls.words, copies, numbers, function.constant(len(table)))
        self.calls.write(vecs, skipping=[entry is not None for entry in entries])

    def _entry(self, vec: Vec) -> tuple[int, int] | None:
        """The position of a copy and a constant, one of them zero, that make up this word."""
        function = self.function
        if vec.text == "null" or (vec.dtype == INT64 and vec.known is not None):
            return 0, int(vec.known or 0)
        if vec.text not in self._positions:
            if not function.can_add_after(vec):
                return None
            _, copies = self._prepare()
            with function.after(vec):
                function.store(function.offset(copies, self.count, 8), vec)
            self._positions[vec.text] = self.count
            self.count += word_count(vec.dtype)
        return self._positions[vec.text], 0

    def _prepare(self) -> tuple[str, Vec]:
        """The function that reads a table, and the room for the copies."""
        if not self._reader:
            function = self.function
            copies = function.reserve(f"[{SAVED_COUNT} x i64]")
            with function.at_entry():
                function.store(copies, function.constant(0))
            self._reader = function.module.define(_table_reader(function)), copies
        return self._reader


def _table_reader(caller: Function) -> Function:
    parameters = {"words": POINTER, "copies": POINTER, "table": POINTER, "length": INT64}
    function = Function(caller.module, caller.is_exact, **parameters)
    words, copies, table, length = function.parameters
    with function.loop(function.constant(0), length, 2) as index:
        position, constant = (
            function.load(function.offset(table, index + i, 8), INT64) for i in range(2)
        )
        copy = function.load(function.offset(copies, position, 8), INT64)
        function.store(function.offset(words, index >> 1, 8), copy | constant)
    function.do("ret i64 0")
    return function
