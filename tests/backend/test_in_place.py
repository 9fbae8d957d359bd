"""The statements that fill a table a row at a time: shifts, scans and relaxations."""

import numpy as np
import pytest

from tests.support import check, check_calls, check_compiled, report_of


def data(*shape):
    return np.random.default_rng(0).integers(-50, 50, shape) * 1.0


def graph_of(function, *arguments):
    return report_of(function, *arguments).graphs[0]


def forwards(a):
    a[3:] = np.maximum(a[3:], a[:-3] + 1)


def backwards(a):
    a[:-20] += a[20:] * a[1:-19]


def both_ways(a):
    a[1:-1] = a[2:] - a[:-2]


def reversed_too(a):
    a[1:] = a[:-1] + a[:0:-1]


def from_one_element(a):
    a[1:] = a[:-1] - a[5:6]


def kept(a):
    a[1:] = (doubled := a[:-1] * 2)
    return doubled


@pytest.mark.parametrize(
    ("function", "directions"),
    [
        (forwards, [True]),
        (backwards, [False]),
        (both_ways, []),
        (reversed_too, []),
        (from_one_element, [True]),  # that one element is copied beforehand
        (kept, []),
    ],
)
def test_a_vector_is_shifted_in_place_if_all_is_read_from_one_side(function, directions):
    graph = graph_of(function, data(123))
    assert [
        n.attrs["in_place"] == "down" for n in graph.walk() if "in_place" in n.attrs
    ] == directions
    check(function, data(123))


def test_shifts_of_any_length_and_distance():
    def knapsack(best, weights):
        for weight in weights:
            best[1, weight:] = np.maximum(best[1, weight:], best[1, :-weight] * 1.5)

    weights = np.array([1, 7, 16, 17, 40])
    calls = [(data(2, n), weights) for n in (99, 41, 30, 200_000)]
    check_calls(knapsack, [*calls, (data(2, 99) * 3e306, weights), (data(2, 99), weights - 1)])


@pytest.mark.parametrize("dtype", ["i8", "u1", "i4", "f8", "f4"])
def test_scans_that_may_be_regrouped_take_vectors(dtype):
    def scans(a):
        return np.cumsum(a, 1, a.dtype), np.maximum.accumulate(a, 1), np.minimum.accumulate(-a[0])

    a = (data(3, 77).astype(int) * 2 + 1).astype(dtype)
    check_compiled(scans, a)
    if a.dtype.kind == "f":
        a[:, 21] = np.nan
        check(scans, a)


@pytest.mark.parametrize("special", [0.0, np.nan, np.inf, 1e308])
def test_an_extreme_of_a_sum_keeps_nan_and_the_second_zero(special):
    def relax(best, a, b):
        np.minimum(best[0], a + b, out=best[0])
        best[2] = np.maximum(b + a, best[2])
        best[3:5, :40:2] = np.minimum(best[3:5, :40:2], (a + b)[:20] * 0.5)
        return np.maximum(a + b, best[1]) < 3, np.maximum(best, a + b), (best + a).max(axis=0)

    best, a, b = data(9, 42) + 0.5, data(42), data(42)[::-1].copy()
    best[:4, [1, 4, 37]], a[[1, 5, 37]], b[[1, 5, 37]] = -special, special, special
    check(relax, best, a, b)


def test_the_peaks_of_columns_are_found_once_for_their_positions_too():
    def step(scores, positions):
        positions[:] = scores.argmax(axis=0)
        return scores.max(axis=0) + 1

    def changed_between(scores):
        peaks = scores.max(axis=0, keepdims=True) * 2
        scores[0] = 99
        return peaks, scores.max(axis=0) + 1

    def kept_later(scores):
        return scores.min(axis=1) * 2, scores - scores.min(axis=1, keepdims=True)

    for function, arguments, name, count in [
        (step, (data(20, 30), np.zeros(30, int)), "max", 1),
        (changed_between, (data(20, 30),), "max", 2),
        (kept_later, (data(3, 20, 30),), "min", 1),
    ]:
        assert sum(node.name == name for node in graph_of(function, *arguments).walk()) == count
        check(function, *arguments)
