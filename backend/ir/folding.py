"""Folding of scalar nodes. The builder applies it as nodes are made, and `simplify` again."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from ..ops import OPS, Op
from .graph import FALSE, TRUE, Constant, Node, Value
from .sizes import difference, infer_interval, may_wrap, node_form
from .types import DType

Rule = Callable[[Node], Value | None]
_RULES: dict[str, list[Rule]] = {}
_known = operator.attrgetter("known")


def folds(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        for name in names:
            _RULES.setdefault(name, []).append(rule)
        return rule

    return register


def fold(node: Node) -> Value | None:
    """An existing value equal to a scalar elementwise node's result, if there is one."""
    if node.op.name == "item":
        (arg,) = node.args
        return None if arg.known is None else Constant(arg.known, arg.dtype, python=True)
    if _are_known(node.args):
        return evaluate(node.op, node.args, node.result.dtype)
    for rule in _RULES.get(node.op.name, ()):
        if (value := rule(node)) is not None:
            return value
    infer_interval(node)
    result = node.result
    if result.dtype.kind in "biu" and result.low == result.high and not node.can_fail:
        return Constant(result.low, result.dtype)
    return None


def is_clean(node: Node, constants: list[Value]) -> bool:
    """Whether an elementwise operation gives a finite number for these operands, with no error."""
    result = _evaluate(node.op, node.result.dtype, *constants) if _are_known(constants) else None
    return result is not None and bool(np.isfinite(result.known))


def _are_known(values: Sequence[Value]) -> bool:
    return None not in map(_known, values)


def evaluate(op: Op, operands: Sequence[Value], dtype: DType) -> Value | None:
    """None unless the operands are known. Also if it fails or warns, which it must do when the
    program gets there. An op with an approximation must give its own bits here too, and NumPy's
    stand for those only in a small whole result, such as that of `log2(8)`."""
    result = _evaluate(op, dtype, *operands) if _are_known(operands) else None
    if result and op.approximation and not (result.known % 1 == 0 and abs(result.known) <= 2**16):
        return None
    return result


@functools.lru_cache(maxsize=4096)  # the same few sizes are compared and multiplied all the time
def _evaluate(op: Op, dtype: DType, *constants: Value) -> Value | None:
    operands = [constant.dtype.type(constant.known) for constant in constants]
    try:
        with np.errstate(all="raise", under="ignore"):
            return Constant(op.compute(operands, dtype), dtype)
    except (ArithmeticError, ValueError):
        return None


def _is_integral(node: Node) -> bool:
    return node.args[0].dtype.kind in "iu"


@folds("checked_add", "checked_subtract", "checked_multiply")
def drop_needless_check(node: Node) -> None:
    """Arithmetic whose interval fits cannot overflow."""
    if not may_wrap(node):
        node.op = OPS[node.op.name.removeprefix("checked_")]


@folds("add", "subtract", "multiply", "checked_add", "checked_subtract", "checked_multiply")
def cancel_terms(node: Node) -> Value | None:
    """(i + 5) - (i + 1) is 4, and (n - 1) + 1 is n."""
    form = node_form(node)
    if form and not form.terms and node.result.low <= form.offset <= node.result.high:
        return Constant(form.offset)
    if form and not form.offset and len(form.terms) == 1:
        ((value, factor),) = form.terms
        return value if factor == 1 else None
    return None


_COMPARISONS: dict[str, Callable[[int, int], tuple[bool, bool]]] = {
    "less": lambda low, high: (high < 0, low >= 0),
    "less_equal": lambda low, high: (high <= 0, low > 0),
    "greater": lambda low, high: (low > 0, high <= 0),
    "greater_equal": lambda low, high: (low >= 0, high < 0),
    "equal": lambda low, high: (low == high == 0, low > 0 or high < 0),
    "not_equal": lambda low, high: (low > 0 or high < 0, low == high == 0),
}


@folds(*_COMPARISONS)
def decide_comparison(node: Node) -> Value | None:
    """The interval of the difference may settle a comparison of integers."""
    if not _is_integral(node):
        return None
    always, never = _COMPARISONS[node.op.name](*difference(*node.args))
    return TRUE if always else FALSE if never else None


@folds("minimum", "maximum")
def decide_extreme(node: Node) -> Value | None:
    if not _is_integral(node):
        return None
    left, right = node.args
    low, high = difference(left, right)
    if low < 0 < high:
        return None
    return left if (high <= 0) == (node.op.name == "minimum") else right


@folds("where")
def decide_selection(node: Node) -> Value | None:
    condition, chosen, other = node.args
    if condition.known is None:
        return chosen if chosen == other else None
    return chosen if condition.known else other


@folds("logical_and", "logical_or")
def short_circuit(node: Node) -> Value | None:
    if node.args[0].dtype.kind != "b":
        return None
    for this, other in (node.args, node.args[::-1]):
        if this.known is not None:
            return this if this.known == (node.op.name == "logical_or") else other
    return None


@folds("logical_not")
def double_not(node: Node) -> Value | None:
    inner = node.args[0].made_by("logical_not")
    return inner.args[0] if inner and inner.args[0].dtype.kind == "b" else None


@folds("cast", "copy")
def identity_cast(node: Node) -> Value | None:
    (arg,) = node.args
    if item := arg.made_by("item"):
        (arg,) = item.args
    return arg if arg.type == node.result.type else None
