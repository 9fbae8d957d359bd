"""A transcendental function gives NumPy's bits or errs by less than 1 ULP, in every form."""

import math

import numpy as np
import pytest

from pijit import pijit
from pijit.backend import machine
from pijit.backend.ops import UFUNCS
from tests.backend.test_ops import FLOATS, calling, each, every_combination, special_values
from tests.support import check, check_compiled

TRANSCENDENTALS = [function for function, op in UFUNCS.items() if op.c_name]
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
needs_long_double = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="too short")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sample(dtype, seed=0, count=8000):
    """Any bits at all, ordinary numbers, and the floats nearest to right angles."""
    rng = np.random.default_rng(seed)
    families = [
        np.frombuffer(rng.bytes(count * dtype.itemsize), dtype),
        rng.uniform(-1.5, 1.5, count),
        rng.normal(size=count) * 10 ** rng.uniform(-4, 3, count),
        np.rint(2 ** rng.uniform(0, 31, count // 8)) * (np.pi / 2),
    ]
    return np.concatenate(families, dtype=dtype) * 1  # which quiets the NaNs


def assert_accurate(operands, got, want, true):
    """`want` is NumPy's result, and `true` the same in long double."""
    info = np.finfo(got.dtype)
    exponent = np.frexp(np.maximum(abs(true), info.smallest_normal))[1]
    error = abs(got - true) / np.ldexp(np.longdouble(info.eps), exponent - 1)
    is_right = (error < 1) | (got == want) | (np.isnan(got) & np.isnan(want))
    is_right &= (want != 0) | (np.signbit(got) == np.signbit(want))
    assert is_right.all(), [x[~is_right][:4] for x in (*operands, want, got, error)]


def check_accuracy(function, *operands):
    got = pijit(function, fullgraph=True)(*operands)
    true = function(*(x.astype(np.longdouble) for x in operands))
    assert_accurate(operands, got, function(*operands), true)


@needs_long_double
@each(TRANSCENDENTALS)
@each_float
def test_accuracy(function, dtype):
    grids = enumerate(every_combination(special_values(dtype), function.nin))
    operands = [np.concatenate([grid, sample(dtype, seed)]) for seed, grid in grids]
    check_accuracy(calling(function), *operands)


@needs_long_double
@each_float
def test_large_exponents(dtype):
    rng = np.random.default_rng(0)
    base, exponent = rng.uniform([0.6, -300], [1.6, 300], (20_000, 2)).T.astype(dtype, order="C")
    check_accuracy(lambda x, y: x**y, base, exponent)


@needs_long_double
@pytest.mark.parametrize("exponent", [-7.5, -3, -2, -1.5, -0.5, 1.5, 2.5, 3, 4, 8, 1 / 4])
@each_float
def test_constant_exponents(exponent, dtype):
    check_accuracy(lambda x: x**exponent, np.concatenate([special_values(dtype), sample(dtype)]))


@needs_long_double
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_each_part_of_a_complex_exponential(dtype):
    z = np.random.default_rng(0).uniform([-120, -999], [80, 999], (20_000, 2)).view(complex)
    z = np.append(z, [0, complex(1, -0.0)]).astype(dtype)
    check_compiled(lambda z: np.exp(z), z[-900:], bits=False)
    results = pijit(lambda z: np.exp(z))(z), np.exp(z), np.exp(z.astype(np.clongdouble))
    for part in (np.real, np.imag):
        assert_accurate([z], *map(part, results))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_sizes_and_products_have_numpys_bits(dtype):
    def of_arrays(a, b):
        return abs(a), a * b, a**2, a**3, np.power(a, 2), a / b

    def of_scalars(a, b):
        out = np.empty((5, len(a)), a.dtype)
        for i in range(len(a)):
            out[0, i], out[1, i], out[2, i] = abs(a[i]), np.abs(a[i]), a[i] * b[i]
            out[3, i], out[4, i] = np.multiply(a[i], b[i]), a[i] ** 2
        return out

    a, b = np.random.default_rng(0).normal(size=(2, 1000)).view(complex).astype(dtype)
    a[:2] = 0, complex(-0.0, 0.0)
    check_compiled(of_arrays, a, b)
    check(of_scalars, a, b)
    check_compiled(lambda a, b: a * (b + 1), np.tile(a, 70), np.tile(b, 70))  # NumPy swaps these


@each(TRANSCENDENTALS)
@each_float
def test_every_form_agrees(function, dtype):
    arity = function.nin

    def forms(x, y):
        operands, one_by_one = (x, y)[:arity], np.empty_like(x)
        for i in range(len(x)):
            one_by_one[i] = function(*(x[i], y[i])[:arity])
        constant = function(*(x.dtype.type(0.7), x.dtype.type(0.3))[:arity])
        return function(*operands), one_by_one, constant

    x, y = np.random.default_rng(0).uniform(0, 3, (2, 1003)).astype(dtype)
    x[-1], y[-1] = 0.7, 0.3
    with np.errstate(all="ignore"):
        whole, one_by_one, constant = pijit(forms, fullgraph=True)(x, y)
    np.testing.assert_array_equal(one_by_one, whole)
    np.testing.assert_array_equal(constant, whole[-1])


@each_float
def test_representable_results_are_exact(dtype):
    def exact_results(n):
        powers = np.log2(2**n), np.exp2(n), np.log10(10 ** (n % 10)), (n * n) ** 1.5
        return *powers, np.hypot(5 * n, 12 * n)

    n = np.arange(100, dtype=dtype)
    wanted = n, np.ldexp(dtype.type(1), np.arange(100)), n % 10, n * n * n, 13 * n
    np.testing.assert_array_equal(pijit(exact_results, fullgraph=True)(n), wanted)
    check_compiled(lambda n: np.cbrt(n * n * n).astype(int), n)


@each_float
def test_bounded_functions_keep_to_their_bounds(dtype):
    def peaks(x):
        return np.sin(x).max(), -np.cos(2 * x).min(), np.tanh(x * 300 - 450).max()

    found = pijit(peaks, fullgraph=True)(np.linspace(1.5, 1.6, 100_001, dtype=dtype))
    assert all(0.999 < peak <= 1 for peak in found)


def test_without_fused_multiply_adds_the_bits_are_numpys(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "fuses_multiply_add", lambda: False)
    monkeypatch.setenv("PIJIT_CACHE_DIR", str(tmp_path))
    check_compiled(lambda x: np.exp(x) + np.sin(x) ** 3, np.linspace(-3, 3, 1001), backend="llvm")


def test_lengths_of_python_numbers_are_cpythons():
    def lengths(x, y):
        out = np.empty((2, len(x)))
        for i in range(len(x)):
            out[0, i], out[1, i] = math.hypot(x[i], y[i]), abs(complex(x[i], y[i]))
        return out

    x, y = np.random.default_rng(0).normal(size=(2, 20_000))
    check_compiled(lengths, x, y)
    check(lengths, *(grid[:529] / 2 for grid in every_combination(special_values(x.dtype), 2)))
