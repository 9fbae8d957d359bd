"""Iterations that run in registers, or on several threads, leave what plain Python would."""

import signal

import numpy as np
import pytest

from pijit import pijit
from pijit.backend import runtime
from pijit.backend.ir.aliases import Aliases
from pijit.backend.passes.loops.interchange import interchange_plan
from pijit.backend.passes.loops.parallelize import parallel_plan
from tests.support import check, check_calls, laid_out, report_of


@pytest.fixture(autouse=True)
def threads():
    report_of(lambda x: x + 1, np.ones(2))  # the first compilation sets the count
    before = runtime.thread_count()
    runtime.set_thread_count(3)
    yield
    runtime.set_thread_count(before)


def data(seed, *shape):
    return np.random.default_rng(seed).uniform(0.5, 2, shape)


def interchanged(loop, aliases):
    return "interchange" in loop.attrs and interchange_plan(loop, aliases)


def parallel(loop, aliases):
    return "parallel" in loop.attrs and parallel_plan(loop, aliases)


def found_by(analysis, function, *arguments, **options):
    """For each loop of a function, the outermost first."""
    graph = report_of(function, *arguments, **options).graphs[0]
    return [analysis(node, Aliases(graph)) for node in graph.walk() if node.name == "for"]


def locals_at_error(function, *arguments, kind):
    with pytest.raises(kind) as caught:
        function(*arguments)
    return {k: np.asarray(v).tolist() for k, v in caught.traceback[-1].frame.f_locals.items()}


# One kernel, many times


def plane(rows, columns):
    return np.linspace(-2, 0.6, columns) + 1j * np.linspace(-1.2, 1.2, rows)[:, None]


def last_inside(c, passes):
    z, last = np.zeros_like(c), np.zeros(c.shape, np.int32)
    for n in range(passes):
        inside = abs(z) <= 2
        last[inside] = n
        z[inside] = z[inside] + c[inside] * 0.125
    return last, z, n


def halvings(x, passes):
    steps = np.zeros(x.shape, np.int64)
    for _ in range(passes):
        large = x > 1
        x = np.where(large, x // 2, x)
        steps += large
    return x, steps, large


def with_flags(x, passes):
    alive, when = np.ones(x.shape, bool), np.zeros(x.shape)
    for n in range(passes):
        x[alive] *= 1.01
        when[alive] = n * 0.5
        alive &= x < 2
    return when


def revived(x, passes):
    for n in range(passes):
        x[x < n - 40] += 1


def horner(y, x, coefficients):
    total = 0.0
    for k in range(40):
        total += coefficients[k]
        y *= x
        y += total
    return total


@pytest.mark.parametrize(
    ("function", "array", "stops"),
    [
        (last_inside, plane(37, 67), True),
        (halvings, np.arange(3001) ** 3, True),
        (with_flags, data(0, 3001), True),
        (with_flags, laid_out(data(0, 31, 101).astype("f4"), "reversed"), True),
        (revived, data(0, 3001), False),
    ],
)
def test_elements_stop_early_only_if_no_later_iteration_could_change_them(function, array, stops):
    (found,) = found_by(interchanged, function, array, 300)
    assert bool(found.stopping_rule()) == stops
    check(function, array, 300)


def test_each_iteration_of_a_repeated_kernel_gives_its_own_warnings():
    def grow(x, rate):
        for n in range(40):
            x *= rate + n
            x -= x * 0.5

    x = data(0, 5000)
    assert all(found_by(interchanged, grow, x, 2.0))
    x[[7, 4000, 4999]] = 1e300, 1e290, 1e280
    check_calls(grow, [(x, 2.0), (x * np.inf, 2.0), (x, 2.0), (x, 3.0)])
    check(grow, x, 2.0, action="error")


def test_a_scalar_that_fails_ends_the_chunk_at_its_own_iteration():
    x, jitted = data(0, 5000), pijit(horner, dynamic=True)
    assert all(found_by(interchanged, horner, x, x + 1, x + 2, dynamic=True))
    want, got = (
        locals_at_error(f, x.copy(), x, data(1, 40)[:29], kind=IndexError) for f in (horner, jitted)
    )
    assert want == got
    check(horner, x, x + 1, np.where(np.arange(40) > 20, 1e308, 1.0))


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_a_magnitude_is_compared_as_numpy_rounds_it(dtype):
    def compare(z, limit):
        return abs(z) < limit, abs(z) >= limit, abs(z + 0) > limit

    circle = 2 * np.exp(1j * np.linspace(0, 7, 2000))
    special = [0, 1e-30j, 1e30, 3, complex(np.inf, np.nan), complex(np.nan, 1)]
    z = np.concatenate([circle, np.repeat(special, 16)]).astype(dtype)
    check_calls(compare, [(z, x) for x in (2.0, 0.0, -2.0, 1e-30, 1e30, np.inf, np.nan)])


# Independent passes


def distances(points, out):
    for i in range(len(out)):
        for j in range(i % 7 * 20):
            total = 0
            for k in range(20):
                total += abs(points[i, k] - points[j, k])
            out[i, j] += np.sqrt(total)
    return i, j, total


def by_columns(a, b):
    for j in range(b.shape[1] - 1, -1, -1):
        scaled = np.sqrt(a * b[:, j])
        b[:, j] -= (scaled.T * b[:, j]).sum(axis=0)


def in_pairs(a, out):
    for i in range(len(a)):
        out[2 * i] = (a * a[i]).min()
        out[2 * i + 1] = (a - a[i]).max()


def from_the_row_before(a, out):
    for i in range(1, len(a)):
        out[i] = (a * out[i - 1]).max(axis=0)


def overlapping_pairs(a, out):
    for i in range(len(a)):
        out[i : i + 2] += (a * a[i]).max()


def with_a_total(a, out):
    total = 0.0
    for i in range(len(a)):
        total += (a * a[i]).max()
        out[i] = total


def from_any_row(a, out):
    for i in range(len(a)):
        out[i] = (a * out[i * i % len(a)]).max(axis=0)


@pytest.mark.parametrize(
    ("function", "shapes", "is_shared"),
    [
        (distances, [(120, 20), (120, 120)], True),
        (by_columns, [(60, 60), (60, 200)], True),
        (in_pairs, [(200, 40), (400,)], True),
        (from_the_row_before, [(200, 40), (200, 40)], False),
        (overlapping_pairs, [(200, 40), (201,)], False),
        (with_a_total, [(200, 40), (200,)], False),
        (from_any_row, [(200, 40), (200, 40)], False),
    ],
)
def test_threads_share_just_the_loops_whose_iterations_are_independent(function, shapes, is_shared):
    arrays = [data(seed, *shape) for seed, shape in enumerate(shapes)]
    assert bool(found_by(parallel, function, *arrays)[0]) == is_shared
    check(function, *arrays, bits=function is not by_columns)


def lookups(table, rows, out):
    for i in range(len(out)):
        for j in range(i % 3 * 100):
            found = table[rows[i] + j]
            out[i] += found * 1e10


@pytest.mark.parametrize("row", [70, 601, 998])
def test_an_error_undoes_later_iterations_and_keeps_the_locals_of_earlier_ones(row):
    table, rows = data(0, 500), np.zeros(1000, int)
    assert found_by(parallel, lookups, table, rows, np.ones(1000))[0]
    rows[row] = 500
    want, got = (
        locals_at_error(f, table, rows, np.ones(1000), kind=IndexError)
        for f in (lookups, pijit(lookups))
    )
    assert want == got
    rows[row], table[-1] = 300 + 100 * (row % 3 == 1), 1e300
    check(lookups, table, rows, np.ones(1000))


def test_kernels_in_shared_iterations_warn_once_for_each_iteration():
    def logarithms(a, out):
        for i in range(len(a)):
            out[i] += np.log(a + a[i]).max(axis=0)

    a = data(0, 100, 40)
    assert all(found_by(parallel, logarithms, a, a + 1))
    a[[30, 31, 90], 5] = -0.25
    check(logarithms, a, a + 1, bits=False)


def test_arrays_that_overlap_are_left_to_one_thread():
    def smooth(a, out):
        for i in range(len(a)):
            for _ in range(50):
                out[i] = np.sqrt(out[i] + a[i])

    both = data(0, 1001)
    assert found_by(parallel, smooth, both[:-1], both[1:])[0].apart
    check(smooth, both[:-1], both[1:])


def test_an_iteration_that_never_ends_can_be_interrupted():
    def settle(x, out):
        for i in range(len(x)):
            value = x[i]
            while value != 1:
                value = value // 2 if value % 2 == 0 else 3 * value + 1
            out[i] = i

    def interrupt(*_):
        raise KeyboardInterrupt

    x, out, jitted = np.arange(1, 3001), np.zeros(3000, int), pijit(settle)
    assert found_by(parallel, settle, x, out)[0]
    jitted(x, out.copy())
    x[2000] = 0
    handler = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            jitted(x, out)
    finally:
        signal.signal(signal.SIGVTALRM, handler)
    assert out.tolist() == [*range(2000), *[0] * 1000]


# Bins


def test_tallies_do_not_depend_on_the_number_of_threads():
    def tally(labels, weights, counts):
        np.add.at(counts, (labels % 3, labels % 5), labels)
        return np.bincount(labels), np.bincount(labels, np.sqrt(weights))

    arguments = np.random.default_rng(0).integers(0, 50, 150_001), data(0, 150_001)
    jitted = check(tally, *arguments, np.ones((3, 5), int), bits=False)
    _, shared = jitted(*arguments, np.ones((3, 5), int))
    runtime.set_thread_count(1)
    assert np.array_equal(shared, jitted(*arguments, np.ones((3, 5), int))[1])
    check(tally, *arguments, np.ones((3, 5), int), exact=True)


def test_histograms_with_weights_densities_and_given_edges_are_compiled():
    def histograms(x, weights, edges):
        return (
            np.histogram(x, 7, weights=weights),
            np.histogram(x, 9, (0.75, 1.5), density=True),
            np.histogram(x, edges),
        )

    x, edges = np.round(data(0, 200, 101), 2), np.array([0.6, 0.75, 0.75, 1.3, 1.9])
    report = report_of(histograms, x, x + 1, edges)
    assert ["histogram_bin_edges" in str(op) for op in report.host_ops] == [True, True]
    weights = np.round(x * 8)  # any order of addition is exact
    calls = [(x, edges), (x + 5, edges), (x, edges[::-1].copy()), (x * np.nan, edges)]
    check_calls(histograms, [(values, weights, bins) for values, bins in calls])


def rows_into_blank(a, divisors):
    out = np.empty_like(a)
    for i in range(len(a)):
        out[i] = np.sqrt(np.sqrt(a[i]) / 3 + 1 / a[i]) / 7 / divisors[i]
    return out


def rows_into_filled(a, divisors):
    out = np.empty_like(a)
    out[:] = 3
    for i in range(len(a)):
        out[i] += np.sqrt(np.sqrt(a[i]) / 3 + 1 / a[i]) / 7 / divisors[i]
    return out


@pytest.mark.parametrize("function, copies", [(rows_into_blank, 0), (rows_into_filled, 1)])
def test_only_a_blank_array_needs_no_copy_to_undo_an_iteration(function, copies):
    a, divisors = data(0, 600, 900), data(1, 600)
    graph = report_of(function, a, divisors).graphs[0]
    (loop,) = (node for node in graph.walk() if node.name == "for")
    assert len(parallel_plan(loop, Aliases(graph), graph).slabs) == copies
    check(function, a, divisors)
    divisors[400] = 0
    check(function, a, divisors)


@pytest.mark.parametrize("columns", [7, 40, 300])
def test_a_product_adds_in_one_order_whichever_thread_takes_its_iteration(columns):
    def project(a, b, out):
        for i in range(len(a)):
            for _ in range(1 + i % 2):
                out[i] += np.sqrt(b @ a[i])

    a, b = np.tile(data(0, 2, columns), (400, 1)), data(1, 50, columns)
    out = np.zeros((800, 50))
    assert any(found_by(parallel, project, a, b, out))
    jitted = pijit(project)
    for _ in range(5):
        jitted(a, b, out := np.zeros_like(out))
        assert (out == np.tile(out[:2], (400, 1))).all()
    np.testing.assert_allclose(out[:2], np.sqrt(a[:2] @ b.T) * [[1], [2]], rtol=1e-13)
