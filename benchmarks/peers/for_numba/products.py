import numpy as np
from numba import prange

from benchmarks.kernel import Array


def covariance(samples: Array) -> Array:
    centred = samples - samples.sum(axis=0) / len(samples)
    return centred.T @ centred / (len(samples) - 1)


def rotate_tensors(rotation: Array, stress: Array) -> Array:
    out = np.empty_like(stress)
    for n in prange(len(out)):
        r, s = rotation[n], stress[n]
        for i in range(3):
            x = r[i, 0] * s[0, 0] + r[i, 1] * s[1, 0] + r[i, 2] * s[2, 0]
            y = r[i, 0] * s[0, 1] + r[i, 1] * s[1, 1] + r[i, 2] * s[2, 1]
            z = r[i, 0] * s[0, 2] + r[i, 1] * s[1, 2] + r[i, 2] * s[2, 2]
            for j in range(3):
                out[n, i, j] = x * r[j, 0] + y * r[j, 1] + z * r[j, 2]
    return out


def quadratic_forms(matrices: Array, vectors: Array) -> Array:
    out = np.empty(len(vectors))
    for n in prange(len(out)):
        total = 0.0
        for i in range(4):
            for j in range(4):
                total += vectors[n, i] * matrices[n, i, j] * vectors[n, j]
        out[n] = total
    return out


def chain_of_transitions(transitions: Array) -> Array:
    total = np.eye(4)
    for t in transitions:
        for i in range(4):
            a, b, c, d = total[i, 0], total[i, 1], total[i, 2], total[i, 3]
            for j in range(4):
                total[i, j] = a * t[0, j] + b * t[1, j] + c * t[2, j] + d * t[3, j]
    return total
