"""A kernel's parameters, and the addressing of arrays in terms of them."""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ...exits import Cause
from ...ir.graph import Value
from ...ir.types import BOOL, INT64, DType
from ...ops.vec import Vec
from .device import Parameter
from .notes import Page
from .source import CudaSource


class Role(enum.IntEnum):
    """As in launches.c."""

    DATA, STRIDE, SCALAR, EXTENT, MULTIPLIER, SHIFT, PAGE, PARTIALS, STAGE, PIECES = range(10)


class Argument(NamedTuple):
    """Where a launch finds it."""

    role: Role
    value: Value | None = None
    number: int = 0  # of an axis, an extent or a reduction


def stride_unit(array: Value) -> int:
    """In bytes. The stride of a complex array need not be a multiple of its item size."""
    return 1 if array.dtype.kind == "c" and not array.array.layout.dense else array.dtype.itemsize


def _stride_identity(array: Value, axis: int) -> Hashable:
    """Equal for strides that are known to be, so that a stencil computes its offset once."""
    while view := array.made_by("view"):
        if (axis, 1) not in (axes := [tuple(pair) for pair in view.attrs["axes"]]):
            break
        array, axis = view.args[0], axes.index((axis, 1))
    return array.type if array.array.layout.dense else array, axis


def value_at(place: str, dtype: DType) -> str:
    """Numba cannot follow a pointer to booleans, so they lie in memory as bytes."""
    return f"({place} != 0)" if dtype == BOOL else place


class Arguments:
    """They are made as the kernel comes to need them."""

    def __init__(self, source: CudaSource, page: Page, clamps: bool) -> None:
        self.source, self.page = source, page
        self.clamps = clamps  # an index may be computed from a total that a failure has spoilt
        self.parameters: dict[Argument, Parameter] = {}
        self.names: dict[Argument, str] = {}
        self._strides: dict[Hashable, Argument] = {}

    def take(self, argument: Argument, dtype: DType = INT64, is_pointer: bool = False) -> Vec:
        if argument not in self.names:
            is_unique = argument.role in (Role.PAGE, Role.STAGE, Role.PIECES)
            stem = argument.role.name.lower()
            self.names[argument] = stem if is_unique else self.source.name(stem)
            self.parameters[argument] = Parameter(
                np.dtype(np.uint8) if is_pointer and dtype == BOOL else dtype, is_pointer
            )
        return self.source.vec(dtype, 1, self.names[argument])

    def scalar(self, value: Value) -> Vec:
        if value.known is not None:
            return self.source.constant(value.known, value.dtype)
        return self.take(Argument(Role.SCALAR, value), value.dtype)

    def place(self, array: Value, indices: dict[int, Vec]) -> str:
        """The element at these indices, by axis."""
        data = self.take(Argument(Role.DATA, array), array.dtype, is_pointer=True).text
        offsets = [i * self._stride(array, axis) for axis, i in indices.items() if i.known != 0]
        offset = functools.reduce(operator.add, offsets, self.source.constant(0)).text
        is_in_items = stride_unit(array) == array.dtype.itemsize
        return f"{data}[{offset}]" if is_in_items else f"shifted({data}, {offset})[0]"

    def element(self, array: Value, indices: Sequence[Vec]) -> str:
        """Of an array that is read at computed indices."""
        if self.clamps:
            pairs = zip(indices, map(self.scalar, array.shape), strict=True)
            indices = [((i >= 0) & (i < size)).select(i, 0) for i, size in pairs]
        return value_at(self.place(array, dict(enumerate(indices))), array.dtype)

    def failure(self, cause: Cause) -> str:
        return self.page.failure(cause)

    def _stride(self, array: Value, axis: int) -> Vec:
        layout = array.array.layout
        if layout.unit and layout.order[-1:] == (axis,):
            return self.source.constant(array.dtype.itemsize // stride_unit(array))
        identity = _stride_identity(array, axis), stride_unit(array)
        return self.take(self._strides.setdefault(identity, Argument(Role.STRIDE, array, axis)))
