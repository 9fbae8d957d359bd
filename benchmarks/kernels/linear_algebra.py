"""Factorisations by rows and columns, matrix-vector chains and rank-one updates."""

import numpy as np

from benchmarks.kernel import (
    Array,
    Updated,
    Work,
    array_kernel,
    positive_definite,
    uniform,
)

ITERATIONS = 8


@array_kernel(
    lambda rng, n: (positive_definite(rng, n),),
    (11, 240, 800),
    lambda n: Work(16 * n * n, 2 * n**3 / 3),
)
def lu_rank_one(a: Updated) -> None:
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


@array_kernel(
    lambda rng, n: (positive_definite(rng, n),),
    (11, 550, 2000),
    lambda n: Work(16 * n * n, n**3 / 3),
)
def cholesky_columns(a: Array) -> Array:
    lower = np.zeros_like(a)
    for j in range(len(a)):
        column = a[j:, j] - lower[j:, :j] @ lower[j, :j]
        lower[j:, j] = column / np.sqrt(column[0])
    return lower


@array_kernel(
    lambda rng, n: (positive_definite(rng, n), rng.random(n)),
    (11, 3000, 7000),
    lambda n: Work(4 * n * n, n * n),
)
def back_substitution(upper: Array, b: Array) -> Array:
    x = np.zeros_like(b)
    for i in range(len(b) - 1, -1, -1):
        x[i] = (b[i] - upper[i, i + 1 :] @ x[i + 1 :]) / upper[i, i]
    return x


@array_kernel(
    lambda rng, n: (rng.standard_normal((2 * n, n)),),
    (7, 150, 520),
    lambda n: Work(32 * n * n, 4 * n**3),
)
def gram_schmidt(q: Updated) -> None:
    for k in range(q.shape[1]):
        q[:, k] /= np.linalg.norm(q[:, k])
        q[:, k + 1 :] -= np.outer(q[:, k], q[:, k] @ q[:, k + 1 :])


@array_kernel(
    lambda rng, n: uniform(rng, (n, n), n, n),
    (11, 3500, 8000),
    lambda n: Work(8 * n * n, 4 * n * n),
)
def least_squares_gradient(a: Array, x: Array, b: Array) -> Array:
    return a.T @ (a @ x - b)


@array_kernel(
    lambda rng, n: uniform(rng, (n, n), n, n),
    (11, 3500, 8000),
    lambda n: Work(8 * n * n, 4 * n * n),
)
def both_sided_products(a: Array, x: Array, y: Array) -> tuple[Array, Array]:
    return a @ x, y @ a


@array_kernel(
    lambda rng, n: uniform(rng, (n, n), n, n, n),
    (11, 1100, 4500),
    lambda n: Work(16 * n * n, 6 * n * n),
)
def rank_two_update(h: Updated, s: Array, y: Array, gradient: Array) -> Array:
    h += np.outer(s, s) - np.outer(y, y)
    return h @ gradient


@array_kernel(
    lambda rng, n: (*uniform(rng, (n, n), n), ITERATIONS),
    (11, 1900, 6000),
    lambda n: Work(8 * ITERATIONS * n * n, 2 * ITERATIONS * n * n),
)
def power_iteration(a: Array, x: Array, iterations: int) -> Array:
    for _ in range(iterations):
        x = a @ x
        x = x / np.linalg.norm(x)
    return x
