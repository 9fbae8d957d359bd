"""Floating-point errors, found from values and never from the processor's flags.

An error always gives infinity or NaN, and these survive most later arithmetic. So compiled code
tests only the *sinks*, where they might be lost or leave, and looks closer when one is not finite.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence

from ..ir.graph import Node
from ..ops.lanes import Lane


class Watch:
    """The operations whose errors have yet to be tested for."""

    def __init__(self) -> None:
        self.watched: list[tuple[Sequence[Lane], Lane]] = []
        self._sinks: dict[str, Lane] = {}

    def __bool__(self) -> bool:
        return bool(self.watched)

    def record(self, node: Node, operands: Sequence[Lane], result: Lane) -> None:
        if result.kind not in "fc":
            return
        op = node.op.combine or node.op
        absorbed = [self._sinks.pop(operands[i].text, None) for i in op.propagates]
        if "errors" in node.attrs:
            self.watched.append((operands, result))
        if "errors" in node.attrs or any(sink is not None for sink in absorbed):
            self._sinks[result.text] = result

    def include(self, lane: Lane) -> None:
        self._sinks[lane.text] = lane

    def suspicion(self) -> Lane | None:
        """True in every lane that had an error, and perhaps in others."""
        by_dtype: dict[object, list[Lane]] = {}
        for sink in self._sinks.values():
            by_dtype.setdefault(sink.real.dtype, []).extend(sink.parts)
        totals = [_total(sinks) for sinks in by_dtype.values()]
        return any_of([_is_special(total) for total in totals]) if totals else None

    def symptoms(self) -> Iterator[Lane]:
        """For each operation, one mask for each kind of error that NumPy tells apart."""
        for operands, result in self.watched:
            yield result.is_nan() & ~any_of([operand.is_nan() for operand in operands])
            overflowed = result.is_infinite() & ~any_of([~x.is_finite() for x in operands])
            has_zero = any_of([~operand.astype(bool) for operand in operands])
            yield overflowed & has_zero
            yield overflowed & ~has_zero

    def error(self) -> Lane:
        """True in just the lanes where an operation made an infinity or a NaN."""
        return any_of(
            [
                (result.is_nan() & ~any_of([operand.is_nan() for operand in operands]))
                | (~result.is_finite() & ~any_of([~x.is_finite() for x in operands]))
                for operands, result in self.watched
            ]
        )


def _total(lanes: Sequence[Lane]) -> Lane:
    """Added by halves, which keeps the chain of dependent additions short."""
    half = len(lanes) // 2
    return _total(lanes[:half]) + _total(lanes[half:]) if half else lanes[0]


def _is_special(lane: Lane) -> Lane:
    """Infinity or NaN. A scalar is tested by its exponent, since its loop is short of FP units."""
    if lane.width > 1:
        return (lane - lane).is_nan()
    unsigned = f"u{lane.dtype.itemsize}"
    return lane.view(unsigned) << 1 >= int(lane.dtype.type("inf").view(unsigned)) << 1


def any_of(masks: Sequence[Lane]) -> Lane:
    return functools.reduce(operator.or_, masks)
