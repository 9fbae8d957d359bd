"""Numbers in live containers: the runtime's short cuts to read, write, look up and sort them."""

import bisect
import collections
import heapq

import numpy as np
import pytest

from tests.support import check, check_calls, check_compiled

X = np.linspace(-1, 2, 90)
KEYS = np.random.default_rng(0).choice([-(2**63), -8193, -1, 0, 1, 8191, 8192, 2**63 - 1], 200)


def smooth(row, others, x):
    for j in range(1, len(row) - 1):
        row[j] = (row[j - 1] + others[j + 1] + row[-j]) // 3
    return x * 2


@pytest.mark.parametrize("cls", [float, int, np.float64, np.int64, np.float32, bool])
def test_a_store_changes_no_number_that_has_another_reference(cls):
    def fresh():
        return [cls(1000 + j * j) for j in range(90)]

    jitted = check_calls(smooth, [(fresh(), fresh(), X)], native=cls is not bool)
    for make_others in (lambda row: row), (lambda row: row[::2] * 2), tuple:
        rows = fresh(), fresh()
        others = list(map(make_others, rows))
        smooth(rows[0], others[0], X), jitted(rows[1], others[1], X)
        assert repr((rows[0], others[0])) == repr((rows[1], others[1]))


@pytest.mark.parametrize("odd", [1, 2**70, np.float64(2), np.nan, None, True, [1.0]])
def test_an_item_of_another_kind_is_left_to_python(odd):
    usual = X.tolist()
    other = [*usual[:40], odd, *usual[41:]]
    check_calls(smooth, [(usual, usual[:], X), (other, usual, X), (usual, usual[:50], X)])


def test_rows_are_fetched_afresh():
    def run(n, x):
        table = [[0.5] * n for _ in range(n)]
        for i in range(1, n):
            for j in range(n):
                table[i][j] = table[i - 1][j - 1] + x[j]
                if j == 3 and i % 7 == 0:
                    table[i - 1], table[i] = table[i], [1.5] * n
        return table

    check_compiled(run, 70, X)


def tally(keys, counts, x):
    seen, places = set(), collections.defaultdict(int)
    for key in keys:
        counts[key] = counts.get(key, 0) + 1
        places[key] += key in seen
        seen.add(key)
        x = x * 0.5
    return [*counts.items(), *places.items(), *seen], x


@pytest.mark.parametrize("keys", [KEYS, KEYS.tolist(), np.arange(20_000) % 9000])
def test_integer_keys_keep_their_classes(keys):
    check_compiled(tally, keys, {}, X)
    starts = {1: 5}, {np.int64(1): 5}, {1.0: 5, False: 2, "a": 1}, {0: None}, {8191: 0.5}
    check_calls(tally, [(keys, start, X) for start in starts])


def ranking(rows, backwards):
    found = []
    for row in rows:
        found.append(sorted(range(len(row)), key=lambda i: row[i], reverse=backwards))
        found.append(sorted(range(len(row)), key=lambda i: (i % 2, -row[i]), reverse=backwards))
        rows[0, :1] += 1
    return found


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("width", [5, 100])
def test_a_sort_by_numbers_is_stable(width, backwards):
    rng = np.random.default_rng(0)
    floats = rng.choice([-np.inf, -1.5, -5e-324, -0.0, 0.0, 5e-324, 2.0, np.inf], (20, width))
    jitted = check(ranking, floats, backwards)
    check_compiled(
        ranking, rng.choice([1 - 2**63, -1, 0, 2**62, 2**62 + 1], (20, width)), backwards
    )
    floats[3:, 2] = np.nan
    assert jitted(floats.copy(), backwards) == ranking(floats.copy(), backwards)


def test_keys_of_other_kinds_are_sorted_by_python():
    def run(items, x):
        return sorted(items), x + 1

    others = [], [2**53 + 1, 2.0**53, 1], [2**64, 1], [True, 0], [(1, 2), (1,)], [(), ()], [None, 1]
    for usual in KEYS.tolist(), X.tolist(), [(1, 0.5)] * 90:
        for other in others:
            check_calls(run, [(usual, X), (other + usual[:1], X), (other, X)], native=False)


def test_the_largest_are_kept_in_a_heap_and_in_order():
    def run(x):
        heap, ordered, dropped = [(0.0, -1)] * 5, [], 0.0
        for i, value in enumerate(np.sin(x * 9)):
            dropped += heapq.heapreplace(heap, (value, i))[0]
            bisect.insort(ordered, int(value * 4))
            bisect.insort_left(ordered, round(value * 4) / 2)
        return heap, ordered, dropped

    check_compiled(run, X, bits=False)


@pytest.mark.parametrize("size", [20, 60])
def test_a_table_whose_rows_are_short_enough_to_be_known(size):
    def run(rows):
        for i in range(1, len(rows)):
            for j in range(1, len(rows[i])):
                rows[i][j] = 0.25 * (rows[i - 1][j] + rows[i][j - 1]) + 0.5 * rows[i][j]

    check_compiled(run, np.random.default_rng(0).random((size, size)).tolist(), kernels=1)
