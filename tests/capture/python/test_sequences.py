"""Long tuples, indices that vary, and identity among the items of lists."""

import numpy as np
import pytest

from pijit import pijit, stats
from tests.capture.python.harness import check_whole, compare, snippets
from tests.support import check_calls, check_compiled

X = np.linspace(1, 2, 4)
TABLE = tuple(i / 7 for i in range(100))


def read(table, x):
    total = 0.0
    for i, item in enumerate(reversed(table)):
        total += item * table[-i] + x[i % 4]
    return total, len(table), 1.0 in table, table.index(0), np.max(table), x * bool(table)


def test_a_long_tuple_is_read_as_the_code_runs():
    check_compiled(read, TABLE, X)
    others = TABLE[1:], (), (0, 1), (*TABLE, None), (*TABLE, np.nan), tuple(range(90))
    check_calls(read, [(table, X) for table in (TABLE, *others)], native=False)


@pytest.mark.parametrize(
    "line",
    [
        *("r = t[1:]", "r = t + t", "r = t * 2", "r = [1] + t", "r = t == t", "r = t == list(t)"),
        *("t[0] = 1", "del t[0]", "t += (1,)", "r = t[100]", "r = iter(t); next(r); r = list(r)"),
        *("r = sorted(t)", "a, *r = t", "r = [*t]", "r = {t: 1}", "r = '%s' % t", "r = x[t]"),
        *("r = set(t)", "r = t < t", "r = t.count(1)", "r = t.__class__", "r = max(t), sum(t)"),
    ],
)
def test_a_long_tuple_stays_a_tuple(line):
    exec(f"def run(t, x):\n r, y = 0, x + 1\n {line}\n return r, t, y * 2", names := {})
    check_calls(names["run"], [(TABLE, X), (tuple(range(70)), X), ((1,), X)], native=False)


class Level:
    def __init__(self, cells):
        self.names, self.table = ["heat", "source"], np.ones((2, cells))


def test_an_index_that_varies_takes_no_version_for_each_value():
    def relax(levels, k):
        heat = levels[k].table[levels[k].names.index("heat")]
        heat[1:] = heat[:-1] * 0.5 + levels[k - 1].table[1, 0]

    plain, given = ([Level(3 + 2 * k) for k in range(12)] for _ in range(2))
    jitted, before = pijit(relax, fullgraph=True), stats()
    for k in [*range(12), -1, 5]:
        relax(plain, k), jitted(given, k)
    assert all(np.array_equal(a.table, b.table) for a, b in zip(plain, given, strict=True))
    assert stats().captures - before.captures <= 3
    assert stats().native_calls - before.native_calls >= 14
    with pytest.raises(IndexError):
        jitted(given, 12)


WHOLE = """
    arrays, t = [x, np.ones(9), x[:2].copy()], 0.0
    for i in range(n + 100):
        arrays[i % 3][0] += 1
        t += arrays[i % 2].sum() + x[0]
    return t, arrays

    t = 0
    for i in range(n + 100):
        up = x[i % 4] > 2
        either = up if i % 3 else i > 50
        t += (up is np.True_) + 2 * (either is up) + 4 * (either is True)
        t += 8 * (either is np.False_)
    return t

    items = []
    for i in range(n + 100):
        items.append(i * x[0])
        del items[:-7]
        del items[i % 9 :: 5]
    return items
"""


@pytest.mark.parametrize("body", **snippets(WHOLE))
def test_captured_whole(body):
    check_whole(body)


def test_a_long_list_is_searched_for_an_object():
    compare("""
crowd, t = [Vec(float(i), 1.0) for i in range(n + 100)], 0
for i in range(100):
    t += (crowd[i] in crowd) + 2 * (m.vec in crowd) + 4 * (Vec(3.0, 1.0) in crowd)
return t""")


def test_fetched_strings_are_compared_by_identity():
    def run(names, x):
        return [names[i] is names[i - 1] for i in range(len(names))], x + 1

    check_compiled(run, ["ab", "ab", "".join("ab"), "c"] * 30, X)
