"""One-line NumPy idioms, at three sizes."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import speedups
from benchmarks.kernel import Arguments

SIZES = (100, 10_000, 1_000_000)
# The operands that an idiom may name, with about n elements each.
OPERANDS: dict[str, Callable[[np.random.Generator, int], Any]] = {
    "x": lambda rng, n: rng.random(n) + 0.01,
    "y": lambda rng, n: rng.standard_normal(n),
    "f": lambda rng, n: rng.random(n, np.float32) + 0.01,
    "z": lambda rng, n: rng.random(n) + 1j * rng.random(n),
    "k": lambda rng, n: rng.integers(0, 64, n),
    "b": lambda rng, n: rng.integers(0, 256, n, np.uint8),
    "m": lambda rng, n: rng.random((math.isqrt(n),) * 2),
    "p": lambda rng, n: rng.random((n // 3, 3)),
}
IDIOMS = """
3 * x**2 - 2 * x * y + 1
1 / (1 + np.exp(-y))
np.log1p(np.exp(-np.abs(y))) + np.maximum(y, 0)
np.hypot(x, y) * np.cos(np.arctan2(y, x))
x**1.5 + 1
f**1.5
f**f
np.tanh(f) * 0.5
np.where(y > 0, y, 0.01 * y)
np.clip(y, -1, 1)
np.select([y < -1, y > 1], [x, -x], 0.0)
np.round(x * 100) / 100
np.nan_to_num(y / x)
np.abs(z) ** 2
z * np.exp(1j * x)
np.angle(z * z.conj() + z)
(x - x.mean()) / x.std()
(x - x.min()) / np.ptp(x)
np.sqrt(np.mean((x - y) ** 2))
-(x * np.log(x)).sum()
np.linalg.norm(x - y)
np.average(y, weights=x)
np.abs(x - y).argmin()
np.count_nonzero((x > 0.2) & (y < 1))
np.allclose(x, x + 1e-12)
np.median(x * y)
np.percentile(y, 90)
np.corrcoef(x, y)[0, 1]
np.cumsum(x * y)
(np.maximum.accumulate(y) - y).max()
np.diff(np.sign(y)).nonzero()[0]
np.gradient(x * x)
np.trapezoid(x * y)
np.roll(x, 1) - 2 * x + np.roll(x, -1)
np.convolve(x, np.ones(5) / 5, 'valid')
np.pad(x, 2, 'edge') * 2
np.polyval([1.0, -2.0, 0.5, 3.0], x)
np.interp(x, np.linspace(0, 1.1, 16), np.arange(16.0))
y[y > 0].mean()
x[k] * 2
np.bincount(k, x)
np.histogram(y, 32)[0]
np.unique(k % 7)
np.sort(x * y)
np.isin(k, [1, 5, 9])
(k * 2654435761 >> 7) % 1000
(b.astype(np.float32) / 255 - 0.5) * 2
(b >> 4) ^ (b & 15)
np.packbits(y > 0)
np.fromiter((v * v for v in x), float)
np.array([v + 1 for v in x])
np.stack([x * y, x + y], axis=1)
m / m.sum(axis=1, keepdims=True)
(m - m.mean(axis=0)) ** 2
(m + m.T) / 2
np.triu(m, 1).sum()
np.einsum('ij,ij->i', m, m)
m.argmax(axis=1)
p / np.linalg.norm(p, axis=1)[:, None]
np.cross(p[1:], p[:-1])
""".strip().splitlines()


def operands(names: list[str], size: int, rng: np.random.Generator) -> Arguments:
    return tuple(OPERANDS[name](rng, size) for name in names)


def workload(idiom: str, size: int) -> speedups.Workload:
    names = [name for name in compile(idiom, "", "eval").co_names if name in OPERANDS]
    function = eval(f"lambda {', '.join(names)}: {idiom}", {"np": np})
    return speedups.Workload(f"{idiom}, {size}", function, functools.partial(operands, names, size))


def main(argv: list[str] | None = None) -> int:
    return speedups.run([workload(idiom, size) for idiom in IDIOMS for size in SIZES], 0.06, argv)


if __name__ == "__main__":
    sys.exit(main())
