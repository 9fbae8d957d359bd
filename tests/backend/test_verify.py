"""PIJIT_VERIFY, with faults put into the op table on purpose."""

import numpy as np
import pytest

from pijit import pijit, reset
from pijit.backend.ops import OPS
from tests.support import check_compiled

X = np.linspace(0.5, 2, 1000)


@pytest.fixture(autouse=True)
def reports(monkeypatch, caplog):
    monkeypatch.setenv("PIJIT_VERIFY", "1")
    return lambda: [r.getMessage() for r in caplog.records if r.name == "pijit.verify"]


@pytest.fixture
def inject():
    originals = {}

    def inject(name, wrong):
        formula = originals[name] = OPS[name].formula
        object.__setattr__(OPS[name], "formula", lambda *x: wrong(formula(*x), *x))

    yield inject
    for name, formula in originals.items():
        object.__setattr__(OPS[name], "formula", formula)
    reset()


def line(function, offset):
    return f"{__file__}:{function.__code__.co_firstlineno + offset}: in {function.__name__}: "


def chain(x):
    y = np.exp(x) + 1
    z = np.sqrt(y) * x
    z -= x
    return (z * z).sum()


def test_the_first_line_that_differs_inside_a_fused_kernel_is_named(inject, reports):
    inject("sqrt", lambda right, x: (x > 8.385).select(x, right))
    inject("subtract", lambda right, x, y: right + 1)
    compiled = pijit(chain)
    compiled(X), compiled(X)
    wrong = np.exp(2.0) + 1
    (message,) = reports()
    assert message.startswith(line(chain, 2) + f"sqrt gave {wrong:.9f}"[:-1])
    assert "at [999] (1 of 1000 differ), where NumPy gives 2.896" in message


@pytest.mark.parametrize(
    ("name", "ulps", "offset"), [("exp", 2, None), ("exp", 16, 1), ("sqrt", 1, 2)]
)
def test_each_operation_has_the_tolerance_of_the_contract(inject, reports, name, ulps, offset):
    inject(name, lambda right, x: right * (1 + ulps * 2.0**-52))
    pijit(chain)(X)
    assert [message.partition(name)[0] for message in reports()] == (
        [line(chain, offset)] if offset else []
    )


def test_a_wrong_sum_is_told_from_a_reordered_one(inject, reports):
    def total(x):
        return (x * 3).sum()

    pijit(total)(np.random.default_rng(0).normal(size=(300, 400))[::2, ::3])
    assert not reports()
    inject("add", lambda right, x, y: right + 1e-6)
    pijit(total)(X)
    assert reports()[0].startswith(line(total, 1) + "sum gave")


def test_a_late_pass_of_a_scalar_loop_is_checked(inject, reports):
    def run(x):
        total = 0.0
        for value in x:
            total += value / 3
        return total

    inject("divide", lambda right, x, y: x.eq(2).select(-right, right))
    pijit(run)(X)
    assert reports() == [line(run, 3) + f"divide gave {-2 / 3}, where NumPy gives {2 / 3}"]


def test_effects_and_draws_happen_once(reports):
    def run(x, log):
        for k in range(3):
            x += np.random.rand(len(x))
            x[1:] -= x[:-1] * 0.5
            t = x * 2
            t += 1
            x[k] += t.max()
            log.append(x.sum())
        return np.random.rand()

    check_compiled(run, X, [])
    assert not reports()


def test_special_values_are_no_difference(reports):
    def run(x):
        return np.log(x) / x, (x * x).sum(), np.maximum(x, -x).min(), (x * 1j) * (x + 1j)

    x = np.resize([0.0, -0.0, np.inf, np.nan, -1.0, 1e200, 5e-324], 100)
    with np.errstate(all="ignore"):
        check_compiled(run, x, bits=False)
    assert not reports()
