"""Where an array's elements lie, in the host's memory or the device's."""

from __future__ import annotations

import functools
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ...ir.types import DType

Array = np.ndarray[Any, Any]
Span = tuple[int, int]  # an address, and one past the last
INTERFACE = "__cuda_array_interface__"


class View(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType

    @classmethod
    def of(cls, array: Array) -> View:
        return cls(array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)

    @property
    def span(self) -> Span:
        address, shape, strides, dtype = self
        low, high = _extent(shape, strides, dtype.itemsize)
        return address + low, address + high

    def moved(self, distance: int) -> View:
        return View(self.address + distance, self.shape, self.strides, self.dtype)

    def interface(self, read_only: bool = False) -> dict[str, Any]:
        return {
            "data": (self.address, read_only),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "version": 3,
        }

    def array(self) -> Array:
        """An array over these addresses, which keeps nothing alive."""
        if 0 in self.shape:  # its address may be null
            return np.empty(self.shape, self.dtype)
        return np.asarray(SimpleNamespace(__array_interface__=self.interface()))


@functools.lru_cache(1024)
def _extent(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Span:
    """Measured from the first element."""
    if 0 in shape:
        return 0, 0
    reaches = [stride * (size - 1) for size, stride in zip(shape, strides, strict=True)]
    return sum(min(x, 0) for x in reaches), sum(max(x, 0) for x in reaches) + itemsize


class Spans:
    """A set of addresses, as sorted spans that do not touch."""

    def __init__(self) -> None:
        self._edges: list[int] = []

    def __bool__(self) -> bool:
        return bool(self._edges)

    def add(self, span: Span) -> None:
        self._set(span, True)

    def take(self, span: Span) -> list[Span]:
        """Remove the addresses within a span, and give them."""
        taken = self.within(span)
        if taken:
            self._set(span, False)
        return taken

    def within(self, span: Span) -> list[Span]:
        first, last = bisect_right(self._edges, span[0]), bisect_left(self._edges, span[1])
        edges = [span[0]] * (first % 2) + self._edges[first:last] + [span[1]] * (last % 2)
        return list(zip(edges[::2], edges[1::2], strict=True)) if span[0] < span[1] else []

    def _set(self, span: Span, is_in: bool) -> None:
        first, last = bisect_left(self._edges, span[0]), bisect_right(self._edges, span[1])
        if span[0] < span[1]:
            ends = zip(span, (first, last), strict=True)
            self._edges[first:last] = [edge for edge, place in ends if place % 2 != is_in]


def hull(spans: Iterable[Span]) -> Span:
    lows, highs = zip(*spans, strict=True)
    return min(lows), max(highs)


def overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]
