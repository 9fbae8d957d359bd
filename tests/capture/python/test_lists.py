"""Lists from outside the graph: histories that a loop appends to, and lists that grow."""

import numpy as np

from pijit import pijit, stats
from tests.support import check, check_compiled

X = np.linspace(0, 1, 100)


def record(x, history, steps):
    for step in range(steps):
        x = x * 0.5 + 1
        history.append((step, x.max(), x))
        x[0] = step
    return x


def test_a_loop_appends_without_a_break():
    check_compiled(record, X, [], 300)


def test_a_list_made_before_the_loop_costs_no_break():
    def run(x):
        history = []
        return record(x, history, 300), history

    check_compiled(run, X)


def test_a_list_is_read_after_its_appends_under_any_name():
    def run(x, first, second):
        for _ in range(5):
            x = x * len(second)
            first.append(x.sum())
            x = x + second[-1]
        return x

    both = [1.0]
    check(run, X, both, both, native=False)
    check(run, X, [1.0], [2.0], native=False)


def test_a_growing_list_is_not_compiled_for_each_length():
    last, values, before = pijit(lambda x, values: x * 2 + values[-1]), [], stats().captures
    for k in range(30):
        values.append(float(k))
        assert np.array_equal(last(X, values), X * 2 + k)
    assert stats().captures - before <= 3


def test_a_tuple_or_list_is_spread_into_a_call_that_may_break():
    def scale(x, k, shift):
        if shift:
            id(x)
        return x * k + shift

    def run(x, rest):
        return scale(x, *rest) + 1

    check_compiled(run, X, (2.0, 0))
    check_compiled(run, X, [2.0, 0])
    check(run, X, (2.0, 3))
    check(run, X, (2.0,), native=False)


def test_rows_are_swapped_through_lists_of_indices():
    def swap(m, order):
        for k in range(len(order)):
            m[[k, order[k]]] = m[[order[k], k]]

    m = np.arange(100.0 * 100).reshape(100, 100)
    check_compiled(swap, m, np.arange(100)[::-1] // 2)
    check(swap, m, np.arange(100) * 2)
