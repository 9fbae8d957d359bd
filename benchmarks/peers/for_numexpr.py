"""The fused kernels as NumExpr strings. Reductions stay in NumPy, whose own are faster."""

import numpy as np
from numexpr import evaluate

from benchmarks.kernel import Array
from benchmarks.kernels.fused import EARTH_RADIUS_KM


def great_circle(lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Array:
    h = evaluate(
        "sin((lat2 * k - lat1 * k) / 2) ** 2"
        " + cos(lat1 * k) * cos(lat2 * k) * sin((lon2 - lon1) * k / 2) ** 2",
        {"lat1": lat1, "lon1": lon1, "lat2": lat2, "lon2": lon2, "k": np.pi / 180},
    )
    return evaluate("2 * r * arctan2(sqrt(h), sqrt(1 - h))", {"h": h, "r": EARTH_RADIUS_KM}, out=h)


def five_operations(a: Array, b: Array, c: Array) -> Array:
    return evaluate("2.0 * a + 3.0 * b - a * c", {"a": a, "b": b, "c": c})


def softmax(x: Array) -> Array:
    e = evaluate("exp(x - largest)", {"x": x, "largest": x.max(axis=1, keepdims=True)})
    return evaluate("e / total", {"e": e, "total": e.sum(axis=1, keepdims=True)}, out=e)


def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    operands = {"x": x, "mean": x.mean(axis=1, keepdims=True), "gain": gain, "bias": bias}
    squares = evaluate("(x - mean) ** 2", operands)
    operands["deviation"] = np.sqrt(squares.mean(axis=1, keepdims=True) + 1e-5)
    return evaluate("(x - mean) / deviation * gain + bias", operands, out=squares)


def stencil_sweep(u: Array, out: Array) -> None:
    points = {
        "centre": u[1:-1, 1:-1],
        "north": u[:-2, 1:-1],
        "south": u[2:, 1:-1],
        "west": u[1:-1, :-2],
        "east": u[1:-1, 2:],
    }
    evaluate("0.2 * (centre + north + south + west + east)", points, out=out[1:-1, 1:-1])


def six_operations_tiny(x: Array, y: Array) -> Array:
    return evaluate("(x * y + 2.0 * x - y) / (y + 1.0)", {"x": x, "y": y})


def ten_operations(x: Array, y: Array) -> Array:
    radius = evaluate("sqrt(x * x + y * y)", {"x": x, "y": y})
    return evaluate("exp(-r) * (x - y) / (r + 1.0)", {"x": x, "y": y, "r": radius}, out=radius)
