"""Loops whose bodies are array statements."""

from collections.abc import Callable

import numpy as np

from benchmarks.kernel import Arguments, Array, kernel, positive_definite
from benchmarks.kernels.stencils import six_neighbours


def two_grids(*shape: int, steps: int) -> Callable[[np.random.Generator], Arguments]:
    """A random field, a second buffer with the same boundary, and a number of steps."""

    def make(rng: np.random.Generator) -> Arguments:
        field = rng.random(shape)
        return field, field.copy(), steps

    return make


@kernel(two_grids(200, steps=20_000))
def heat_1d_small(u: Array, new: Array, steps: int) -> Array:
    for _ in range(steps):
        new[1:-1] = u[1:-1] + 0.2 * (u[:-2] - 2.0 * u[1:-1] + u[2:])
        u, new = new, u
    return u


@kernel(two_grids(32, 32, steps=3000))
def jacobi_2d_small(a: Array, b: Array, steps: int) -> None:
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
        a[1:-1, 1:-1] = 0.25 * (b[:-2, 1:-1] + b[2:, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:])


@kernel(two_grids(16, 16, 16, steps=1500))
def heat_3d_small(u: Array, new: Array, steps: int) -> Array:
    for _ in range(steps):
        centre = u[1:-1, 1:-1, 1:-1]
        new[1:-1, 1:-1, 1:-1] = centre + 0.1 * (six_neighbours(u) - 6.0 * centre)
        u, new = new, u
    return u


@kernel(lambda rng: (positive_definite(rng, 300),))
def lu_rows(a: Array) -> None:
    n = len(a)
    for k in range(n):
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]


@kernel(lambda rng: (positive_definite(rng, 350),))
def cholesky_rows(a: Array) -> Array:
    lower = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i):
            lower[i, j] = (a[i, j] - np.dot(lower[i, :j], lower[j, :j])) / lower[j, j]
        lower[i, i] = np.sqrt(a[i, i] - np.dot(lower[i, :i], lower[i, :i]))
    return lower


@kernel(lambda rng: (np.tril(positive_definite(rng, 400)), rng.random((150, 400))))
def triangular_solve(lower: Array, right_sides: Array) -> Array:
    solutions = np.empty_like(right_sides)
    for k in range(len(right_sides)):
        x, b = solutions[k], right_sides[k]
        for i in range(len(b)):
            x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return solutions


@kernel(lambda rng: (rng.normal(size=(64, 3)), rng.normal(size=(64, 3)), rng.random(64), 1e-3, 80))
def nbody_rows(position: Array, velocity: Array, mass: Array, dt: float, steps: int) -> None:
    for _ in range(steps):
        for i in range(len(mass)):
            offset = position - position[i]
            squared = (offset * offset).sum(axis=1) + 0.01
            pull = mass / (squared * np.sqrt(squared))
            velocity[i] += dt * (offset * pull[:, None]).sum(axis=0)
        position += dt * velocity


def lorenz(state: Array) -> Array:
    x, y, z = state
    return np.array([10.0 * (y - x), x * (28.0 - z) - y, x * y - 8.0 / 3.0 * z])


# The system is chaotic: over a much longer time, rounding alone would change the answer.
@kernel(lambda rng: (np.array([1.0, 1.0, 1.0]), 1e-3, 8000))
def rk4_lorenz(state: Array, dt: float, steps: int) -> Array:
    for _ in range(steps):
        k1 = lorenz(state)
        k2 = lorenz(state + 0.5 * dt * k1)
        k3 = lorenz(state + 0.5 * dt * k2)
        k4 = lorenz(state + dt * k3)
        state = state + dt / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)
    return state
