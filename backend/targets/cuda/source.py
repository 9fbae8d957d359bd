"""Formulas as they are spelt for a GPU."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator

from ...ir.types import INT64
from ...ops import Op
from ...ops.lanes import Lane
from ..numba.source import Source

# NVVM and the assembler would both contract the operators into fused multiply-adds.
ROUNDED = {"+": "add", "-": "subtract", "*": "multiply"}


class CudaSource(Source):
    bare_literals = ()  # the simulator would take them for Python's numbers

    def arithmetic(self, operator: str, left: Lane, right: Lane) -> Lane:
        if left.kind == "f" and operator in ROUNDED:
            return self.function_of(ROUNDED[operator], (left, right), left.dtype)
        return super().arithmetic(operator, left, right)

    def transcendental(self, op: Op, *operands: Lane) -> Lane:
        return self.library(op.c_name, *operands)

    def register(self, name: str, stem: str = "v") -> Lane:
        """Such as `threadIdx.x`."""
        with self.at_entry():
            return self.emit(INT64, f"i64(cuda.{name})", stem)

    @contextlib.contextmanager
    def striding(self, start: Lane, stop: Lane, step: Lane, stem: str = "i") -> Iterator[Lane]:
        """Numba's `range` would divide, to count its iterations."""
        index = self.lane(INT64, 1, self.variable(start, stem).name)
        with self.under(f"while {index.text} < {stop.text}"):
            yield index
            self.do(f"{index.text} += {step.text}")

    @contextlib.contextmanager
    def batch(
        self, first: Lane, stop: Lane, step: Lane, size: int, load: Callable[[Lane], list[Lane]]
    ) -> Iterator[tuple[Lane, list[Lane]]]:
        """Load for up to `size` positions, of which `first` must lie before `stop`, and then give
        each with its lanes. These move up a row at a time, so the body is written only once."""
        lanes = load(first)
        if size == 1:
            yield first, lanes
            return
        rows = [[self.variable(lane, "ahead") for lane in lanes]]
        for number in range(1, size):
            rows.append([self.variable(self.constant(0, x.dtype), "ahead") for x in lanes])
            position = first + step * number
            with self.when(position < stop):
                for variable, lane in zip(rows[-1], load(position), strict=True):
                    variable.set(lane)
        with self.striding(*map(self.constant, (0, size, 1)), "k") as taken:
            position = first + step * taken
            self.jump_unless(position < stop, "break")
            yield position, [variable.get() for variable in rows[0]]
            for row, following in itertools.pairwise(rows):
                for variable, other in zip(row, following, strict=True):
                    self.do(f"{variable.name} = {other.name}")
