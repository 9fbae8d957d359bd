"""Escape-time loops are interchanged however their test is spelt, and end where Python's would."""
# ruff: noqa: B007

import numpy as np
import pytest

from tests.support import check, check_calls, report_of

PLANE = np.linspace(-2, 0.6, 67) + 1j * np.linspace(-1.2, 1.2, 37)[:, None]


def by_parts(c, steps):
    z, counts = np.zeros_like(c), np.zeros(c.shape, int)
    for _ in range(steps):
        inside = z.real**2 + z.imag**2 < 4
        z[inside] += c[inside] * 0.125
        counts[inside] += 1
    return counts, z


def until_none(x, steps):
    counts, total = np.zeros(x.shape, int), 0.0
    for n in range(steps):
        total += n / 2
        small = x < 100
        if not small.any():
            break
        x[small] *= 1.05
        counts += small
        total += 1
    return counts, n, total


def until_all(x, steps):
    for n in range(steps):
        done = x > 100
        if done.all():
            return x, n
        x = np.where(done, x, x * 1.05)
    return x, -1


def while_alive(x, steps):
    alive = np.ones(x.shape, bool)
    for n in range(steps):
        if not alive.any():
            break
        x[alive] *= 1.05
        alive &= x < 100
    return alive, n


def kept_going_by_idle_elements(x, steps):
    for n in range(steps):
        small = x < 100
        if not small.any():
            break
        x[small & (x > 1.5)] *= 1.05
    return n


def changes_outside_the_mask(x, steps):
    for n in range(steps):
        if not (x < 100).any():
            break
        x *= 1.05
    return n


def asks_afterwards(x, steps):
    alive = np.ones(x.shape, bool)
    for n in range(steps):
        x[alive] *= 1.05
        alive &= x < 100
        if not alive.any():
            break
    return n


def shifts_under_the_mask(x, steps):
    ahead, behind = x[1:], x[:-1]
    for n in range(steps):
        small = ahead < 100
        if not small.any():
            break
        ahead[:] = np.where(small, behind + 5, ahead)
    return n


def is_interchanged(function, *arguments):
    (graph,) = report_of(function, *arguments, dynamic=True).graphs
    return any("interchange" in node.attrs for node in graph.walk())


def test_parts_of_a_complex_array_are_read_from_the_whole():
    assert is_interchanged(by_parts, PLANE, 60)
    check(by_parts, PLANE, 60)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (until_none, True),
        (until_all, True),
        (while_alive, True),
        (kept_going_by_idle_elements, True),
        (changes_outside_the_mask, False),
        (asks_afterwards, False),
        (shifts_under_the_mask, False),
    ],
)
def test_a_loop_ends_in_its_own_iteration(function, expected):
    x = np.random.default_rng(0).uniform(1, 50, 3001)
    assert is_interchanged(function, x, 300) == expected
    # In the first chunk, in a later one, at once, never, and in the very last iteration.
    calls = [
        (x + 1, 300),
        (x * 1e-9, 900),
        (x + 200, 300),
        (x, 20),
        (x * 0 + 2, 82),
        (x * 0 + 2, 81),
    ]
    check_calls(function, calls, dynamic=True)


def test_iterations_past_the_end_give_no_warnings():
    def grow(x, scale, steps):
        for n in range(steps):
            small = x * scale < 1e300
            if not small.any():
                break
            x[small] *= 1e30
        return n

    x = np.full(3001, 1e200)
    assert is_interchanged(grow, x, 2.0, 300)
    x[5] = 1e308
    check_calls(grow, [(x, 2.0, 300), (x + 1e301, 2.0, 300), (x, 2.0, 300)], dynamic=True)
