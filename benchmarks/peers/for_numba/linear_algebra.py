import numpy as np
from numba import get_num_threads, prange

from benchmarks.kernel import Array


def dot(x: Array, y: Array) -> float:
    total = 0.0
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


def add_multiple(y: Array, factor: float, x: Array) -> None:
    for j in range(len(x)):
        y[j] += factor * x[j]


def lu_rank_one(a: Array) -> None:
    for k in range(len(a) - 1):
        for i in prange(k + 1, len(a)):
            a[i, k] /= a[k, k]
            add_multiple(a[i, k + 1 :], -a[i, k], a[k, k + 1 :])


def cholesky_columns(a: Array) -> Array:
    lower = np.zeros_like(a)
    for j in range(len(a)):
        lower[j, j] = np.sqrt(a[j, j] - dot(lower[j, :j], lower[j, :j]))
        for i in prange(j + 1, len(a)):
            lower[i, j] = (a[i, j] - dot(lower[i, :j], lower[j, :j])) / lower[j, j]
    return lower


def gram_schmidt(q: Array) -> None:
    vectors = q.T.copy()
    for k in range(len(vectors)):
        unit = vectors[k]
        unit /= np.sqrt(dot(unit, unit))
        for j in prange(k + 1, len(vectors)):
            add_multiple(vectors[j], -dot(unit, vectors[j]), unit)
    q[:] = vectors.T


def least_squares_gradient(a: Array, x: Array, b: Array) -> Array:
    parts = np.zeros((get_num_threads(), len(x)))
    for part in prange(len(parts)):
        for i in range(part * len(a) // len(parts), (part + 1) * len(a) // len(parts)):
            add_multiple(parts[part], dot(a[i], x) - b[i], a[i])
    return parts.sum(axis=0)


def both_sided_products(a: Array, x: Array, y: Array) -> tuple[Array, Array]:
    right, parts = np.empty(len(a)), np.zeros((get_num_threads(), len(x)))
    for part in prange(len(parts)):
        for i in range(part * len(a) // len(parts), (part + 1) * len(a) // len(parts)):
            right[i] = dot(a[i], x)
            add_multiple(parts[part], y[i], a[i])
    return right, parts.sum(axis=0)


def rank_two_update(h: Array, s: Array, y: Array, gradient: Array) -> Array:
    out = np.empty(len(h))
    for i in prange(len(h)):
        for j in range(len(h)):
            h[i, j] += s[i] * s[j] - y[i] * y[j]
        out[i] = dot(h[i], gradient)
    return out
