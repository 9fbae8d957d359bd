"""The arithmetic that ops are written in, so that each has one formula for every target.

A `Vec` is a SIMD vector, or with one lane a scalar. Its operators have C's meaning: integers wrap,
`/` and `%` truncate, and a comparison with NaN is false except for `!=`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from ..ir.types import DType


class Machine(Protocol):
    """What a target provides. Operands have one dtype and width."""

    def constant(self, number: Any, dtype: DType, width: int) -> Vec: ...
    def arithmetic(self, operator: str, left: Vec, right: Vec) -> Vec: ...
    def compare(self, operator: str, left: Vec, right: Vec) -> Vec: ...
    def overflows(self, operator: str, left: Vec, right: Vec) -> Vec: ...
    def select(self, condition: Vec, chosen: Vec, other: Vec) -> Vec: ...
    def convert(self, vec: Vec, dtype: DType) -> Vec: ...
    def reinterpret(self, vec: Vec, dtype: DType) -> Vec: ...
    def part(self, vec: Vec, index: int) -> Vec: ...
    def complex(self, real: Vec, imag: Vec) -> Vec: ...

    def repeat(
        self, condition: Callable[..., Vec], step: Callable[..., Sequence[Vec]], *state: Vec
    ) -> Sequence[Vec]:
        """Step the state while a condition of it holds, which it does in all lanes or none."""

    def patched(self, usual: Vec, is_unusual: Vec, unusual: Callable[[], Vec]) -> Vec:
        """A selection whose rare choice is computed only if some lane makes it."""

    def exact(self, function: str, *operands: Vec) -> Vec:
        """A correctly rounded function, such as sqrt, fma or floor; or negate, or fmuladd."""

    def library(self, function: str, *operands: Vec) -> Vec:
        """The C library's scalar function, which is also Python's."""

    def inner_loop(self, function: np.ufunc, *operands: Vec) -> Vec:
        """What NumPy gives for these elements of contiguous arrays."""

    def transcendental(self, op: Any, *operands: Vec) -> Vec:
        """An `Op` of the table, by its approximation or by NumPy's loop."""


class Table(Protocol):
    """An array that a formula reads at indices of its own choosing."""

    @property
    def shape(self) -> Sequence[Vec]: ...
    def at(self, *indices: Vec) -> Vec: ...


def _operator(method: str, symbol: str, reflected: bool = False) -> Callable[[Vec, Any], Vec]:
    def apply(self: Vec, other: Any) -> Vec:
        other = other if type(other) is Vec else self.like(other)
        work: Callable[..., Vec] = getattr(self.machine, method)
        return work(symbol, other, self) if reflected else work(symbol, self, other)

    return apply


class Vec:
    __slots__ = ("dtype", "kind", "known", "machine", "text", "width")

    def __init__(
        self, machine: Machine, dtype: DType, width: int, text: str, known: Any = None
    ) -> None:
        self.machine, self.dtype, self.width, self.text = machine, dtype, width, text
        self.kind: str = dtype.kind
        self.known = known  # the number in every element, for a constant

    __add__, __radd__ = _operator("arithmetic", "+"), _operator("arithmetic", "+", True)
    __sub__, __rsub__ = _operator("arithmetic", "-"), _operator("arithmetic", "-", True)
    __mul__, __rmul__ = _operator("arithmetic", "*"), _operator("arithmetic", "*", True)
    __truediv__, __rtruediv__ = _operator("arithmetic", "/"), _operator("arithmetic", "/", True)
    __mod__ = _operator("arithmetic", "%")
    __and__ = _operator("arithmetic", "&")
    __or__ = _operator("arithmetic", "|")
    __xor__ = _operator("arithmetic", "^")
    __lshift__ = _operator("arithmetic", "<<")
    __rshift__ = _operator("arithmetic", ">>")
    __lt__, __le__ = _operator("compare", "<"), _operator("compare", "<=")
    __gt__, __ge__ = _operator("compare", ">"), _operator("compare", ">=")
    eq, ne = _operator("compare", "=="), _operator("compare", "!=")

    def __bool__(self) -> bool:
        raise TypeError("a Vec has no truth value until it runs")

    def __neg__(self) -> Vec:
        return self.machine.exact("negate", self) if self.kind == "f" else 0 - self

    def __invert__(self) -> Vec:
        return self ^ (True if self.kind == "b" else -1)

    def __abs__(self) -> Vec:
        if self.kind == "f":
            return self.machine.exact("fabs", self)
        return (self < 0).select(-self, self) if self.kind == "i" else self

    @property
    def real(self) -> Vec:
        return self.machine.part(self, 0) if self.kind == "c" else self

    @property
    def imag(self) -> Vec:
        return self.machine.part(self, 1) if self.kind == "c" else self.like(0)

    @property
    def parts(self) -> tuple[Vec, ...]:
        return (self.real, self.imag) if self.kind == "c" else (self,)

    def like(self, other: Any) -> Vec:
        if isinstance(other, Vec):
            return other
        return self.machine.constant(other, self.dtype, self.width)

    def select(self, chosen: Any, other: Any) -> Vec:
        model: Vec = chosen if isinstance(chosen, Vec) else other
        return self.machine.select(self, model.like(chosen), model.like(other))

    def astype(self, dtype: Any) -> Vec:
        return self if self.dtype == dtype else self.machine.convert(self, np.dtype(dtype))

    def view(self, dtype: Any) -> Vec:
        return self.machine.reinterpret(self, np.dtype(dtype))

    def with_imag(self, imag: Vec) -> Vec:
        return self.machine.complex(self, imag)

    def is_nan(self) -> Vec:
        return self.in_any_part(lambda part: part.ne(part))

    def is_infinite(self) -> Vec:
        return self.in_any_part(lambda part: abs(part).eq(np.inf))

    def is_finite(self) -> Vec:
        if self.kind == "c":
            return self.real.is_finite() & self.imag.is_finite()
        return abs(self) < np.inf if self.kind == "f" else ~self.is_nan()

    def in_any_part(self, test: Callable[[Vec], Vec]) -> Vec:
        """Apply a test that no integer passes."""
        if self.kind not in "fc":
            return self.machine.constant(False, np.dtype(bool), self.width)
        return test(self.real) | test(self.imag) if self.kind == "c" else test(self)
