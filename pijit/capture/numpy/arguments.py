"""Reads the arguments that shape a call: axes, sizes, flags and options."""

from __future__ import annotations

from collections.abc import Collection

from ...backend.ir.graph import MAX_SIZE, Value
from ...backend.ir.types import DType
from ..breaks import MAX_UNROLLED, Reason, Unsupported
from ..context import Context, refuse
from ..python import scalars
from ..symbols import Array, Constant, Scalar, Symbol, boolean, integer, is_none
from .indexing import element_or_row
from .operands import as_dtype

# Defaults for the parameters of models.
NO, YES = boolean(False), boolean(True)
INT_0, INT_1, LAST = integer(0), integer(1), integer(-1)


def flag(context: Context, symbol: Symbol) -> bool:
    return bool(context.known(symbol, "a flag", "biu"))


def option(context: Context, symbol: Symbol | str, allowed: Collection[str]) -> str:
    """A string that chooses what a function does. A default is given as itself."""
    if isinstance(symbol, str):
        return symbol
    symbol = context.inputs.fixed(symbol)
    if not (isinstance(symbol, Constant) and type(symbol.value) is str and symbol.value in allowed):
        raise refuse("an option", symbol)
    return symbol.value


def dtype_or(symbol: Symbol, default: DType) -> DType:
    return default if is_none(symbol) else as_dtype(symbol)


def sequence(context: Context, symbol: Symbol) -> list[Symbol]:
    """The items of a tuple, a list or a short array."""
    if isinstance(symbol, Array) and symbol.shape and symbol.shape[0].known in range(MAX_UNROLLED):
        rows = range(symbol.shape[0].known)
        return [element_or_row(context, symbol, integer(row).value) for row in rows]
    if (items := context.items(symbol)) is None:
        raise refuse("a sequence", symbol)
    return items


def one_or_many(context: Context, symbol: Symbol) -> list[Symbol]:
    return [symbol] if isinstance(symbol, Scalar) else sequence(context, symbol)


def as_number(symbol: Symbol, function: str, kinds: str = "biufc") -> Scalar:
    if not (isinstance(symbol, Scalar) and symbol.dtype.kind in kinds):
        raise refuse(function, symbol)
    return symbol


def whole_number(context: Context, symbol: Symbol) -> Value:
    return scalars.as_python(context, as_number(symbol, "an integer", "iu")).value


def bounded(context: Context, number: Value, low: int = 0, high: int = MAX_SIZE) -> Value:
    """Check that a number lies in a range, and give it as a value that is known to."""
    builder = context.builder
    builder.check_within(number, low, high)
    return builder.scalar("minimum", builder.scalar("maximum", number, low), high)


def offset_of(context: Context, symbol: Symbol) -> Value:
    """An integer that is small enough to be added to a size."""
    return bounded(context, whole_number(context, symbol), -MAX_SIZE)


def axis_of(context: Context, symbol: Symbol, rank: int) -> int:
    axis: int = context.known(symbol, "an axis")
    if not -rank <= axis < rank:
        raise Unsupported(Reason.RAISES, "an axis is out of range")
    return axis % rank


def axes_of(context: Context, symbol: Symbol, rank: int) -> list[int]:
    items = context.items(symbol)
    axes = [axis_of(context, item, rank) for item in ([symbol] if items is None else items)]
    if len(set(axes)) < len(axes):
        raise Unsupported(Reason.RAISES, "an axis is repeated")
    return axes


def axes_or_all(context: Context, symbol: Symbol, rank: int) -> list[int]:
    return list(range(rank)) if is_none(symbol) else axes_of(context, symbol, rank)


def require(holds: object, function: str) -> None:
    """Leave a call to NumPy, which either has more to it than its model or will refuse it."""
    if not holds:
        raise Unsupported(Reason.ARGUMENTS, function)
