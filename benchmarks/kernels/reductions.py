"""Reductions along each axis, with the elementwise work before and after them."""

import numpy as np

from benchmarks.kernel import (
    Array,
    Work,
    array_kernel,
    singles,
    uniform,
)

WIDTH = 1000
CENTRES, FEATURES = 16, 8


@array_kernel(
    lambda rng, n: singles(rng, (n, WIDTH)),
    (5, 2500, 40_000),
    lambda n: Work(8 * n * WIDTH, 5 * n * WIDTH, 32),
)
def softmax(x: Array) -> Array:
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@array_kernel(
    lambda rng, n: singles(rng, (n, WIDTH), WIDTH, WIDTH),
    (5, 2500, 40_000),
    lambda n: Work(8 * n * WIDTH, 7 * n * WIDTH, 32),
)
def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    centred = x - x.mean(axis=1, keepdims=True)
    variance = (centred * centred).mean(axis=1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * gain + bias


@array_kernel(
    lambda rng, n: uniform(rng, (n, WIDTH)),
    (5, 1400, 20_000),
    lambda n: Work(24 * n * WIDTH, 6 * n * WIDTH),
)
def standardise_columns(x: Array) -> Array:
    return (x - x.mean(axis=0)) / x.std(axis=0)


@array_kernel(
    lambda rng, n: uniform(rng, (n, n, n)), (7, 200, 400), lambda n: Work(8 * n**3, 2 * n**3)
)
def middle_axis_range(x: Array) -> Array:
    return x.max(axis=1) - x.min(axis=1)


@array_kernel(
    lambda rng, n: uniform(rng, n, n, n), (99, 2_000_000, 24_000_000), lambda n: Work(24 * n, 5 * n)
)
def weighted_rms(a: Array, b: Array, weight: Array) -> Array:
    return np.sqrt(np.sum(weight * (a - b) ** 2) / np.sum(weight))


@array_kernel(
    lambda rng, n: uniform(rng, (n, FEATURES), (CENTRES, FEATURES)),
    (33, 12_000, 300_000),
    lambda n: Work(8 * n * (FEATURES + 1), 3 * n * CENTRES * FEATURES),
)
def nearest_centre(points: Array, centres: Array) -> Array:
    return ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)


@array_kernel(
    lambda rng, n: uniform(rng, (n, 3), n), (11, 400, 2000), lambda n: Work(56 * n, 18 * n * n)
)
def gravity(position: Array, mass: Array) -> Array:
    offset = position[None, :, :] - position[:, None, :]
    squared = (offset**2).sum(axis=2) + 0.01
    return (offset * (mass * squared**-1.5)[:, :, None]).sum(axis=1)
