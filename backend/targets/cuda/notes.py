"""Floating-point errors and failed checks, which a kernel notes in device memory.

Each launch has a page of float64 words. It starts with a flag for each cause of failure. Then
each operation that may err has a note for each kind of error: a flag, and the operands of the
first thread to meet it. The host reads many pages at once, and has NumPy give the warnings.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...analysis.fp_errors import PendingFpChecks, any_of
from ...exits import CAUSES, Cause
from ...ir.graph import Node
from ...ir.types import FLOAT64, DType
from ...nest.replay import give_warnings
from ...ops.vec import Vec
from ..numba.source import listed, type_name
from ._queue import Queue
from .device import Pointer
from .source import CudaSource
from .views import Array, View

_WORD = FLOAT64.itemsize
_CAPACITY = 1 << 20  # bytes; a loop waits for the device whenever it has filled so many
Step = tuple[Node, Sequence[Vec], Vec]  # an operation, its operands and its result


class _Notes(NamedTuple):
    """Those of one operation."""

    start: int
    kinds: int  # of error
    dtypes: tuple[DType, ...]

    @property
    def width(self) -> int:
        return 1 + sum(1 + (dtype.kind == "c") for dtype in self.dtypes)

    def operands(self, page: Array) -> Iterator[list[Array]]:
        notes = page[self.start : self.start + self.kinds * self.width].reshape(self.kinds, -1)
        for note in notes[notes[:, 0] != 0]:
            words = iter(note[1:].tolist())
            yield [
                np.array([complex(next(words), next(words)) if x.kind == "c" else next(words)], x)
                for x in self.dtypes
            ]


class Watcher(PendingFpChecks):
    """Keeps the nodes too."""

    def __init__(self) -> None:
        super().__init__()
        self.erring: list[Step] = []

    def record(self, node: Node, operands: Sequence[Vec], result: Vec) -> None:
        count = len(self.watched)
        super().record(node, operands, result)
        self.erring += [(node, operands, result)] * (len(self.watched) - count)


class Page:
    """The layout of a kernel's page, and the code that writes it."""

    def __init__(self, can_fail: bool) -> None:
        self.can_fail, self.size = can_fail, CAUSES * can_fail
        self.functions: dict[str, str] = {}  # the sources of those that the kernel calls
        self._notes: dict[Node, _Notes] = {}

    @property
    def bytes(self) -> int:
        return self.size * _WORD

    def failure(self, cause: Cause) -> str:
        """A barrier does not wait for a thread that has ended."""
        return f"page[{int(cause)}] = 1.0; return"

    def test(self, source: CudaSource, watcher: Watcher) -> None:
        if not watcher.erring or not (totals := watcher.totals()):
            return
        with source.when(any_of([~total.is_finite() for total in totals])):
            for node, operands, result in watcher.erring:
                dtypes = tuple(operand.dtype for operand in operands)
                name, count = self._noting_function(node, dtypes, result.dtype)
                if node not in self._notes:
                    self._notes[node] = _Notes(self.size, count, dtypes)
                    self.size += count * self._notes[node].width
                start = source.constant(self._notes[node].start)
                source.do(f"{name}(page, {listed([start, result, *operands])})")

    def _noting_function(
        self, node: Node, dtypes: tuple[DType, ...], dtype: DType
    ) -> tuple[str, int]:
        """Its name, and how many notes it has. Real operations of one signature share theirs."""
        source, pending = CudaSource(), PendingFpChecks()
        operands = [source.vec(each, 1, f"x{i}") for i, each in enumerate(dtypes)]
        pending.record(node, operands, source.vec(dtype, 1, "result"))
        symptoms, parts = list(pending.symptoms()), [part for x in operands for part in x.parts]
        for number, symptom in enumerate(symptoms):
            first = number * (1 + len(parts))
            with source.when(symptom), source.under(f"if claim(page, start + {first})"):
                for place, part in enumerate(parts, first + 1):
                    source.do(f"page[start + {place}] = {part.astype(FLOAT64).text}")
        kinds = [node.name] * (dtype.kind == "c") + [*map(type_name, (*dtypes, dtype))]
        name = f"note_{'_'.join(kinds)}_error"
        self.functions[name] = source.text(f"def {name}(page, start, result, {listed(operands)}):")
        return name, len(symptoms)

    def read(self, words: Array) -> Cause:
        """Give the warnings, or else the cause of failure. A refuted speculation comes first."""
        if self.can_fail:
            return max(map(Cause, np.flatnonzero(words[:CAUSES]).tolist()), default=Cause.FAILED)
        calls = {node: list(notes.operands(words)) for node, notes in self._notes.items()}
        give_warnings({node: operands for node, operands in calls.items() if operands})
        return Cause.REACHED


class Log:
    """The pages of the launches that have not been looked at yet. The queue deals them out."""

    def __init__(self, queue: Queue, allocate: Callable[[int], Pointer]) -> None:
        self.queue, self.allocate = queue, allocate
        self._memory: Pointer | None = None

    def renew(self) -> None:
        """Make room for pages."""
        if self._memory is not None:
            self.read()
            return
        self._memory, queue = self.allocate(_CAPACITY), self.queue
        queue.page, queue.log_end = self._memory.ptr, self._memory.ptr + _CAPACITY
        queue.zero(queue.page, _CAPACITY)

    def read(self) -> Cause:
        """Wait for the launches, give their warnings, and tell whether the last has failed."""
        queue, cause = self.queue, Cause.REACHED
        if pages := queue.pages:
            start = queue.log_end - _CAPACITY
            words = np.empty((queue.page - start) // _WORD)
            queue.pages, queue.page = [], start
            queue.download(View.of(words).address, start, words.nbytes)
            if words.any():
                queue.zero(start, words.nbytes)
                for page in pages:
                    own, words = words[: page.size], words[page.size :]
                    cause = page.read(own) if own.any() else Cause.REACHED
        return cause
