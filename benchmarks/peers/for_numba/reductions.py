import numpy as np
from numba import prange

from benchmarks.kernel import Array


def softmax(x: Array) -> Array:
    rows, columns = x.shape
    out = np.empty_like(x)
    for i in prange(rows):
        largest = x[i, 0]
        for j in range(columns):
            largest = max(largest, x[i, j])
        total = np.float32(0)
        for j in range(columns):
            out[i, j] = np.exp(x[i, j] - largest)
            total += out[i, j]
        for j in range(columns):
            out[i, j] /= total
    return out


def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    rows, columns = x.shape
    out = np.empty_like(x)
    for i in prange(rows):
        total = np.float32(0)
        for j in range(columns):
            total += x[i, j]
        mean = total / np.float32(columns)
        squares = np.float32(0)
        for j in range(columns):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        deviation = np.sqrt(squares / np.float32(columns) + np.float32(1e-5))
        for j in range(columns):
            out[i, j] = (x[i, j] - mean) / deviation * gain[j] + bias[j]
    return out


def standardise_columns(x: Array) -> Array:
    rows, columns = x.shape
    mean, variance = np.zeros(columns), np.zeros(columns)
    for i in prange(rows):
        mean += x[i]
    centre = mean / rows
    for i in prange(rows):
        variance += (x[i] - centre) ** 2
    deviation = np.sqrt(variance / rows)
    out = np.empty_like(x)
    for i in prange(rows):
        for j in range(columns):
            out[i, j] = (x[i, j] - centre[j]) / deviation[j]
    return out


def middle_axis_range(x: Array) -> Array:
    out = np.empty((x.shape[0], x.shape[2]))
    for i in prange(len(x)):
        low, high = x[i, 0].copy(), x[i, 0].copy()
        for j in range(x.shape[1]):
            for k in range(x.shape[2]):
                low[k] = min(low[k], x[i, j, k])
                high[k] = max(high[k], x[i, j, k])
        out[i] = high - low
    return out


def weighted_rms(a: Array, b: Array, weight: Array) -> Array:
    squares = total = 0.0
    for i in prange(len(a)):
        squares += weight[i] * (a[i] - b[i]) ** 2
        total += weight[i]
    return np.sqrt(squares / total)


def nearest_centre(points: Array, centres: Array) -> Array:
    out = np.zeros(len(points), np.int64)
    for i in prange(len(points)):
        least = 1e300
        for c in range(len(centres)):
            squared = 0.0
            for k in range(points.shape[1]):
                squared += (points[i, k] - centres[c, k]) ** 2
            if squared < least:
                least, out[i] = squared, c
    return out


def gravity(position: Array, mass: Array) -> Array:
    out = np.empty_like(position)
    x, y, z = position[:, 0].copy(), position[:, 1].copy(), position[:, 2].copy()
    for i in prange(len(mass)):
        ax = ay = az = 0.0
        for j in range(len(mass)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            squared = dx * dx + dy * dy + dz * dz + 0.01
            pull = mass[j] / (squared * np.sqrt(squared))
            ax += dx * pull
            ay += dy * pull
            az += dz * pull
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az
    return out
