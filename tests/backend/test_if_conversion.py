"""Loops that branch take an iteration in each lane, and leave what plain Python would."""

import numpy as np
import pytest

from tests.backend.test_vectorize import is_vectorised
from tests.support import check, check_calls

N = 203


def data(seed=0, shape=N):
    return np.random.default_rng(seed).uniform(-1, 1, shape)


def three_ways(x, out):
    for i in range(len(x)):
        if x[i] > 0.5:
            out[i] = np.sqrt(x[i])
        elif x[i] > 0:
            out[i] = 1 / x[i]
        else:
            out[i] = 0.0


def stores_and_reads_again(x, out):
    for i in range(len(x)):
        if x[i] > 0:
            out[i] = x[i] / 3
            if x[i] < 0.25:
                continue
            out[i] /= 7
        x[i] = out[i] + 1


def last_found(x, out):
    root, where = -1.0, -1
    for i in range(len(x)):
        if x[i] > 0.9:
            root, where = np.sqrt(x[i] - 0.9), i
            out[i] = root
    return root, where, i


def counts(x, out):
    large, total, most = 0, 0, -5
    for i in range(len(x)):
        if x[i] > 0.3:
            out[i] = 1.0
            large += 1
            total += i
            if i > most:
                most = i
        else:
            total += 2
    return large, total, most


def previous(x, out):
    last = 0.0
    for i in range(len(x)):
        if x[i] > 0:
            out[i], last = last, x[i]


def restarts(x, out):
    run = 0
    for i in range(len(x)):
        if x[i] > 0:
            run += 1
        else:
            out[i], run = 0.0, 0
    return run


def stops(x, out):
    for i in range(len(x)):
        if x[i] > 0.98:
            break
        out[i] = x[i]
    return i


@pytest.mark.parametrize(
    ("function", "takes_lanes"),
    [
        (three_ways, True),
        (stores_and_reads_again, True),
        (last_found, True),
        (counts, True),
        (previous, False),
        (restarts, False),
        (stops, False),
    ],
)
def test_branches_become_masks_unless_an_iteration_needs_an_earlier_one(function, takes_lanes):
    assert is_vectorised(function, data(), data(1)) == takes_lanes
    sparse = np.where(np.isin(np.arange(N), (14, 17)), 0.95, -1.0)
    tiny = np.where(np.arange(N) == 77, 1e-320, data())
    check_calls(function, [(x, data(1)) for x in (data(), sparse, -abs(data()), tiny)])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.float32])
def test_an_arm_touches_only_the_elements_of_its_own_iterations(dtype):
    def copy(wanted, source, out, k):
        for i in range(len(wanted)):
            if wanted[i]:
                out[i] = source[i] if i & 1 else source[k[0]]

    wanted, source = (data() > 0) & (np.arange(N) < 100), (data(1, 100) > 0).astype(dtype)
    late, none, out = np.arange(N) % 50 == 1, np.zeros(N, bool), np.ones(N, dtype)
    calls = [(wanted, 3), (late, 3), (none, 10**12), (wanted, 100)]
    check_calls(copy, [(mask, source, out, np.array([k])) for mask, k in calls])

    def negate(wanted, source, out):
        for i in range(len(wanted)):
            if wanted[i]:
                out[i] = not source[i]

    assert is_vectorised(negate, wanted, source, out.copy())
    check_calls(negate, [(mask, source, out) for mask in (wanted, late, none)])


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.int64])
def test_extremes_of_integers_take_lanes(dtype):
    def extremes(a):
        least = most = a[0]
        for i in range(len(a)):
            if a[i] > most:
                most = a[i]
            least = least if least <= a[i] else a[i]
        return least, most

    a = (data() * 100).astype(int).astype(dtype)
    assert is_vectorised(extremes, a)
    check(extremes, a)


def test_threads_keep_the_last_value_that_a_lane_has_set():
    def rows(x, out):
        found = 0.0
        for i in range(len(x)):
            for j in range(x.shape[1]):
                if x[i, j] > 0.9995:
                    found = np.sqrt(x[i, j])
                    out[i, j] = found
        return found

    check(rows, data(0, (400, 300)), np.zeros((400, 300)))
    assert is_vectorised(rows, data(0, (400, 300)), np.zeros((400, 300)))


@pytest.mark.parametrize("dtype", [np.float64, np.uint8])
def test_iterations_may_read_what_an_earlier_chunk_has_written(dtype):
    def echo(out, source, pivot):
        for i in range(len(source)):
            if source[i] > pivot[0]:
                out[i] = source[i] - pivot[0]

    def calls(memory):
        lags = (0, 1, 7, 8, 9, 31, 32, 33, -1, -40)
        return [(memory[50 + lag :], memory[50:150], memory[80 + lag :]) for lag in lags]

    memory = np.abs(data() * 200).astype(dtype)
    memory[[80, 81, 87, 88]] = 3
    assert is_vectorised(echo, *calls(memory.copy())[0])
    check_calls(echo, calls(memory), dynamic=True)


def ahead(x, out):
    for i in range(len(x) - 1):
        x[i] = x[i] + x[i + 1]


def downwards(x, out):
    for i in range(len(x) - 1, 0, -1):
        if x[i - 1] > 0:
            x[i] += x[i - 1] / 3
            out[len(x) - 1 - i] = x[i]


def down_a_recurrence(x, out):
    for i in range(len(x) - 2, -1, -1):
        x[i] += x[i + 1]


def writes_ahead_too(x, out):
    for i in range(len(x) - 1):
        x[i + 1] = out[i]
        x[i] = 2 * out[i]


@pytest.mark.parametrize(
    ("function", "takes_lanes"),
    [(ahead, True), (downwards, True), (down_a_recurrence, False), (writes_ahead_too, False)],
)
def test_an_iteration_may_read_what_a_later_one_replaces_in_either_direction(function, takes_lanes):
    assert is_vectorised(function, data(), data(1)) == takes_lanes
    both = data()
    check_calls(function, [(data(), data(1)), (both, both), (data(), data(1, 120))])
