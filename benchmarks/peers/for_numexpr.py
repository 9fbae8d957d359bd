"""The kernels that are mostly elementwise, as NumExpr strings.

Reductions stay in NumPy, whose own are faster. Without a table of operands, ``evaluate`` takes the
caller's variables.
"""

import numpy as np
from numexpr import evaluate

from benchmarks.kernel import Array
from benchmarks.kernels.elementwise import EARTH_RADIUS_KM


def great_circle(lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Array:
    h = evaluate(
        "sin((lat2 * k - lat1 * k) / 2) ** 2"
        " + cos(lat1 * k) * cos(lat2 * k) * sin((lon2 - lon1) * k / 2) ** 2",
        {"lat1": lat1, "lon1": lon1, "lat2": lat2, "lon2": lon2, "k": np.pi / 180},
    )
    return evaluate("2 * r * arctan2(sqrt(h), sqrt(1 - h))", {"h": h, "r": EARTH_RADIUS_KM}, out=h)


def five_operations(a: Array, b: Array, c: Array) -> Array:
    return evaluate("2.0 * a + 3.0 * b - a * c", {"a": a, "b": b, "c": c})


def gelu(x: Array) -> Array:
    names = ("half", "one", "inner", "cubic")
    constants = dict(zip(names, np.array([0.5, 1, 0.7978845608, 0.044715], x.dtype), strict=True))
    return evaluate(
        "half * x * (one + tanh(inner * (x + cubic * x * x * x)))", {"x": x, **constants}
    )


def huber_loss(predicted: Array, observed: Array, delta: float) -> Array:
    error = "abs(predicted - observed)"
    return evaluate(f"where({error} <= delta, 0.5 * {error} ** 2, delta * ({error} - 0.5 * delta))")


def hour_of_week(seconds: Array, per_hour: int, per_day: int) -> Array:
    hours = evaluate("seconds // per_hour")
    return evaluate("(hours // per_day + 3) % 7 * per_day + hours % per_day", out=hours)


def symmetric_part(a: Array) -> Array:
    return evaluate("0.5 * (a + t)", {"a": a, "t": a.T})


def softmax(x: Array) -> Array:
    e = evaluate("exp(x - largest)", {"x": x, "largest": x.max(axis=1, keepdims=True)})
    return evaluate("e / total", {"e": e, "total": e.sum(axis=1, keepdims=True)}, out=e)


def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    operands = {"x": x, "mean": x.mean(axis=1, keepdims=True), "gain": gain, "bias": bias}
    squares = evaluate("(x - mean) ** 2", operands)
    operands["deviation"] = np.sqrt(squares.mean(axis=1, keepdims=True) + 1e-5)
    return evaluate("(x - mean) / deviation * gain + bias", operands, out=squares)


def standardise_columns(x: Array) -> Array:
    operands = {"x": x, "mean": x.mean(axis=0)}
    squares = evaluate("(x - mean) ** 2", operands)
    operands["deviation"] = np.sqrt(squares.mean(axis=0))
    return evaluate("(x - mean) / deviation", operands, out=squares)


def weighted_rms(a: Array, b: Array, weight: Array) -> Array:
    return np.sqrt(evaluate("weight * (a - b) ** 2").sum() / weight.sum())


def five_points(u: Array) -> dict[str, Array]:
    return {
        "centre": u[1:-1, 1:-1],
        "north": u[:-2, 1:-1],
        "south": u[2:, 1:-1],
        "west": u[1:-1, :-2],
        "east": u[1:-1, 2:],
    }


def stencil_sweep(u: Array, out: Array) -> None:
    evaluate("0.2 * (centre + north + south + west + east)", five_points(u), out=out[1:-1, 1:-1])


def jacobi_1d(a: Array, b: Array, steps: int) -> None:
    for _ in range(2 * steps):
        evaluate("(x + y + z) / 3.0", {"x": a[:-2], "y": a[1:-1], "z": a[2:]}, out=b[1:-1])
        a, b = b, a


def heat_2d(u: Array, steps: int) -> None:
    step = "centre + 0.2 * (north + south + west + east - 4.0 * centre)"
    for _ in range(steps):
        u[1:-1, 1:-1] = evaluate(step, five_points(u))


def jacobi_3d(a: Array, b: Array, steps: int) -> None:
    step = "(north + south + west + east + below + above) / 6.0"
    for _ in range(2 * steps):
        points = {
            **five_points(a[..., 1:-1]),
            "below": a[1:-1, 1:-1, :-2],
            "above": a[1:-1, 1:-1, 2:],
        }
        evaluate(step, points, out=b[1:-1, 1:-1, 1:-1])
        a, b = b, a


def rank_two_update(h: Array, s: Array, y: Array, gradient: Array) -> Array:
    operands = {"h": h, "si": s[:, None], "sj": s, "yi": y[:, None], "yj": y}
    return evaluate("h + (si * sj - yi * yj)", operands, out=h) @ gradient


def newton_roots(start: Array, limit: int) -> Array:
    z, counts = start.copy(), np.zeros(start.shape, np.int64)
    for _ in range(limit):
        moving = evaluate("real(abs(z * z * z - 1.0)) > 1e-6")
        evaluate("where(moving, z - (z * z * z - 1.0) / (3.0 * z * z), z)", out=z)
        counts += moving
    return counts


def six_operations_tiny(x: Array, y: Array) -> Array:
    return evaluate("(x * y + 2.0 * x - y) / (y + 1.0)", {"x": x, "y": y})


def ten_operations(x: Array, y: Array) -> Array:
    radius = evaluate("sqrt(x * x + y * y)", {"x": x, "y": y})
    return evaluate("exp(-r) * (x - y) / (r + 1.0)", {"x": x, "y": y, "r": radius}, out=radius)
