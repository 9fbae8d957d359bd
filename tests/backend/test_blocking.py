"""Rows taken several at once, quick division and exits by table keep NumPy's results."""

import itertools

import numpy as np
import pytest

from tests.support import LAYOUTS, check, check_calls, check_compiled, laid_out


def data(*shape, dtype=np.float64):
    return np.random.default_rng(0).uniform(-50, 50, shape).astype(dtype)


def down_columns(a, weights):
    return (a * weights).sum(0), a.max(0), a.argmin(0), np.cumsum(a, 0), (a / 40).prod(0)


@pytest.mark.parametrize("layout", LAYOUTS[:1] + LAYOUTS[2:4])
def test_totals_down_columns_take_their_rows_in_order(layout):
    shapes = [(2, 9), (7, 37), (64, 3), (5, 8193)]
    calls = [(laid_out(data(n, m), layout), data(n, 1)) for n, m in shapes]
    check_calls(down_columns, calls, dynamic=True)


@pytest.mark.parametrize("shape", [(16, 130), (19, 131), (3, 14, 70), (13, 20_011)])
def test_totals_down_columns_of_a_fixed_size(shape):
    def totals(a):
        return a.sum(-2), a.max(-2)

    check_compiled(totals, data(*shape, dtype=np.int64))
    check_compiled(totals, data(*shape, dtype=np.float32))


@pytest.mark.parametrize("row", [0, 2, 3, 17])
def test_an_overflow_in_any_row_of_a_column_warns(row):
    a = data(18, 200)
    a[row, 5] = a[9, 5] = 1e308
    check(lambda a: a.sum(0), a)


@pytest.mark.parametrize("shape", [(302, 302), (259, 7, 300)])
def test_transposed_arrays_are_read_and_written_by_several_rows(shape):
    def mix(a, b, out):
        out.T[...] = a - np.arange(len(a.T))
        b += a.T
        return 0.5 * (out + a.T), a.T.copy()

    check_compiled(mix, data(*shape), data(*shape[::-1]), data(*shape[::-1]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_hypot_keeps_its_range_and_its_special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, -0.0, info.smallest_subnormal, info.tiny, -3, 4, info.max / 2, -np.inf, np.nan]
    sides = np.array(list(itertools.product(sizes, sizes)), dtype)
    check(
        lambda x, y, z: (np.hypot(x, y), abs(z)),
        *sides.T,
        sides.view(f"c{2 * info.bits // 8}"),
        bits=False,
    )


def along_rows(a, weights):
    shifted = (a - a.max(1, keepdims=True)) / weights
    return shifted / shifted.sum(1, keepdims=True), (a > 0).sum(1), (a * 2).argmin(1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_short_rows_of_every_length_have_the_bits_of_long_ones(dtype):
    calls = [(data(43, m, dtype=dtype), data(43, 1, dtype=dtype)) for m in range(2, 19)]
    check_calls(along_rows, calls, dynamic=True)


@pytest.mark.parametrize("shape", [(1000, 3), (20_003, 10)])
def test_short_rows_of_a_fixed_length(shape):
    check_compiled(along_rows, data(*shape), data(shape[0], 1))
    check_compiled(lambda a, b: a / b, data(*shape), data(shape[1]))


def test_short_rows_are_scanned_indexed_and_updated_in_place():
    def update(a, z):
        a[:, 1:] += np.arange(len(a))[:, None] * 2.0
        return np.cumsum(a, 1), a.prod(1), z * a[0], np.triu(a)

    calls = [(data(37, m), data(37, m) + 1j) for m in (2, 5, 8)]
    check_calls(update, calls, dynamic=True)


@pytest.mark.parametrize("action", ["always", "error"])
def test_only_the_short_row_that_errs_warns(action):
    calls = []
    for first, second in [(1e308, 1e308), (np.inf, -np.inf), (np.inf, 1), (np.nan, 1)]:
        a = data(1001, 3)
        a[6, :2] = first, second
        calls.append((a,))
    check_calls(lambda a: a.sum(1), calls, action=action, native=action == "always")


def quotients(a, b):
    return a // b, a % b, np.fmod(a, b), a // 7, a % 10


def pairs_of(values, dtype):
    """Each pair fills a vector by itself, since one large lane decides the way for them all."""
    pairs = np.array([pair for pair in itertools.product(values, values) if pair[1]], dtype)
    return [np.repeat(column, 16) for column in pairs.T]


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_division_is_exact_at_every_size(dtype):
    info = np.iinfo(dtype)
    sizes = [
        2**bits + near for bits in (0, 3, 7, 16, 31, 32, 49, 50, 53, 63) for near in (-1, 0, 1)
    ]
    values = [x for size in sizes for x in (size, -size) if info.min < x <= info.max]
    check_compiled(quotients, *pairs_of([*values, info.max], dtype))
    check_compiled(quotients, np.full(40, info.min, dtype), np.arange(1, 41, dtype=dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_remainders_are_exact(dtype):
    info = np.finfo(dtype)
    sizes = [0, 0.1, 0.3, 1, 3, 1 - info.epsneg, 1e6, 1 / info.eps, 1e20, info.smallest_subnormal]
    check_compiled(quotients, *pairs_of([*sizes, *(-x for x in sizes)], dtype))
    check(quotients, *pairs_of([1, info.max, info.tiny, np.inf, -np.inf, np.nan], dtype))
    divisors = data(4000, dtype=dtype)
    check(quotients, divisors * np.arange(4000, dtype=dtype), divisors)


def test_a_wide_exit_hands_back_the_values_of_its_own_iteration():
    def drift(a, b, picks):
        z, is_odd, small, count = 1j, False, np.float32(1), 0
        for pick in picks:
            c, d, corner = a + 1, b[1:] * 2, a[0, :2] * 3
            z, is_odd, small = z * 2 + 1, not is_odd, small * np.float32(3)
            a[0, 0] = count = count + 1
            if pick > 5:
                return a, b, c, d, corner, z, is_odd, small, int(b[0, 0]) << int(pick)
            a, b = c, d
        return None

    check(drift, data(20, 20), data(30, 30), np.array([1, 2, 3, 90, 1]))


@pytest.mark.parametrize("size", [3, 4, 8])
def test_small_products_tell_errors_from_nan_that_passes_through(size):
    def steps(a, b):
        totals = np.zeros((40, size, size))
        for step in range(40):
            totals[step] = (a[:, :, None] * b).sum(1) + a
        return totals

    passing, overflowing = data(size, size), data(size, size)
    passing[1, 2], overflowing[2, 1] = np.nan, 1e308
    b = data(size, size)
    check_calls(steps, [(passing, b), (passing, b), (overflowing, b), (b, b)])


@pytest.mark.parametrize("bad", [{}, {0: 1e308, 1: 1e308}, {3: 1e308, 19: 1e308}, {4: np.inf}])
def test_an_accumulator_that_overflows_in_any_iteration_warns(bad):
    def totals(x):
        total, ratio = x[0], x[0]
        for element in x[1:]:
            total += element
            ratio = element / 4 / ratio
        return total, ratio

    x = data(20)
    x[list(bad)] = list(bad.values())
    check(totals, x)


@pytest.mark.parametrize(("shape", "host_ops"), [((300, 15), 0), ((4, 30), 0), ((300, 30), 1)])
def test_numpy_finds_the_positions_in_many_long_rows(shape, host_ops):
    check_compiled(lambda a: a.argmax(1) * 2 + 1, data(*shape), host_ops=host_ops)


def test_a_view_in_which_no_axis_moves_is_not_prefetched():
    def slices_of_one_column(a, b, c):
        for _ in range(2):
            c[:, -1] = 0.5
            c = a.copy()
            v = b[:-1, :-2] * c[:-1, 1:-1] - b[:1, 1:-1] + c[1:, :-2]
            w = c[3:-1, 1:-3] - a[1:-3, :-4] - c[2:-2, 4:]
        return c, v, w

    check_calls(slices_of_one_column, [[np.ones((1016, 1)) for _ in "abc"]], dynamic=True)
