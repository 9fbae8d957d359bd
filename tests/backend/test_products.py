"""Products of matrices and vectors, and the reductions that are tuned like them."""

import itertools

import numpy as np
import pytest

from pijit import pijit, stats
from pijit.backend.ir.layouts import moving_axes
from tests.support import LAYOUTS, check, check_calls, check_compiled, laid_out, report_of


def whole(*shape, dtype=np.float64):
    """Small whole numbers, whose products add up exactly in any order."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def product(a, b):
    for _ in range(1):  # only a loop is worth compiling for a call alone
        c = a @ b
    return c


def with_threads(monkeypatch, count, function, *arguments):
    monkeypatch.setenv("PIJIT_NUM_THREADS", str(count))
    before = stats().native_calls
    result = pijit(function)(*arguments)
    assert stats().native_calls > before
    return result


# Every height of a tile and width of a strip; several panels, blocks and layers; and nothing.
MATRICES = [(rows, 11, columns) for rows in range(2, 15) for columns in (2, 7, 9, 16, 21, 37, 70)]
MATRICES += [(70, 300, 290), (800, 9, 40), (9, 130, 4500), (33, 2100, 17), (5, 0, 4), (0, 5, 4)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("left, right", ["CC", "CF", "FC", *itertools.pairwise(LAYOUTS[1:])])
def test_matrices_of_every_size_and_layout(dtype, left, right):
    calls = [
        (laid_out(whole(n, k, dtype=dtype), left), laid_out(whole(k, m, dtype=dtype), right))
        for n, k, m in MATRICES
        if n * k or "broadcast" not in (left, right)
    ]
    check_calls(product, calls, dynamic=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_matrix_times_its_own_transpose(dtype):
    def grams(a):
        return product(a.T, a), product(a, a.T)

    shapes = [(9, 7), (17, 23), (300, 141), (40, 530), (2100, 19)]
    check_calls(grams, [(whole(*shape, dtype=dtype),) for shape in shapes], dynamic=True)


@pytest.mark.parametrize(
    "left, right",
    [
        ((5, 3, 14, 9), (9, 13)),
        ((5, 3, 1, 200), (200, 130)),
        ((14, 9), (5, 3, 9, 13)),
        ((5, 1, 14, 9), (3, 9, 13)),
        ((70, 20, 30), (70, 30, 20)),
    ],
)
@pytest.mark.parametrize("layout", ["C", "F", "reversed"])
def test_stacks_of_matrices(left, right, layout):
    check(product, laid_out(whole(*left), layout), whole(*right))


@pytest.mark.parametrize("special", [np.inf, np.nan, 1e308])
def test_a_product_of_matrices_warns_as_numpy_does(special):
    a, b = whole(20, 30), whole(30, 21)
    a[7, 3] = special
    check(product, a, b)


@pytest.mark.parametrize("shape", [(130, 600, 140), (12, 5000, 9), (8, 300, 700)])
def test_threads_do_not_change_a_product_of_matrices(monkeypatch, shape):
    random = np.random.default_rng(0)
    a, b = random.normal(size=shape[:2]), random.normal(size=shape[1:])
    one, *others = (with_threads(monkeypatch, count, product, a, b) for count in (1, 2, 5))
    assert all(np.array_equal(one, other) for other in others)
    assert np.all(abs(one - a @ b) <= shape[1] * 2.0**-52 * (abs(a) @ abs(b)))
    assert np.array_equal(pijit(product, exact=True)(a, b), a @ b)


def both_ways(a, x, y):
    return a @ x, y @ (2 * a), x @ x


@pytest.mark.parametrize("dtype, layout", [("f4", "C"), ("f8", "F"), ("f8", "strided")])
def test_products_with_vectors_of_any_length(dtype, layout):
    shapes = [(5, m) for m in range(2, 36)] + [(0, 3), (3, 0), (403, 130), (3, 9001), (9001, 3)]
    calls = [
        (laid_out(whole(n, m, dtype=dtype), layout), whole(m, dtype=dtype), whole(n, dtype=dtype))
        for n, m in shapes
    ]
    check_calls(both_ways, calls, dynamic=True)


@pytest.mark.parametrize("shape", [(2001, 5), (3000, 21), (203, 301)])
def test_products_with_vectors_are_kernels_at_any_size(shape):
    check_compiled(both_ways, whole(*shape), whole(shape[1]), whole(shape[0]))


@pytest.mark.parametrize("special", [np.nan, 1e308])
def test_a_product_with_a_vector_warns_as_numpy_does(special):
    """Each band of rows has a finite total, and only their sum overflows."""
    a = np.zeros((400, 20))
    a[3, 7] = a[-3, 7] = special
    check_calls(lambda a, y: y @ a, [(np.pad(a, [(2900, 2900), (0, 0)]), np.ones(6200))])
    check_calls(lambda a, x: a @ x, [(a.T.copy(), np.ones(400))])


@pytest.mark.parametrize("shape", [(1003, 301), (20_001, 12), (7, 30_000)])
def test_threads_do_not_change_a_product_with_a_vector(monkeypatch, shape):
    random = np.random.default_rng(0)
    arguments = [random.normal(size=size) for size in (shape, shape[1], shape[0])]
    one, many = (with_threads(monkeypatch, count, both_ways, *arguments) for count in (1, 5))
    for alone, shared, plain in zip(one, many, both_ways(*arguments), strict=True):
        assert np.array_equal(alone, shared)
        assert np.allclose(alone, plain, rtol=0, atol=1e-9)


def test_bands_of_rows_find_extremes_and_counts():
    def totals(a):
        return a.max(0), a.min(0), (a > 0).sum(0)

    a = np.random.default_rng(0).normal(size=(30_001, 6))
    a[20_000, 2] = np.nan
    check_compiled(totals, a)


def broadcast_products(a, b):
    return (a[:, :, None] * b).sum(1), (a[:, :, None] + b).min(1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3, 40, 6), (23, 30, 37), (130, 70, 50)])
def test_tiles_keep_the_order_of_addition(dtype, shape):
    random = np.random.default_rng(0)
    a, b = (random.normal(size=size).astype(dtype) for size in (shape[:2], shape[1:]))
    check_compiled(broadcast_products, a, b)


def test_tiles_take_any_number_of_rows():
    calls = [(whole(n, 20), whole(20, 29)) for n in (9, 8, 3, 5, 1, 0, 130)]
    check_calls(broadcast_products, calls)


def distances(a, b):
    return ((a[:, None] - b) ** 2).sum(2)


@pytest.mark.parametrize("function", [broadcast_products, distances])
@pytest.mark.parametrize("length", [5, 30])
def test_a_group_of_rows_leaves_its_errors_to_single_rows(function, length):
    def spoilt(row, column):
        a, b = whole(23, length), whole(37, length)
        a[row, 2], b[column, 2] = 1e308, -1e308
        return a, b if function is distances else b.T.copy()

    for place in [(0, 0), (22, 36), (19, 31)]:
        check(function, *spoilt(*place))


def residual_gradient(a, x, y):
    residual = a @ x - y
    return a.T @ np.abs(residual), residual


def two_updates(a, x, y):
    y += a @ x
    x += np.arange(len(a), dtype=float) @ a


def updated_then_used(a, x, y):
    a += np.outer(y, x)
    return (2 * y) @ a


def transposed_update(a, x, y):
    a -= y[:, None]
    return x @ a.T


ONE_PASS = [
    lambda a, x, y: (a @ x) @ a,
    lambda a, x, y: (y @ a, a @ x),
    lambda a, x, y: (a @ x, 2 * (a.T @ y)),
    residual_gradient,
    two_updates,
    updated_then_used,
    transposed_update,
]


def passes_over_matrices(report):
    kernels = [node.body.nodes for node in report.graphs[-1].walk() if node.name == "kernel"]
    arrays = [[value for node in nodes for value in node.args] for nodes in kernels]
    return sum(any(len(moving_axes(value.shape)) == 2 for value in used) for used in arrays)


@pytest.mark.parametrize("function", ONE_PASS)
def test_products_share_a_pass_over_their_matrix(function):
    report = check_compiled(function, whole(403, 131), whole(131), whole(403))
    assert passes_over_matrices(report) == 1


@pytest.mark.parametrize("function", ONE_PASS[1:2] + ONE_PASS[3:6])
def test_a_shared_pass_takes_any_sizes_and_rejects_wrong_ones(function):
    sizes = [(9, 21, 21, 9), (200, 3, 3, 200), (0, 4, 4, 0), (5, 6, 6, 4), (5, 6, 7, 5)]
    calls = [(whole(n, m), whole(k), whole(j)) for n, m, k, j in sizes]
    check_calls(function, calls, dynamic=True)


def spoils_the_vector(a, x, y):
    y += a @ x
    return y @ a


def spoils_the_matrix(a, x, y):
    right = a @ x
    a[3] = 1
    return right, y @ a


@pytest.mark.parametrize(
    "function", [spoils_the_vector, spoils_the_matrix, lambda a, x, y: a @ (y @ a)]
)
def test_a_product_waits_for_what_it_needs(function):
    check_compiled(function, whole(403, 131), whole(131), whole(403))


@pytest.mark.parametrize("function", [two_updates, updated_then_used])
def test_an_error_in_a_shared_pass_repeats_no_write(function):
    a = whole(260, 131)
    a[100:102, 7] = 1e308
    check_calls(function, [(a, np.zeros(131), np.ones(260))])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_the_end_of_a_shrinking_row_touches_and_reports_nothing_beyond_it(dtype):
    def divided(a):
        for k in range(len(a)):
            a[k, :k] += a[k, :k] / a[-1, :k] if dtype != np.int16 else a[k, :k] * a[-1, :k]

    a = whole(70, 71, dtype=dtype)
    a[-1] = [*range(1, 70), 0, 0]
    check(divided, a)
    a[-1, 66] = 0
    check(divided, a)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reversed_operands_of_any_length(dtype):
    def mirrored(x):
        return x[::-1] @ x, x + 2 * x[::-1], x[::-1].max(initial=0)

    check_calls(mirrored, [(whole(n, dtype=dtype),) for n in (0, 3, 16, 33, 500)], dynamic=True)


def test_a_sum_of_costly_singles_keeps_numpys_order():
    x = np.random.default_rng(0).random((9, 1003), np.float32)
    check_compiled(
        lambda x: ((x / 3 / (x + 1) / 7 / 9).sum(1), np.sqrt(x / 3 / 7 / 9 / 5).sum()), x
    )


def filtered(image, taps):
    out = np.zeros((image.shape[0] - 2, image.shape[1] - 2))
    for i in range(3):
        for j in range(3):
            out += taps[i, j] * image[i : i + len(out), j : j + out.shape[1]]
    return out, i, j


def brightest(image, taps):
    best = image[3:]
    for i in range(3):
        best = np.maximum(best, image[i : i - 3] * taps[i, 0])
    return best


def filtered_in_place(image, taps):
    for i in range(3):
        taps += image[i : i + len(taps)] * 1e308


def smoothed(image, taps):
    out = image.copy()
    for _ in range(3):
        out[1:] += out[:-1]
    return out


def has_a_loop(function, *arguments):
    return any(node.name == "for" for node in report_of(function, *arguments).graphs[-1].walk())


@pytest.mark.parametrize("function", [filtered, brightest])
def test_the_taps_of_a_filter_share_one_pass(function):
    image, taps = whole(140, 131), whole(3, 3)
    assert not has_a_loop(function, image, taps)
    spoilt = np.where(image == 4, 1e308, image)
    calls = [(image, taps), (whole(150, 9), taps), (whole(4, 4), taps), (spoilt, taps)]
    check_calls(function, calls)
    check(function, image, taps[:2])


@pytest.mark.parametrize("function", [filtered_in_place, smoothed])
def test_a_short_loop_with_effects_or_shifted_totals_stays_a_loop(function):
    arguments = whole(140, 131), whole(138, 131)
    assert has_a_loop(function, *arguments)
    check(function, *arguments)


@pytest.mark.parametrize(
    "function",
    [lambda x: (x - x.mean(0)) / x.std(0), lambda x: x.var(0) + x.sum(0, keepdims=True)],
)
def test_a_mean_and_a_deviation_share_their_totals(function):
    x = np.random.default_rng(0).random((90, 70))
    nodes = check_compiled(function, x).graphs[-1].walk()
    assert sum(node.name == "sum" for node in nodes) == 2
    x[3:5, 8] = 1e308
    check(function, x)
    check(lambda x: (x.sum(0), x.mean(0)), x)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_warning_may_come_of_a_running_total(axis):
    check_compiled(lambda x: 4 / x.cumsum(axis), whole(30, 20, dtype=int))
