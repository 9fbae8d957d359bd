"""Symbolic integers: affine forms over opaque values, and the intervals that follow from them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from .graph import Graph, Node, Value, integer_range
from .types import INT64

_MAX_TERMS = 6  # a longer sum is opaque, so that forms stay cheap
_LINEAR = {
    "add": "+",
    "checked_add": "+",
    "subtract": "-",
    "checked_subtract": "-",
    "multiply": "*",
    "checked_multiply": "*",
}


class Affine(NamedTuple):
    """`offset + sum(factor * value)`, exactly: an operation that might wrap is opaque."""

    terms: frozenset[tuple[Value, int]]
    offset: int

    def scaled(self, factor: int) -> Affine:
        terms = frozenset((value, k * factor) for value, k in self.terms if factor)
        return Affine(terms, self.offset * factor)

    def plus(self, other: Affine) -> Affine:
        terms = dict(self.terms)
        for value, factor in other.terms:
            terms[value] = terms.get(value, 0) + factor
        return Affine(frozenset(t for t in terms.items() if t[1]), self.offset + other.offset)

    def interval(self) -> tuple[int, int]:
        low = high = self.offset
        for value, factor in self.terms:
            ends = value.low * factor, value.high * factor
            low, high = low + min(ends), high + max(ends)
        return low, high


def linear_form(value: Value) -> Affine:
    if value.form is None:
        if value.known is not None:
            value.form = Affine(frozenset(), int(value.known))
        else:
            value.form = (value.node and node_form(value.node)) or Affine(
                frozenset({(value, 1)}), 0
            )
    form: Affine = value.form
    return form


def forget_forms(graph: Graph) -> None:
    """A form that was found before a pass may name a value that the pass has replaced."""
    for node in graph.walk():
        for result in node.results:
            result.form = None


def node_form(node: Node) -> Affine | None:
    """The affine form of a node's result, if it has one."""
    operator = _LINEAR.get(node.op.name)
    if not operator or node.result.is_array or node.result.dtype != INT64:
        return None
    left, right = map(linear_form, node.args)
    if operator != "*":
        form = left.plus(right.scaled(-1) if operator == "-" else right)
    elif left.terms and right.terms:
        return None
    else:
        form = left.scaled(right.offset) if left.terms else right.scaled(left.offset)
    exact = node.op.fails or not may_wrap(node)
    return form if exact and len(form.terms) <= _MAX_TERMS else None


def may_wrap(node: Node) -> bool:
    """Whether the true result of integer arithmetic might not fit its dtype."""
    low, high = node.op.interval(*node.args)
    least, most = integer_range(node.result.dtype)
    return bool(low < least or high > most)


def infer_interval(node: Node) -> None:
    """Narrow the interval of an integer scalar to what its operands allow."""
    result = node.result
    if result.dtype.kind not in "biu" or any(arg.dtype.kind in "fc" for arg in node.args):
        return
    low, high = node.op.interval(*node.args)
    if form := node_form(node):
        form_low, form_high = form.interval()
        low, high = max(low, form_low), min(high, form_high)
    elif may_wrap(node) and not node.op.fails:
        return
    result.low, result.high = max(low, result.low), min(high, result.high)


def difference(left: Value, right: Value) -> tuple[int, int]:
    """The interval of `left - right`."""
    low, high = linear_form(left).plus(linear_form(right).scaled(-1)).interval()
    return max(low, left.low - right.high), min(high, left.high - right.low)


def most_elements(sizes: Iterable[Value]) -> int:
    """The most elements that an array or a loop nest of these sizes can have."""
    return math.prod(size.high for size in sizes)
