"""NumPy's tree of additions, for printed source to call, so that a sum has NumPy's very bits.

A kernel puts the terms of one leaf at a time in a buffer. The totals of the left subtrees that
are still waiting for their right ones are on a stack, whose bottom ends as the whole sum.
"""

from __future__ import annotations

import math
from typing import Any

import numba

from .intrinsics import OPTIONS


@numba.njit(**OPTIONS)
def leaf_at(position: int, count: int, lanes: int, leaf: int, piece: int) -> tuple[int, int, int]:
    """Of the leaf that starts here: its length, the totals that wait, and how many for it."""
    waiting = 0
    if piece:
        waiting = int(position >= piece)
        count = min(count - position // piece * piece, piece)
        position %= piece
    joined = waiting
    while count > leaf:
        half = count >> 1 & -lanes
        if position < half:
            count, joined = half, 0
        else:
            position, count, waiting, joined = (
                position - half,
                count - half,
                waiting + 1,
                joined + 1,
            )
    return count, waiting, joined


@numba.njit(**OPTIONS)
def add_leaf(
    totals: Any, terms: Any, leaf: tuple[int, int, int], lanes: int, special: Any, least: float
) -> Any:
    """Gives `special`, plus the `special_part` of each term, which is zero up to `least`."""
    count, waiting, joined = leaf
    a = b = c = d = e = f = g = h = type(special)(0)
    for i in range(0, count & -lanes, lanes):
        a, b, c, d = a + terms[i], b + terms[i + 1], c + terms[i + 2], d + terms[i + 3]
        if lanes > 4:
            e, f, g, h = e + terms[i + 4], f + terms[i + 5], g + terms[i + 6], h + terms[i + 7]
    total = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for i in range(count & -lanes, count):
        total += terms[i]
    if not abs(total) <= least:
        for i in range(count):
            if abs(terms[i]) > least:
                special += type(special)(math.nan) if math.isfinite(terms[i]) else terms[i]
    for i in range(joined):
        total = totals[waiting - 1 - i] + total
    totals[waiting - joined] = total
    return special


@numba.njit(**OPTIONS)
def subtree(count: int, task: int, tasks: int, lanes: int) -> tuple[int, int]:
    """Where one task's part of the tree starts and stops. The task count is a power of two."""
    start = 0
    while tasks > 1:
        tasks >>= 1
        half = count >> 1 & -lanes
        start, count = (start + half, count - half) if task & tasks else (start, half)
    return start, start + count
