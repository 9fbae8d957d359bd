"""Recurrences along one axis, with whole slices of the others in each pass."""

import numpy as np

from benchmarks.kernel import (
    Array,
    Updated,
    Work,
    array_kernel,
    uniform,
)

LEVELS = 48


@array_kernel(
    lambda rng, n: (rng.random((n, n)), 0.7), (11, 750, 3000), lambda n: Work(16 * n * n, 6 * n * n)
)
def recursive_blur(image: Updated, keep: float) -> None:
    for j in range(1, image.shape[1]):
        image[:, j] = (1.0 - keep) * image[:, j] + keep * image[:, j - 1]
    for i in range(1, image.shape[0]):
        image[i] = (1.0 - keep) * image[i] + keep * image[i - 1]


@array_kernel(
    lambda rng, n: uniform(rng, (n, n), (n, n)),
    (11, 500, 2500),
    lambda n: Work(24 * n * n, 11 * n * n),
)
def implicit_diffusion(u: Array, k: Array) -> Array:
    """Solves (1 + 2k) x[j] - k (x[j-1] + x[j+1]) = u[j] along every row."""
    ratio, x = np.empty_like(u), np.empty_like(u)
    ratio[:, 0] = k[:, 0] / (1.0 + 2.0 * k[:, 0])
    x[:, 0] = u[:, 0] / (1.0 + 2.0 * k[:, 0])
    for j in range(1, u.shape[1]):
        pivot = 1.0 + k[:, j] * (2.0 - ratio[:, j - 1])
        ratio[:, j] = k[:, j] / pivot
        x[:, j] = (u[:, j] + k[:, j] * x[:, j - 1]) / pivot
    for j in range(u.shape[1] - 2, -1, -1):
        x[:, j] += ratio[:, j] * x[:, j + 1]
    return x


@array_kernel(
    lambda rng, n: uniform(rng, (n, n, LEVELS), (n, n, LEVELS)),
    (5, 110, 400),
    lambda n: Work(24 * LEVELS * n * n, 6 * LEVELS * n * n),
)
def upward_radiance(depth: Array, source: Array) -> Array:
    radiance = np.empty_like(source)
    radiance[:, :, 0] = source[:, :, 0]
    for k in range(1, source.shape[2]):
        passed = np.exp(-depth[:, :, k])
        radiance[:, :, k] = radiance[:, :, k - 1] * passed + source[:, :, k] * (1.0 - passed)
    return radiance
