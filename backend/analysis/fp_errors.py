"""Floating-point errors, found from values and never from the processor's flags.

An error always gives infinity or NaN, and these survive most later arithmetic. So compiled code
tests only the *sinks*, where they might be lost or leave, and looks closer when one is not finite.
"""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from ..ir.graph import Node
from ..ir.types import DType
from ..ops.vec import Vec
from .domain import is_along_rows

Step = tuple[Sequence[Vec], Vec]  # the operands and the result of a real operation
_TOTAL = ("add", "subtract", "multiply", "square", "cast", "exp")  # NaN only from NaN or infinity
_SIZES = ("absolute", "magnitude")


class PendingFpChecks:
    """The operations whose errors have yet to be tested for."""

    def __init__(self) -> None:
        self.watched: list[tuple[str, Sequence[Vec], Vec]] = []
        self._sinks: dict[str, Vec] = {}

    def __bool__(self) -> bool:
        return bool(self.watched)

    def copy(self) -> PendingFpChecks:
        other = PendingFpChecks()
        vars(other).update({name: held.copy() for name, held in vars(self).items()})
        return other

    def record(self, node: Node, operands: Sequence[Vec], result: Vec) -> None:
        if result.kind not in "fc":
            return
        op = node.op.combine or node.op
        if op.name in _SIZES and operands[0].kind == "c":
            # If it is only compared, it is seldom computed. It overflows only where its span does.
            if "errors" not in node.attrs:
                return
            if node.attrs["errors"] == "check":
                operands, result = operands[0].parts, _span(operands[0])
        absorbed = [self._sinks.pop(operands[i].text, None) for i in op.propagates]
        if "errors" in node.attrs:
            self.watched.append((op.name, operands, result))
            if op.name == "divide" and result.kind == "c":
                for operand in operands:  # a sum of its parts may overflow, and leave no trace
                    self.include(_span(operand))
        if "errors" in node.attrs or any(sink is not None for sink in absorbed):
            self._sinks[result.text] = result

    def include(self, vec: Vec) -> None:
        self._sinks[vec.text] = vec

    def exclude(self, vec: Vec) -> None:
        self._sinks.pop(vec.text, None)

    def totals(self) -> list[Vec]:
        """The sinks of each dtype combined: finite unless there was an error, or nearly one."""
        by_dtype: dict[object, list[Vec]] = {}
        for sink in self._sinks.values():
            by_dtype.setdefault(sink.real.dtype, []).extend(sink.parts)
        return [_total(sinks) for sinks in by_dtype.values()]

    def suspicion_beyond_nan(self) -> Vec:
        """True in every lane that had an error, but not for a NaN that merely passes through, which
        so costs no mispredicted branch. An error needs an infinity, or an operation's own NaN."""
        values = {x.text: x for operands, result in self.steps() for x in (*operands, result)}
        peaks: dict[object, Vec] = {}
        for part in (part for x in values.values() for part in x.parts if x.kind in "fc"):
            if part.known is None or abs(part.known) == math.inf:
                peak, size = peaks.get(part.dtype, part.like(0)), abs(part)
                peaks[part.dtype] = (size > peak).select(size, peak)
        new_nans = [_is_new_nan(*operation) for operation in self.steps(skipping=_TOTAL)]
        return any_of([peak.eq(math.inf) for peak in peaks.values()] + new_nans)

    def symptoms(self) -> Iterator[Vec]:
        """For each operation, one mask for each kind of error that NumPy tells apart."""
        for step in self.steps():
            yield from symptoms_of(*step)

    def error(self) -> Vec:
        """True in just the lanes where an operation made an infinity or a NaN."""
        is_finite, is_number = functools.cache(Vec.is_finite), functools.cache(_is_number)
        errors = []
        for operands, result in self.steps():
            doubtful = [x for x in operands if not _is_known_finite(x)]
            for test in (is_finite, is_number):
                errors.append(_all_of([~test(result), *map(test, doubtful)]))
        return any_of(errors)

    def steps(self, skipping: Sequence[str] = ()) -> Iterator[Step]:
        for name, operands, result in self.watched:
            if name not in skipping:
                is_real = result.kind == "f"
                yield from [(operands, result)] if is_real else _real_steps(name, operands, result)
                if is_real and name == "power" and not _is_known_finite(exponent := operands[1]):
                    # With AVX-512, NumPy reports some infinite powers of finite numbers.
                    stand_in = exponent.is_infinite().select(1, exponent.like(math.nan))
                    yield (operands[0], stand_in), result


def symptoms_of(operands: Sequence[Vec], result: Vec) -> tuple[Vec, Vec, Vec]:
    """An invalid operation, a division by zero and an overflow."""
    overflowed = _all_of([result.is_infinite(), *(x.is_finite() for x in operands)])
    has_zero = any_of([~operand.astype(bool) for operand in operands])
    return _is_new_nan(operands, result), overflowed & has_zero, overflowed & ~has_zero


def special_part(term: Vec) -> Vec:
    """These add up to NaN if some order of adding the terms might have an error: if they have both
    infinities, or one so large that it could lead to an overflow."""
    is_special = abs(term) > least_special(term.dtype)
    return is_special.select(term.is_finite().select(math.nan, term), 0)


def is_suspect_sum(total: Vec, special: Vec, nonfinite_expected: bool) -> Vec:
    """Only careful code adds up the special parts."""
    return ~total.is_finite() & special.is_nan() if nonfinite_expected else ~total.is_finite()


def least_special(dtype: DType) -> float:
    return float(np.finfo(dtype).max) / 2**40


def notes_errors(kernel: Node, nonfinite_expected: bool) -> bool:
    """Whether its elementwise errors are noted. Otherwise they fail. Where they are common, a sum
    that can fail does not make them."""
    assert kernel.body
    failing = (node for node in kernel.body.nodes if node.can_fail)
    return all(
        nonfinite_expected and node.name == "sum" and is_along_rows(node) for node in failing
    )


def _span(number: Vec) -> Vec:
    return abs(number.real) + abs(number.imag)


def _real_steps(name: str, operands: Sequence[Vec], result: Vec) -> Iterator[Step]:
    """Real operations with the errors of a complex one: a NaN in one part hides none in the
    other."""
    a, b = operands[0], operands[-1]
    if name in ("multiply", "square"):
        factors = [(x, y) for x in a.parts for y in b.parts]
        products = [x * y for x, y in factors]
        yield from zip(factors, products, strict=True)
        yield products[::3], result.real
        yield products[1:3], result.imag
    elif name == "divide":
        span = _span(b)
        yield b.parts, span
        yield a.parts, _span(a)
        yield [span.like(1)], span  # NumPy reports comparing the parts of a NaN divisor
        yield b.parts, abs(b.real) - abs(b.imag)
        yield [span], 2 / span  # NumPy multiplies by a reciprocal, which is at most this
        for part in a.parts:
            yield (part, span), part / span
            for other in b.parts:
                yield (part, other / span), part * (other / span)
        for part in result.parts:
            yield (*a.parts, *b.parts), part
    else:
        yield [x.real for x in operands], result.real
        yield [x.imag for x in operands], result.imag


def _is_known_finite(vec: Vec) -> bool:
    return vec.known is not None and cmath.isfinite(vec.known)


def _is_number(vec: Vec) -> Vec:
    return ~vec.is_nan() if vec.kind == "c" else vec.eq(vec)


def _is_new_nan(operands: Sequence[Vec], result: Vec) -> Vec:
    return _all_of([result.is_nan(), *map(_is_number, operands)])


def _total(vecs: Sequence[Vec]) -> Vec:
    """Combined as a shallow tree. A multiply-add takes three at once and loses no infinity or NaN;
    float64 has the range for that to overflow seldom."""
    if len(vecs) >= 3 and vecs[0].dtype.itemsize == 8:
        return vecs[0].machine.exact("fmuladd", *(_total(vecs[i::3]) for i in range(3)))
    return _total(vecs[::2]) + _total(vecs[1::2]) if vecs[1:] else vecs[0]


def any_of(masks: Sequence[Vec]) -> Vec:
    return functools.reduce(operator.or_, masks)


def _all_of(masks: Sequence[Vec]) -> Vec:
    return functools.reduce(operator.and_, masks)
