"""Arrays that are on a GPU already, such as CuPy's. They are traced as NumPy's are."""

from __future__ import annotations

from inspect import getattr_static
from typing import Any

import numpy as np

from ..backend.ir.aliases import base_of, flows, is_fresh, writes
from ..backend.ir.graph import Graph, Value
from ..backend.ir.types import is_native
from ..guards.sources import Image, Source

Array = np.ndarray[Any, Any]


class DeviceArrays:
    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.likenesses: list[tuple[Value, Value]] = []  # an array, and one made like it
        self._stand_ins: dict[int, Array] = {}

    def describe(self, source: Source, value: Any) -> tuple[Array, Source] | None:
        """A stand-in for the object and its source, if the object is a device's array."""
        from ..backend.targets.cuda._queue import stand_in
        from ..backend.targets.cuda.views import INTERFACE

        # Most objects are not, and their `__getattr__` must not run.
        if not getattr_static(value, INTERFACE, None) or (found := stand_in(value)) is None:
            return None
        if not (is_native(found.dtype) and found.flags.aligned):
            return None
        return self._stand_ins.setdefault(id(value), found), Image(source, stand_in)

    def closure(self, graph: Graph) -> frozenset[Value]:
        """These inputs, and every array that their library would have made from them."""
        edges = [*self.likenesses, *flows(graph)]
        for node in graph.walk():
            filled = [base for base in map(base_of, writes(node)) if is_fresh(base)]
            edges += [(a, b) for a in node.args for b in filled + node.results if not node.body]
        followers: dict[Value, list[Value]] = {}
        for array, follower in edges:
            if array.is_array and follower.is_array:
                followers.setdefault(array, []).append(follower)
        found, pending = set(), self.inputs[:]
        while pending:
            found.add(array := pending.pop())
            pending += followers.pop(array, ())
        return frozenset(found)
