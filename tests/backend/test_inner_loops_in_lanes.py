"""A loop is vectorised around inner loops, which each lane leaves at its own time."""

import numpy as np
import pytest

from pijit import pijit
from pijit.backend import runtime
from tests.support import check_calls, report_of


def escape(c, out, steps):
    for j in range(len(c)):
        z, n = 0j, 0
        while n < steps and abs(z) < 2:
            z = z * z + c[j]
            n += 1
        out[j] = n
    return z, n


def with_a_break(x, out, steps):
    total, last = 0, -1.0
    for j in range(len(x)):
        y = x[j]
        for k in range(steps):
            if y > 50:
                last = y
                total += k
                break
            y *= 1.25
        out[j] = y
    return total, last


def own_counts(x, out, steps):
    for j in range(len(x)):
        y = 1.0
        if x[j] > 1:
            for k in range(int(x[j]) - 2):
                for m in range(steps % 4):
                    if m == k:
                        continue
                    y = y / x[j] + m
        out[j] = y


@pytest.fixture(params=[1, 3])
def threads(request):
    report_of(lambda x: x + 1, np.ones(2))  # the first compilation sets the count
    before = runtime.thread_count()
    runtime.set_thread_count(request.param)
    yield
    runtime.set_thread_count(before)


def is_vectorised(function, *arguments):
    graph = report_of(function, *arguments, dynamic=True).graphs[0]
    return "vectorize" in next(node for node in graph.walk() if node.name == "for").attrs


@pytest.mark.parametrize("function", [escape, with_a_break, own_counts])
def test_each_lane_leaves_in_its_own_iteration(function, threads):
    x = np.random.default_rng(0).uniform(0, 9, 3001)
    x = (x / 4 - 2) + 0.3j if function is escape else x
    assert is_vectorised(function, x, np.zeros(3001), 15)
    sizes = [(3001, 15), (3001, 0), (5, 7), (16, 200), (3001, 202)]
    check_calls(function, [(x[:n], np.zeros(n), steps) for n, steps in sizes], dynamic=True)


def powers(x, out, steps):
    for j in range(len(x)):
        y = x[j]
        for _ in range(steps):
            if y < 0:
                break
            y = y * y
        out[j] = y


def test_only_a_lane_that_is_still_in_the_loop_warns_or_raises(threads):
    x = np.full(100, 0.5)
    x[3], x[70] = -1e200, 1e200
    assert is_vectorised(powers, x, x * 0, 3)
    check_calls(powers, [(x[:50], np.zeros(50), 3), (x, x * 0, 3), (x, x * 0, 3)], dynamic=True)
    check_calls(powers, [(x, x * 0, 3)], action="error")
    c = np.full(40, 0.1 + 0j)
    c[33] = 1.5e308 + 1.5e308j
    check_calls(escape, [(c, np.zeros(40), 9)] * 2)


def test_an_inner_loop_that_outlasts_a_poll_is_left_to_scalars(threads):
    def spin(x, out):
        for j in range(len(x)):
            n = 0
            while n < x[j]:
                n += 3
            out[j] = n

    x, out = np.full(24, 5), np.zeros(24, int)
    x[10] = 3 * 10**7
    assert is_vectorised(spin, np.full(24, 5), out)
    pijit(spin)(x, out)
    assert np.array_equal(out, -(-x // 3) * 3)
