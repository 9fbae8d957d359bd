"""Each of NumPy's warnings is issued once, in its turn and from its own line."""

import itertools
import warnings

import numpy as np
import pytest
import scipy.special

from pijit import pijit, stats
from pijit.hook import exits as pijit_exits
from tests.support import check_calls, check_compiled, mismatches, outcome

CLEAN = np.arange(1.0, 101)
ZEROS = np.arange(100.0)


def check_each_call(function, *calls, **options):
    """Also once the speculations have failed, and then with no further compiling."""
    jitted = check_calls(function, [*calls, *calls, *calls], **options)
    before = stats().captures
    for arguments in calls:
        outcome(jitted, arguments)
    assert stats().captures == before


def kernel_then_host(x, i):
    y = np.log(x)
    z = np.sort(y)
    return z[i]


def host_after_an_earlier_line(x, i):
    y = 1 / x
    z = np.nanpercentile(x / x[0] * np.nan, 50)
    return y + z + np.arccosh(x)[i]


def host_with_frames_of_its_own(x, i):
    y = np.polyval(x[:3], np.where(x == 0, 1e200, x))
    return (np.log(x) + y)[i]


def inner_loop(x, i):
    y = np.log(x)
    z = np.float_power(x, -1)
    return (y + z)[i]


def around_a_branch(x, i):
    y = np.log(x)
    if x[1] > 0:
        y = y + 1 / x
    return y[i]


def before_a_loop(x, i):
    y, total = np.log(x), 0.0
    for j in range(50):
        total += x[j] * x[0] * 1e308 if j else 0.0
    return y[i] + total


def before_a_short_loop(x, i):
    y, total = np.log(x), 0.0
    for j in range(50):
        total += 1 / x[j]
    return y[i] + total


def inside_a_loop(x, i):
    y = x
    for _ in range(12):
        y = np.sort(np.log(x)) + np.float_power(x, -1)
    return y[i]


def product(x, i):
    square = np.outer(x, x) + np.where(x == 0, 1e200, 0)
    return np.linalg.norm(square @ square) + x[i]


@pytest.mark.parametrize(
    "function",
    [
        kernel_then_host,
        host_after_an_earlier_line,
        host_with_frames_of_its_own,
        inner_loop,
        around_a_branch,
        before_a_loop,
        before_a_short_loop,
        inside_a_loop,
        product,
    ],
)
def test_a_later_error_repeats_no_warning(function):
    calls = [(x, i) for x in (CLEAN, ZEROS) for i in (1, 2, 1000)]
    check_each_call(function, *calls, bits=False)


def test_an_error_handler_is_called_once():
    def run(function):
        seen = []
        with np.errstate(all="call", under="ignore", call=lambda kind, _: seen.append(kind)):
            for i in (1, 2, 1000, 1000):
                with pytest.raises(IndexError):
                    function(ZEROS, i)[1000]
        return seen

    assert run(pijit(host_with_frames_of_its_own)) == run(host_with_frames_of_its_own) != []


@pytest.mark.parametrize("length", [7, 300, 20_000])
@pytest.mark.parametrize("rows", [(), (20,)])
def test_the_errors_of_a_sum_follow_numpys_order(length, rows):
    calls = []
    specials = (
        [np.inf, -np.inf, np.nan],
        [8e307, 8e307, 8e307, np.nan],
        [np.inf, 8e307, 8e307, 8e307],
    )
    for values in {each for group in specials for each in itertools.permutations(group)}:
        for step in (1, (length - 1) // 3):
            x = np.ones((*rows, length))
            x[..., : len(values) * step : step] = values
            calls.append((x,))
    check_calls(lambda x: (x * 2).sum(axis=-1), calls)


def test_an_error_beside_a_sum_stays_in_machine_code(monkeypatch):
    def likelihood(p):
        return np.log(p).sum()

    jitted = check_calls(likelihood, [(np.arange(5000.0),)] * 3)
    monkeypatch.setattr(pijit_exits.Exits, "leave", None)
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert jitted(np.arange(5000.0)) == -np.inf


@pytest.mark.parametrize("extreme", [np.maximum, np.minimum])
@pytest.mark.parametrize("spoilt", [0, 1])
def test_an_extreme_at_a_nan(extreme, spoilt):
    def peak(bins, values, places):
        extreme.at(bins, places, values)

    arguments = [np.zeros(4), np.ones(100), np.arange(100) % 4]
    check_compiled(peak, *arguments)
    special = [x.copy() for x in arguments]
    special[spoilt][3] = np.nan
    check_calls(peak, [arguments, special, special, arguments], native=False)


def test_an_outer_product_warns_from_numpys_line():
    check_each_call(
        lambda x: np.outer(x, x) + 1,
        (CLEAN,),
        (CLEAN * 1e200,),
        (np.where(ZEROS == 9, np.inf, ZEROS),),
    )


@pytest.mark.parametrize("shape", [(3, 5, 3), (13, 17, 11), (50, 60, 70), (33, 7, 1), (1, 9, 35)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_infinite_factor_is_invalid_where_blas_says_so(shape, dtype):
    for side in (0, 1):
        factors = [np.ones(shape[:2], dtype), np.ones(shape[1:], dtype)]
        special = [x.copy() for x in factors]
        special[side][-1, -1] = np.inf
        check_calls(lambda a, b: a @ b + 1, [factors, special, special])


@pytest.mark.parametrize("x", [np.float64(0.0), ZEROS, np.arange(10_000.0)])
def test_another_librarys_ufunc_warns_from_its_line(x):
    def function(x):
        return scipy.special.gammaln(x) + CLEAN[:, None]

    check_calls(function, [(x,)])
    for action in ("warn", "raise"):
        with scipy.special.errstate(all=action):
            check_calls(function, [(x + 1,), (x,), (x,)])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.maximum(x, 0, x) + np.minimum(x, 1, x),
        lambda x: np.append(x.astype(np.float32), 2.0) * 2,
        lambda x: np.dot(x.reshape(10, 10), x.reshape(2, 10, 5)) * 2,
        lambda x: np.fix(x) * 2,
        lambda x: np.cross(x[:2], x[2:4]) * x,
    ],
)
def test_what_some_release_deprecates(function):
    check_each_call(function, (CLEAN,), bits=False, native=False)


def test_a_deprecation_that_no_list_has(monkeypatch):
    real = np._core._methods.umr_sum

    def deprecated(*arguments):
        warnings.warn("sums are going", DeprecationWarning, stacklevel=3)
        return real(*arguments)

    def function(x):
        return (x * 2).sum()

    monkeypatch.setattr(np._core._methods, "umr_sum", deprecated)
    wanted, jitted = outcome(function, [CLEAN]), pijit(function)
    assert wanted.warnings
    assert not any(mismatches(wanted, outcome(jitted, [CLEAN])) for _ in range(3))


def test_a_call_that_warns_and_then_raises():
    def edges(x):
        return np.histogram_bin_edges(x * 2) + 1

    check_each_call(edges, (CLEAN,), (np.linspace(-8e307, 8e307, 100),))


def test_where_casts_what_the_output_holds():
    def sizes(z, out):
        np.absolute(z + 1, out=out, where=z.real > 3)

    check_calls(sizes, [(CLEAN + 1j, CLEAN + 2j)])
