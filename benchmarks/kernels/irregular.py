"""Masks, histograms, gathers and sparse products: work that depends on the data."""

import numpy as np

from benchmarks.kernel import (
    Arguments,
    Array,
    Work,
    array_kernel,
    uniform,
)

ITERATIONS = 30
BINS, RINGS, TABLE, PER_ROW = 200, 12, 4096, 12


def complex_plane(rng: np.random.Generator, n: int) -> Arguments:
    return np.linspace(-2.0, 0.6, n) + 1j * np.linspace(-1.2, 1.2, n)[:, None], ITERATIONS


# The flops of these two are for the mean number of iterations that a point takes.
@array_kernel(complex_plane, (11, 240, 1100), lambda n: Work(24 * n * n, 12 * 10 * n * n))
def escape_counts(c: Array, limit: int) -> Array:
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, np.int64)
    for _ in range(limit):
        inside = np.abs(z) <= 2.0
        z[inside] = z[inside] ** 2 + c[inside]
        counts += inside
    return counts


@array_kernel(complex_plane, (12, 160, 700), lambda n: Work(24 * n * n, 8 * 33 * n * n))
def newton_roots(start: Array, limit: int) -> Array:
    """How many of Newton's steps take each point to a cube root of one."""
    z = start.copy()
    counts = np.zeros(z.shape, np.int64)
    for _ in range(limit):
        residual = z * z * z - 1.0
        moving = np.abs(residual) > 1e-6
        z = np.where(moving, z - residual / (3.0 * z * z), z)
        counts += moving
    return counts


@array_kernel(
    lambda rng, n: (rng.random(n), BINS), (99, 1_200_000, 30_000_000), lambda n: Work(8 * n, 3 * n)
)
def histogram(x: Array, bins: int) -> Array:
    return np.histogram(x * x, bins, (0.0, 1.0))[0]


@array_kernel(
    lambda rng, n: (rng.integers(0, BINS, n), rng.random(n), BINS),
    (4000, 2_500_000, 30_000_000),
    lambda n: Work(16 * n, n),
)
def group_means(labels: Array, values: Array, groups: int) -> Array:
    return np.bincount(labels, values, groups) / np.bincount(labels, minlength=groups)


@array_kernel(
    lambda rng, n: (*uniform(rng, n, n), RINGS),
    (400, 400_000, 10_000_000),
    lambda n: Work(16 * n, 2 * n),
)
def ring_means(radius: Array, values: Array, rings: int) -> Array:
    means = np.empty(rings)
    for ring in range(rings):
        means[ring] = values[(radius >= ring / rings) & (radius < (ring + 1) / rings)].mean()
    return means


@array_kernel(
    lambda rng, n: uniform(rng, TABLE, n), (99, 700_000, 12_000_000), lambda n: Work(16 * n, 6 * n)
)
def interpolate_table(table: Array, x: Array) -> Array:
    position = x * (len(table) - 1)
    index = position.astype(np.int64)
    fraction = position - index
    return (1.0 - fraction) * table[index] + fraction * table[index + 1]


@array_kernel(
    lambda rng, n: (rng.integers(0, n, (n, PER_ROW)), *uniform(rng, (n, PER_ROW), n)),
    (33, 130_000, 1_500_000),
    lambda n: Work(16 * n * (PER_ROW + 1), 2 * n * PER_ROW),
)
def padded_sparse_product(columns: Array, values: Array, x: Array) -> Array:
    return (values * x[columns]).sum(axis=1)


def compressed_rows(rng: np.random.Generator, n: int) -> Arguments:
    starts = np.concatenate(([0], np.cumsum(rng.integers(1, 2 * PER_ROW, n))))
    return starts, rng.integers(0, n, starts[-1]), rng.random(starts[-1]), rng.random(n)


@array_kernel(
    compressed_rows, (33, 5000, 150_000), lambda n: Work(n * (16 * PER_ROW + 24), 2 * n * PER_ROW)
)
def sparse_rows_product(starts: Array, columns: Array, values: Array, x: Array) -> Array:
    y = np.empty(len(starts) - 1)
    for row in range(len(y)):
        start, stop = starts[row], starts[row + 1]
        y[row] = values[start:stop] @ x[columns[start:stop]]
    return y
