"""Has NumPy give the warnings that a kernel's suspect elements call for.

A kernel writes a note for each suspect group of elements: the number of a probe, then the values
that the probe's terms are computed from. NumPy runs the same operations on them, from the user's
own lines, and warns if there is cause.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..exits import Cause
from ..ir.graph import Node, Value
from ..ops import Kind
from ..origins import function_at
from ..records import field, record
from .nest import Term

Column = np.ndarray[Any, Any]
_TOLERATED_NOTES = 32  # in all; more show that infinity or NaN is no rarity in this data
# A sum's warning points into the function of NumPy's that the user called.
_SUMMING: dict[str, Any] = {
    "np.sum": np.sum,
    ".sum": np.ndarray.sum,
    "np.mean": np.mean,
    "reduce": np.add.reduce,
}


@record
class Probe:
    """One place in a kernel that writes notes."""

    leaves: list[Term]  # each is noted as `width` elements, padded to whole words
    watched: list[Term]  # a reduction's leaves are its total and the sum of |non-finite terms|
    width: int

    def offsets(self) -> list[int]:
        """Where each leaf starts in a note, and then where the note ends."""
        offsets = [8]
        for leaf in self.leaves:
            offsets.append(offsets[-1] + -(-leaf.dtype.itemsize * self.width // 8) * 8)
        return offsets


@record
class Replay:
    refute: Callable[[Cause], None]
    probes: list[Probe] = field(default_factory=list)
    note_count: int = 0

    @property
    def note_size(self) -> int:
        return max((probe.offsets()[-1] for probe in self.probes), default=8)

    def __call__(self, data: bytes) -> None:
        notes = np.frombuffer(data, np.uint8).reshape(-1, self.note_size)
        numbers = notes[:, :8].copy().view(np.int64).ravel()
        calls: dict[Node, list[list[Column]]] = {}
        sums: dict[object, Node] = {}  # a sum that fusion has split in two still warns once
        with np.errstate(all="ignore"):
            for number in set(numbers.tolist()):
                for node, operands in _calls(self.probes[number], notes[numbers == number]):
                    if node.op.kind is Kind.REDUCTION:
                        node = sums.setdefault(node.origins, node)
                    calls.setdefault(node, []).append(operands)
        self.note_count += len(notes)
        if self.note_count > _TOLERATED_NOTES:
            self.refute(Cause.FINITE)
        due = [(origin, node) for node in calls for origin in node.origins]
        for origin, node in sorted(due, key=lambda pair: pair[0].sequence):
            operands = [np.concatenate(columns) for columns in zip(*calls[node], strict=True)]
            function, arguments = _as_numpy_calls_it(node, operands)
            function_at(origin, "lambda function, arguments: function(*arguments)")(
                function, arguments
            )


def _as_numpy_calls_it(node: Node, operands: list[Column]) -> tuple[Any, list[Any]]:
    if node.op.kind is Kind.REDUCTION:
        return _SUMMING[node.attrs.get("through", "np.sum")], [np.stack(operands), 0]
    if "combine" in node.attrs:
        ufunc: Any = node.op.reference
        shape = (1, -1) if "through" in node.attrs else (-1,)  # two axes avoid the fast path
        places = np.arange(len(operands[0])).reshape(shape)
        return ufunc.at, [operands[0], places, operands[1].reshape(shape)]
    if node.attrs.get("through") == "np.diff":
        return np.diff, [np.stack(operands[::-1]), 1, 0]
    if node.name == "cast":
        return operands[0].astype, [node.result.dtype]
    return node.op.reference, operands


def _calls(probe: Probe, notes: Column) -> list[tuple[Node, list[Column]]]:
    noted = [
        notes[:, offset : offset + leaf.dtype.itemsize * probe.width]
        .copy()
        .view(leaf.dtype)
        .ravel()
        for leaf, offset in zip(probe.leaves, probe.offsets(), strict=False)
    ]
    first = probe.watched[0]
    if first.is_reduction:
        assert first.node
        return [(first.node, _witnesses_of_sum(*noted))]
    columns = dict(zip(probe.leaves, noted, strict=True))

    def column(term: Term) -> Column:
        if term not in columns:
            if isinstance(term.source, Value):
                columns[term] = np.full(len(notes) * probe.width, term.source.known, term.dtype)
            else:
                assert term.node
                op = term.node.op.combine or term.node.op
                columns[term] = op.compute([column(x) for x in term.operands], term.dtype)
        return columns[term]

    return [(t.node, [column(x) for x in t.operands]) for t in probe.watched if t.node]


def _witnesses_of_sum(total: Column, special: Column) -> list[Column]:
    """Pairs whose sums have the errors that the totals show. Once a term is NaN, the others'
    errors depend on the order of addition, and none is reported."""
    largest = np.finfo(total.dtype).max
    overflowed = bool(np.any(~np.isfinite(total) & (special == 0)))
    invalid = bool(np.any(np.isnan(total) & ~np.isnan(special)))
    left = [0, *[largest] * overflowed, *[np.inf] * invalid]
    right = [0, *[largest] * overflowed, *[-np.inf] * invalid]
    return [np.array(left, total.dtype), np.array(right, total.dtype)]
