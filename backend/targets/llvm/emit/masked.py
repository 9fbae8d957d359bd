"""Stores that leave the elements outside a mask untouched, whatever their dtype and strides."""

from __future__ import annotations

import numpy as np

from ....ops.lanes import Lane
from ..instructions.code import Code
from ..loading import engine


def store(code: Code, addresses: list[Lane], mask: Lane, lane: Lane) -> None:
    """There is one address if the elements are consecutive, and otherwise one for each."""
    width, itemsize = lane.width, lane.dtype.itemsize
    if len(addresses) < width and _has_instruction(itemsize):
        if lane.kind == "c":
            order = [i // 2 + i % 2 * width for i in range(2 * width)]
            mask, lane = code.shuffle(mask, mask, order), code.shuffle(lane.real, lane.imag, order)
        code.store_where(addresses[0], mask, lane.astype(np.uint8) if lane.kind == "b" else lane)
        return
    # A branch on the mask would often be mispredicted, so the other elements go to a spare place.
    spare = code.reserve_bytes(itemsize)
    for i in range(width):
        address = addresses[i] if addresses[1:] else code.offset(addresses[0], i, itemsize)
        is_wanted, element = (code.extract(x, i) if width > 1 else x for x in (mask, lane))
        with code.storing_every_lane(True):
            code.store(is_wanted.select(address, spare), element)


def _has_instruction(itemsize: int) -> bool:
    return engine.has_masks() or (engine.vector_bytes() >= 32 and itemsize >= 4)
