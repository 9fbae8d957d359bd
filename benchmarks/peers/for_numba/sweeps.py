import numpy as np
from numba import prange

from benchmarks.kernel import Array


def recursive_blur(image: Array, keep: float) -> None:
    rows, columns = image.shape
    for i in prange(rows):
        for j in range(columns - 1):
            image[i, j + 1] = (1.0 - keep) * image[i, j + 1] + keep * image[i, j]
    for i in range(rows - 1):
        for j in range(columns):
            image[i + 1, j] = (1.0 - keep) * image[i + 1, j] + keep * image[i, j]


def implicit_diffusion(u: Array, k: Array) -> Array:
    rows, columns = u.shape
    x = np.empty_like(u)
    for i in prange(rows):
        ratio = np.empty(columns)
        last_ratio = last_x = 0.0
        for j in range(columns):
            pivot = 1.0 + k[i, j] * (2.0 - last_ratio)
            ratio[j] = last_ratio = k[i, j] / pivot
            x[i, j] = last_x = (u[i, j] + k[i, j] * last_x) / pivot
        for j in range(columns - 2, -1, -1):
            x[i, j] = last_x = x[i, j] + ratio[j] * last_x
    return x


def upward_radiance(depth: Array, source: Array) -> Array:
    radiance = np.empty_like(source)
    for i in prange(len(source)):
        for j in range(source.shape[1]):
            radiance[i, j, 0] = below = source[i, j, 0]
            for k in range(1, source.shape[2]):
                passed = np.exp(-depth[i, j, k])
                radiance[i, j, k] = below = below * passed + source[i, j, k] * (1.0 - passed)
    return radiance
