"""Lists and tuples that are given to NumPy, whether or not their lengths are known."""

import collections

import numpy as np
import pytest

from tests.support import check, check_calls, check_compiled

X = np.linspace(-1, 2, 90)
FLOATS, INTS = X.tolist(), list(range(-45, 45))


def uses(s, x):
    top = np.max(s)
    spread = s - top, top / np.exp(s), s < top, x[: len(s)] * s, np.where(s, s, 2)
    return spread, np.sum(s), np.mean(s), np.argmin(s), np.cumsum(s), np.random.choice(s)


@pytest.mark.parametrize(
    "items",
    [FLOATS[:5], (1, 2.5, True), [np.int64(3), 4], FLOATS, INTS, list(X), [*INTS[1:], 0.5]],
    ids=lambda items: f"{len(items)} to {items[-1]!r}",
)
def test_a_list_is_an_operand(items):
    check_compiled(uses, items, X, bits=False, host_ops=None)


def converted(s, x):
    return np.array(s), x + 1


@pytest.mark.parametrize(
    ("usual", "others"),
    [
        (FLOATS, [INTS, [True] * 90, [*INTS, 0.5], [0.5, 2**63], [0.5, 2**53 + 1], [0.5, 2**70]]),
        (FLOATS, [[], [None, 0.5], ["a", 0.5], [1j, 0.5], [np.float32(0.1), 0.5], [[0.5], 0.5]]),
        (INTS, [[], [True, 1], [True], [2**63, 1], [np.uint64(1), 1], [np.int8(1)], [0.5, 1]]),
        ([*INTS, 0.5], [INTS, [np.True_, np.int64(2), 0.5], [np.nan, -0.0, 1], [True]]),
        ([True] * 90, [[], [np.False_, True], [2, True]]),
        (list(X.astype("f4")), [[], [0.1, np.float32(1)], [1, np.float32(1)]]),
        (list(X * 1j), [[1j, np.complex128(2)], [1.0, np.complex128(2)]]),
        ([(1, 0.5)] * 90, [[], [(1, 2)], [(1, 2, 0.5)], [(1,), (1, 0.5)], [[1, 2], (1, 0.5)]]),
        ([[0.5, 1.5]] * 90, [[], [[]], [[0.5], [1.5, 2.5]], [[[0.5]]], [0.5, [0.5]], [[1], [2]]]),
    ],
)
def test_a_list_of_other_items_than_were_seen_gets_numpys_own_answer(usual, others):
    check_compiled(converted, usual, X)
    for other in others:
        check_calls(converted, [(usual, X), (other, X)], native=False)


@pytest.mark.parametrize("dtype", [float, int, bool, np.int8, np.float32, complex])
def test_a_dtype_converts_each_item_as_numpy_does(dtype):
    def run(s, x):
        return np.array(s, dtype), np.array([s, s], dtype, order="F"), x + 1

    lists = INTS, [], [300, 1], [0.5, 1], [np.nan, 1], [True, 1], [2**63, 1]
    check_calls(run, [(s, X) for s in lists], native=False)


def test_what_a_loop_has_appended_becomes_an_array():
    def run(x):
        totals, rows, pairs, total = [], [], [], 0
        for i, value in enumerate(x):
            total = total / 2 + value
            totals.append(total)
            rows.append([total, value])
            pairs.append((i, total))
        rows[3][1] = 7.0
        return np.array([totals, totals]), np.asarray(rows), np.array(pairs, order="F"), totals

    check_compiled(run, X)


def test_a_window_is_read_afresh_in_each_iteration():
    def run(x):
        window, recent, total = [], collections.deque(maxlen=7), 0.0
        for value in x:
            window.append(value)
            recent.append(value)
            before = np.asarray(window)
            window[0] = total / 100
            total += np.max(window) + before[0] + np.min(recent)
        return total, window

    check_compiled(run, X)


def test_a_row_that_is_written_under_another_name_is_seen():
    def run(rows, row, x):
        row[0] = x[3]
        return np.array(rows) * 2

    rows = [[0.5, float(i)] for i in range(90)]
    check_compiled(run, rows, rows[40], X)


def test_a_choice_among_ties_draws_the_same_stream():
    def run(worth):
        for _ in range(100):
            top = worth.max()
            worth[np.random.choice([k for k, value in enumerate(worth) if value == top])] -= 1

    check_compiled(run, np.zeros(5))
    check(run, np.array([0, np.nan, 0, 0, 0]))  # an empty list raises


@pytest.mark.parametrize("symbol", ["+", "-", "*", "/", "//", "%", "**", "<", "==", "+=", "-="])
def test_a_numpy_number_and_a_list(symbol):
    for left, right in ("s", "x[k]"), ("x[k]", "s"):
        step = (
            f"r {symbol} {right}" if symbol[1:] == "=" != symbol[0] else f"r = r {symbol} {right}"
        )
        exec(f"def run(s, x, k):\n r = {left}\n {step}\n return r, x + 1", names := {})
        calls = (
            ([1, 0, -2], X, 30),
            ((0.5, 0.0), np.arange(9), 0),
            (INTS, np.arange(9, dtype="u1"), 2),
        )
        check_calls(names["run"], calls, native=False, bits=False)


def test_a_nan_keeps_its_identity_from_one_list_to_another():
    def run(items, x):
        copied, rows = [], []
        for item in items:
            copied.append(item)
            rows.append((item, x[0] * item * item / 3))
        return copied, [row[0] for row in rows], [max(items)]

    jitted = check(run, FLOATS, X)
    for items in [np.nan, *FLOATS], [np.nan, *INTS, 0.5], [np.float64("nan"), *X]:
        assert all(items[0] in result for result in jitted(items, X))


def test_a_name_is_looked_up_in_a_list():
    def run(names, table):
        for _ in range(20):
            table[names.index("heat")] += table[names.index("".join(["sour", "ce"]))]
        return names.count("heat"), names[0] is names[1]

    check_compiled(run, ["source", "heat", "heat"], np.ones((3, 5)))


def test_a_row_of_numbers_is_stored():
    def run(out, s):
        for i in range(len(out)):
            out[i] = i, s[1], True
            out[i, :2] = [out[i, 1], out[i, 0]]
        out[0, 0:1] = [s[0]]

    check_compiled(run, np.zeros((30, 3)), [0.5, 2])
    rows = [300, 2], [1, -1], [np.nan, 1], [1e300, 1.5], [1, np.int64(300)], [1j, 1], [1, None]
    for dtype in "f4", "u1", "?":
        check_calls(run, [(np.zeros((30, 3), dtype), row) for row in rows], native=False)
    check(run, np.zeros((30, 4)), [0.5, 2], native=False)


def test_a_list_is_stored_as_numpy_stores_it():
    def run(out, s):
        out[:2] = [out[1], out[0]]
        out[2, :0] = []
        out[2] = s
        out[2, 0] = s[:1]

    for s in FLOATS, INTS, [0.5], FLOATS[1:], [FLOATS]:
        check(run, np.arange(270.0).reshape(3, 90), s, native=False)


@pytest.mark.parametrize(
    "bounds", [(0, 5, 1), (9, -4, -3), (-(2**62), 2**62 - 1, 2**61), (3, 3, 1)]
)
def test_a_range_is_an_operand(bounds):
    def run(start, stop, step, x):
        span = range(start, stop, step)
        return np.array(span), np.array([span, span]), x[: len(span)] @ span, np.random.choice(span)

    check_compiled(run, 1, 7, 2, np.arange(9))
    check_calls(run, [(1, 7, 2, np.arange(9)), (*bounds, np.arange(9))])


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u8", "?", "c8"])
@pytest.mark.parametrize("shape", [(3,), (2, 2), (90,), (30, 3), (100, 0)])
def test_an_array_becomes_a_list_as_it_then_is(shape, dtype):
    def run(a):
        b = a[::-1] * a
        first = b.tolist()
        b[:1] = a[:1]
        a[:] = b
        return first, a[::-1].tolist(), first[1], a.sum().tolist()

    a = np.arange(np.prod(shape)).reshape(shape)
    check_compiled(run, a.astype(dtype), host_ops=None) if a.size else check(run, a, native=False)
    if dtype == "u8":
        check(run, a.astype(dtype) + 2**63, native=False)


def test_the_items_dtypes_are_promoted_in_turn():
    def run(short, unsigned, single):
        items = [short[0], unsigned[0], single[0]]
        return np.array(items), np.array(items[::-1]), single * items, np.max([unsigned[0], 1])

    check_compiled(run, *(np.ones(3, dtype) for dtype in ("i2", "u2", "f4")))
