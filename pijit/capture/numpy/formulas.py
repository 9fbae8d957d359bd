"""Lets a model write its arithmetic as NumPy's own function does, with the same promotion."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...backend.records import record
from ..context import Context
from ..python import scalars
from ..symbols import Array, Scalar, Symbol, Tuple, integer, literal
from . import ufuncs
from .arguments import require
from .creation import to_array
from .operands import Operand, as_operand, cast, wrap
from .steps import FUSING
from .table import MODELS


def _operator(symbol: str) -> tuple[Callable[..., Formula], Callable[..., Formula]]:
    """The method for an operator, and its reflection."""

    def method(left: Formula, right: Formula | float) -> Formula:
        a, b = left.symbol, left.lifted(right).symbol
        if isinstance(a, Scalar) and isinstance(b, Scalar) and True not in (a.numpy, b.numpy):
            return left.holding(scalars.binary(left.context, symbol, a, b))
        return left.apply(getattr(np, scalars.OPERATORS[symbol][0]), right)

    return method, lambda right, left: method(right.lifted(left), right)


@record
class Formula:
    """An array or a number whose operators add to the graph."""

    context: Context
    symbol: Operand

    @classmethod
    def of(cls, context: Context, symbol: Symbol) -> Formula:
        """An argument of a ufunc: a Python number stays weak."""
        given = symbol if isinstance(symbol, Scalar) else to_array(context, symbol)
        return cls(context, as_operand(context, given, "arithmetic"))

    @classmethod
    def of_array(cls, context: Context, symbol: Symbol) -> Formula:
        """An argument that NumPy passes through `asarray`."""
        return cls(context, wrap(cls.of(context, symbol).symbol.value))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.symbol.dtype

    def holding(self, symbol: Symbol) -> Formula:
        assert isinstance(symbol, Array | Scalar)
        return Formula(self.context, symbol)

    def lifted(self, other: Formula | float) -> Formula:
        return other if isinstance(other, Formula) else self.holding(literal(other))

    def call(self, model: Callable[..., Symbol], *arguments: Any, **keywords: Symbol) -> Formula:
        """Where a step would be a host operation, the whole function is better left to NumPy."""
        nodes = self.context.builder.region.nodes
        count = len(nodes)
        result = model(self.context, *arguments, **keywords)
        require(all(node.name != "host" for node in nodes[count:]), "this function")
        return self.holding(result)

    def apply(self, ufunc: np.ufunc, *others: Formula | float) -> Formula:
        operands = [self.symbol, *(self.lifted(x).symbol for x in others)]
        if self.context.exact and ufunc in FUSING:  # the operators of scalars do not fuse
            is_complex = any(x.dtype.kind == "c" for x in operands)
            require(not is_complex or any(isinstance(x, Array) for x in operands), "this function")
        return self.call(ufuncs.call, ufunc, operands)

    def where(self, chosen: Formula | float, other: Formula | float) -> Formula:
        arms = (self.lifted(arm).symbol for arm in (chosen, other))
        return self.of(self.context, self.call(MODELS["np.where"], self.symbol, *arms).symbol)

    def reduce(self, name: str, axes: Sequence[int] | None = None, keeps: bool = False) -> Formula:
        if isinstance(self.symbol, Scalar):
            return self
        along = range(len(self.symbol.shape)) if axes is None else axes
        axis = Tuple.of(*map(integer, along))
        return self.call(MODELS[f".{name}"], self.symbol, axis, keepdims=literal(keeps))

    def astype(self, dtype: np.dtype[Any]) -> Formula:
        return self.holding(wrap(cast(self.context, self.symbol.value, dtype)))

    def __abs__(self) -> Formula:
        if isinstance(self.symbol, Scalar) and self.symbol.numpy is False:
            return self.holding(Scalar(self.apply(np.absolute).symbol.value))
        return self.apply(np.absolute)

    __add__, __radd__ = _operator("+")
    __sub__, __rsub__ = _operator("-")
    __mul__, __rmul__ = _operator("*")
    __truediv__, __rtruediv__ = _operator("/")

    def __and__(self, other: Formula) -> Formula:
        return self.apply(np.logical_and, other)

    def __or__(self, other: Formula) -> Formula:
        return self.apply(np.logical_or, other)


def inside(
    context: Context, name: str, *dtypes: np.dtype[Any]
) -> contextlib.AbstractContextManager[None]:
    """For the arithmetic of one of NumPy's functions, whose warnings come from its own lines.
    Integers have none."""
    is_inexact = any(dtype.kind in "fc" for dtype in dtypes)
    return context.decomposing(name) if is_inexact else contextlib.nullcontext()
