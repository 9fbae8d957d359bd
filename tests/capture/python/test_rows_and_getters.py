"""Lists that serve as records, and `operator`'s getters."""

import operator
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import check, check_compiled

X = np.linspace(1.0, 2.0, 50)
BY_SCORE, SECOND = operator.attrgetter("score"), operator.itemgetter(1)


def test_each_place_of_a_row_has_its_own_kind():
    def simplex(rows):
        for _ in range(100):
            rows.sort(key=lambda row: row[1])
            point = 0.5 * (rows[0][0] + rows[-1][0])
            del rows[-1]
            rows.append([point, (point * point).sum()])
            rows[0][1] = float(rows[0][1]) + 0.25
        return rows[0]

    check_compiled(simplex, [[X[i : i + 3].copy(), X[i]] for i in range(5)], exact=True)


def test_a_row_in_another_order_is_left_to_python():
    def total(rows, x):
        for row in rows:
            x = x + row[0] * row[1]
        return x

    rows = [[X * i, float(i)] for i in range(100)]
    rows[41].reverse()
    check(total, rows, X)


@pytest.mark.parametrize(
    "line",
    [
        "min(people, key=operator.attrgetter('score')).score",
        "max(people, key=BY_SCORE).score",
        "max(pairs, key=operator.itemgetter(-1))[0]",
        "sorted(pairs, key=SECOND)[3][0] + SECOND(x)",
    ],
)
def test_a_getter_is_compiled(line):
    function = eval(f"lambda x, people, pairs: x * ({line})", globals())
    people = [SimpleNamespace(score=np.sin(i)) for i in range(100)]
    check_compiled(function, X, people, [(i, np.cos(i)) for i in range(100)])


@pytest.mark.parametrize(
    "line",
    [
        "operator.attrgetter('real.imag')(x).sum()",
        "operator.itemgetter(0, 1)(x)",
        "operator.attrgetter('absent')(x)",
        "operator.itemgetter(99)(x)",
        "repr(operator.itemgetter(x.size))",
    ],
)
def test_other_getters_are_pythons(line):
    check(eval(f"lambda x: (x * 2 + 1, {line})", globals()), X, native=False)
