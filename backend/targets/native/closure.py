"""How an outlined function gets the values of its caller: as words, in its first parameter."""

from __future__ import annotations

from typing import Any

from ...ops.vec import Vec
from .abi import word_total


class Closure:
    def __init__(self, function: Any) -> None:
        """The function is either target's `Code`."""
        self._function = function
        self.arguments: list[Vec] = []  # the caller's, in order
        self._taken: dict[object, Vec] = {}

    def take(self, vec: Vec, **naming: str) -> Vec:
        """A constant stays one."""
        if vec.known is None:
            return self.argument(vec, (vec.dtype, vec.text), **naming)
        constant: Vec = self._function.constant(vec.known, vec.dtype)
        return constant

    def argument(self, vec: Vec, key: object, **naming: str) -> Vec:
        function = self._function
        if key not in self._taken:
            position = word_total(self.arguments)
            self.arguments.append(vec)
            with function.at_entry():
                address = function.offset(function.parameters[0], position, 8)
                self._taken[key] = function.load(address, vec.dtype, **naming)
        return self._taken[key]
