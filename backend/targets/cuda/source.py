"""Formulas as they are spelt for a GPU."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from ...ir.types import INT64
from ...ops import Op
from ...ops.vec import Vec
from ..numba.source import Source

# NVVM and the assembler would both contract the operators into fused multiply-adds.
ROUNDED = {"+": "add", "-": "subtract", "*": "multiply"}
_INT32, _FAR = np.dtype(np.int32), 1 << 30


class CudaSource(Source):
    bare_literals = ()  # the simulator would take them for Python's numbers

    def arithmetic(self, operator: str, left: Vec, right: Vec) -> Vec:
        if left.kind == "f" and operator in ROUNDED:
            return self.function_of(ROUNDED[operator], (left, right), left.dtype)
        return super().arithmetic(operator, left, right)

    def transcendental(self, op: Op, *operands: Vec) -> Vec:
        result = self.library(op.c_name, *operands)
        if op.name != "hypot":
            return result
        # libdevice's may round the largest number up to infinity, though the other adds nothing.
        a, b = map(abs, operands)
        large, small = (a > b).select(a, b), (a > b).select(b, a)
        return (small < large * 2.0**-28).select(large, result)

    def register(self, name: str, stem: str = "v") -> Vec:
        """Such as `threadIdx.x`."""
        with self.at_entry():
            return self.emit(INT64, f"i64(u32(cuda.{name}))", stem)

    @contextlib.contextmanager
    def striding(self, start: Vec, stop: Vec, step: Vec, stem: str = "i") -> Iterator[Vec]:
        """Numba's `range` would divide, to count its iterations."""
        index = self.vec(INT64, 1, self.variable(start, stem).name)
        with self.under(f"while {index.text} < {stop.text}"):
            yield index
            self.do(f"{index.text} += {step.text}")

    @contextlib.contextmanager
    def batch(
        self, first: Vec, stop: Vec, step: Vec, size: int, load: Callable[[Vec], list[Vec]]
    ) -> Iterator[tuple[Vec, list[Vec]]]:
        """Load for up to `size` positions, of which `first` must lie before `stop`, and then give
        each with its lanes. These move up a row at a time, so the body is written only once."""
        vecs = load(first)
        if size == 1:
            yield first, vecs
            return
        # A step is short, and a GPU compares 32 bits in half the time.
        left = stop - first
        left, short = ((left < _FAR).select(left, _FAR).astype(_INT32), step.astype(_INT32))
        rows = [[self.variable(vec, "ahead") for vec in vecs]]
        for number in range(1, size):
            rows.append([self.variable(self.constant(0, x.dtype), "ahead") for x in vecs])
            with self.when(short * number < left):
                for variable, vec in zip(rows[-1], load(first + step * number), strict=True):
                    variable.set(vec)
        with self.striding(self.constant(0), self.constant(size), self.constant(1), "k") as taken:
            self.jump_unless(short * taken.astype(_INT32) < left, "break")
            yield first + step * taken, [variable.get() for variable in rows[0]]
            for row, following in itertools.pairwise(rows):
                for variable, other in zip(row, following, strict=True):
                    self.do(f"{variable.name} = {other.name}")
