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
from ....ops.table import Formula
from ....ops.vec import Table, Vec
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


def _instruction(symbol: str, left: Vec, right: Vec) -> str:
    name = _INSTRUCTIONS[symbol][{"f": 0, "i": 1}.get(left.kind, 2)]
    return f"{name} {typed(left)}, {right.text}"


class Function(Code):
    def __init__(self, module: Module, exact: bool, **parameters: DType) -> None:
        super().__init__(module, **parameters)
        self.is_exact = exact
        self._parts: dict[str, tuple[Vec, Vec]] = {}

    def apply(self, node: Node, operands: Sequence[Vec | Table], failure: Callable[[], str]) -> Vec:
        """An elementwise node, or one step of a reduction, after the test of its operands."""
        op, dtype = node.op.combine or node.op, node.result.dtype

        def plain() -> Vec:
            if node.rejects_operands:
                assert op.fails
                rejected = op.fails(*operands, dtype) if op.converts else op.fails(*operands)
                self.jump_if(self.any(rejected), failure(), rarely=True)
            return op.lower(operands, dtype).astype(dtype)

        vecs = [operand for operand in operands if isinstance(operand, Vec)]
        shorter = FORMULAS.get(op.name)
        result = shorter(self, op, dtype, plain, *vecs) if shorter else plain()
        self.made_by.setdefault((result.text, dtype), (op.name, vecs))
        return result

    def arithmetic(self, operator: str, left: Vec, right: Vec) -> Vec:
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

    def compare(self, operator: str, left: Vec, right: Vec) -> Vec:
        return self.emit(BOOL, left.width, _instruction(operator, left, right))

    def is_either_nan(self, left: Vec, right: Vec) -> Vec:
        return self.emit(BOOL, left.width, f"fcmp uno {typed(left)}, {right.text}")

    def overflows(self, operator: str, left: Vec, right: Vec) -> Vec:
        sign = "s" if left.kind == "i" else "u"
        name = f"llvm.{sign}{_INSTRUCTIONS[operator][1]}.with.overflow.{suffix(left)}"
        pair = f"{{{type_of(left)}, {llvm_type(BOOL, left.width)}}}"
        self.declare(name, pair, left, right)
        both = self.emit(left.dtype, 1, f"call {pair} @{name}({typed(left)}, {typed(right)})")
        return self.emit(BOOL, left.width, f"extractvalue {pair} {both.text}, 1")

    def select(self, condition: Vec, chosen: Vec, other: Vec) -> Vec:
        if chosen.kind == "c":
            real = self.select(condition, chosen.real, other.real)
            return real.with_imag(self.select(condition, chosen.imag, other.imag))
        instruction = f"select {typed(condition)}, {typed(chosen)}, {typed(other)}"
        return self.emit(chosen.dtype, chosen.width, instruction)

    def convert(self, vec: Vec, dtype: DType) -> Vec:
        if dtype == BOOL:
            return vec.real.ne(0) | vec.imag.ne(0) if vec.kind == "c" else vec.ne(0)
        growth = 8 * dtype.itemsize - (1 if vec.kind == "b" else 8 * vec.dtype.itemsize)
        if vec.kind == "f" and dtype.kind == "f":
            name = "fpext" if growth > 0 else "fptrunc"
        elif vec.kind == "f":
            name = "fptosi" if dtype.kind == "i" else "fptoui"
        elif dtype.kind == "f":
            name = "sitofp" if vec.kind == "i" else "uitofp"
        elif growth:
            name = "trunc" if growth < 0 else "sext" if vec.kind == "i" else "zext"
        else:
            return self.vec(dtype, vec.width, vec.text)
        return self.emit(dtype, vec.width, f"{name} {typed(vec)} to {llvm_type(dtype, vec.width)}")

    def reinterpret(self, vec: Vec, dtype: DType) -> Vec:
        return self.emit(dtype, vec.width, f"bitcast {typed(vec)} to {llvm_type(dtype, vec.width)}")

    def part(self, vec: Vec, index: int) -> Vec:
        dtype = real_dtype(vec.dtype)
        if vec.known is not None:
            return self.constant((vec.known.real, vec.known.imag)[index], dtype, vec.width)
        if vec.text in self._parts:
            return self._parts[vec.text][index]
        return self.emit(dtype, vec.width, f"extractvalue {typed(vec)}, {index}")

    def complex(self, real: Vec, imag: Vec) -> Vec:
        vec = self.vec(np.result_type(real.dtype, 1j), real.width, "poison")
        for index, part in enumerate((real, imag)):
            vec = self.emit(
                vec.dtype, vec.width, f"insertvalue {typed(vec)}, {typed(part)}, {index}"
            )
        self._parts[vec.text] = real, imag
        return vec

    def repeat(
        self, condition: Callable[..., Vec], step: Callable[..., Sequence[Vec]], *state: Vec
    ) -> Sequence[Vec]:
        variables, again, done = [self.variable(x) for x in state], self.label(), self.label()
        self.go_on_at(again)
        current = [variable.get() for variable in variables]
        self.jump_unless(self.extract(condition(*current), 0), done)
        for variable, following in zip(variables, step(*current), strict=True):
            variable.set(following)
        self.jump(again)
        self.start(done)
        return current

    def patched(self, usual: Vec, is_unusual: Vec, unusual: Callable[[], Vec]) -> Vec:
        result = self.variable(usual)
        with self.when(self.any(is_unusual), rarely=True):
            result.set(is_unusual.select(unusual(), usual))
        return result.get()

    def library(self, function: str, *operands: Vec) -> Vec:
        first = operands[0]
        name = function + "f" * (first.dtype.itemsize == 4)
        elements = [[self.extract(operand, i) for operand in operands] for i in range(first.width)]
        # As a builtin, LLVM would rewrite pow(x, 0.5) and the like, and change the last bit.
        traits = "nobuiltin willreturn memory(none)"
        return self.gather(
            [self.call(name, *e, result=first.dtype, traits=traits) for e in elements]
        )

    def inner_loop(self, function: np.ufunc, *operands: Vec) -> Vec:
        return call_inner_loop(self, function, operands)

    def approximation(self, op: Op) -> Formula | None:
        """Without one, a transcendental function is NumPy's."""
        return op.approximation if machine.fuses_multiply_add() and not self.is_exact else None

    def transcendental(self, op: Op, *operands: Vec) -> Vec:
        formula = self.approximation(op)
        return formula(*operands) if formula else self.inner_loop(getattr(np, op.name), *operands)
