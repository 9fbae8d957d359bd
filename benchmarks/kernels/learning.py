"""Convolution, pooling, attention and dense layers, in single precision."""

import numpy as np

from benchmarks.kernel import (
    Array,
    Work,
    array_kernel,
    singles,
)

SIDE, CHANNELS, FILTERS = 30, 8, 16
HEADS, HEAD_WIDTH = 8, 64
WIDTH = 256


@array_kernel(
    lambda rng, n: singles(rng, (n, n), (5, 5)),
    (11, 850, 3500),
    lambda n: Work(8 * n * n, 50 * n * n, 32),
)
def filter_image(image: Array, taps: Array) -> Array:
    rows, columns = image.shape[0] - len(taps) + 1, image.shape[1] - len(taps) + 1
    out = np.zeros((rows, columns), image.dtype)
    for i in range(len(taps)):
        for j in range(len(taps)):
            out += taps[i, j] * image[i : i + rows, j : j + columns]
    return out


@array_kernel(
    lambda rng, n: singles(rng, (n, SIDE + 2, SIDE + 2, CHANNELS), (3, 3, CHANNELS, FILTERS)),
    (2, 3, 120),
    lambda n: Work(
        4 * n * SIDE**2 * (CHANNELS + FILTERS), 18 * n * SIDE**2 * CHANNELS * FILTERS, 32
    ),
)
def convolution_layer(x: Array, weights: Array) -> Array:
    batch, rows, columns, _ = x.shape
    out = np.empty((batch, rows - 2, columns - 2, weights.shape[3]), x.dtype)
    for i in range(rows - 2):
        for j in range(columns - 2):
            window = x[:, i : i + 3, j : j + 3, :, None]
            out[:, i, j] = (window * weights).sum(axis=(1, 2, 3))
    return out


@array_kernel(
    lambda rng, n: singles(rng, (n, 64, 64, FILTERS)),
    (2, 25, 600),
    lambda n: Work(5 * n * 64**2 * FILTERS, 0.75 * n * 64**2 * FILTERS, 32),
)
def max_pool(x: Array) -> Array:
    batch, rows, columns, channels = x.shape
    return x.reshape(batch, rows // 2, 2, columns // 2, 2, channels).max(axis=(2, 4))


@array_kernel(
    lambda rng, n: singles(rng, *[(HEADS, n, HEAD_WIDTH)] * 3),
    (7, 380, 2000),
    lambda n: Work(16 * HEADS * n * HEAD_WIDTH, HEADS * n * n * (4 * HEAD_WIDTH + 6), 32),
)
def attention(q: Array, k: Array, v: Array) -> Array:
    scores = q @ k.transpose(0, 2, 1) / q.shape[2] ** 0.5
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return (weights / weights.sum(axis=2, keepdims=True)) @ v


@array_kernel(
    lambda rng, n: singles(rng, (n, WIDTH), (WIDTH, WIDTH), WIDTH, (WIDTH, WIDTH), WIDTH),
    (5, 3000, 80_000),
    lambda n: Work(8 * n * WIDTH, 4 * n * WIDTH**2, 32),
)
def dense_layers(x: Array, w1: Array, b1: Array, w2: Array, b2: Array) -> Array:
    return np.maximum(x @ w1 + b1, 0.0) @ w2 + b2
