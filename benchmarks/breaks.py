"""What a graph break and a call-out cost, beyond the callee."""

import functools
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

from pijit import disable, pijit

ITERATIONS, ROUNDS = 20_000, 10


@disable
def in_python(x: Any) -> Any:
    return x


def compiled(x: Any) -> Any:
    return x


def once(callee: Callable[[Any], Any], x: Any) -> Any:
    for _ in range(20):
        x = x * 0.5 + 1
    return callee(x) * 3


def in_a_loop(callee: Callable[[Any], Any], x: Any) -> Any:
    for step in range(ITERATIONS):
        x[:] = x * 0.5 + 1
        callee(step)
    return x


def microseconds(function: Callable[[], Any], calls: int) -> float:
    """For each of the iterations, be they the calls or those of one call."""
    return min(timeit.repeat(function, timer=time.thread_time, number=calls, repeat=ROUNDS)) / (
        ITERATIONS / 1e6
    )


def main() -> None:
    x = np.ones(8)
    callee = microseconds(functools.partial(in_python, x), ITERATIONS)
    for name, function, calls in [("graph break", once, ITERATIONS), ("call-out", in_a_loop, 1)]:
        broken, whole = (
            microseconds(functools.partial(pijit(function), each, x), calls)
            for each in (in_python, compiled)
        )
        print(f"{name:<12}{broken - whole - callee:5.2f} us")


if __name__ == "__main__":
    main()
