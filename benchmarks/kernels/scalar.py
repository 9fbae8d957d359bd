"""Loops that work on one element at a time."""

import math

import numpy as np

from benchmarks.kernel import Arguments, Array, kernel


@kernel(lambda rng: (rng.random((100, 100)), 15))
def gauss_seidel(u: Array, sweeps: int) -> None:
    rows, columns = u.shape
    for _ in range(sweeps):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@kernel(lambda rng: (rng.random(1000), rng.random(1000), 0.25, 200))
def wave_1d(previous: Array, current: Array, courant_squared: float, steps: int) -> Array:
    for _ in range(steps):
        for i in range(1, len(current) - 1):
            curvature = current[i - 1] - 2.0 * current[i] + current[i + 1]
            previous[i] = 2.0 * current[i] - previous[i] + courant_squared * curvature
        previous, current = current, previous
    return current


def dominant_tridiagonal_system(rng: np.random.Generator) -> Arguments:
    n = 100_000
    return rng.random(n), rng.random(n) + 3.0, rng.random(n), rng.random(n)


@kernel(dominant_tridiagonal_system)
def tridiagonal_solve(lower: Array, diagonal: Array, upper: Array, rhs: Array) -> Array:
    n = len(rhs)
    ratio, x = np.empty(n), np.empty(n)
    ratio[0] = upper[0] / diagonal[0]
    x[0] = rhs[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - lower[i] * ratio[i - 1]
        ratio[i] = upper[i] / pivot
        x[i] = (rhs[i] - lower[i] * x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= ratio[i] * x[i + 1]
    return x


@kernel(lambda rng: (rng.integers(0, 4, 350), rng.integers(0, 4, 400)))
def edit_distance(a: Array, b: Array) -> int:
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    for i in range(len(a) + 1):
        table[i, 0] = i
    for j in range(len(b) + 1):
        table[0, j] = j
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return int(table[-1, -1])


@kernel(lambda rng: (rng.integers(5, 100, 101),))
def matrix_chain(sizes: Array) -> int:
    """The fewest multiplications that give the product of a chain of matrices."""
    n = len(sizes) - 1
    cost = np.zeros((n, n), np.int64)
    for span in range(1, n):
        for i in range(n - span):
            j = i + span
            best = 1 << 60
            for k in range(i, j):
                split = cost[i, k] + cost[k + 1, j] + sizes[i] * sizes[k + 1] * sizes[j + 1]
                if split < best:
                    best = split
            cost[i, j] = best
    return int(cost[0, n - 1])


@kernel(lambda rng: (rng.integers(0, 256, 100_000, np.uint8),))
def crc32(data: Array) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            if crc & 1:
                crc = (crc >> 1) ^ 0xEDB88320
            else:
                crc >>= 1
    return crc ^ 0xFFFFFFFF


def csr_matrix_and_vector(rng: np.random.Generator) -> Arguments:
    n = 20_000
    indptr = np.concatenate(([0], np.cumsum(rng.integers(5, 25, n))))
    return indptr, rng.integers(0, n, indptr[-1]), rng.random(indptr[-1]), rng.random(n)


@kernel(csr_matrix_and_vector)
def csr_product(indptr: Array, indices: Array, values: Array, x: Array) -> Array:
    y = np.empty(len(indptr) - 1)
    for row in range(len(y)):
        total = 0.0
        for k in range(indptr[row], indptr[row + 1]):
            total += values[k] * x[indices[k]]
        y[row] = total
    return y


def escape_time(c: complex, limit: int) -> int:
    z = 0j
    for count in range(limit):
        if z.real * z.real + z.imag * z.imag > 4.0:
            return count
        z = z * z + c
    return limit


@kernel(lambda rng: (np.linspace(-2.0, 0.6, 180), np.linspace(-1.2, 1.2, 140), 100))
def mandelbrot(xs: Array, ys: Array, limit: int) -> Array:
    counts = np.zeros((len(ys), len(xs)), np.int64)
    for i, y in enumerate(ys):
        for j, x in enumerate(xs):
            counts[i, j] = escape_time(complex(x, y), limit)
    return counts


@kernel(lambda rng: (rng.normal(size=(32, 3)), rng.normal(size=(32, 3)), rng.random(32), 1e-3, 60))
def nbody_pairs(position: Array, velocity: Array, mass: Array, dt: float, steps: int) -> None:
    n = len(mass)
    for _ in range(steps):
        for i in range(n):
            for j in range(i + 1, n):
                dx = position[j, 0] - position[i, 0]
                dy = position[j, 1] - position[i, 1]
                dz = position[j, 2] - position[i, 2]
                squared = dx * dx + dy * dy + dz * dz + 0.01
                pull = dt / (squared * math.sqrt(squared))
                velocity[i, 0] += dx * mass[j] * pull
                velocity[i, 1] += dy * mass[j] * pull
                velocity[i, 2] += dz * mass[j] * pull
                velocity[j, 0] -= dx * mass[i] * pull
                velocity[j, 1] -= dy * mass[i] * pull
                velocity[j, 2] -= dz * mass[i] * pull
        for i in range(n):
            for axis in range(3):
                position[i, axis] += dt * velocity[i, axis]
