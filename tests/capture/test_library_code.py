"""Python code of NumPy's, SciPy's and the standard library's, which is inlined on trial."""

import colorsys
import contextlib
import copy
import logging
import math
import statistics
import typing

import numpy as np
import pytest
from numpy.polynomial import Chebyshev, polynomial

from pijit import explain, pijit
from pijit.capture import libraries
from tests.support import check_calls, check_compiled, report_of

special = pytest.importorskip("scipy.special")
stats = pytest.importorskip("scipy.stats")
X = np.linspace(-1, 2, 7) ** 3
ODD = np.array([np.nan, np.inf, 0, -np.inf, 1e308, 1e308, -0.0])
SERIES, LINE = Chebyshev([1.0, 2, 3], domain=[0, 2]), np.poly1d([1.0, 2])
log = logging.getLogger("pijit_tests.quiet")

CALLS = {
    "corrcoef": lambda x: np.corrcoef(x, x * x),
    "unwrap": lambda x: np.unwrap(x * 9),
    "piecewise": lambda x: np.piecewise(x, [x < 0, x > 1], [lambda t: -t, lambda t: t * t, 3]),
    "fromfunction": lambda x: np.fromfunction(lambda i, j: x[0] * i + j, (2, 3)),
    "fromiter": lambda x: np.fromiter((t * t for t in x if t), float) + 1,
    "polyval": lambda x: polynomial.polyval(x, [1, 2, 3]),
    "series": lambda x: SERIES(x) + LINE(x),
    "ndindex": lambda x: x * sum(x[i] * j for i, j in np.ndindex(len(x), 2)),
    "softmax": lambda x: special.softmax(x),
    "logsumexp": lambda x: special.logsumexp(x),
    "pdf": lambda x: stats.norm.pdf(x, 1.0, 2.0),
    "standard": lambda x: typing.cast(float, x) * colorsys.rgb_to_yiq(*x[:3])[0],
    "prod": lambda x: x * math.prod(np.shape(x)) + 1,
    "deepcopy": lambda x: (copy.deepcopy(x), copy.copy(x), x + 1),
}


@pytest.mark.parametrize("name", CALLS)
def test_it_compiles_and_agrees(name):
    report = report_of(CALLS[name], X, backend="numpy")
    assert not report.breaks and not any(name in op.text for op in report.host_ops), report
    check_calls(CALLS[name], [[X], [ODD]], bits=False)


@pytest.mark.parametrize("name", CALLS)
def test_it_agrees_to_the_bit_whatever_it_is_given(name):
    given = [X.astype("f4"), ODD, np.arange(5), X[:0], np.ma.array(X, mask=X > 1), 1.5]
    check_calls(CALLS[name], [[x] for x in given], native=False, exact=True, backend="numpy")


@pytest.mark.parametrize("action", ["always", "error"])
def test_a_rare_path_warns_from_the_callers_line(action):
    def f(x, weights):
        return np.cov(x * 2, aweights=weights, ddof=1)

    calls = [[X, np.ones(7)], [X, np.eye(7)[0]], [X, -np.ones(7)]]
    assert any("cov" not in op.text for op in report_of(f, *calls[0]).host_ops)
    check_calls(f, calls, bits=False, action=action)


def test_an_override_of_a_function_is_respected():
    class Other(np.ndarray):
        def __array_function__(self, *arguments):
            return "taken over"

    def f(x, mask):
        return np.piecewise(x * 2, [mask], [1.0, 2.0])

    jitted = check_calls(f, [[X, X > 0]])
    assert jitted(X, (X > 0).view(Other)) == "taken over"


def test_a_change_to_a_librarys_globals_is_seen(monkeypatch):
    def f(x):
        return x * colorsys.hls_to_rgb(0.1, 0.5, x[-1])[1]

    check_compiled(f, X)
    jitted = pijit(f)
    before = jitted(X)
    monkeypatch.setattr(colorsys, "ONE_SIXTH", 0.01)
    assert (jitted(X) == f(X)).all() and (f(X) != before).any()


def test_a_silent_logger_is_guards_until_it_speaks(caplog):
    def f(x):
        for step in range(50):
            x = x * 0.5 + 1
            log.debug("step %d", step)
        return x

    log.setLevel(logging.INFO)  # which also empties its cache
    jitted = check_calls(f, [[X], [X]])
    assert not explain(jitted, X).breaks
    with caplog.at_level(logging.DEBUG, log.name):
        assert (jitted(X) == f(X)).all()
    ours, plain = (
        [(r.msg % r.args, r.lineno) for r in caplog.records[i : i + 50]] for i in (0, 50)
    )
    assert ours == plain and len(plain) == 50


def test_a_call_with_a_break_is_tried_once_and_reported_at_the_users_line(monkeypatch):
    def f(x):
        return (x * 2 + 1).sum() + statistics.pvariance(x)

    refusals, refuse = [], libraries._refuse
    monkeypatch.setattr(libraries, "_refuse", lambda *a: refusals.append(a[2].code) or refuse(*a))
    check_calls(f, [[X], [X.astype("f4")], [X[:3]]], native=False, bits=False)
    assert refusals == [statistics.pvariance.__code__]
    assert [each.filename for each in report_of(f, X).breaks] == [__file__]


def test_a_break_in_a_callback_leaves_the_library_to_python():
    def f(x):
        return np.piecewise(x * 2 + 1, [x > 0], [lambda t: t * len(repr(t)), 0])

    assert "np.piecewise" in report_of(f, X).breaks[0].reason
    check_calls(f, [[X]], native=False)


def test_context_managers_of_the_standard_library():
    @contextlib.contextmanager
    def doubled(x):
        x *= 2
        yield x
        x += 1

    def f(x, i):
        with contextlib.suppress(IndexError), doubled(x) as y:
            y[0] = (y * y)[i]
        with doubled(x):
            return x + x[i]

    check_calls(f, [[X, 2], [X, 3], [X, 70]], native=False)


def test_the_covariance_of_no_observations():
    check_calls(lambda x: (np.cov(x[:0].reshape(2, 0)), x * 2 + 1), [[X]], native=False)
