"""Formulas as they are spelt for a GPU."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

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
        """Numba's `range` would divide, to count its passes."""
        index = self.lane(INT64, 1, self.variable(start, stem).name)
        with self.under(f"while {index.text} < {stop.text}"):
            yield index
            self.do(f"{index.text} += {step.text}")
