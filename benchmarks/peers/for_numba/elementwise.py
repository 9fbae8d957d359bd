import numpy as np
from numba import prange

from benchmarks.kernel import Array
from benchmarks.kernels.elementwise import EARTH_RADIUS_KM


def great_circle(lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Array:
    out = np.empty_like(lat1)
    for i in prange(len(out)):
        phi1, phi2 = lat1[i] * (np.pi / 180), lat2[i] * (np.pi / 180)
        dlon = (lon2[i] - lon1[i]) * (np.pi / 180)
        h = np.sin((phi2 - phi1) / 2) ** 2 + np.cos(phi1) * np.cos(phi2) * np.sin(dlon / 2) ** 2
        out[i] = 2 * EARTH_RADIUS_KM * np.arctan2(np.sqrt(h), np.sqrt(1 - h))
    return out


def gelu(x: Array) -> Array:
    inner = np.float32(0.7978845608)
    cubic = np.float32(0.044715)
    return np.float32(0.5) * x * (np.float32(1) + np.tanh(inner * (x + cubic * x * x * x)))


def huber_loss(predicted: Array, observed: Array, delta: float) -> Array:
    out = np.empty_like(predicted)
    for i in prange(len(out)):
        error = abs(predicted[i] - observed[i])
        out[i] = 0.5 * error**2 if error <= delta else delta * (error - 0.5 * delta)
    return out


def hour_of_week(seconds: Array, per_hour: int, per_day: int) -> Array:
    out = np.empty_like(seconds)
    for i in prange(len(out)):
        hours = seconds[i] // per_hour
        out[i] = (hours // per_day + 3) % 7 * per_day + hours % per_day
    return out


def grey_with_contrast(image: Array) -> Array:
    out = np.empty(image.shape[:2], np.uint8)
    for i in prange(len(out)):
        row = image[i].ravel()
        for j in range(out.shape[1]):
            grey = 0.3125 * row[3 * j] + 0.5625 * row[3 * j + 1] + 0.125 * row[3 * j + 2]
            out[i, j] = np.uint8(min(max(1.5 * grey - 64.0, 0.0), 255.0))
    return out


def symmetric_part(a: Array) -> Array:
    out = np.empty_like(a)
    for i in prange(len(a)):
        for j in range(len(a)):
            out[i, j] = 0.5 * (a[i, j] + a[j, i])
    return out
