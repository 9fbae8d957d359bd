"""Gathers, bins and sparse rows, in the forms that processors with and without AVX-512 get."""

import numpy as np
import pytest

from pijit import stats
from pijit.backend import cache, machine
from tests.support import check, check_calls, check_compiled


@pytest.fixture(params=["as it is", "without AVX-512"])
def processor(request, monkeypatch):
    if request.param != "as it is":
        if machine.vector_bytes() < 64:
            pytest.skip("that is how it is")
        monkeypatch.setattr(machine, "vector_bytes", lambda: 32)
        monkeypatch.setattr(machine, "gathers_quickly", lambda: False)
        monkeypatch.setattr(cache, "fetch", lambda key: None)
        monkeypatch.setattr(cache, "store", lambda key, data: None)


def integers(high, *shape):
    return np.random.default_rng(high).integers(0, high, shape)


@pytest.mark.parametrize("dtype", ["f8", "f4", "u8", "i4", "i2", "c16"])
def test_gathers_of_every_size_of_element(processor, dtype):
    def look_up(table, rows, columns):
        return table[rows, columns], table[::-2, 3][rows // 2], table[rows[0]][columns]

    table = integers(99, 20, 7).astype(dtype)
    check_compiled(look_up, table, integers(20, 77), integers(7, 77).astype(np.int32))


def test_a_negative_index_in_an_array_costs_one_more_capture():
    def take(table, indices):
        return table[indices] * 2

    table, indices = np.arange(9.0), integers(9, 100)
    jitted = check_calls(take, [(table, x) for x in (indices, indices - 9, indices - 4)])
    before = stats().captures
    assert np.array_equal(jitted(table, -indices), take(table, -indices))
    assert stats().captures == before
    check_calls(take, [(table, x) for x in (indices, indices + 1, indices - 10, indices - 1)])


def test_conversions_between_floats_and_integers_are_exact(processor):
    def convert(x, n):
        whole = x.astype(np.int64)
        return whole, x - whole, n.astype(float), abs(x).astype(np.uint64).astype(np.int64) * 1.0

    small = np.resize([-0.5, -0.0, 0.99, -7.5, 2.0**51 - 0.5, 3.0], 70)
    large = np.resize([2.0**51, -(2.0**52) - 1, 2.0**62, 1.5], 70)
    n = np.resize([-(2**63), 2**63 - 1, 2**53 + 1, -(2**53) - 3, -1, 0, 2**32], 70)
    check_compiled(convert, small, n)
    check_calls(convert, [(large, n), (large * 2, n), (small * np.nan, n)])


@pytest.mark.parametrize("count", [50, 40_003])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_bincount_grows_beyond_the_length_that_it_was_given(count, dtype):
    def tally(labels, weights):
        return np.bincount(labels, weights, 10), np.bincount(labels, minlength=10)

    labels, weights = integers(10, count).astype(dtype), integers(64, count) / 8
    check_compiled(tally, labels, weights)
    jitted = check_calls(tally, [(x, weights) for x in (labels, labels + 3, labels - 1)])
    before = stats().captures
    assert len(jitted(labels + 20, weights)[1]) == 30
    assert stats().captures == before


@pytest.mark.parametrize("ends", [(0.0, 1.0), (-0.3, 0.7), (1e9, 1e9 + 1)])
def test_elements_on_and_beside_the_edges_fall_into_numpys_bins(processor, ends):
    def counts(x, low, high):
        return np.histogram(x, 49, (low, high))

    edges = np.linspace(*ends, 50)
    near = [edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf), [np.nan, -np.inf]]
    x = np.resize(np.concatenate(near), 20_005)
    check_compiled(counts, x, *ends, host_ops=1)
    check(counts, x, *map(np.float32, (-0.3, 0.7)))


def sparse_product(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for row in range(len(y)):
        start, stop = starts[row], starts[row + 1]
        y[row] = values[start:stop] @ x[columns[start:stop]]
    return y


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_the_padding_of_a_sparse_row_reads_nothing_that_shows(processor, index):
    starts = np.cumsum([0, *range(40)])
    columns, values = (integers(30, starts[-1]) + 1).astype(index), integers(8, starts[-1]) + 1.0
    x = np.arange(31.0)
    x[0] = np.inf  # which no row uses
    check_compiled(sparse_product, starts, columns, values, x)
    beyond = columns.copy()
    beyond[-1] = 31
    calls = [(starts, beyond, values, x), (starts * 0, columns, values, x[:0])]
    check_calls(sparse_product, [*calls, (starts, -columns, values, x[1:].repeat(2))])


@pytest.mark.parametrize("columns", [7, 24, 45])
def test_column_totals_of_any_width_stay_in_registers(processor, columns):
    def totals(a):
        return a.sum(axis=0), a.argmax(axis=0), (a > 3).sum(axis=0)

    a = integers(9, 30, columns) * 1.0
    check_compiled(totals, a)
    a[3:5, -1] = 1e308
    check(totals, a)


@pytest.mark.parametrize("dtype", ["f8", "i4", "u1"])
def test_selections_are_compacted_and_scattered(processor, dtype):
    def move(x, mask, places, out):
        out[places] = x
        return x[mask]

    x, places, out = integers(99, 85).astype(dtype), integers(2**17, 85), np.zeros(2**17, dtype)
    places[40] = places[42]
    check_calls(move, [(x, mask, places, out) for mask in (x > 50, x > 99, x >= 0)])
