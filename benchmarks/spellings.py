"""The members of the families in `families.py`, each written as a user would write it."""

import math

import numpy as np

from benchmarks.kernel import Array


def product_matmul(a: Array, b: Array) -> Array:
    return a @ b


def product_einsum(a: Array, b: Array) -> Array:
    return np.einsum("ik,kj->ij", a, b)


def product_row_loop(a: Array, b: Array) -> Array:
    out = np.empty((len(a), b.shape[1]))
    for i in range(len(a)):
        out[i] = a[i] @ b
    return out


def product_comprehension(a: Array, b: Array) -> Array:
    return np.stack([row @ b for row in a])


def product_element_loop(a: Array, b: Array) -> Array:
    out = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            out[i, j] = np.dot(a[i, :], b[:, j])
    return out


def distances_broadcast(p: Array, q: Array) -> Array:
    return np.sqrt(((p[:, None] - q) ** 2).sum(axis=-1))


def distances_row_loop(p: Array, q: Array) -> Array:
    out = np.empty((len(p), len(q)))
    for i, point in enumerate(p):
        out[i] = np.sqrt(((point - q) ** 2).sum(axis=1))
    return out


def distances_comprehension(p: Array, q: Array) -> Array:
    return np.array([np.linalg.norm(q - point, axis=1) for point in p])


def distances_pair_loop(p: Array, q: Array) -> Array:
    out = np.zeros((len(p), len(q)))
    for i in range(len(p)):
        for j in range(len(q)):
            out[i, j] = np.sqrt(np.sum((p[i] - q[j]) ** 2))
    return out


def distances_scalar_nest(p: Array, q: Array) -> Array:
    out = np.empty((len(p), len(q)))
    for i in range(len(p)):
        for j in range(len(q)):
            total = 0.0
            for k in range(p.shape[1]):
                total += (p[i, k] - q[j, k]) ** 2
            out[i, j] = math.sqrt(total)
    return out


def nearest_broadcast(points: Array, centres: Array) -> Array:
    return ((points[:, None, :] - centres) ** 2).sum(axis=2).argmin(axis=1)


def nearest_row_loop(points: Array, centres: Array) -> Array:
    labels = np.zeros(len(points), dtype=int)
    for i in range(len(points)):
        labels[i] = np.argmin(((points[i] - centres) ** 2).sum(axis=1))
    return labels


def nearest_comprehension(points: Array, centres: Array) -> Array:
    return np.array([np.argmin(np.sum((x - centres) ** 2, axis=1)) for x in points])


def nearest_by_centre(points: Array, centres: Array) -> Array:
    return np.argmin(np.stack([((points - c) ** 2).sum(axis=1) for c in centres]), axis=0)


def softmax_broadcast(x: Array) -> Array:
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def softmax_row_loop(x: Array) -> Array:
    out = np.empty_like(x)
    for i in range(x.shape[0]):
        e = np.exp(x[i] - x[i].max())
        out[i] = e / e.sum()
    return out


def softmax_append(x: Array) -> Array:
    rows = []
    for row in x:
        e = np.exp(row - np.max(row))
        rows.append(e / np.sum(e))
    return np.array(rows)


def softmax_in_place(x: Array) -> Array:
    out = x.copy()
    for row in out:
        row -= row.max()
        np.exp(row, out=row)
        row /= row.sum()
    return out


def standardize_broadcast(x: Array) -> Array:
    return (x - x.mean(axis=0)) / x.std(axis=0)


def standardize_column_loop(x: Array) -> Array:
    out = np.zeros_like(x)
    for j in range(x.shape[1]):
        out[:, j] = (x[:, j] - x[:, j].mean()) / x[:, j].std()
    return out


def standardize_row_loop(x: Array) -> Array:
    mean, deviation = x.mean(axis=0), x.std(axis=0)
    return np.vstack([(row - mean) / deviation for row in x])


def standardize_comprehension(x: Array) -> Array:
    return np.column_stack([(column - column.mean()) / column.std() for column in x.T])


def quadratic_matmul(x: Array, m: Array) -> Array:
    return ((x @ m) * x).sum(axis=1)


def quadratic_einsum(x: Array, m: Array) -> Array:
    return np.einsum("ij,jk,ik->i", x, m, x)


def quadratic_row_loop(x: Array, m: Array) -> Array:
    out = np.empty(len(x))
    for i, v in enumerate(x):
        out[i] = v @ m @ v
    return out


def quadratic_comprehension(x: Array, m: Array) -> Array:
    return np.array([v.dot(m.dot(v)) for v in x])


def moving_mean_windows(x: Array, width: int) -> Array:
    return np.lib.stride_tricks.sliding_window_view(x, width).mean(axis=1)


def moving_mean_convolve(x: Array, width: int) -> Array:
    return np.convolve(x, np.ones(width) / width, "valid")


def moving_mean_slice_loop(x: Array, width: int) -> Array:
    out = np.empty(len(x) - width + 1)
    for i in range(len(out)):
        out[i] = x[i : i + width].mean()
    return out


def moving_mean_comprehension(x: Array, width: int) -> Array:
    return np.array([np.mean(x[i : i + width]) for i in range(len(x) - width + 1)])


def moving_mean_scalar_nest(x: Array, width: int) -> Array:
    out = np.zeros(len(x) - width + 1)
    for i in range(len(out)):
        for k in range(width):
            out[i] += x[i + k]
        out[i] /= width
    return out


def density_broadcast(grid: Array, samples: Array) -> Array:
    return np.exp(-0.5 * (grid[:, None] - samples) ** 2).sum(axis=1)


def density_comprehension(grid: Array, samples: Array) -> Array:
    return np.array([np.exp(-0.5 * (g - samples) ** 2).sum() for g in grid])


def density_accumulate(grid: Array, samples: Array) -> Array:
    total = np.zeros_like(grid)
    for s in samples:
        total += np.exp(-0.5 * (grid - s) ** 2)
    return total


def density_scalar_nest(grid: Array, samples: Array) -> Array:
    out = np.empty(len(grid))
    for i in range(len(grid)):
        total = 0.0
        for s in samples:
            total += np.exp(-0.5 * (grid[i] - s) ** 2)
        out[i] = total
    return out


def gravity_broadcast(position: Array, mass: Array) -> Array:
    d = position - position[:, None]
    r2 = (d * d).sum(axis=2) + 0.01
    return (d * (mass / (r2 * np.sqrt(r2)))[:, :, None]).sum(axis=1)


def gravity_einsum(position: Array, mass: Array) -> Array:
    d = position - position[:, None]
    r2 = np.einsum("ijk,ijk->ij", d, d) + 0.01
    return np.einsum("ijk,ij->ik", d, mass / (r2 * np.sqrt(r2)))


def gravity_row_loop(position: Array, mass: Array) -> Array:
    pull = np.zeros_like(position)
    for i in range(len(position)):
        d = position - position[i]
        r2 = (d * d).sum(axis=1) + 0.01
        pull[i] = (d * (mass / (r2 * np.sqrt(r2)))[:, None]).sum(axis=0)
    return pull


def gravity_pair_loop(position: Array, mass: Array) -> Array:
    pull = np.zeros_like(position)
    for i in range(len(position)):
        for j in range(len(position)):
            d = position[j] - position[i]
            r2 = d @ d + 0.01
            pull[i] += d * (mass[j] / (r2 * np.sqrt(r2)))
    return pull


def laplacian_slices(u: Array) -> Array:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def laplacian_row_loop(u: Array) -> Array:
    out = np.empty((u.shape[0] - 2, u.shape[1] - 2))
    for i in range(1, len(u) - 1):
        out[i - 1] = u[i - 1, 1:-1] + u[i + 1, 1:-1] + u[i, :-2] + u[i, 2:] - 4 * u[i, 1:-1]
    return out


def laplacian_scalar_nest(u: Array) -> Array:
    out = np.empty((u.shape[0] - 2, u.shape[1] - 2))
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i - 1, j - 1] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
    return out


def laplacian_columns_first(u: Array) -> Array:
    out = np.empty((u.shape[0] - 2, u.shape[1] - 2))
    for j in range(1, u.shape[1] - 1):
        for i in range(1, u.shape[0] - 1):
            out[i - 1, j - 1] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
    return out


def escape_abs(c: Array, steps: int) -> Array:
    z, counts = np.zeros_like(c), np.zeros(c.shape, int)
    for _ in range(steps):
        m = abs(z) < 2
        z[m] = z[m] ** 2 + c[m]
        counts[m] += 1
    return counts


def escape_parts(c: Array, steps: int) -> Array:
    z, counts = np.zeros_like(c), np.zeros(c.shape, int)
    for _ in range(steps):
        m = z.real**2 + z.imag**2 < 4
        z[m] = z[m] ** 2 + c[m]
        counts[m] += 1
    return counts


def escape_early_exit(c: Array, steps: int) -> Array:
    z, counts = np.zeros_like(c), np.zeros(c.shape, int)
    for _ in range(steps):
        m = abs(z) < 2
        if not m.any():
            break
        z[m] = z[m] ** 2 + c[m]
        counts[m] += 1
    return counts


def escape_scalar_nest(c: Array, steps: int) -> Array:
    counts = np.zeros(c.shape, int)
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            z, n = 0j, 0
            while n < steps and abs(z) < 2:
                z = z * z + c[i, j]
                n += 1
            counts[i, j] = n
    return counts
