"""With `exact=True`, kernels call NumPy's inner loops, or take the steps that those take."""

import math

import numpy as np
import pytest

from pijit import pijit
from pijit.backend.ops.fused import multiply_add
from pijit.capture.numpy import ufuncs
from pijit.capture.numpy.proofs import loops as proofs
from tests.capture.numpy.test_exact_sums import drawn
from tests.support import check, check_calls, check_compiled, report_of


def in_kernels(function, *arguments):
    """Not even an inner loop is called from outside a kernel."""
    report = check_compiled(function, *arguments, exact=True)
    assert " host " not in str(report.graphs[0]), report.graphs[0]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.exp(x[:, 0]) + np.log1p(abs(x[:, 1])) * np.tanh(x[::-1][0, : len(x)]),
        lambda x: (abs(x) ** 1.5, 10**x, np.arctan2(x[:, ::2], 0.3)),
        lambda x: np.log(np.exp(x - x.max(1, keepdims=True)).sum(1)),
        lambda x: (lambda e: e / e.sum(1, keepdims=True))(np.exp(x)),
        lambda x: np.cos(x, out=np.empty_like(x)),
    ],
)
def test_transcendental_functions_fuse(function, dtype):
    in_kernels(function, drawn((37, 300), dtype))


def test_sums_of_transcendental_functions_of_any_length():
    calls = [(drawn([n], seed=n),) for n in (48, 7, 15, 16, 17, 127, 129, 8193, 70_001)]
    calls.append((np.array([0.5] * 40 + [710.0]),))
    check_calls(lambda x: (np.exp(x).sum(), np.sin(x).mean()), calls, exact=True)


def test_an_exponent_that_varies_meets_numpys_shortcuts():
    def power(x, gamma):
        return (x + 1) ** (1 - gamma)

    x = np.append(abs(drawn([500])), [-1, -np.inf])
    check(lambda x: (x**2.0 + 1, np.power(x, -1) + 1, np.power(x, 0.5)), x, exact=True)
    has_shortcuts = np.lib.NumpyVersion(np.__version__) < "2.3.0"  # the operator itself
    assert has_shortcuts or not report_of(power, x[:-2], 2.5, exact=True).host_ops
    for values in (x[:-2], x):
        calls = [(values, gamma) for gamma in (2.5, 2.0, 1.0, 0.5, 0.0, -1.0)]
        check_calls(power, calls, exact=True)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_arithmetic_fuses(dtype):
    def step(z, w):
        z *= w
        return abs(z * w[0]) + z**2 / w, w[:, 1] * 0.3j, w**3

    if not proofs.follows_complex_formula(np.multiply, np.dtype(dtype)):
        pytest.skip("this NumPy does not fuse complex products")
    in_kernels(step, drawn((9, 35), dtype), drawn((9, 35), dtype, seed=1))


def test_a_lone_complex_element_takes_numpys_other_steps():
    def lone(z):
        out = np.empty((4, len(z) // 2), z.dtype)
        for i in range(len(z) // 2):
            part = z[i : i + 1 + i % 2].copy()
            out[0, i], out[1, i] = np.square(z[i]), (part[:, None] * part)[0, 0]
            out[2, i] = np.square(part)[0]
            part *= z[i + 1]
            out[3, i] = part[0]
        return out

    check(lone, drawn([60], "c16"), exact=True)


def test_transforms_and_interpolation_need_no_python():
    def run(x):
        return np.fft.ifft2(np.fft.fft2(x) + 1), np.interp(x, np.arange(-3.0, 4) * 0.7, x[0, :7])

    check_compiled(run, drawn((130, 140)), exact=True)


def test_small_powers_of_scalars_have_the_bits_of_pow():
    def powers(x):
        out = np.empty((3, len(x)))
        for i in range(len(x)):
            out[0, i], out[1, i], out[2, i] = x[i] ** 2, float(x[i]) ** 3, abs(x[i]) ** 0.5
        return out

    x = drawn([100_000]) * 2.0 ** np.tile([0, 1, 59, -61, 200], 20_000)
    x[:6] = 0.0, -0.0, 1, 2 - 2**-52, 2**0.5, 1e-200
    check(powers, x, exact=True)
    check(powers, np.array([3.0, -np.inf, np.nan, 1e120]), exact=True)
    assert any(math.pow(number, 2) != number * number for number in x.tolist())


def test_what_fails_its_proof_is_left_to_numpy(monkeypatch):
    monkeypatch.setitem(proofs.COMPLEX_FORMULAS, np.divide, lambda a, b: [(a * (1 / b)).real])
    proof = proofs.follows_complex_formula.__wrapped__
    monkeypatch.setattr(ufuncs.proofs, "follows_complex_formula", proof)
    z = drawn([50], "c16")
    assert "ufunc='np.divide'" in str(report_of(lambda z: 1 + z / 3j, z, exact=True).graphs[0])
    assert np.array_equal(pijit(lambda z: 1 + z / 3j, exact=True)(z), 1 + z / 3j)


def test_the_reference_of_a_multiply_add_rounds_once():
    assert multiply_add(1 + 2.0**-30, 1 + 2.0**-30, -1 - 2.0**-29) == 2.0**-60
    assert np.signbit(multiply_add(-1e-200, 1e-200, 0.0))
    a, b, c = np.float32([2**-12 * (1 + 2**-20), 2**-12 * (1 - 2**-20), 1 + 2**-23])
    assert multiply_add(a, b, c) == c != np.float32(float(a) * float(b) + float(c))


@pytest.mark.parametrize("length", [17, 255, 257, 1000, 70_001])
def test_calls_on_blocks_feed_each_other_and_warn_in_turn(length):
    def nested(x, y):
        inner = np.log(x) * np.sqrt(x)
        y += np.tanh(inner) ** 1.5 + np.exp(1 / x)
        return np.sin(inner), np.exp(y).max()

    x, y = 1 + abs(drawn((2, length)))
    in_kernels(nested, x, y)
    x[[3, -2, -1]] = 0, -1, 1e-3
    check(nested, x, y, exact=True)


def test_a_shift_in_place_keeps_its_direction():
    def shift(x):
        x[3:] += np.sin(x[:-3])
        x[:-2] *= np.cos(x[2:])

    check(shift, drawn([700]), exact=True)


def test_a_lone_call_needs_no_kernel():
    def layers(x, w):
        for _ in range(3):
            x = np.exp(x @ w) @ w
        return x

    x, w = drawn((2, 40, 40))
    report = check_compiled(layers, x / 40, w / 40, exact=True)
    assert "kernel" not in str(report.graphs[0])
    check(layers, x, w * 9, exact=True, native=False)


def test_short_rows_are_stored_and_called_as_one():
    def layer(x, bias):
        return np.tanh(x[:, ::2] + bias)

    report = check_compiled(layer, drawn((500, 10)), drawn([5]), kernels=2, exact=True)
    assert "long_rows" in str(report.graphs[0])
    check_compiled(layer, drawn((50, 100)), drawn([50]), kernels=1, exact=True)


def test_running_totals_and_unaligned_operands_pass_from_block_to_block():
    x = drawn([1500])
    unaligned = np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, "u1"), 1)
    unaligned[...] = x
    for values in (x, unaligned):
        in_kernels(lambda x: np.cumsum(np.exp(x)), values)
        in_kernels(lambda x: np.sin(np.cumsum(x)) + np.cumsum(x), values)
