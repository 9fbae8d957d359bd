"""NumPy's functions that call a Python function, or run an iterator, for each element or row."""

import math

import numpy as np
import pytest

from tests.support import check_calls, laid_out, report_of

X = np.linspace(-1, 2, 12) ** 3
M = X.reshape(3, 4)
ODD = np.array([1, np.nan, np.inf, 0, -np.inf, 1e308, 1e-308, -0.0, 1, 2, 3, 4])


@np.vectorize
def ramp(x):
    return math.sqrt(x) if x > 0.5 else x * x * 1e10


@np.vectorize
def gotcha(x):
    return 0 if x < 0 else 1.5 * x


def _steps(x, limit=3.0, *, gain=1.0):
    count = 0
    while abs(x) < limit and count < 9:
        x, count = x * 2 + gain, count + 1
    return count


steps = np.vectorize(_steps)
narrow = np.vectorize(lambda x, y: np.log(x + y), otypes=[np.float32])
weighted = np.vectorize(lambda x, table: x * table[1], excluded=[1], otypes="d")
inverse = np.vectorize(lambda x: 1 / x)

CALLS = {
    "vectorize": lambda x: ramp(x) + 1,
    "the first result's type": lambda x: gotcha(x),
    "a loop and keywords": lambda x: steps(x.reshape(3, 4), gain=x[:4], limit=20),
    "otypes": lambda x: narrow(x[::2], np.float32(2)),
    "excluded": lambda x: weighted(x[:, None], x),
    "an error": lambda x: inverse(x),
    "a number": lambda x: ramp(x[0]) * x,
    "rows": lambda x: np.apply_along_axis(lambda r: r.max() - r[0], 1, x.reshape(3, 4)),
    "columns": lambda x: np.apply_along_axis(lambda c, k: c[1:] * k, 0, x.reshape(2, 3, 2), k=2),
    "one row": lambda x: np.apply_along_axis(np.sort, -1, x + 1),
    "medians": lambda x: np.apply_along_axis(np.median, 0, x.reshape(3, 4) + 1),
    "counted": lambda x: np.fromiter((t * 2 for t in x), np.float32, count=len(x) - 1),
    "too few": lambda x: np.fromiter((t for t in x if t), float, len(x)),
    "integers": lambda x: np.fromiter((t * k for k in range(9) for t in x), int),
    "a range": lambda x: np.fromiter(range(len(x)), dtype="i1") * x,
    "flat": lambda x: sum(t * t for t in x.copy().reshape(3, 4).flat),
    "an item of flat": lambda x: x * x.reshape(3, 4).T.flat[-7],
    "ndenumerate": lambda x: x * sum(i * t for (i, _), t in np.ndenumerate(x.reshape(3, 4).T)),
}


@pytest.mark.parametrize("name", CALLS)
def test_it_compiles_and_agrees(name):
    report = report_of(CALLS[name], X, exact=True, backend="numpy")
    assert not report.breaks, report
    check_calls(CALLS[name], [[X], [-X], [ODD], [np.arange(12.0)]], exact=True)


@pytest.mark.parametrize("name", CALLS)
def test_other_operands(name):
    given = [X.astype("f4"), np.arange(12), X[:0], laid_out(X, "reversed"), X > 0, X + 1j]
    check_calls(CALLS[name], [[x] for x in given], native=False, exact=True, backend="numpy")


@pytest.mark.parametrize(
    "effect", ["seen.append(x)", "seen[0] += 1", "totals[0] += x", "x += np.random.rand()"]
)
def test_an_effect_of_a_vectorized_function_happens_once(effect):
    source = f"""def f(values, seen, totals):
    def g(x):
        {effect}
        return 1 / x
    return np.vectorize(g)(values * 2 + 0)"""
    exec(source, names := {"np": np})
    check_calls(names["f"], [[x, [0], np.zeros(1)] for x in (X, ODD)], native=False)


def test_a_function_along_an_axis_may_have_effects():
    def f(m, seen):
        def g(row):
            row += np.random.rand()
            seen.append(row[0])
            return row[int(row[1])]

        return np.apply_along_axis(g, 1, m)

    check_calls(f, [[M * 0.1, [0.0]], [M * 3, [0.0]]])
