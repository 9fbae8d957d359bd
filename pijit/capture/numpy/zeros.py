"""Extremes of both 0.0 and -0.0. Which one NumPy gives depends on where each falls in its vectors,
so compiled code speculates that they do not meet, and where they do the operation is NumPy's."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from itertools import takewhile

from ...backend.exits import Cause
from ...backend.ir.aliases import writes
from ...backend.ir.graph import Constant, Value
from ...backend.ir.sizes import most_elements
from ...backend.ops import Kind
from ..breaks import Reason, Unsupported
from ..context import Context
from .positions import compared, provided

_NEVER_NEGATIVE = ("absolute", "fabs", "square", "hypot", "exp", "exp2", "cosh", "sum")
_CHOICES = ("where", "maximum", "minimum", "clip", "max", "min", "copy", "sqrt")
_LOOKED_BACK = 64  # nodes
_FEW = 8  # elements; a second reduction of them costs less than compiling again would
_FEW_IN_A_PROGRAM = 4096  # likewise with NumPy's bits, as whole programs run: they cannot wait


def _never_negative_zero(context: Context) -> Callable[[Value], bool]:
    """A test, which goes by the latest nodes whose results nothing can have overwritten."""
    latest = reversed(context.builder.region.nodes[-_LOOKED_BACK:])
    intact = set(takewhile(lambda node: not (node.body or writes(node)), latest))

    @cache
    def test(value: Value) -> bool:
        node, dtype = value.node, value.dtype
        if dtype.kind != "f" or value.known is not None:
            return dtype.kind != "f" or value.known != 0 or math.copysign(1, value.known) > 0
        if not node or node not in intact:
            return False
        if node.name in _NEVER_NEGATIVE or (node.name == "multiply" and len(set(node.args)) == 1):
            return True
        if node.name == "maximum" and node.args[1].known == 0:  # it beats -0.0 on any processor
            return test(node.args[1])
        if node.name == "cast":  # a tiny float may round to zero
            return node.args[0].dtype.kind in "biu"
        if node.op.kind is Kind.VIEW:
            return node.args[0].dtype == dtype and test(node.args[0])
        if node.name == "add":
            return any(map(test, node.args))
        return node.name in _CHOICES and all(map(test, node.args))

    return test


def _may_meet(context: Context, *operands: Value) -> bool:
    """A device's arrays cannot be left to NumPy."""
    if context.inputs.on_device or all(map(_never_negative_zero(context), operands)):
        return False
    if Cause.ONE_ZERO in context.refuted:
        raise Unsupported(Reason.ARGUMENTS, "an extreme of 0.0 and -0.0")
    return True


def _is_nonzero(context: Context, value: Value) -> Value:
    return compared(context, "not_equal", value, Constant(0, value.dtype))


def unless_tied(context: Context, value: Value, rival: Value) -> Value:
    """The value, after a check that it and its rival are not zeros of opposite signs."""
    if value.known or rival.known or not _may_meet(context, value, rival):
        return value
    signs = (compared(context, "signbit", operand) for operand in (value, rival))
    tests = compared(context, "not_equal", value, rival), compared(context, "equal", *signs)
    is_clear = compared(context, "logical_or", *tests)
    return provided(context, is_clear, value, speculation=Cause.ONE_ZERO.name)


def certain_extreme(
    context: Context, extreme: Value, elements: Value, of_all: Callable[[Value], Value]
) -> Value:
    """The result of a reduction, after a check that it is not zero, which costs next to nothing.
    If that has failed before, `of_all` shows that no element is -0.0 where it is."""
    if not _may_meet(context, elements):
        return extreme
    is_clear, cause = _is_nonzero(context, extreme), Cause.NONZERO
    few = _FEW_IN_A_PROGRAM if context.exact else _FEW
    if cause in context.refuted or most_elements(elements.shape) <= few:
        is_unsigned = compared(context, "logical_not", compared(context, "signbit", elements))
        is_usual = compared(context, "logical_or", _is_nonzero(context, elements), is_unsigned)
        is_clear, cause = (
            compared(context, "logical_or", is_clear, of_all(is_usual)),
            Cause.ONE_ZERO,
        )
    return provided(context, is_clear, extreme, speculation=cause.name)
