"""How a nest's loops are dealt out to threads.

Without a reduction, threads along x take neighbouring elements of the inner loop, and threads
along y take the passes of the other loops.

With one, each pass of the loops that are not reduced is a *point*, and has a *team* of threads in
one block. Whichever of the two follows the inner loop lies along x. Where points are too few to
fill the device, each is cut into *pieces* for several blocks. All of this depends only on the
sizes, and so does the order in which elements are combined.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...loops.nest import Nest
from .devices import Device, Pair

_ROWS_OF_A_TILE = 4  # a stencil's threads then share most of what they read
_LEAST_RUN, _MOST_RUN = 32, 256  # of one thread's elements in a piece; long runs round badly
_MOST_ALONG_Y = 65535


class Grid(NamedTuple):
    blocks: Pair
    threads: Pair


def is_in_order(nest: Nest) -> bool:
    """Whether each point's elements must be taken one after another, by a team of one."""
    return any(term.node and term.node.is_in_order for term in nest.terms)


def grid_of(nest: Nest, counts: Sequence[int], device: Device) -> Grid:
    if not any(nest.reduced):
        return _for_elements(math.prod(counts[:-1]), counts[-1], device)
    steps = math.prod(n for n, reduced in zip(counts, nest.reduced, strict=True) if reduced)
    points = math.prod(n for n, reduced in zip(counts, nest.reduced, strict=True) if not reduced)
    length, in_order = _power_of_two(steps), is_in_order(nest)
    if in_order:
        team = 1
    elif nest.reduced[-1]:
        team = min(max(min(length // 4, device.warp), length // 16, 1), device.threads)
    else:
        team = min(max(length // 4, 1), device.threads // min(_power_of_two(points), device.warp))
    side_by_side = device.threads // team
    groups = min(_parts(points, side_by_side), device.blocks)
    pieces = min(steps // (team * _LEAST_RUN), device.blocks // max(groups, 1))
    if nest.reduced[-1]:
        pieces = max(pieces, min(_parts(steps, team * _MOST_RUN), _MOST_ALONG_Y))
    threads = (team, side_by_side) if nest.reduced[-1] else (side_by_side, team)
    return Grid((groups, 1 if in_order else max(pieces, 1)), threads)


def _for_elements(rows: int, length: int, device: Device) -> Grid:
    widest = max(device.threads // min(_power_of_two(rows), _ROWS_OF_A_TILE), device.warp)
    width = min(_power_of_two(length), widest)
    height = min(device.threads // width, _power_of_two(rows))  # a lone loop ignores y
    across = min(_parts(length, width), device.blocks)
    down = min(_parts(rows, height), device.blocks // max(across, 1))
    return Grid((across, down), (width, height))


def _parts(count: int, size: int) -> int:
    return -(-count // size)


def _power_of_two(count: int) -> int:
    """The least that is no smaller."""
    return 1 << max(count - 1, 0).bit_length()
