"""Takes several short inner loops at once, in vectors: a small matrix, or one of a stack.

An operand is read as the stretch of memory that holds its elements, and shuffled into place.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence

from ....ir.aliases import base_of
from ....ir.sizes import most_elements
from ....nest.ir import Access, Counter, Nest, Term
from ....nest.phases import schedule
from ....ops.lanes import Lane
from ....passes.partition import TINY
from ....records import frozen, replace
from ..loading import engine
from .elements import Elements
from .rows import Range, RowWriter

_MOST_ELEMENTS, _LONGEST_STRETCH = 16, 32
_LINE, _AHEAD, _BEYOND_CACHE = 64, 4096, 2**20  # bytes


@frozen
class Patch:
    first_loop: int
    width: int  # of the widest vector
    offsets: dict[Access, list[int]]  # of each lane, in elements


def patch_for(rows: RowWriter, is_repeated: bool) -> Patch | None:
    """A tiny nest is one patch, if it runs often enough to repay the longer code."""
    nest, counts = rows.nest, [count.known or _MOST_ELEMENTS + 1 for count in rows.counts]
    firsts = (n for n in range(len(counts) - 1) if math.prod(counts[n:]) <= _MOST_ELEMENTS)
    first, is_tiny = next(firsts, None), nest.most_elements <= TINY
    if (
        first is None
        or any(nest.reduced)
        or nest.serial_stores
        or not (is_repeated if is_tiny else nest.split in range(first))
        or any(t.dtype.kind == "c" or isinstance(t.source, Counter) for t in nest.terms)
        or any(term.node and term.node.table for term in nest.terms)
    ):
        return None
    lanes, offsets = list(itertools.product(*map(range, counts[first:]))), {}
    for access in nest.accesses:
        if (steps := _steps(rows, access, first)) is None:
            return None
        offsets[access] = [sum(map(operator.mul, steps, lane)) for lane in lanes]
    is_near = all(found[-1] < _LONGEST_STRETCH for found in offsets.values())
    is_dense = all(offsets[store.access] == list(range(len(lanes))) for store in nest.stores)
    width = engine.vector_bytes() // max(term.dtype.itemsize for term in nest.terms)
    if is_tiny:  # a row at a time, as the kernels before have stored them
        width = min(width, counts[-1] & -counts[-1])
    return Patch(first, width, offsets) if is_near and is_dense else None


def _steps(rows: RowWriter, access: Access, first: int) -> list[int] | None:
    """In elements, for each loop from this one, if they are known and go forward."""
    array, size = access.array, access.array.dtype.itemsize
    strides = [0 if a is None else rows.around.stride(array, a).known for a in access.axes[first:]]
    is_plain = all(stride is not None and stride >= 0 and not stride % size for stride in strides)
    return [stride // size for stride in strides] if is_plain else None


def write_patches(rows: RowWriter, patch: Patch, ranges: Sequence[Range]) -> None:
    nest, offsets = _with_one_inner_loop(rows.nest, patch)
    writer = RowWriter(nest, rows.function, rows.around, rows.checker)
    with writer.loops(ranges[: patch.first_loop]) as writer.indices:
        writer.compute_row_terms(0)
        body = _Shuffled(writer, nest.phases[0], {})
        body.offsets = offsets
        done, count = 0, writer.counts[-1].known
        while done < count:
            width = min(patch.width, 1 << (count - done).bit_length() - 1)
            body.write(rows.function.constant(done), width, [])
            done += width


def _with_one_inner_loop(nest: Nest, patch: Patch) -> tuple[Nest, dict[Access, list[int]]]:
    first = patch.first_loop

    def merged(access: Access) -> Access:
        moving = [axis for axis in access.axes[first:] if axis is not None]
        return replace(access, axes=(*access.axes[:first], moving[-1] if moving else None))

    copies: dict[Term, Term] = {}
    for term in nest.terms:
        operands, source = tuple(copies[operand] for operand in term.operands), term.source
        per_row = term.per_row and all(operand.per_row for operand in operands)
        if isinstance(source, Access):
            source = merged(source)
            per_row = source.axes[-1] is None
        copies[term] = replace(term, source=source, operands=operands, per_row=per_row)
    loops = [*nest.loops[:first], tuple(size for loop in nest.loops[first:] for size in loop)]
    stores = [store.copied(merged(store.access), copies) for store in nest.stores]
    flat = Nest(loops, [False] * len(loops), list(copies.values()), stores, [])
    schedule(flat)
    return flat, {merged(access): found for access, found in patch.offsets.items()}


class _Shuffled(Elements):
    offsets: dict[Access, list[int]]

    def prefetch(self, index: Lane, width: int) -> None:
        """The processor's own prefetcher does not follow masked loads."""
        writer, function = self.writer, self.function
        walked = [a for a in self.offsets if not index.known and set(a.axes[:-1]) - {None}]
        for base, access in {base_of(access.array): access for access in walked}.items():
            size = base.dtype.itemsize * most_elements(base.shape)
            for line in range(0, base.dtype.itemsize * writer.counts[-1].known, _LINE):
                if size >= _BEYOND_CACHE:
                    function.prefetch(function.offset(writer.row_starts[access], _AHEAD + line))

    def load(self, access: Access, index: Lane, width: int) -> Lane:
        function, dtype = self.function, access.array.dtype
        offsets = self.offsets[access][index.known : index.known + width]
        start = function.offset(self.writer.row_starts[access], min(offsets), dtype.itemsize)
        places = [offset - min(offsets) for offset in offsets]
        if not any(places):
            return function.splat(function.load(start, dtype), width)
        if places == list(range(width)):
            return function.load(start, dtype, width)
        if self.is_tiny or dtype.kind != "f":  # a masked load would wait for recent stores
            addresses = [function.offset(start, place, dtype.itemsize) for place in places]
            return function.load_from(addresses, dtype, width)
        lanes = function.counting_from(function.constant(0), 1 << max(places).bit_length())
        zeros = function.constant(0, dtype, lanes.width)
        stretch = function.load_where(start, lanes <= max(places), zeros)
        return function.shuffle(stretch, stretch, places)
