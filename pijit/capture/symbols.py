"""What the tracer holds in place of Python objects.

A symbol never changes. One that was read from outside has a `source`, and an exit hands back that
very object. Any other is built anew from its parts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from types import CodeType, FunctionType
from typing import Any, Self

import numpy as np

from ..backend.ir import graph
from ..backend.ir.graph import Value, next_serial
from ..backend.ir.types import BOOL, COMPLEX128, FLOAT64, INT64, DType, is_native
from ..guards.sources import Source

PYTHON_DTYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}
PYTHON_TYPES = {dtype: cls for cls, dtype in PYTHON_DTYPES.items()}


@dataclass(eq=False)
class Symbol:
    source: Source | None = field(default=None, kw_only=True)

    def describe(self) -> str:
        return type(self).__name__.lower()


MISSING = Symbol()  # an unbound local, an empty cell, or NULL on the stack


@dataclass(eq=False)
class Unread(Symbol):
    """An object from outside that nothing has looked at, and that needs no guard yet."""

    example: Any


@dataclass(eq=False)
class Object(Symbol):
    """An object from outside whose class is guarded."""

    example: Any

    def describe(self) -> str:
        if isinstance(self.example, np.ndarray | np.generic):
            return f"{type(self.example).__name__} of {self.example.dtype}"
        return "an int past 64 bits" if type(self.example) is int else type(self.example).__name__


@dataclass(eq=False)
class Constant(Symbol):
    """An object that is known and does not change, other than a number that compiled code holds."""

    value: Any

    def describe(self) -> str:
        return str(getattr(self.value, "__name__", type(self.value).__name__))


NONE = Constant(None)


@dataclass(eq=False)
class Scalar(Symbol):
    """A number. Where a Python and a NumPy number of one dtype meet, `numpy` is a run-time flag."""

    value: Value
    numpy: bool | Value = False
    example: Any = None  # of an input

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def flag(self) -> Value:
        """Whether it is NumPy's, as a graph value."""
        return self.numpy if isinstance(self.numpy, Value) else graph.Constant(self.numpy, BOOL)

    @property
    def classes(self) -> list[type]:
        """The classes that it may have."""
        python = [] if self.numpy is True else [PYTHON_TYPES[self.dtype]]
        return python + ([] if self.numpy is False else [self.dtype.type])

    def describe(self) -> str:
        return self.classes[0].__name__


@dataclass(eq=False)
class Array(Symbol):
    value: Value
    writeable: bool = True  # known to be

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def shape(self) -> tuple[Value, ...]:
        return self.value.shape

    def describe(self) -> str:
        return f"a {len(self.shape)}-D array of {self.dtype}"


@dataclass(eq=False)
class Compound(Symbol):
    """An object that `build` makes from the objects of its parts."""

    build: Callable[..., Any]
    parts: tuple[Symbol, ...]

    def with_parts(self, parts: tuple[Symbol, ...]) -> Self:
        return replace(self, parts=parts, source=None)


def _pack(*items: Any) -> tuple[Any, ...]:
    return items


class Tuple(Compound):
    """A tuple. A named tuple has its class for `build`."""

    @classmethod
    def of(cls, *items: Symbol, source: Source | None = None) -> Tuple:
        return cls(_pack, items, source=source)

    @property
    def is_plain(self) -> bool:
        return self.build is _pack


class Slice(Compound):
    """Its parts are the start, the stop and the step."""


class Range(Compound):
    """Its parts are the start, the stop and the step, which are Python ints."""


class Method(Compound):
    """A built-in method. Its parts are the receiver and the name."""


class BoundMethod(Compound):
    """Its parts are a Python function and the receiver."""


def _make_function(
    owner: FunctionType, code: CodeType, defaults: Any, closure: Any, annotations: Any
) -> Any:
    function: Any = FunctionType(code, owner.__globals__, None, defaults, closure)
    if callable(annotations):
        function.__annotate__ = annotations
    elif annotations:
        function.__annotations__ = dict(zip(annotations[::2], annotations[1::2], strict=True))
    return function


class Function(Compound):
    """A function made by traced code. Its owner is the real function whose globals it shares."""

    PARTS = ("owner", "code", "defaults", "closure", "annotations")

    @classmethod
    def of(cls, owner: Symbol, code: Symbol) -> Function:
        return cls(_make_function, (owner, code, NONE, NONE, NONE))


@dataclass(eq=False)
class Mutable(Symbol):
    """An object made by traced code. What it holds is in the state's heap."""

    serial: int = field(default_factory=next_serial)


class List(Mutable):
    """It holds a tuple."""


class Cell(Mutable):
    """It holds any symbol, or MISSING."""


@dataclass(eq=False)
class Variant(Symbol):
    """One of several symbols of different forms, by the value of a tag."""

    tag: Value
    alternatives: dict[int, Symbol]

    def describe(self) -> str:
        return " or ".join(symbol.describe() for symbol in self.alternatives.values())


def integer(value: Value | int) -> Scalar:
    return Scalar(graph.Constant(value) if isinstance(value, int) else value)


def boolean(value: Value | bool) -> Scalar:
    return Scalar(graph.Constant(value, BOOL) if isinstance(value, bool) else value)


def literal(value: Any) -> Symbol:
    """The symbol of an object that cannot change."""
    cls = type(value)
    if cls in PYTHON_DTYPES and (cls is not int or -(2**63) <= value < 2**63):
        return Scalar(graph.Constant(value, PYTHON_DTYPES[cls]))
    if isinstance(value, np.generic) and is_native(value.dtype) and cls is value.dtype.type:
        return Scalar(graph.Constant(value, value.dtype), numpy=True)
    if cls is slice:
        return Slice(slice, tuple(map(literal, (value.start, value.stop, value.step))))
    if cls is tuple:
        return Tuple.of(*map(literal, value))
    return NONE if value is None else Constant(value)


def is_none(symbol: Symbol | None) -> bool:
    return isinstance(symbol, Constant) and symbol.value is None


def is_integer(symbol: Symbol) -> bool:
    return isinstance(symbol, Scalar) and symbol.dtype.kind in "iu"


def within(symbol: Symbol) -> Iterator[Symbol]:
    """A symbol and all that it is made of, short of the heap."""
    yield symbol
    if isinstance(symbol, Compound):
        for part in symbol.parts:
            yield from within(part)
    elif isinstance(symbol, Variant):
        for alternative in symbol.alternatives.values():
            yield from within(alternative)


def own_values(symbol: Symbol) -> list[Value]:
    """The graph values that a symbol refers to directly."""
    if isinstance(symbol, Scalar):
        return [symbol.value] if isinstance(symbol.numpy, bool) else [symbol.value, symbol.numpy]
    if isinstance(symbol, Array):
        return [symbol.value]
    return [symbol.tag] if isinstance(symbol, Variant) else []
