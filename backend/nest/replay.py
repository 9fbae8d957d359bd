"""Has NumPy give the warnings that a kernel's suspect elements call for.

A kernel writes a note for each suspect group of elements: the number of an error site, then the
values that the site's terms are computed from. NumPy runs the same operations on them, from the
user's own lines, and warns if there is cause.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..exits import Cause, Settings
from ..ir.graph import Node, Value
from ..ops import Kind
from ..origins import function_at
from ..records import field, record
from .ir import Term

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
class FpErrorSite:
    """One place in a kernel that writes notes."""

    leaves: list[Term]  # each is noted as `width` elements, padded to whole words
    watched: list[Term]  # a reduction's leaves are its total and the sum of |non-finite terms|
    width: int
    # If the kernel took the elements through several iterations: what some leaves are in the next.
    # The next error site then has a note for each, of the leaves that all elements share.
    successors: list[tuple[Term, Term]] | None = None

    def offsets(self) -> list[int]:
        """Where each leaf starts in a note, and then where the note ends."""
        offsets = [8]
        for leaf in self.leaves:
            offsets.append(offsets[-1] + -(-leaf.dtype.itemsize * self.width // 8) * 8)
        return offsets


@record
class Replay:
    settings: Settings
    error_sites: list[FpErrorSite] = field(default_factory=list)
    note_count: int = 0

    @property
    def note_size(self) -> int:
        return max((site.offsets()[-1] for site in self.error_sites), default=8)

    def _by_site(self, data: bytes) -> list[tuple[FpErrorSite, Column]]:
        notes = np.frombuffer(data, np.uint8).reshape(-1, self.note_size)
        numbers = notes[:, :8].copy().view(np.int64).ravel()
        self.note_count += len(notes)
        if self.note_count > _TOLERATED_NOTES and Cause.FINITE not in self.settings.refuted:
            self.settings.refute(Cause.FINITE)
        return [(self.error_sites[n], notes[numbers == n]) for n in sorted(set(numbers.tolist()))]

    def condensed(self, data: bytes) -> bytes:
        """A few of the notes, which call for the same warnings as all of them."""
        return b"".join(
            note.tobytes()
            for site, notes in self._by_site(data)
            for note in _witnesses(site, notes, _errors(site, notes))
        )

    def __call__(self, data: bytes) -> None:
        noted = self._by_site(data)
        if noted[0][0].successors is not None:
            for iterations in noted[1:]:  # there are none if the loop has ended at once
                _warn_for_each_iteration(*noted[0], *iterations)
            return
        calls: dict[Node, list[list[Column]]] = {}
        sums: dict[object, Node] = {}  # a sum that fusion has split in two still warns once
        with np.errstate(all="ignore"):
            for site, its_notes in noted:
                for node, operands in _calls(site, its_notes):
                    if node.op.kind is Kind.REDUCTION:
                        node = sums.setdefault(node.origins, node)
                    calls.setdefault(node, []).append(operands)
        give_warnings(calls)


def give_warnings(calls: dict[Node, list[list[Column]]]) -> None:
    due = [(origin, node) for node in calls for origin in node.origins]
    for origin, node in sorted(due, key=lambda pair: pair[0].sequence):
        operands = [np.concatenate(columns) for columns in zip(*calls[node], strict=True)]
        function, arguments = _as_numpy_calls_it(node, operands)
        function_at(origin, "lambda function, arguments: function(*arguments)")(function, arguments)


def _warn_for_each_iteration(
    site: FpErrorSite, notes: Column, shared: FpErrorSite, iterations: Column
) -> None:
    assert site.successors is not None
    leaves, length = _leaves(site, notes), len(notes) * site.width
    scalars = _leaves(shared, iterations)
    for number in range(len(iterations)):
        leaves |= {term: np.full(length, column[number]) for term, column in scalars.items()}
        columns = _Columns(leaves, length)
        with np.errstate(all="ignore"):
            calls = {node: [operands] for node, operands in columns.calls(site.watched)}
            leaves |= {leaf: columns[term] for leaf, term in site.successors}
        give_warnings(calls)


def _errors(site: FpErrorSite, notes: Column) -> set[tuple[Node, str]]:
    """Each operation that errs on these notes, with each kind of its errors."""
    with np.errstate(all="ignore"):
        calls = _calls(site, notes)
    errors: set[tuple[Node, str]] = set()
    for node, operands in calls:
        kinds: dict[str, int] = {}
        function, arguments = _as_numpy_calls_it(node, operands)
        with np.errstate(all="call", under="ignore", call=kinds.__setitem__):
            function(*arguments)
        errors.update((node, kind) for kind in kinds)
    return errors


def _witnesses(site: FpErrorSite, notes: Column, errors: set[tuple[Node, str]]) -> list[Column]:
    """At most one note for each of these errors, found by bisection."""
    if not errors or len(notes) == 1:
        return list(notes[: len(errors)])
    first, second = np.array_split(notes, 2)
    early = errors & _errors(site, first)
    return _witnesses(site, first, early) + _witnesses(site, second, errors - early)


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
    if node.attrs.get("through") == "np.outer":
        return np.outer, _witnesses_of_outer(*operands)
    if node.name == "cast":
        return operands[0].astype, [node.result.dtype]
    return node.op.reference, operands


def _leaves(site: FpErrorSite, notes: Column) -> dict[Term, Column]:
    return dict(zip(site.leaves, _noted(site, notes), strict=True))


def _noted(site: FpErrorSite, notes: Column) -> list[Column]:
    return [
        notes[:, offset : offset + leaf.dtype.itemsize * site.width].copy().view(leaf.dtype).ravel()
        for leaf, offset in zip(site.leaves, site.offsets(), strict=False)
    ]


class _Columns(dict[Term, Column]):
    """Each term's elements, which NumPy computes from the leaves when they are asked for."""

    def __init__(self, leaves: dict[Term, Column], length: int) -> None:
        super().__init__(leaves)
        self.length = length

    def __missing__(self, term: Term) -> Column:
        if isinstance(term.source, Value):
            return np.full(self.length, term.source.known, term.dtype)
        assert term.node
        op = term.node.op.combine or term.node.op
        return self.setdefault(term, op.compute([self[x] for x in term.operands], term.dtype))

    def calls(self, terms: list[Term]) -> list[tuple[Node, list[Column]]]:
        return [(t.node, [self[x] for x in t.operands]) for t in terms if t.node]


def _calls(site: FpErrorSite, notes: Column) -> list[tuple[Node, list[Column]]]:
    first = site.watched[0]
    if first.is_reduction:
        assert first.node
        return [(first.node, _witnesses_of_sum(*_noted(site, notes)))]
    return _Columns(_leaves(site, notes), len(notes) * site.width).calls(site.watched)


def _witnesses_of_sum(total: Column, special: Column) -> list[Column]:
    """Pairs whose sums have the errors that the totals show. Once a term is NaN, the others'
    errors depend on the order of addition, and none is reported."""
    largest = np.finfo(total.dtype).max
    overflowed = bool(np.any(~np.isfinite(total) & (special == 0)))
    invalid = bool(np.any(np.isnan(total) & ~np.isnan(special)))
    left = [0, *[largest] * overflowed, *[np.inf] * invalid]
    right = [0, *[largest] * overflowed, *[-np.inf] * invalid]
    return [np.array(left, total.dtype), np.array(right, total.dtype)]


def _witnesses_of_outer(left: Column, right: Column) -> list[Column]:
    """Vectors whose outer product has just the errors of this elementwise one."""
    with np.errstate(all="ignore"):
        product = left * right
    overflowed = np.any(np.isinf(product) & np.isfinite(left) & np.isfinite(right))
    invalid = np.any(np.isnan(product) & ~np.isnan(left) & ~np.isnan(right))
    factor = np.finfo(product.dtype).max if overflowed else 1
    return [
        np.array([factor, np.inf if invalid else 0], product.dtype),
        np.array([factor, 0], product.dtype),
    ]
