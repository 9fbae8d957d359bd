"""Stores a huge result past the cache, which saves reading each line before it is overwritten."""

from __future__ import annotations

import math

from ....nest.ir import Access, Nest
from ....nest.prefetch import LINE
from ....ops.lanes import Lane
from ..instructions.code import POINTER, Code, typed
from ..loading import engine

_FEWEST_BYTES = 2**25  # little of so much would be left in a cache for its next reader
_SHORTEST_ROW = 1024  # elements; the ends of a row go through the cache


def streamed(nest: Nest) -> set[Access]:
    """The places that long rows overwrite without reading them."""
    counts = [math.prod(size.low for size in sizes) for sizes in nest.loops]
    if any(nest.reduced) or counts[-1] < _SHORTEST_ROW or engine.vector_bytes() < 32:
        return set()
    elements, loaded = math.prod(counts), nest.loads
    return {
        access
        for access in (store.access for store in nest.stores)
        if access.is_contiguous and access not in loaded and access.array.dtype.kind in "iuf"
        if elements * access.array.dtype.itemsize >= _FEWEST_BYTES
    }


def fills_lines(access: Access, width: int) -> bool:
    return width * access.array.dtype.itemsize % LINE == 0


def past_a_line(code: Code, address: Lane) -> Lane:
    """In bytes."""
    return code.distance(code.constant(None, POINTER), address) & LINE - 1


def store(code: Code, address: Lane, lane: Lane) -> None:
    """The ordinary store is volatile, or LLVM would merge the two."""
    past = past_a_line(code, address)
    with code.when(past.eq(0)):
        code.do(f"store {typed(lane)}, {typed(address)}, align {LINE}, !nontemporal !{{i32 1}}")
    with code.when(past.ne(0)), code.storing_every_lane(True):
        code.store(address, lane)


def finish(code: Code) -> None:
    """Such stores are not ordered with the one that tells other threads of the task's end."""
    code.call("llvm.x86.sse.sfence")
