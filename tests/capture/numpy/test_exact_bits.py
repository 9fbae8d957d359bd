"""With `exact=True`, where NumPy's own bits depend on how it walks its operands."""

import numpy as np
import pytest

from tests.support import check, check_calls

X = np.random.default_rng(0).uniform(0.1, 3, 600)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.exp(x[1:], out=x[:-1]),
        lambda x: np.tan(x[:-1], out=x[1:]),
        lambda x: [np.expm1(x[i:][:1][::-1]) for i in range(12)],
        lambda x: x ** np.full(1, 0.5, x.dtype),
        lambda x: x ** np.full((), 2, x.dtype),
        lambda x: np.tile(x, 15) ** np.array([[-1], [0.5], [2]], x.dtype),
        lambda x: np.power(x, np.broadcast_to(x[:1] * 0 - 1, x.shape)),
    ],
)
def test_steps_that_decide_the_last_bits(function, dtype):
    check(function, X.astype(dtype), exact=True, native=False)


def test_a_lone_element_that_is_reversed():
    lone = [(X.astype(np.float32)[i : i + 1][::-1],) for i in range(30)]
    check_calls(lambda x: np.arctan(x) * 2, lone, exact=True, native=False)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_scalars_operators_and_ufuncs(dtype):
    def one_by_one(z):
        out = np.empty((5, len(z)), z.dtype)
        for i in range(len(z)):
            a, b = z[i], z[i - 1]
            out[0, i], out[1, i], out[2, i] = abs(a), np.abs(a), a / b
            out[3, i], out[4, i] = a * b, np.multiply(a, b)
        return out

    check(one_by_one, X.view(complex).astype(dtype), exact=True)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("step", [1, -1])
def test_complex_products_and_quotients_that_overflow(step, dtype, exact):
    rng, largest = np.random.default_rng(0), np.finfo(dtype).max
    parts = rng.uniform(-1, 1, (2, 400)) * float(largest) ** rng.choice([-1, 0, 0.5, 1], (2, 400))
    a, b = parts.view(complex).astype(dtype)
    for function in (lambda a, b: a[::step] * b, lambda a, b: a[::step] / b, lambda a, b: a**3):
        check(function, a, b, exact=exact, native=False)


def test_square_roots_in_place_of_a_broadcast_exponent():
    x = np.tile([-0.0, -np.inf, 4.0], 20)
    check(lambda x, y: x**y * 2, x, np.array([0.5]), native=False)


def test_functions_that_only_resemble_their_steps():
    check(lambda x: (np.float_power(x, 1.3) + 1, np.percentile(x, 37.5)), X, exact=True)
