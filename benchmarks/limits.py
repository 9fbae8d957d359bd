"""How fast this machine can move memory and multiply, measured with NumPy on every core."""

import os
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from typing import Literal

import numpy as np

from benchmarks.kernel import Work

Bound = Literal["memory", "flops"]
REPEATS = 7


@dataclass(frozen=True)
class Limits:
    bytes_per_second: float
    double_flops_per_second: float
    single_flops_per_second: float

    def least_time(self, work: Work) -> tuple[float, Bound]:
        """The seconds that this work must take, and the resource that sets them."""
        single = work.precision == 32
        rate = self.single_flops_per_second if single else self.double_flops_per_second
        moving, computing = work.bytes / self.bytes_per_second, work.flops / rate
        return (moving, "memory") if moving >= computing else (computing, "flops")

    def or_better(self, earlier: "Limits | None") -> "Limits":
        """Interference only lowers a rate, so the highest that was seen is nearest the truth."""
        return Limits(*map(max, astuple(self), astuple(earlier or self)))


def measure_limits(stream_length: int = 1 << 25, matrix_order: int = 2048) -> Limits:
    """The default streams are 268 MB each, which is beyond most caches."""
    return Limits(
        _bandwidth(stream_length), _flop_rate(matrix_order, "f8"), _flop_rate(matrix_order, "f4")
    )


def _bandwidth(length: int) -> float:
    """The best of a read, a copy and an update in place: machines differ in which is fastest."""
    threads = os.cpu_count() or 1
    a, b = np.ones((2, threads, length // threads), np.int64)
    size: int = a.nbytes
    with ThreadPoolExecutor(threads) as pool:
        return max(
            size / _fastest(lambda: list(pool.map(np.max, a))),
            2 * size / _fastest(lambda: list(pool.map(np.copyto, b, a))),
            3 * size / _fastest(lambda: list(pool.map(np.add, a, b, b))),
        )


def _flop_rate(order: int, dtype: str) -> float:
    a, b, out = np.ones((3, order, order), dtype)
    return 2 * order**3 / _fastest(lambda: np.matmul(a, b, out=out))


def _fastest(action: Callable[[], object]) -> float:
    return min(timeit.repeat(action, number=1, repeat=REPEATS))
