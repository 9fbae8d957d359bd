"""Vectorised iterations, hoisted work and delayed stores keep a loop's meaning."""

import numpy as np
import pytest

from pijit import explain, pijit, stats
from tests.support import check, check_calls, check_compiled

N = 1003


def data(seed=0, shape=N):
    return np.random.default_rng(seed).uniform(0.5, 2, shape)


def loops_of(function, *arguments):
    (graph,) = explain(function, *arguments).graphs
    return graph, [node for node in graph.walk() if node.name == "for"]


def is_vectorised(function, *arguments):
    _, loops = loops_of(function, *arguments)
    return "vectorize" in loops[-1].attrs


def axpy(out, x, k):
    for i in range(len(out)):
        scaled = x[i] * k
        out[i] += scaled
        after = out[i] - 1
    return scaled, after, i


def running(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]


def eliminate(m):
    for k in range(len(m)):
        for i in range(len(m)):
            for j in range(len(m)):
                m[i, j] = min(m[i, j], m[i, k] + m[k, j] - 0.01)


def test_independent_iterations_are_vectorised_and_recurrences_are_not():
    assert is_vectorised(axpy, data(), data(1), 2.0)
    assert is_vectorised(eliminate, data(0, (20, 20)))
    assert not is_vectorised(running, data())
    check(running, data())


@pytest.mark.parametrize("shift", [-5, -1, 0, 1, 5])
def test_overlapping_arguments_keep_their_order(shift):
    both = data(0, N + 10)
    check(axpy, both[5 : 5 + N], both[5 + shift : 5 + shift + N], 0.5)


def test_rows_that_meet_in_some_iterations_only():
    check(eliminate, data(0, (20, 20)))


@pytest.mark.parametrize("position", [0, 1, 4, 700, N - 1])
@pytest.mark.parametrize("special", [1e308, np.nan, np.inf])
def test_an_error_in_one_lane_warns_as_a_scalar_does(position, special):
    x = data(1)
    x[position] = special
    check(axpy, data(), x, 4.0)


@pytest.mark.parametrize("size", [0, 696, 700, N - 1])
def test_an_index_error_leaves_earlier_iterations_and_their_locals(size):
    seen = []
    for function in (axpy, pijit(axpy, dynamic=True)):
        out = data()
        with pytest.raises(IndexError) as caught:
            function(out, data(1, size), 2.0)
        names = caught.traceback[-1].frame.f_locals
        seen.append((out.tolist(), [names.get(name) for name in ("i", "scaled", "after")]))
    assert seen[0] == seen[1]


def test_bounds_checks_leave_the_loop():
    _, (loop,) = loops_of(pijit(axpy, dynamic=True), data(), data(1, N + 1), 2.0)
    assert "check" not in [node.name for node in loop.body.walk()]


def test_costly_invariant_work_leaves_the_loop():
    def decay(x, rate, steps):
        for _ in range(steps):
            x *= np.sqrt(rate)

    _, (loop,) = loops_of(decay, data(), data(1), 5)
    assert "sqrt" not in [node.name for node in loop.body.walk()]
    for rate, steps in ((data(1), 5), (-data(1), 5), (-data(1), 0)):
        check(decay, data(), rate, steps, native=bool(steps))


def test_a_negative_index_costs_one_more_capture():
    @pijit
    def gather(x, indices):
        total = 0.0
        for index in indices:
            total += x[index]
        return total

    x, indices = np.arange(50.0), np.arange(-50, 50)
    assert [gather(x, abs(indices) % 50), gather(x, indices), gather(x, indices)] == [2450.0] * 3
    before = stats()
    assert gather(x, indices) == 2450.0
    assert (stats().captures, stats().native_calls) == (before.captures, before.native_calls + 1)


def test_statements_share_a_checkpoint_and_still_fail_one_by_one():
    def spread(m, x):
        for i in range(len(m)):
            m[i, 0] = x[i] * 2
            m[i, 1] = x[i] * 1e300
            m[i, 2] = m[i, 1] + x[i + 1]

    _, (loop,) = loops_of(spread, data(0, (N, 3)), data(0, N + 1))
    assert [node.name for node in loop.body.walk()].count("checkpoint") < 3
    for x in (data(), np.where(np.arange(N + 1) == 700, 1e10, 1.0)):
        check(spread, data(0, (N, 3)), x)


def product(a, b):
    c = np.zeros((len(a), len(a)))
    for i in range(len(a)):
        for j in range(len(a)):
            total = 0
            for k in range(len(a)):
                total += 1 / (a[i, k] * b[k, j])
            c[i, j] = total
    return c


@pytest.mark.parametrize("special", [1.0, 0.0, 1e308])
def test_an_inner_sum_tests_for_errors_at_its_end_and_loses_none(special):
    a, b = data(0, (9, 9)), data(1, (9, 9)) + 2
    assert loops_of(product, a, b)[1][-1].attrs == {"defers_errors": True}
    a[4, 5] = special
    check(product, a, b)


def count_and_add(x, start):
    count, total = 0, start
    for value in x:
        if value > 0:
            count += 1
        total += int(value)
    return count, total


@pytest.mark.parametrize("start", [0, 2**62, 2**63 - 1000, -(2**63)])
@pytest.mark.parametrize("scale", [1, 2**50, 2**59])
def test_integer_sums_are_vectorised_and_still_grow(start, scale):
    x = np.random.default_rng(0).integers(-9, 15, N)
    assert is_vectorised(count_and_add, x, 0)
    check(count_and_add, x * scale, start)


def test_an_arm_that_is_not_taken_leaves_no_trace():
    def clamp(out, x):
        for i in range(len(x)):
            out[i] = x[i] * 1e300 if x[i] < 10 else 0.0

    graph, _ = loops_of(clamp, data(), data(1))
    assert "if" not in [node.name for node in graph.walk()]
    check(clamp, data(), np.where(data(1) > 1, 1e10, 1.0))


def shift_until_the_end(out, x, n):
    for i in range(n):
        out[i + 1] = x[i] + 1


def test_a_huge_count_does_not_hide_an_overlap():
    x = np.zeros(100)
    check_calls(shift_until_the_end, [(x, x, n) for n in (20, 30, 2**61, 2**63 - 1)])


def sum_outer_products(x, n):
    total = 0.0
    for i in range(n):
        total += (np.exp(x[:, None] * x[None, :]) * i).sum()
    return total


def test_an_empty_loop_allocates_nothing():
    calls = [(np.zeros(3), 2), (np.zeros(4), 3), (np.zeros(10**6), 0), (np.zeros(10**6), 0)]
    check_calls(sum_outer_products, calls)


def next_row(a):
    for i in range(20):
        a[0, i] = a[1, i] + 1


@pytest.mark.parametrize("seen_apart_first", [False, True])
def test_rows_that_share_memory_are_written_in_order(seen_apart_first):
    def rows(stride):
        return np.ndarray((2, 30), float, np.zeros(200), 16, (stride, 8))

    compiled = pijit(next_row)
    if seen_apart_first:
        check_compiled(next_row, rows(400))
        compiled(rows(400))
    want, got = rows(-8), rows(-8)
    next_row(want)
    compiled(got)
    assert np.array_equal(want, got)


def test_a_short_slice_of_varying_length_warns_in_every_iteration():
    def run(x):
        for i in range(1, 20):
            x[:i] += np.log(x[:i] * 0)
            x[:] = 1

    check(run, data(0, 20))


@pytest.mark.parametrize("backend", ["llvm", "numpy"])
def test_overlapping_vectors_of_unequal_strides_are_copied_as_numpy_copies_them(backend):
    def spread(to, source):
        to[::2] = source[1:51]
        return to + 1

    def within(x):
        return spread(x, x)

    x = data(0, 100)
    check(within, x, backend=backend)
    check(spread, x, x[:], backend=backend)


def kernels_of(function, *arguments):
    (graph,) = explain(function, *arguments).graphs
    return [
        [member.name for member in node.body.nodes]
        for node in graph.walk()
        if node.name == "kernel"
    ]


def test_an_array_is_updated_in_place_from_its_own_row_and_column():
    def shortest_paths(d):
        for k in range(len(d)):
            d[:] = np.minimum(d, d[:, k, None] + d[k])

    distances = data(0, (20, 20)) - 0.6  # with negative cycles, row k changes in pass k
    assert ["add", "minimum", "assign"] in kernels_of(shortest_paths, distances.copy())
    check(shortest_paths, distances)


def test_a_masked_mean_counts_and_adds_in_one_iteration():
    def mean_above(x, y, least):
        return y[x > least].mean()

    assert len(kernels_of(mean_above, data(), data(1), 1.0)) == 1
    check_calls(mean_above, [(data(), data(1), least) for least in (1.0, 5.0)], bits=False)
