"""The primitives that op formulas are written in, as LLVM instructions. No fast-math flags."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from .... import machine
from ....ir.graph import Node
from ....ir.types import BOOL, INT64, DType, real_dtype
from ....ops import Op
from ....ops.lanes import Lane, Table
from ....ops.table import Formula
from .code import Code, Module, llvm_type, suffix, type_of, typed
from .division import divide
from .formulas import FORMULAS
from .inner_loops import call_inner_loop

# For floats, signed integers, and unsigned integers or booleans.
_INSTRUCTIONS = {
    "+": ("fadd", "add", "add"),
    "-": ("fsub", "sub", "sub"),
    "*": ("fmul", "mul", "mul"),
    "/": ("fdiv", "sdiv", "udiv"),
    "%": ("frem", "srem", "urem"),
    "&": ("", "and", "and"),
    "|": ("", "or", "or"),
    "^": ("", "xor", "xor"),
    "<<": ("", "shl", "shl"),
    ">>": ("", "ashr", "lshr"),
    "<": ("fcmp olt", "icmp slt", "icmp ult"),
    "<=": ("fcmp ole", "icmp sle", "icmp ule"),
    ">": ("fcmp ogt", "icmp sgt", "icmp ugt"),
    ">=": ("fcmp oge", "icmp sge", "icmp uge"),
    "==": ("fcmp oeq", "icmp eq", "icmp eq"),
    "!=": ("fcmp une", "icmp ne", "icmp ne"),
}
_FOLDED: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
}


def _instruction(symbol: str, left: Lane, right: Lane) -> str:
    name = _INSTRUCTIONS[symbol][{"f": 0, "i": 1}.get(left.kind, 2)]
    return f"{name} {typed(left)}, {right.text}"


class Function(Code):
    def __init__(self, module: Module, exact: bool, **parameters: DType) -> None:
        super().__init__(module, **parameters)
        self.is_exact = exact
        self._parts: dict[str, tuple[Lane, Lane]] = {}

    def apply(
        self, node: Node, operands: Sequence[Lane | Table], failure: Callable[[], str]
    ) -> Lane:
        """An elementwise node, or one step of a reduction, after the test of its operands."""
        op, dtype = node.op.combine or node.op, node.result.dtype

        def plain() -> Lane:
            if node.rejects_operands:
                assert op.fails
                rejected = op.fails(*operands, dtype) if op.converts else op.fails(*operands)
                self.jump_if(self.any(rejected), failure(), rarely=True)
            return op.lower(operands, dtype).astype(dtype)

        lanes = [operand for operand in operands if isinstance(operand, Lane)]
        shorter = FORMULAS.get(op.name)
        result = shorter(self, op, dtype, plain, *lanes) if shorter else plain()
        self.made_by.setdefault((result.text, dtype), (op.name, lanes))
        return result

    def arithmetic(self, operator: str, left: Lane, right: Lane) -> Lane:
        if left.dtype == INT64 and left.width == 1 and operator in _FOLDED:
            if left.known is not None and right.known is not None:
                return self.constant(_FOLDED[operator](left.known, right.known))
            if right.known == (operator == "*") and operator != "&":
                return left
            if (left.known, operator) in ((0, "+"), (1, "*")):
                return right
            if 0 in (left.known, right.known) and operator == "*":
                return self.constant(0)
        instruction = _instruction(operator, left, right)
        plain = functools.partial(self.emit, left.dtype, left.width, instruction)
        return divide(self, operator, left, right, plain) if operator in "/%" else plain()

    def compare(self, operator: str, left: Lane, right: Lane) -> Lane:
        return self.emit(BOOL, left.width, _instruction(operator, left, right))

    def is_either_nan(self, left: Lane, right: Lane) -> Lane:
        return self.emit(BOOL, left.width, f"fcmp uno {typed(left)}, {right.text}")

    def overflows(self, operator: str, left: Lane, right: Lane) -> Lane:
        sign = "s" if left.kind == "i" else "u"
        name = f"llvm.{sign}{_INSTRUCTIONS[operator][1]}.with.overflow.{suffix(left)}"
        pair = f"{{{type_of(left)}, {llvm_type(BOOL, left.width)}}}"
        self.declare(name, pair, left, right)
        both = self.emit(left.dtype, 1, f"call {pair} @{name}({typed(left)}, {typed(right)})")
        return self.emit(BOOL, left.width, f"extractvalue {pair} {both.text}, 1")

    def select(self, condition: Lane, chosen: Lane, other: Lane) -> Lane:
        if chosen.kind == "c":
            real = self.select(condition, chosen.real, other.real)
            return real.with_imag(self.select(condition, chosen.imag, other.imag))
        instruction = f"select {typed(condition)}, {typed(chosen)}, {typed(other)}"
        return self.emit(chosen.dtype, chosen.width, instruction)

    def convert(self, lane: Lane, dtype: DType) -> Lane:
        if dtype == BOOL:
            return lane.real.ne(0) | lane.imag.ne(0) if lane.kind == "c" else lane.ne(0)
        growth = 8 * dtype.itemsize - (1 if lane.kind == "b" else 8 * lane.dtype.itemsize)
        if lane.kind == "f" and dtype.kind == "f":
            name = "fpext" if growth > 0 else "fptrunc"
        elif lane.kind == "f":
            name = "fptosi" if dtype.kind == "i" else "fptoui"
        elif dtype.kind == "f":
            name = "sitofp" if lane.kind == "i" else "uitofp"
        elif growth:
            name = "trunc" if growth < 0 else "sext" if lane.kind == "i" else "zext"
        else:
            return self.lane(dtype, lane.width, lane.text)
        return self.emit(
            dtype, lane.width, f"{name} {typed(lane)} to {llvm_type(dtype, lane.width)}"
        )

    def reinterpret(self, lane: Lane, dtype: DType) -> Lane:
        return self.emit(
            dtype, lane.width, f"bitcast {typed(lane)} to {llvm_type(dtype, lane.width)}"
        )

    def part(self, lane: Lane, index: int) -> Lane:
        dtype = real_dtype(lane.dtype)
        if lane.known is not None:
            return self.constant((lane.known.real, lane.known.imag)[index], dtype, lane.width)
        if lane.text in self._parts:
            return self._parts[lane.text][index]
        return self.emit(dtype, lane.width, f"extractvalue {typed(lane)}, {index}")

    def complex(self, real: Lane, imag: Lane) -> Lane:
        lane = self.lane(np.result_type(real.dtype, 1j), real.width, "poison")
        for index, part in enumerate((real, imag)):
            lane = self.emit(
                lane.dtype, lane.width, f"insertvalue {typed(lane)}, {typed(part)}, {index}"
            )
        self._parts[lane.text] = real, imag
        return lane

    def repeat(
        self, condition: Callable[..., Lane], step: Callable[..., Sequence[Lane]], *state: Lane
    ) -> Sequence[Lane]:
        variables, again, done = [self.variable(x) for x in state], self.label(), self.label()
        self.go_on_at(again)
        current = [variable.get() for variable in variables]
        self.jump_unless(self.extract(condition(*current), 0), done)
        for variable, following in zip(variables, step(*current), strict=True):
            variable.set(following)
        self.jump(again)
        self.start(done)
        return current

    def patched(self, usual: Lane, is_unusual: Lane, unusual: Callable[[], Lane]) -> Lane:
        result = self.variable(usual)
        with self.when(self.any(is_unusual), rarely=True):
            result.set(is_unusual.select(unusual(), usual))
        return result.get()

    def library(self, function: str, *operands: Lane) -> Lane:
        first = operands[0]
        name = function + "f" * (first.dtype.itemsize == 4)
        elements = [[self.extract(operand, i) for operand in operands] for i in range(first.width)]
        # As a builtin, LLVM would rewrite pow(x, 0.5) and the like, and change the last bit.
        traits = "nobuiltin willreturn memory(none)"
        return self.gather(
            [self.call(name, *e, result=first.dtype, traits=traits) for e in elements]
        )

    def inner_loop(self, function: np.ufunc, *operands: Lane) -> Lane:
        return call_inner_loop(self, function, operands)

    def approximation(self, op: Op) -> Formula | None:
        """Without one, a transcendental function is NumPy's."""
        return op.approximation if machine.fuses_multiply_add() and not self.is_exact else None

    def transcendental(self, op: Op, *operands: Lane) -> Lane:
        formula = self.approximation(op)
        return formula(*operands) if formula else self.inner_loop(getattr(np, op.name), *operands)
