import numpy as np
from numba import get_num_threads, prange

from benchmarks.kernel import Array


def escape_counts(c: Array, limit: int) -> Array:
    counts = np.empty(c.shape, np.int64)
    for i in prange(len(c)):
        for j in range(c.shape[1]):
            z, count = 0j, 0
            while count < limit and z.real * z.real + z.imag * z.imag <= 4.0:
                z = z * z + c[i, j]
                count += 1
            counts[i, j] = count
    return counts


def newton_roots(start: Array, limit: int) -> Array:
    counts = np.zeros(start.shape, np.int64)
    for i in prange(len(start)):
        for j in range(start.shape[1]):
            z = start[i, j]
            for _ in range(limit):
                residual = z * z * z - 1.0
                if residual.real**2 + residual.imag**2 <= 1e-12:
                    break
                z = z - residual / (3.0 * z * z)
                counts[i, j] += 1
    return counts


def share(x: Array, part: int, parts: int) -> Array:
    return x[part * len(x) // parts : (part + 1) * len(x) // parts]


def histogram(x: Array, bins: int) -> Array:
    parts = get_num_threads()
    counts = np.zeros((parts, bins), np.int64)
    for part in prange(parts):
        for value in share(x, part, parts):
            if value * value <= 1.0:
                counts[part, min(int(value * value * bins), bins - 1)] += 1
    return counts.sum(axis=0)


def group_means(labels: Array, values: Array, groups: int) -> Array:
    parts = get_num_threads()
    totals, counts = np.zeros((parts, groups)), np.zeros((parts, groups), np.int64)
    for part in prange(parts):
        own_labels, own_values = share(labels, part, parts), share(values, part, parts)
        for i in range(len(own_labels)):
            totals[part, own_labels[i]] += own_values[i]
            counts[part, own_labels[i]] += 1
    return totals.sum(axis=0) / counts.sum(axis=0)


def ring_means(radius: Array, values: Array, rings: int) -> Array:
    means = np.empty(rings)
    for ring in range(rings):
        inner, outer, total, count = ring / rings, (ring + 1) / rings, 0.0, 0
        for i in prange(len(radius)):
            inside = (radius[i] >= inner) & (radius[i] < outer)
            total += values[i] * inside
            count += inside
        means[ring] = total / count
    return means


def interpolate_table(table: Array, x: Array) -> Array:
    out = np.empty_like(x)
    for i in prange(len(x)):
        position = x[i] * (len(table) - 1)
        index = int(position)
        fraction = position - index
        out[i] = (1.0 - fraction) * table[index] + fraction * table[index + 1]
    return out


def gathered_dot(values: Array, columns: Array, x: Array) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k] * x[columns[k]]
    return total


def padded_sparse_product(columns: Array, values: Array, x: Array) -> Array:
    y = np.empty(len(values))
    for row in prange(len(y)):
        y[row] = gathered_dot(values[row], columns[row], x)
    return y


def sparse_rows_product(starts: Array, columns: Array, values: Array, x: Array) -> Array:
    y = np.empty(len(starts) - 1)
    for row in prange(len(y)):
        start, stop = starts[row], starts[row + 1]
        y[row] = gathered_dot(values[start:stop], columns[start:stop], x)
    return y
