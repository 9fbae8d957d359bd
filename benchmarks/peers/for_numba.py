"""Loops for the kernels that Numba refuses (``keepdims``) or gives a temporary (slice stores)."""

import numpy as np
from numba import prange

from benchmarks.kernel import Array


def softmax(x: Array) -> Array:
    rows, columns = x.shape
    out = np.empty_like(x)
    for i in prange(rows):
        largest = x[i, 0]
        for j in range(columns):
            largest = max(largest, x[i, j])
        total = np.float32(0)
        for j in range(columns):
            out[i, j] = np.exp(x[i, j] - largest)
            total += out[i, j]
        for j in range(columns):
            out[i, j] /= total
    return out


def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    rows, columns = x.shape
    out = np.empty_like(x)
    for i in prange(rows):
        total = np.float32(0)
        for j in range(columns):
            total += x[i, j]
        mean = total / np.float32(columns)
        squares = np.float32(0)
        for j in range(columns):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        deviation = np.sqrt(squares / np.float32(columns) + np.float32(1e-5))
        for j in range(columns):
            out[i, j] = (x[i, j] - mean) / deviation * gain[j] + bias[j]
    return out


def stencil_sweep(u: Array, out: Array) -> None:
    rows, columns = u.shape
    # Counting from zero proves to LLVM that no index is negative, so the loop vectorises.
    for i in prange(rows - 2):
        above, row, below, target = u[i], u[i + 1], u[i + 2], out[i + 1]
        for j in range(columns - 2):
            target[j + 1] = 0.2 * (row[j + 1] + above[j + 1] + below[j + 1] + row[j] + row[j + 2])


# A careful user lets Numba vectorise these sums and divisions, as the other compilers do.
REORDERED_SUMS = {"fastmath": {"reassoc"}, "error_model": "numpy"}
OPTIONS = {"softmax": REORDERED_SUMS, "layer_norm": REORDERED_SUMS}
