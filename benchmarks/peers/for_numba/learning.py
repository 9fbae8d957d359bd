import numpy as np
from numba import prange

from benchmarks.kernel import Array
from benchmarks.peers.for_numba.linear_algebra import add_multiple


def filter_image(image: Array, taps: Array) -> Array:
    rows, columns = image.shape[0] - len(taps) + 1, image.shape[1] - len(taps) + 1
    out = np.zeros((rows, columns), image.dtype)
    for row in prange(rows):
        for i in range(len(taps)):
            for j in range(len(taps)):
                add_multiple(out[row], taps[i, j], image[row + i, j : j + columns])
    return out


def convolution_layer(x: Array, weights: Array) -> Array:
    batch, rows, columns, channels = x.shape
    filters = weights.shape[3]
    # With the filters first, each output is three long dot products of contiguous memory.
    lines = x.reshape(batch, rows, columns * channels)
    taps = weights.transpose(3, 0, 1, 2).copy().reshape(filters, 3, 3 * channels)
    out = np.empty((batch, rows - 2, columns - 2, filters), x.dtype)
    for i in prange(rows - 2):
        for n in range(batch):
            for j in range(columns - 2):
                window = lines[n, i : i + 3, j * channels :]
                for f in range(filters):
                    total = np.float32(0)
                    for k in range(3 * channels):
                        total += (
                            window[0, k] * taps[f, 0, k]
                            + window[1, k] * taps[f, 1, k]
                            + window[2, k] * taps[f, 2, k]
                        )
                    out[n, i, j, f] = total
    return out


def max_pool(x: Array) -> Array:
    batch, rows, columns, channels = x.shape
    out = np.empty((batch, rows // 2, columns // 2, channels), x.dtype)
    for n in prange(batch):
        for i in range(rows // 2):
            upper, lower = x[n, 2 * i], x[n, 2 * i + 1]
            for j in range(columns // 2):
                for c in range(channels):
                    out[n, i, j, c] = max(
                        upper[2 * j, c], upper[2 * j + 1, c], lower[2 * j, c], lower[2 * j + 1, c]
                    )
    return out


def attention(q: Array, k: Array, v: Array) -> Array:
    out = np.empty_like(v)
    scale = np.float32(q.shape[2] ** -0.5)
    for head in range(len(q)):
        scores = q[head] @ k[head].T
        for i in prange(len(scores)):
            row = scores[i]
            largest, total = row.max(), np.float32(0)
            for j in range(len(row)):
                row[j] = np.exp((row[j] - largest) * scale)
                total += row[j]
            for j in range(len(row)):
                row[j] /= total
        out[head] = scores @ v[head]
    return out


def dense_layers(x: Array, w1: Array, b1: Array, w2: Array, b2: Array) -> Array:
    return np.maximum(x @ w1 + b1, np.float32(0)) @ w2 + b2
