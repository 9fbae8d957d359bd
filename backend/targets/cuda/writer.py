"""What the writers of both kinds of kernel share: indices, elements and batches.

A GPU reaches its bandwidth only if each thread has several loads in flight. So a thread loads for a
*batch* of elements before it computes or stores any. Every load of a nest sees memory as it was
before the nest, so this changes nothing else.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ...analysis.fp_errors import PendingFpChecks
from ...ir.types import INT64
from ...nest.ir import Access, Nest, Term, needed_by
from ...ops.vec import Vec
from ..numba.elements import Elements
from .arguments import Argument, Arguments, Role, value_at
from .device import Device
from .notes import Page, Watcher
from .source import CudaSource

# The first size whose batch needs no more than so many registers of 4 bytes.
_BATCHES = {8: 8, 4: 48, 2: 64}


class DeviceElements(Elements):
    around: Arguments

    def place(self, access: Access) -> str:
        return value_at(self.destination(access), access.array.dtype)

    def store(self, access: Access, term: Term) -> None:
        self.source.do(f"{self.destination(access)} = {self.vecs[term].text}")

    def destination(self, access: Access) -> str:
        pairs = zip(access.axes, self.indices, strict=True)
        return self.around.place(access.array, {a: i for a, i in pairs if a is not None})


def _is_plain_gather(term: Term, known: Mapping[Term, Vec]) -> bool:
    """Whether its indices need no load, and come with no check or warning, as those of a roll."""
    if not (term.node and term.node.name == "gather"):
        return False
    return not any(
        isinstance(each.source, Access)
        or each.is_checked
        or (each.node and (each.node.can_fail or each.node.op.combine))
        for each in needed_by([term], known, rows_too=True)
        if each not in known
    )


class Batch:
    """Which terms are loaded ahead, as these loops move."""

    def __init__(
        self, terms: Sequence[Term], loops: Sequence[int], known: Mapping[Term, Vec]
    ) -> None:
        self.known = known
        self.fixed: list[Term] = []  # loaded once for all of its elements
        self.moving: list[Term] = []
        for term in (term for term in terms if term not in known):
            if isinstance(term.source, Access):
                moves = any(term.source.axes[loop] is not None for loop in loops)
                (self.moving if moves else self.fixed).append(term)
            elif _is_plain_gather(term, known):
                self.moving.append(term)
        registers = sum(-(-term.dtype.itemsize // 4) for term in self.moving)
        self.size = next((size for size, most in _BATCHES.items() if size * registers <= most), 1)


class Writer:
    batch = 1  # of a tile's threads
    has_last_stage = False  # which finishes each point, once all of its pieces are done

    def __init__(self, nest: Nest, can_fail: bool, device: Device) -> None:
        self.nest, self.source, self.page = nest, CudaSource(), Page(can_fail)
        self.arguments = Arguments(self.source, self.page, can_fail and any(nest.reduced))
        self.device = device

    def write(self) -> None:
        raise NotImplementedError

    def count(self, extents: Iterable[int]) -> Vec:
        """The product of these extents: one for each loop, and then the tiles along x and y."""
        counts = (self.arguments.take(Argument(Role.EXTENT, number=n)) for n in extents)
        return functools.reduce(operator.mul, counts, self.source.constant(1))

    def unravel(self, position: Vec, extents: Sequence[int]) -> dict[int, Vec]:
        """An index for each extent, from a position among all of them. A GPU has no divider."""
        indices = {}
        for extent in extents[:0:-1]:
            roles = (Role.MULTIPLIER, Role.SHIFT)
            reciprocal = [self.arguments.take(Argument(role, number=extent)) for role in roles]
            rest = self.source.function_of("scaled", [position, *reciprocal], INT64)
            indices[extent], position = position - rest * self.count([extent]), rest
        return indices | dict.fromkeys(extents[:1], position)

    def elements(
        self, indices: Mapping[int, Vec], known: Mapping[Term, Vec] = {}
    ) -> DeviceElements:
        every = [indices.get(loop, self.source.constant(0)) for loop in range(len(self.nest.loops))]
        elements = DeviceElements(self.source, self.arguments, every)
        elements.vecs.update(known)
        return elements

    def compute(self, elements: Elements, terms: Iterable[Term]) -> None:
        elements.compute(terms, watcher := Watcher())
        self.page.test(self.source, watcher)

    @contextlib.contextmanager
    def each_of(
        self,
        batch: Batch,
        first: Vec,
        stop: Vec,
        step: Vec,
        indices_at: Callable[[Vec], Mapping[int, Vec]],
    ) -> Iterator[DeviceElements]:
        """The elements of a batch that lie before `stop`, as the first must."""
        shared = self.elements(indices_at(first), batch.known)
        shared.compute(batch.fixed, PendingFpChecks())

        def load(position: Vec) -> list[Vec]:
            ahead = self.elements(indices_at(position), shared.vecs)
            ahead.compute(needed_by(batch.moving, shared.vecs, rows_too=True), PendingFpChecks())
            return [ahead.vecs[term] for term in batch.moving]

        with self.source.batch(first, stop, step, batch.size, load) as (position, vecs):
            loaded = dict(zip(batch.moving, vecs, strict=True))
            yield self.elements(indices_at(position), shared.vecs | loaded)
