"""NumPy's reuse of temporaries: `a.T * 2 + b` adds `b` into a large first term.

That shows in two ways. The result has the temporary's order in memory. And a temporary on the
right changes places with the left operand, which gives a complex product other last bits.
"""

from __future__ import annotations

import functools
import math
import sys
from typing import Any

import numpy as np

from ...backend.exits import Cause
from ...backend.ir.aliases import base_of, is_fresh
from ...backend.ir.graph import Constant, Value
from ...backend.ir.layouts import result_order
from ...backend.ir.sizes import linear_form
from ...backend.ir.types import FLOAT64, DType
from ..context import Context
from ..symbols import Array, Scalar, Symbol

_FEWEST_BYTES = 256 * 1024  # of a temporary that NumPy reuses


def reused_operand(context: Context, symbol: str, left: Symbol, right: Symbol) -> Array | None:
    """The operand of an operator that NumPy would write its result to, if that would show."""
    if not (isinstance(left, Array | Scalar) and isinstance(right, Array | Scalar)):
        return None
    values, pair = [left.value, right.value], (left, right)
    arrays = [x for x in pair if isinstance(x, Array) and x.shape]
    # Sizes that are not known to be one are checked to be equal.
    if len({tuple(size.known == 1 for size in array.shape) for array in arrays}) != 1:
        return None
    order = result_order(arrays[0].shape, values)
    may_swap = symbol == "*" and right.dtype.kind == "c"
    showing = [
        x for x in arrays if x.value.array.layout.order != order or (may_swap and x is right)
    ]
    if not showing:
        return None
    is_temporary = [
        x in arrays and left.value is not right.value and _is_temporary(context, x.value)
        for x in pair
    ]
    side = any(is_temporary) and _side_reused(symbol, *map(_outline, pair, is_temporary))
    reused = next((x for x in showing if side and x is pair[side == "right"]), None)
    return reused if reused and _is_large(context, reused.value) else None


def _is_temporary(context: Context, array: Value) -> bool:
    """Whether it owns its data, and nothing but the operator refers to it."""
    if not _owns_data(array):
        return False
    frame = context.frame
    # What a polyfill holds, CPython's own function holds in no variable.
    is_held_by_c = not frame.is_users and sys.version_info < (3, 14)
    symbols = context.state.reachable(frame.stack if is_held_by_c else frame.slots + frame.stack)
    return not any(isinstance(x, Array) and base_of(x.value) is array for x in symbols)


def _owns_data(array: Value) -> bool:
    """Whether it is a new array, on every way that leads to it."""
    if not ((block := array.made_by("block")) and block.body):
        return is_fresh(array) and not _is_transposed_selection(array)
    nodes, position = list(block.body.walk()), block.results.index(array)
    ways = [(node.args[position], node.args) for node in nodes if node.target is block.body]
    return all(
        given.node in nodes and _owns_data(given) and list(map(base_of, passed)).count(given) == 1
        for given, passed in ways
    )


def _is_transposed_selection(array: Value) -> bool:
    """NumPy builds `x[:, index]` with the index's axes first, and gives a view of that."""
    gather = array.made_by("gather")
    first = gather and gather.args[1].made_by("iota")
    return bool(first and first.attrs["axis"] == 0)


_Outline = tuple[DType | type, str]  # and what it is: "temporary", "array", "0-d" or "number"


def _outline(operand: Array | Scalar, is_temporary: bool) -> _Outline:
    if isinstance(operand, Scalar):
        return operand.classes[0], "number"
    return operand.dtype, "temporary" if is_temporary else "array" if operand.shape else "0-d"


@functools.cache
def _side_reused(symbol: str, *outlines: _Outline) -> str | None:
    """Ask NumPy, whose rules vary with its version, CPython's and the platform."""
    itemsize = min(np.dtype(kind).itemsize for kind, form in outlines if form == "temporary")
    named: list[Any] = []
    sides: dict[int, str] = {}

    def operand(side: str, kind: Any, form: str) -> Any:
        if form == "number":
            return kind(1)
        array = np.ones(() if form == "0-d" else _FEWEST_BYTES // itemsize, kind)
        if form == "temporary":
            sides[id(array)] = side
        else:
            named.append(array)
        return array

    names = {"operand": operand, "left": outlines[0], "right": outlines[1]}
    try:
        return sides.get(
            id(eval(f"operand('left', *left) {symbol} operand('right', *right)", names))
        )
    except TypeError:
        return None


def _is_large(context: Context, array: Value) -> bool:
    """Sizes that vary are taken to stay on the side that they are on now, which a check sees to."""
    builder, fewest = context.builder, _FEWEST_BYTES // array.dtype.itemsize
    if math.prod(size.low for size in array.shape) >= fewest:
        return True
    if math.prod(size.high for size in array.shape) < fewest:
        return False
    is_refuted = Cause.SIZE in context.refuted
    sizes = [_present_size(context, size) for size in array.shape]
    is_large = is_refuted if None in sizes else math.prod(filter(None, sizes)) >= fewest
    count = functools.reduce(
        builder.multiply, (builder.scalar("cast", s, dtype=FLOAT64) for s in array.shape)
    )
    holds = builder.test("greater_equal" if is_large else "less", count, Constant(fewest, FLOAT64))
    builder.check(holds, **{} if is_refuted else {"speculation": Cause.SIZE.name})
    return is_large


def _present_size(context: Context, size: Value) -> int | None:
    """What it is in the call that is being captured, if that follows from the inputs' sizes."""
    present = {
        value: number
        for array, example in context.inputs.examples.items()
        for value, number in zip(array.shape, example.shape, strict=True)
    }
    form = linear_form(size)
    if any(value not in present for value, _ in form.terms):
        return None
    return form.offset + sum(factor * present[value] for value, factor in form.terms)
