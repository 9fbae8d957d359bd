"""Straight-line array code, which a compiler can fuse into one pass over memory."""

import numpy as np

from benchmarks.kernel import Arguments, Array, kernel

EARTH_RADIUS_KM = 6371.0
ROWS, COLUMNS = 4096, 1024


def pairs_of_places(rng: np.random.Generator) -> Arguments:
    return tuple(rng.uniform(-limit, limit, 1_000_000) for limit in (90, 180, 90, 180))


@kernel(pairs_of_places)
def great_circle(lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Array:
    phi1, phi2 = lat1 * (np.pi / 180), lat2 * (np.pi / 180)
    dlon = (lon2 - lon1) * (np.pi / 180)
    h = np.sin((phi2 - phi1) / 2) ** 2 + np.cos(phi1) * np.cos(phi2) * np.sin(dlon / 2) ** 2
    return 2 * EARTH_RADIUS_KM * np.arctan2(np.sqrt(h), np.sqrt(1 - h))


@kernel(lambda rng: (rng.random(10_000_000), rng.random(10_000_000), rng.random(10_000_000)))
def five_operations(a: Array, b: Array, c: Array) -> Array:
    return 2.0 * a + 3.0 * b - a * c


@kernel(lambda rng: (rng.standard_normal((ROWS, COLUMNS), np.float32),))
def softmax(x: Array) -> Array:
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def activations_gain_and_bias(rng: np.random.Generator) -> Arguments:
    shapes = ((ROWS, COLUMNS), (COLUMNS,), (COLUMNS,))
    return tuple(rng.standard_normal(shape, np.float32) for shape in shapes)


@kernel(activations_gain_and_bias)
def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    centred = x - x.mean(axis=1, keepdims=True)
    variance = (centred * centred).mean(axis=1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * gain + bias


@kernel(lambda rng: (rng.random((2000, 2000)), rng.random((2000, 2000))))
def stencil_sweep(u: Array, out: Array) -> None:
    out[1:-1, 1:-1] = 0.2 * (
        u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    )


@kernel(lambda rng: (rng.random(8), rng.random(8)))
def six_operations_tiny(x: Array, y: Array) -> Array:
    return (x * y + 2.0 * x - y) / (y + 1.0)


@kernel(lambda rng: (rng.random(1000), rng.random(1000)))
def ten_operations(x: Array, y: Array) -> Array:
    """Small enough that its first call is all imports and compilation."""
    radius = np.sqrt(x * x + y * y)
    return np.exp(-radius) * (x - y) / (radius + 1.0)
