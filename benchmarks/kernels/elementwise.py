"""Chains of elementwise operations, which a compiler can fuse into one pass over memory."""

import numpy as np

from benchmarks.kernel import (
    Arguments,
    Array,
    Work,
    array_kernel,
    singles,
    uniform,
)

EARTH_RADIUS_KM = 6371.0


def pairs_of_places(rng: np.random.Generator, n: int) -> Arguments:
    return tuple(rng.uniform(-limit, limit, n) for limit in (90, 180, 90, 180))


@array_kernel(pairs_of_places, (99, 100_000, 4_000_000), lambda n: Work(40 * n, 22 * n))
def great_circle(lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Array:
    phi1, phi2 = lat1 * (np.pi / 180), lat2 * (np.pi / 180)
    dlon = (lon2 - lon1) * (np.pi / 180)
    h = np.sin((phi2 - phi1) / 2) ** 2 + np.cos(phi1) * np.cos(phi2) * np.sin(dlon / 2) ** 2
    return 2 * EARTH_RADIUS_KM * np.arctan2(np.sqrt(h), np.sqrt(1 - h))


@array_kernel(
    lambda rng, n: uniform(rng, n, n, n), (99, 1_500_000, 20_000_000), lambda n: Work(32 * n, 5 * n)
)
def five_operations(a: Array, b: Array, c: Array) -> Array:
    return 2.0 * a + 3.0 * b - a * c


@array_kernel(singles, (99, 1_500_000, 30_000_000), lambda n: Work(8 * n, 9 * n, 32))
def gelu(x: Array) -> Array:
    return 0.5 * x * (1.0 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


@array_kernel(
    lambda rng, n: (*uniform(rng, n, n), 0.3),
    (99, 800_000, 16_000_000),
    lambda n: Work(24 * n, 7 * n),
)
def huber_loss(predicted: Array, observed: Array, delta: float) -> Array:
    error = np.abs(predicted - observed)
    return np.where(error <= delta, 0.5 * error**2, delta * (error - 0.5 * delta))


@array_kernel(
    lambda rng, n: (rng.integers(0, 10**9, n), 3600, 24),
    (99, 1_000_000, 16_000_000),
    lambda n: Work(16 * n, 0),
)
def hour_of_week(seconds: Array, per_hour: int, per_day: int) -> Array:
    hours = seconds // per_hour
    return (hours // per_day + 3) % 7 * per_day + hours % per_day


@array_kernel(
    lambda rng, n: (rng.integers(0, 256, (n, n, 3), np.uint8),),
    (11, 1200, 5000),
    lambda n: Work(4 * n * n, 9 * n * n),
)
def grey_with_contrast(image: Array) -> Array:
    # Weights that are exact in binary, so that no order of summation moves a level.
    grey = 0.3125 * image[..., 0] + 0.5625 * image[..., 1] + 0.125 * image[..., 2]
    return np.clip(1.5 * grey - 64.0, 0.0, 255.0).astype(np.uint8)


@array_kernel(
    lambda rng, n: uniform(rng, (n, n)), (11, 1400, 4500), lambda n: Work(16 * n * n, 2 * n * n)
)
def symmetric_part(a: Array) -> Array:
    return 0.5 * (a + a.T)
