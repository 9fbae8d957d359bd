"""Sizes that change from call to call, and how often they cost a capture."""

import numpy as np
import pytest

from pijit import stats
from pijit.capture.history import History
from pijit.guards.sources import Argument
from tests.support import check_calls, check_compiled


def numbers(*shape):
    return np.random.default_rng(shape).integers(-8, 9, shape) / 4


def captures(function, calls, **options):
    before = stats().captures
    check_calls(function, calls, bits=False, **options)
    return stats().captures - before


def decode(keys, values, query):
    keys, values = np.concatenate([keys, query[None]]), np.vstack([values, 2 * query])
    scores = keys @ query / np.sqrt(len(query))
    weights = np.exp(scores - scores.max())
    return keys, values, weights / weights.sum() @ np.abs(values)


@pytest.mark.parametrize("first", [0, 1, 5])
def test_a_cache_that_grows_by_a_row_takes_three_captures(first):
    calls = [(numbers(n, 8), numbers(n, 8) + 1, numbers(8)) for n in range(first, 40)]
    assert captures(decode, calls) <= 3


def generate(cache, query, steps):
    for _ in range(steps):
        cache = np.concatenate([cache, query[None]])
        query = cache.max(axis=0) - query
    return cache


@pytest.mark.parametrize("first", [0, 1, 5])
def test_a_cache_may_grow_inside_a_native_loop(first):
    check_compiled(generate, numbers(first, 8), numbers(8), 30)
    assert captures(generate, [(numbers(first, 8), numbers(8), 30)]) == 1


def layer(x, weights, bias):
    hidden = np.maximum(x @ weights + bias, 0)
    heads = hidden.reshape(len(x), 2, -1).transpose(1, 0, 2)
    return heads - heads.max(axis=-1, keepdims=True), np.abs(hidden).sum(axis=0)


@pytest.mark.parametrize("sizes", [range(50), range(50, 0, -1), [32, 32, 1, *range(60, 107)]])
def test_fifty_batch_sizes_take_three_captures(sizes):
    assert captures(layer, [(numbers(n, 5), numbers(5, 6), numbers(6)) for n in sizes]) <= 3


def reshuffled(u):
    edges = np.pad(u, 1, "edge")
    smooth = edges[2:, 1:-1] + edges[:-2, 1:-1] + np.roll(u, 1, 0) + np.roll(u, -1, 1)
    x, y = np.meshgrid(np.arange(u.shape[1]), np.linspace(0, 1, len(u)))
    both = np.stack([smooth * x, np.triu(u) * y]).reshape(2, -1)
    return np.tile(np.diff(both), 2), np.trace(u), np.gradient(u, axis=0)[::-1].ravel()


def test_one_version_serves_every_size_through_the_decompositions():
    calls = [(numbers(n, m),) for n, m in [(4, 7), (2, 3), (9, 5), (33, 70), (6, 6)]]
    assert captures(reshuffled, calls, dynamic=True) == 1
    check_compiled(reshuffled, *calls[0], dynamic=True)


def scaled(points):
    return points / np.linalg.norm(points + 9, axis=1, keepdims=True)


@pytest.mark.parametrize(("dynamic", "expected"), [(None, 2), (True, 1), (False, 5)])
def test_dynamic_says_when_sizes_turn_symbolic(dynamic, expected):
    assert captures(scaled, [(numbers(n, 3),) for n in range(4, 9)], dynamic=dynamic) == expected


def test_a_size_that_never_changes_stays_a_constant():
    history = History(dynamic=None)
    for rows in (4, 5, 6):
        varies = [history.size_varies(Argument(1, "x"), (rows, 3), axis) for axis in (0, 1)]
    assert varies == [True, False]


def combined(a, b):
    return a[1:] + b, a[2:].sum(axis=0), np.diff(a, axis=0).T.ravel(), np.squeeze(a[1:])


def test_sizes_of_zero_and_one_are_right_in_a_symbolic_version():
    """A size that is computed may be one, and must then broadcast or be squeezed."""
    shapes = [(5, 4), (7, 6), (2, 6), (2, 1), (1, 0), (3, 1), (3, 5), (0, 0), (9, 8)]
    check_calls(combined, [(numbers(n, 3), numbers(m, 3)) for n, m in shapes], native=False)
