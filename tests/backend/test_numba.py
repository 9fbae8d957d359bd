"""The `numba` target's own tests. With PIJIT_BACKEND=numba the others run on it too."""

import sys

import numpy as np
import pytest

from pijit import pijit
from tests.support import check_calls, check_compiled


def relax(u, steps):
    for _ in range(steps):
        u[1:-1] = (u[:-2] + u[2:]) / 2
    return np.sort(u)[u.argmax()] / u[u > 0.5].sum()


def test_a_loop_of_kernels_and_a_host_operation():
    check_compiled(
        relax, np.linspace(0, 1, 100) ** 2, 3, host_ops=None, bits=False, backend="numba"
    )


def test_warnings_and_exceptions_are_numpys():
    x = np.arange(100.0)
    check_calls(lambda x, i: (1 / x, x[i]), [(x + 1, 2), (x, 2), (x + 1, 100)], backend="numba")


def test_the_source_is_a_fused_loop_without_the_users_names(monkeypatch, caplog):
    monkeypatch.setenv("PIJIT_LOG", "code")
    x = np.ones(1000)
    pijit(lambda apples, pears: 2 * apples + pears, backend="numba")(x, x)
    assert "v1 = 2.0 * a0[j1] + a1[j1]\n" in caplog.text and "apples" not in caplog.text


@pytest.mark.parametrize("by_variable", [False, True])
def test_without_numba_the_error_names_the_extra(monkeypatch, by_variable):
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.setenv("PIJIT_BACKEND", "numba" if by_variable else "llvm")
    with pytest.raises(ModuleNotFoundError, match=r'pip install "pijit\[numba\]"'):
        pijit(relax) if by_variable else pijit(backend="numba")


def test_threads_share_a_long_sum_and_long_rows():
    a = np.random.default_rng(0).random((300, 400))
    check_compiled(lambda a: ((a * a).sum(), (a + 1).sum(1)), a, backend="numba")
