"""Rows that go through many iterations of a sweep at once end as they would have one by one."""

import numpy as np
import pytest

from pijit.backend.targets.llvm.loops import tiled
from tests.support import check, check_calls, check_compiled


def data(*shape, dtype=np.float64):
    return np.random.default_rng(shape).uniform(1, 2, shape).astype(dtype)


@pytest.fixture
def staged(monkeypatch):
    """The sweeps that have been compiled."""
    found, write = [], tiled.write_chunk
    monkeypatch.setattr(tiled, "write_chunk", lambda loop: found.append(loop) or write(loop))
    return found


def tridiagonal(u, k):
    ratio, x = np.zeros_like(u), u.copy()
    for j in range(1, u.shape[-1]):
        pivot = 1 + k[..., j] * (2 - ratio[..., j - 1])
        ratio[..., j] = k[..., j] / pivot
        x[..., j] = (u[..., j] + k[..., j] * x[..., j - 1]) / pivot
    for j in range(u.shape[-1] - 2, -1, -1):
        x[..., j] += ratio[..., j] * x[..., j + 1]
    return x


def test_sweeps_go_both_ways_at_any_size(staged):
    shapes = [(40, 9), (3, 50), (15, 9), (16, 2), (17, 130), (47, 129), (49, 700), (333, 40)]
    check_calls(tridiagonal, [(data(*s), data(*s)) for s in shapes], dynamic=True)
    assert len(staged) == 2


@pytest.mark.parametrize(("shape", "dtype"), [((30, 70, 41), np.float32), ((3, 90, 300), complex)])
def test_sweeps_over_planes(staged, shape, dtype):
    u = data(*shape, dtype=dtype)
    check_compiled(tridiagonal, u, u / 2, bits=dtype is not complex)
    assert staged


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float64])
def test_an_iteration_may_read_ahead_behind_across_and_beside(staged, dtype):
    def mixed(y, x, across, gains, total, marks):
        for j in range(2, x.shape[1] - 1):
            new = y[1:, j - 2] + y[1:, j + 1] * gains[j] - x[:-1, j] + x[1:, -j] + across[j, 1:]
            y[1:, j] = new
            total += new
            marks[1:, j] = new > y[1:, j - 1]
        return j

    y, x = (100 * data(101, 700)).astype(dtype), (50 * data(101, 700)).astype(dtype)
    gains, total = (data(700) - 1).astype(dtype), np.zeros(100, dtype)
    check_compiled(mixed, y, x, x.T.copy(), gains, total, y > 150)
    assert staged


def test_components_and_masked_columns(staged):
    def limited(q, gains):
        for j in range(1, q.shape[2]):
            q[0, :, j] = np.where(q[1, :, j] > gains[j], q[0, :, j - 1], q[0, :, j])

    check_compiled(limited, data(2, 70, 1000), data(1000))
    assert staged


def accumulate(out, x, count):
    for j in range(1, count):
        out[:, j] = out[:, j - 1] + 1 / x[:, j]


def test_arguments_that_overlap_take_their_iterations_in_turn(staged):
    a = data(200, 401)
    pairs = [(a[1:], data(199, 401)), (a[1:], a[:-1]), (a[1:], a[1:]), (a[:-1], a[1:])]
    check_calls(accumulate, [(*pair, 401) for pair in pairs])
    assert staged


def test_rows_that_need_each_other_are_not_staged(staged):
    def diagonal(a):
        for j in range(1, a.shape[1]):
            a[1:, j] += a[:-1, j - 1]

    check_compiled(diagonal, data(200, 400))
    assert not staged


def test_a_bad_index_leaves_the_iterations_before_it_done(staged):
    calls = [(data(100, 700), data(100, length), 700) for length in (700, 650, 3)]
    check_calls(accumulate, calls, dynamic=True)
    assert staged


@pytest.mark.parametrize("action", ["always", "error"])
def test_each_iteration_gives_its_own_warnings_in_order(staged, action):
    x = data(150, 600)
    x[140, 5] = x[3, 5] = x[3, 200] = x[149, 599] = 0
    x[70, 100], x[3, 550] = 1e-320, -0.0
    check(accumulate, data(150, 600), x, 600, action=action)
    assert bool(staged) == (action == "always")


def test_data_full_of_nan_keeps_its_one_warning(staged):
    x = np.full((600, 300), np.nan)
    x[590, 250] = 0
    check(accumulate, data(600, 300), x, 300)
    assert staged
