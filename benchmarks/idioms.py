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
    "h": lambda rng, n: rng.random(n).astype(np.float16),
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
# Written later, with no look at how they would compile.
MORE_IDIOMS = """
np.sinc(y) * np.hamming(len(y))
20 * np.log10(np.abs(np.fft.rfft(y)) + 1e-12)
np.logaddexp(x, y) - np.log(2)
np.heaviside(y, 0.5) * x
np.sign(y) * np.maximum(np.abs(y) - 0.3, 0)
(np.deg2rad(y * 180) + np.pi) % (2 * np.pi) - np.pi
np.floor(x * 10).astype(int)
np.divmod(k, 8)[0] + 1
np.modf(y)[0] * 2
np.float_power(x, 2) + 1
np.divide(x, y, out=np.zeros_like(x), where=y != 0)
np.ma.masked_less(y, 0).mean()
np.nanmean(np.where(y > 0, y, np.nan))
np.mean((y - y.mean()) ** 4) / y.var() ** 2
np.median(np.abs(y - np.median(y)))
np.subtract(*np.quantile(y, [0.75, 0.25]))
(x @ y) / (np.linalg.norm(x) * np.linalg.norm(y))
np.polyfit(x, y, 1)
np.mean((x > 0.5) == (y > 0))
np.all(np.diff(x) >= 0)
np.flatnonzero((y[1:-1] > y[:-2]) & (y[1:-1] > y[2:])) + 1
np.argmax(np.cumsum(x) > 3)
np.argsort(-x)[:5]
np.argpartition(x * x, 5)[:5]
np.sort(y)[::-1].cumsum()
np.searchsorted(np.cumsum(x[:50]), x)
np.digitize(y, [-1, 0, 1])
np.unique(k, return_counts=True)[1] / len(k)
np.bincount(k).argmax()
np.add.reduceat(x, np.arange(0, len(x), 4))
np.eye(4)[k % 4]
np.isin(k, k[:5]).sum()
np.gcd(k, 12) == 1
np.unpackbits(b).sum()
np.bitwise_count(b).sum()
np.clip(b * 1.2 + 10, 0, 255).astype(np.uint8)
np.repeat(x, 2) * np.tile(y, 2)
np.concatenate([[0], np.cumsum(x)])
np.ediff1d(x) / x[:-1]
np.append(x[1:], x[0]) - x
np.vander(x, 3) @ np.array([1.0, 2.0, 3.0])
np.lib.stride_tricks.sliding_window_view(x, 4).max(axis=1)
x.reshape(-1, 4).mean(axis=1)
x[::2] + 1j * x[1::2]
np.exp(1j * y).mean()
np.real(z * np.conj(z[::-1]))
h * h + 1
(f * 2).astype(np.float16)
np.exp(m - m.max(axis=1, keepdims=True)).sum(axis=1)
m - np.diag(np.diag(m))
np.abs(m - m.T).max()
m[np.triu_indices(len(m), 1)].mean()
np.unravel_index(m.argmax(), m.shape)
np.sort(m, axis=1)[:, -2:].sum(axis=1)
np.cumsum(np.cumsum(m, 0), 1)
np.outer(m[0], m[1]) - m
np.hypot(*np.gradient(m))
np.apply_along_axis(np.ptp, 1, p)
p[np.abs(p - 0.5).max(axis=1) < 0.4]
np.arctan2(p[:, 1], p[:, 0]) * np.sqrt((p**2).sum(axis=1))
""".strip().splitlines()


def operands(names: list[str], size: int, rng: np.random.Generator) -> Arguments:
    return tuple(OPERANDS[name](rng, size) for name in names)


def workload(idiom: str, size: int) -> speedups.Workload:
    names = [name for name in compile(idiom, "", "eval").co_names if name in OPERANDS]
    function = eval(f"lambda {', '.join(names)}: {idiom}", {"np": np})
    return speedups.Workload(f"{idiom}, {size}", function, functools.partial(operands, names, size))


def main(argv: list[str] | None = None) -> int:
    workloads = [workload(idiom, size) for idiom in IDIOMS + MORE_IDIOMS for size in SIZES]
    return speedups.run(workloads, 0.06, argv)


if __name__ == "__main__":
    sys.exit(main())
