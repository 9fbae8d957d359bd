"""NumPy writes an operator's result into a large temporary, which keeps its order in memory."""

import numpy as np
import pytest

from pijit import pijit, stats
from tests.support import check_compiled


def doubled(a):
    twice = a.T * 2
    twice[0, 0] = 1
    return twice


def scaled(a):
    if a[0, 0] > 0:
        return a.T * 2
    return a.T / 2


def named(a, b):
    twice = a.T * 2
    return twice + b


def viewed(a, b):
    held = [a.T * 2]
    row = held[0][0]
    return held.pop() + b, row


def in_a_loop(a, b):
    total = 0.0
    for i in range(len(a)):
        total += (a.T * i + b).ravel("K")[1]
    return total


FUNCTIONS = [
    lambda a, b: a.T * 2 + b,
    lambda a, b: b + a.T * 2,
    lambda a, b: b - a.T * 2,
    lambda a, b: a.T * 2 - b + a,
    lambda a, b: b * 2 + a.T * 2,
    lambda a, b: a.T * 2 * (b * 2),
    lambda a, b: (a.T + 1) / b,
    lambda a, b: (a.T + 1) % b,
    lambda a, b: b < (a.T + 1),
    lambda a, b: (a.T > 5) & (b > 7),
    lambda a, b: np.add(a.T * 2, b),
    lambda a, b: a.T.astype(np.float32) + b,
    lambda a, b: b.astype(np.float32) + a.T * 2,
    lambda a, b: a.T * 2 + b[:1],
    lambda a, b: (a * 2).T + b,
    lambda a, b: a[:, np.arange(len(a))] + b,
    lambda a, b: a.T[np.arange(len(a))] + b,
    lambda a, b: np.zeros_like(a.T) + b,
    lambda a, b: np.sort(a.T) + b * 2,
    lambda a, b: doubled(a) + b,
    lambda a, b: sum([a.T, b]),
    lambda a, b: scaled(a) + b,
    lambda a, b: sum(x * 2 for x in (a.T, b)),
    named,
    viewed,
    in_a_loop,
]


def operands(n, dtype=float):
    a = np.arange(1, n * n + 1, dtype=dtype).reshape(n, n)
    return a, a + 1


def strides(result):
    return [np.asarray(x).strides for x in (result if isinstance(result, tuple) else [result])]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: f"line {f.__code__.co_firstlineno}")
def test_the_order_is_numpys(function):
    a, b = operands(520 if function is FUNCTIONS[9] else 190)
    assert strides(pijit(function)(a, b)) == strides(function(a, b))
    check_compiled(function, a, b, host_ops=None)


@pytest.mark.parametrize("sizes", [(20, 30, 181, 182, 300), (300, 200, 182, 181, 20)])
def test_sizes_that_vary_cross_the_threshold(sizes):
    def function(a, b):
        return a[1:, 1:].T * 2 + b[1:, 1:]

    jitted = pijit(function)
    for n in sizes:
        a, b = operands(n + 1)
        assert jitted(a, b).strides == function(a, b).strides
    before = stats()
    jitted(a, b)
    assert (stats().captures, stats().native_calls) == (before.captures, before.native_calls + 1)


@pytest.mark.parametrize("n", [1000, 40_000])
def test_a_complex_product_has_the_bits_of_the_swapped_operands(n):
    z = np.random.default_rng(0).normal(size=(2, 2 * n)).view(complex)
    check_compiled(
        lambda a, b: (a * (b + 1), (0.3 + 0.7j) * (b + 1)), *z, host_ops=None, exact=True
    )
