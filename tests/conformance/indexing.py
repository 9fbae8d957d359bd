"""Indexing: wraparound, bounds, index arrays and masks."""

import numpy as np

from tests.conformance.helpers import N, attempt, grid, ints, native


@native
def case_negative_indices_wrap(jit):
    """Indices that go negative only at run time count from the end."""

    @jit
    def lagged(x, lag):
        out = np.empty(len(x))
        for i in range(len(x)):
            out[i] = x[i] - x[i - lag]
        return out

    x = grid(5000)
    return [attempt(lagged, x, lag) for lag in (0, 0, 1, 5000, 5001)]


@native
def case_duplicate_fancy_indices(jit):
    """x[idx] += v counts a repeated index once, while add.at counts every occurrence."""

    @jit
    def scatter(idx, v):
        once, every, last = np.zeros(N), np.zeros(N), np.zeros(N)
        once[idx] += v * 2
        np.add.at(every, idx, v * 2)
        last[idx] = v + 1
        return once, every, last

    return scatter(np.arange(N)[::-1].copy(), grid()), scatter(ints(-50, 50), grid())


@native
def case_boolean_masks(jit):
    """Masks select a varying number of elements and must match the array's length."""

    @jit
    def select(x, mask):
        picked = x[mask] * 2
        x[mask] = picked[::-1]
        x[~mask] += 1
        return picked, picked.shape, x

    masks = (grid() > 1, grid() > 1.9, grid() > 5, grid() > 0, grid(N - 1) > 1)
    return [attempt(select, grid(seed=1), mask) for mask in masks]


@native
def case_slices_clamp(jit):
    """Slice bounds clamp instead of raising, -0 means the start, and a zero step raises."""

    @jit
    def window(x, a, b, step):
        return x[a:b:step] * 2 + 1, x[:-a] + 1, x[-a:] + 1

    bounds = (
        (1, 90_000, 1),
        (0, 10 * N, 3),
        (9, 2, 1),
        (10 * N, -10 * N, -7),
        (1, 2**70, 1),
        (1, 5, 0),
    )
    x = grid()
    return [attempt(window, x, *b) for b in bounds]


@native
def case_index_type_matters(jit):
    """True, 1, 1.0, [1] and None are all different indices."""

    @jit
    def pick(m, k):
        return m[k] * 2 + 1

    m = grid((4, 30_000))
    keys = (1, 1, True, np.uint8(1), 1.0, [1], (1, 1), None, np.array(1), np.False_, 2**63)
    return [attempt(pick, m, k) for k in keys]


@native
def case_assignment_shape_mismatch(jit):
    """Slice assignment broadcasts length one and rejects every other mismatch."""

    @jit
    def paste(dst, src):
        dst[10:-10] = src * 2 + 1

    seen = []
    for shape in (N - 20, 1, (1, N - 20), N - 21, N, (2, N - 20), 0):
        dst = np.zeros(N)
        seen.append((attempt(paste, dst, grid(shape)), dst))
    return seen
