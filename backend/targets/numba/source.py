"""The primitives that op formulas are written in, spelt as Python that Numba compiles.

A lane is one element. Numba widens narrow integers, takes signed overflow for impossible, and
divides as Python does, so an operator stands only where it has C's meaning. All else is a call of
a function in `vocabulary.py`.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...ir.graph import Node, integer_range
from ...ir.types import BOOL, DTYPE_NAMES, FLOAT64, INT64, DType, real_dtype
from ...ops import Op
from ...ops.lanes import Lane, Table
from .lines import Lines

_RING = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_FOLDS = _RING | {"&": operator.and_, "|": operator.or_, "^": operator.xor, ">>": operator.rshift}
_FOLDS |= {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FOLDS |= {"==": operator.eq, "!=": operator.ne}
_SIMPLE = ("add", "subtract", "multiply")


def type_name(dtype: DType) -> str:
    """An address, or a Python object, is an integer."""
    return "boolean" if dtype == BOOL else DTYPE_NAMES.get(dtype, "i64")


def listed(lanes: Sequence[Lane]) -> str:
    return ", ".join(lane.text for lane in lanes)


def _wrapped(number: Any, dtype: DType) -> int:
    low, high = integer_range(dtype)
    return (int(number) - low) % (high - low + 1) + low


def _digits(number: Any, dtype: DType) -> str:
    if dtype.kind == "f":
        number = float(dtype.type(number))
        return "-nan" if number != number and np.signbit(number) else repr(number)
    if dtype.kind == "b":
        return repr(bool(number))
    return str(_wrapped(number or 0, INT64 if dtype.kind == "O" else dtype))


class Variable:
    def __init__(self, source: Source, dtype: DType, stem: str) -> None:
        self.source, self.dtype, self.name = source, dtype, source.name(stem)

    def get(self) -> Lane:
        return self.source.emit(self.dtype, self.name)

    def set(self, lane: Lane) -> None:
        self.source.do(f"{self.name} = {lane.text}")


class Source(Lines):
    """The body of a function. A place to jump to is the statement that goes there."""

    bare_literals: Sequence[DType] = (BOOL, INT64, FLOAT64)  # Numba gives them these types itself

    def __init__(self, exact: bool = False) -> None:
        super().__init__()
        self.is_exact = exact
        self._may_wrap = False
        self._parts: dict[str, tuple[Lane, Lane]] = {}

    def lane(self, dtype: DType, width: int, text: str, known: Any = None) -> Lane:
        return Lane(self, dtype, width, text, known)

    def emit(self, dtype: DType, expression: str, stem: str = "v") -> Lane:
        return self.lane(dtype, 1, self.define(expression, stem))

    def function_of(self, name: str, operands: Sequence[Lane], dtype: DType) -> Lane:
        return self.emit(dtype, f"{name}({listed(operands)})")

    def constant(self, number: Any, dtype: DType = INT64, width: int = 1) -> Lane:
        if dtype.kind == "c":
            parts = (complex(number).real, complex(number).imag)
            text = f"complex({listed([self.constant(x, real_dtype(dtype)) for x in parts])})"
        elif dtype in self.bare_literals or dtype.kind == "O":
            text = _digits(number, dtype)
        else:
            text = f"{type_name(dtype)}({_digits(number, dtype)})"
        return self.lane(dtype, 1, text, number)

    # Control flow

    def variable(self, initial: Lane, stem: str = "state") -> Variable:
        variable = Variable(self, initial.dtype, stem)
        variable.set(initial)
        return variable

    def assign(self, variables: Sequence[Lane], values: Sequence[Lane]) -> None:
        """As if all at once. Numba is slow to take a tuple apart, so they go one by one."""
        changes = {v.text: x for v, x in zip(variables, values, strict=True) if v.text != x.text}
        order = {name: number for number, name in enumerate(changes)}
        for name, value in changes.items():
            if order.get(value.text, len(order)) < order[name]:  # it would have changed by then
                changes[name] = self.emit(value.dtype, value.text)
        for name, value in changes.items():
            self.do(f"{name} = {value.text}")

    def when(
        self, condition: Lane, rarely: bool = False
    ) -> contextlib.AbstractContextManager[None]:
        return self.under(f"if {condition.text}")

    def jump_if(self, condition: Lane, statement: str, rarely: bool = False) -> None:
        if condition.known != 0:
            with self.when(condition):
                self.do(statement)

    def jump_unless(self, condition: Lane, statement: str, rarely: bool = False) -> None:
        self.jump_if(~condition, statement)

    @contextlib.contextmanager
    def loop(self, start: Lane, stop: Lane, step: int = 1) -> Iterator[Lane]:
        bounds = [start, stop, self.constant(step)] if step > 1 else [start, stop]
        index = self.lane(INT64, 1, self.name("j"))
        with self.under(
            f"for {index.text} in range({listed(bounds).removeprefix('0, ' * (step == 1))})"
        ):
            yield index

    def any(self, mask: Lane) -> Lane:
        return mask

    # Operations

    def apply(
        self, node: Node, operands: Sequence[Lane | Table], failure: Callable[[], str]
    ) -> Lane:
        """An elementwise node, or one step of a reduction, after the test of its operands."""
        op, result = node.op.combine or node.op, node.result
        if node.rejects_operands:
            assert op.fails
            with self.wrapping():
                rejected = op.fails(*operands, result.dtype) if op.converts else op.fails(*operands)
            self.jump_if(rejected, failure())
        with self.wrapping(node.is_array_operation or not _stays_in_range(node)):
            return op.lower(operands, result.dtype).astype(result.dtype)

    @contextlib.contextmanager
    def wrapping(self, may_wrap: bool = True) -> Iterator[None]:
        """Outside this, integers are sizes and addresses, which do not overflow."""
        outer, self._may_wrap = self._may_wrap, may_wrap
        yield
        self._may_wrap = outer

    def arithmetic(self, operator: str, left: Lane, right: Lane) -> Lane:
        dtype = left.dtype
        if (folded := self._folded(operator, left, right, dtype)) is not None:
            return folded
        if dtype == INT64 and operator in _RING:
            if right.known == (operator == "*") or (left.known, operator) == (0, "*"):
                return left
            if (left.known, operator) in ((0, "+"), (1, "*")) or (right.known, operator) == (
                0,
                "*",
            ):
                return right
            if self._may_wrap:
                return self.function_of(
                    f"wrapping_{_RING[operator].__name__}", (left, right), dtype
                )
        if operator == "%" or (operator == "/" and left.kind != "f"):
            name = "remainder" if operator == "%" else "quotient"
            return self.function_of(name, (left, right), dtype)
        if (operator, left.kind, right.known) == ("^", "b", True):
            return self.emit(dtype, f"not {left.text}")
        expression = f"{left.text} {operator} {right.text}"
        is_widened = left.kind in "iu" and dtype.itemsize < 8
        return self.emit(dtype, f"{type_name(dtype)}({expression})" if is_widened else expression)

    def compare(self, operator: str, left: Lane, right: Lane) -> Lane:
        if (folded := self._folded(operator, left, right, BOOL)) is not None:
            return folded
        return self.emit(BOOL, f"{left.text} {operator} {right.text}")

    def _folded(self, operator: str, left: Lane, right: Lane, dtype: DType) -> Lane | None:
        if left.known is None or right.known is None or left.dtype not in (INT64, BOOL):
            return None
        fold = _FOLDS.get(operator)
        return fold and self.constant(_wrapped(fold(left.known, right.known), dtype), dtype)

    def overflows(self, operator: str, left: Lane, right: Lane) -> Lane:
        return self.function_of(f"{_RING[operator].__name__}_overflows", (left, right), BOOL)

    def select(self, condition: Lane, chosen: Lane, other: Lane) -> Lane:
        if condition.known is not None:
            return chosen if condition.known else other
        if chosen.kind == "c":
            real = self.select(condition, chosen.real, other.real)
            return real.with_imag(self.select(condition, chosen.imag, other.imag))
        return self.function_of("where", (condition, chosen, other), chosen.dtype)

    def convert(self, lane: Lane, dtype: DType) -> Lane:
        if dtype == BOOL:
            return lane.real.ne(0) | lane.imag.ne(0) if lane.kind == "c" else lane.ne(0)
        return self.function_of(type_name(dtype), [lane], dtype)

    def reinterpret(self, lane: Lane, dtype: DType) -> Lane:
        return self.emit(dtype, f"reinterpret({lane.text}, {type_name(dtype)})")

    def part(self, lane: Lane, index: int) -> Lane:
        dtype, which = real_dtype(lane.dtype), ("real", "imag")[index]
        if lane.known is not None:
            return self.constant(getattr(lane.known, which), dtype)
        if lane.text in self._parts:
            return self._parts[lane.text][index]
        return self.emit(dtype, f"{lane.text}.{which}")

    def complex(self, real: Lane, imag: Lane) -> Lane:
        lane = self.function_of("complex", (real, imag), np.result_type(real.dtype, 1j))
        self._parts[lane.text] = real, imag
        return lane

    def repeat(
        self, condition: Callable[..., Lane], step: Callable[..., Sequence[Lane]], *state: Lane
    ) -> Sequence[Lane]:
        current = [self.lane(x.dtype, 1, self.variable(x).name) for x in state]
        with self.under("while True"):
            self.jump_unless(condition(*current), "break")
            self.assign(current, step(*current))
        return current

    def patched(self, usual: Lane, is_unusual: Lane, unusual: Callable[[], Lane]) -> Lane:
        result = self.variable(usual)
        with self.when(is_unusual):
            result.set(unusual())
        return result.get()

    def exact(self, function: str, *operands: Lane) -> Lane:
        first = operands[0]
        if function == "negate":
            return self.emit(first.dtype, f"-{first.text}")
        return self.function_of(function, operands, first.dtype)

    def library(self, function: str, *operands: Lane) -> Lane:
        return self.function_of(function, operands, operands[0].dtype)

    def inner_loop(self, function: np.ufunc, *operands: Lane) -> Lane:
        return self.function_of(f"numpy_{function.__name__}", operands, operands[0].dtype)

    def transcendental(self, op: Op, *operands: Lane) -> Lane:
        way = "inlined" if op.approximation and not self.is_exact else "numpy"
        return self.function_of(f"{way}_{op.name}", operands, operands[0].dtype)


def _stays_in_range(node: Node) -> bool:
    """Whether it is one sum, difference or product of integers that cannot overflow."""
    if node.result.dtype != INT64 or node.name.removeprefix("checked_") not in _SIMPLE:
        return False
    (least, most), (low, high) = integer_range(INT64), node.op.interval(*node.args)
    return node.op.fails is not None or least <= low <= high <= most
