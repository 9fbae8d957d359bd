"""SciPy's Python wrappers are traced, down to compiled routines that are host operations."""

import threading

import numpy as np
import pytest
from scipy import fft, linalg, ndimage, signal, sparse
from scipy.spatial import distance

from pijit import pijit
from tests.support import check_calls, check_compiled, laid_out, report_of

SQUARE = np.eye(4) * 3 + np.arange(16.0).reshape(4, 4) % 3 / 4
SYMMETRIC = SQUARE @ SQUARE.T
NEARLY_SINGULAR = np.diag([1, 1, 1, 1e-20]) + 1e-30
LINKS = sparse.csr_array(SQUARE > 0.4) / 3
CALLS = {
    "solve": lambda a: linalg.solve(a, a[0] + 1),
    "solve of many": lambda a: linalg.solve(a, a.T + 1, assume_a="pos"),
    "inv": lambda a: linalg.inv(a) + 1,
    "cholesky": lambda a: linalg.cho_solve(linalg.cho_factor(a), a[1] + 1),
    "lu": lambda a: linalg.lu_solve(linalg.lu_factor(a), a + 1, trans=1),
    "triangular": lambda a: linalg.solve_triangular(a, a[1] + 1, lower=True),
    "tridiagonal": lambda a: linalg.solve_banded((1, 1), a[:3], a[3] + 1),
    "banded": lambda a: linalg.solve_banded((1, 2), a, a[3] + 1),
    "norm": lambda a: a * linalg.norm(a[0]),
    "lapack": lambda a: linalg.lapack.dgetrf(a.real + 1),
    "fft": lambda a: fft.ifft(fft.fft(a + 1, n=7, axis=0), norm="ortho"),
    "real fft": lambda a: fft.irfft2(fft.rfft2(a + 1)),
    "dct": lambda a: fft.dct(a.real + 1),
    "sparse": lambda a: LINKS @ a[0] + LINKS.dot(a),
    "lfilter": lambda a: signal.lfilter(a[0], a[1, 1:], a + 1, zi=a[:, :3]),
    "cdist": lambda a: distance.cdist(a.real + 1, a.real[:2], "sqeuclidean"),
    "filters": lambda a: ndimage.uniform_filter(ndimage.laplace(a.real + 1), 3, mode="wrap"),
}


@pytest.mark.parametrize("name", CALLS)
def test_it_compiles_and_gives_scipys_bits(name):
    assert not report_of(CALLS[name], SYMMETRIC, exact=True, backend="numpy").breaks
    check_calls(CALLS[name], [[SYMMETRIC]], exact=True)


@pytest.mark.parametrize("name", CALLS)
def test_errors_warnings_and_other_operands(name):
    given = [SYMMETRIC, 0 * SQUARE, NEARLY_SINGULAR, SQUARE * np.nan, laid_out(SQUARE, "F")]
    given += [SYMMETRIC.astype("c8"), SQUARE[:3]]
    check_calls(CALLS[name], [[a] for a in given], exact=True, backend="numpy")


def test_a_late_warning_or_error_comes_in_its_turn():
    def f(a, steps):
        for _ in range(steps):
            a[3] *= 1e-9
            a[0, 0] += linalg.solve(a, a[0])[0]
        return a

    check_calls(f, [[SYMMETRIC, 4], [SYMMETRIC, 50]], exact=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: linalg.cholesky(a.T, overwrite_a=True) + 1,
        lambda a: linalg.solve(a.T, a[0] + 1, overwrite_a=True),
        lambda a: (z := a + 0j, fft.fft(z, overwrite_x=True)),
        lambda a: (x := linalg.cholesky(a), linalg.lapack.dtrtri(x, overwrite_c=1)),
        lambda a: ndimage.laplace(a + 1, output=a),
    ],
)
def test_what_the_user_lets_be_overwritten_is(function):
    check_calls(function, [[SYMMETRIC]], exact=True, backend="numpy")


def test_another_backend_of_the_fft_is_asked():
    class Backend:
        __ua_domain__ = "numpy.scipy.fft"

        @staticmethod
        def __ua_function__(method, arguments, keywords):
            return method.__name__

    jitted = pijit(CALLS["dct"])
    expected = jitted(SQUARE)
    with fft.set_backend(Backend):
        assert jitted(SQUARE) == "dct"
    assert (jitted(SQUARE) == expected).all()


def test_each_thread_reads_its_own_attributes():
    local, seen = threading.local(), []
    jitted = pijit(lambda x: (x * getattr(local, "scale", 1.0) + 1).sum())
    local.scale = 3.0
    check_compiled(jitted.__wrapped__, SQUARE)
    assert jitted(np.ones(9)) == 36
    thread = threading.Thread(target=lambda: seen.append(jitted(np.ones(9))))
    thread.start()
    thread.join()
    assert seen == [18]


def test_flags():
    def f(a):
        return a * 2 + 1, a.flags.c_contiguous, a.flags["F_CONTIGUOUS"], a[1:].flags.aligned

    odd = np.frombuffer(bytearray(129), float, offset=1).reshape(4, 4)
    check_compiled(f, SQUARE)
    jitted = pijit(f)
    for a in (SQUARE, odd, SQUARE.T, SQUARE[::2], SQUARE[:1], SQUARE[:0]):
        assert jitted(a)[1:] == f(a)[1:]
