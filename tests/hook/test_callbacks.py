"""Functions of a few numbers, which other libraries call many times."""

import math
import types

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp

from pijit import explain, pijit, stats
from tests.support import check_calls, mismatches, outcome


def integrand(x, k):
    return np.exp(-x * x) * np.cos(k * x) / (1 + x**2)


def lorenz(t, y):
    return [10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]


def polar(x, y):
    return math.sqrt(x * x + y * y), x / y + 1, y, 2


def native_calls_in(action):
    before = stats().native_calls
    action()
    return stats().native_calls - before


def frequent(function, *arguments, **options):
    jitted = pijit(function, **options)
    for _ in range(1001):
        jitted(*arguments)
    return jitted


def test_it_is_compiled_only_once_it_is_frequent():
    jitted = pijit(integrand)
    assert native_calls_in(lambda: [jitted(0.5, 2.0) for _ in range(1000)]) == 0
    assert native_calls_in(lambda: [jitted(0.5, 2.0) for _ in range(10)]) == 10


def test_explain_shows_it_at_once():
    assert explain(integrand, 0.5, 2.0).graphs


def test_a_trivial_one_stays_plain():
    jitted = frequent(lambda x: x * x + 1, 0.5)
    assert native_calls_in(lambda: jitted(0.5)) == 0
    assert native_calls_in(lambda: jitted(np.ones(100))) == 1


def test_a_plain_function_is_compiled_when_a_modules_data_make_that_pay():
    settings = types.ModuleType("settings")
    settings.scale = 2.0
    jitted = frequent(lambda x: settings.scale * x + 1, 0.5)
    settings.scale = np.ones(100)
    assert native_calls_in(lambda: jitted(0.5)) == 1


def test_solvers_get_the_same_bits():
    ours = pijit(integrand, exact=True), pijit(lorenz, exact=True)

    def solve(integrand, lorenz):
        areas = [quad(integrand, 0, 8, args=(k / 2,)) for k in range(20)]
        return areas, solve_ivp(lorenz, (0, 30), [1.0, 1.0, 1.0]).y.tolist()

    before = stats().native_calls
    assert solve(*ours) == solve(integrand, lorenz)
    assert stats().native_calls > before + 1000


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("function", "usual", "others"),
    [
        (polar, (3.0, 4.0), [(3.0, 0.0), (math.inf, 1.0), (1e200, 1e-200), (3, 4), ("a", 1.0)]),
        (polar, (np.float64(3), np.float64(4)), [(np.float64(3), np.float64(0))]),
        (lorenz, (0.0, np.ones(3)), [(0.0, np.full(3, 1e200)), (0.0, np.ones(2))]),
    ],
)
def test_results_warnings_and_errors(function, usual, others, exact):
    jitted = frequent(function, *usual, exact=exact)
    assert native_calls_in(lambda: jitted(*usual)) == 1
    for arguments in (usual, *others, usual):
        assert not mismatches(outcome(function, arguments), outcome(jitted, arguments))


def test_each_call_returns_a_new_list_with_the_very_objects_that_it_was_given():
    def ends(x, tag):
        return [(x * x).sum(), tag, 1.5]

    tag, jitted = object(), check_calls(ends, [(np.ones(50), None)] * 2)
    first, second = jitted(np.ones(50), tag), jitted(np.ones(50), tag)
    assert first is not second and first == second == [50.0, tag, 1.5]
