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
from ...ops.vec import Table, Vec
from .lines import Lines

_RING = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_FOLDS = _RING | {"&": operator.and_, "|": operator.or_, "^": operator.xor, ">>": operator.rshift}
_FOLDS |= {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FOLDS |= {"==": operator.eq, "!=": operator.ne}
_SIMPLE = ("add", "subtract", "multiply")


def type_name(dtype: DType) -> str:
    """An address, or a Python object, is an integer."""
    return "boolean" if dtype == BOOL else DTYPE_NAMES.get(dtype, "i64")


def listed(vecs: Sequence[Vec]) -> str:
    return ", ".join(vec.text for vec in vecs)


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

    def get(self) -> Vec:
        return self.source.emit(self.dtype, self.name)

    def set(self, vec: Vec) -> None:
        self.source.do(f"{self.name} = {vec.text}")


class Source(Lines):
    """The body of a function. A place to jump to is the statement that goes there."""

    bare_literals: Sequence[DType] = (BOOL, INT64, FLOAT64)  # Numba gives them these types itself

    def __init__(self, exact: bool = False) -> None:
        super().__init__()
        self.is_exact = exact
        self._may_wrap = False
        self._parts: dict[str, tuple[Vec, Vec]] = {}

    def vec(self, dtype: DType, width: int, text: str, known: Any = None) -> Vec:
        return Vec(self, dtype, width, text, known)

    def emit(self, dtype: DType, expression: str, stem: str = "v") -> Vec:
        return self.vec(dtype, 1, self.define(expression, stem))

    def function_of(self, name: str, operands: Sequence[Vec], dtype: DType) -> Vec:
        return self.emit(dtype, f"{name}({listed(operands)})")

    def constant(self, number: Any, dtype: DType = INT64, width: int = 1) -> Vec:
        if dtype.kind == "c":
            parts = (complex(number).real, complex(number).imag)
            text = f"complex({listed([self.constant(x, real_dtype(dtype)) for x in parts])})"
        elif dtype in self.bare_literals or dtype.kind == "O":
            text = _digits(number, dtype)
        else:
            text = f"{type_name(dtype)}({_digits(number, dtype)})"
        return self.vec(dtype, 1, text, number)

    # Control flow

    def variable(self, initial: Vec, stem: str = "state") -> Variable:
        variable = Variable(self, initial.dtype, stem)
        variable.set(initial)
        return variable

    def assign(self, variables: Sequence[Vec], values: Sequence[Vec]) -> None:
        """As if all at once. Numba is slow to take a tuple apart, so they go one by one."""
        changes = {v.text: x for v, x in zip(variables, values, strict=True) if v.text != x.text}
        order = {name: number for number, name in enumerate(changes)}
        for name, value in changes.items():
            if order.get(value.text, len(order)) < order[name]:  # it would have changed by then
                changes[name] = self.emit(value.dtype, value.text)
        for name, value in changes.items():
            self.do(f"{name} = {value.text}")

    def when(self, condition: Vec, rarely: bool = False) -> contextlib.AbstractContextManager[None]:
        return self.under(f"if {condition.text}")

    def jump_if(self, condition: Vec, statement: str, rarely: bool = False) -> None:
        if condition.known != 0:
            with self.when(condition):
                self.do(statement)

    def jump_unless(self, condition: Vec, statement: str, rarely: bool = False) -> None:
        self.jump_if(~condition, statement)

    @contextlib.contextmanager
    def loop(self, start: Vec, stop: Vec, step: int = 1) -> Iterator[Vec]:
        bounds = [start, stop, self.constant(step)] if step > 1 else [start, stop]
        index = self.vec(INT64, 1, self.name("j"))
        with self.under(
            f"for {index.text} in range({listed(bounds).removeprefix('0, ' * (step == 1))})"
        ):
            yield index

    def any(self, mask: Vec) -> Vec:
        return mask

    # Operations

    def apply(self, node: Node, operands: Sequence[Vec | Table], failure: Callable[[], str]) -> Vec:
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

    def arithmetic(self, operator: str, left: Vec, right: Vec) -> Vec:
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

    def compare(self, operator: str, left: Vec, right: Vec) -> Vec:
        if (folded := self._folded(operator, left, right, BOOL)) is not None:
            return folded
        return self.emit(BOOL, f"{left.text} {operator} {right.text}")

    def _folded(self, operator: str, left: Vec, right: Vec, dtype: DType) -> Vec | None:
        if left.known is None or right.known is None or left.dtype not in (INT64, BOOL):
            return None
        fold = _FOLDS.get(operator)
        return fold and self.constant(_wrapped(fold(left.known, right.known), dtype), dtype)

    def overflows(self, operator: str, left: Vec, right: Vec) -> Vec:
        return self.function_of(f"{_RING[operator].__name__}_overflows", (left, right), BOOL)

    def select(self, condition: Vec, chosen: Vec, other: Vec) -> Vec:
        if condition.known is not None:
            return chosen if condition.known else other
        if chosen.kind == "c":
            real = self.select(condition, chosen.real, other.real)
            return real.with_imag(self.select(condition, chosen.imag, other.imag))
        return self.function_of("where", (condition, chosen, other), chosen.dtype)

    def convert(self, vec: Vec, dtype: DType) -> Vec:
        if dtype == BOOL:
            return vec.real.ne(0) | vec.imag.ne(0) if vec.kind == "c" else vec.ne(0)
        return self.function_of(type_name(dtype), [vec], dtype)

    def reinterpret(self, vec: Vec, dtype: DType) -> Vec:
        return self.emit(dtype, f"reinterpret({vec.text}, {type_name(dtype)})")

    def part(self, vec: Vec, index: int) -> Vec:
        dtype, which = real_dtype(vec.dtype), ("real", "imag")[index]
        if vec.known is not None:
            return self.constant(getattr(vec.known, which), dtype)
        if vec.text in self._parts:
            return self._parts[vec.text][index]
        return self.emit(dtype, f"{vec.text}.{which}")

    def complex(self, real: Vec, imag: Vec) -> Vec:
        vec = self.function_of("complex", (real, imag), np.result_type(real.dtype, 1j))
        self._parts[vec.text] = real, imag
        return vec

    def repeat(
        self, condition: Callable[..., Vec], step: Callable[..., Sequence[Vec]], *state: Vec
    ) -> Sequence[Vec]:
        current = [self.vec(x.dtype, 1, self.variable(x).name) for x in state]
        with self.under("while True"):
            self.jump_unless(condition(*current), "break")
            self.assign(current, step(*current))
        return current

    def patched(self, usual: Vec, is_unusual: Vec, unusual: Callable[[], Vec]) -> Vec:
        result = self.variable(usual)
        with self.when(is_unusual):
            result.set(unusual())
        return result.get()

    def exact(self, function: str, *operands: Vec) -> Vec:
        first = operands[0]
        if function == "negate":
            return self.emit(first.dtype, f"-{first.text}")
        return self.function_of(function, operands, first.dtype)

    def library(self, function: str, *operands: Vec) -> Vec:
        return self.function_of(function, operands, operands[0].dtype)

    def inner_loop(self, function: np.ufunc, *operands: Vec) -> Vec:
        return self.function_of(f"numpy_{function.__name__}", operands, operands[0].dtype)

    def transcendental(self, op: Op, *operands: Vec) -> Vec:
        way = "inlined" if op.approximation and not self.is_exact else "numpy"
        return self.function_of(f"{way}_{op.name}", operands, operands[0].dtype)


def _stays_in_range(node: Node) -> bool:
    """Whether it is one sum, difference or product of integers that cannot overflow."""
    if node.result.dtype != INT64 or node.name.removeprefix("checked_") not in _SIMPLE:
        return False
    (least, most), (low, high) = integer_range(INT64), node.op.interval(*node.args)
    return node.op.fails is not None or least <= low <= high <= most
