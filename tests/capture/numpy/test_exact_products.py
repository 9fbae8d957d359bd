"""With `exact=True`, products call NumPy's BLAS with no Python, or take the steps that it takes."""

import numpy as np
import pytest

from pijit.capture.numpy.proofs.short_sums import Add, Product, Stand, steps_of
from tests.capture.numpy.test_exact_sums import drawn
from tests.processes import run_python
from tests.support import BACKENDS, check, check_calls, check_compiled, report_of


def without_python(function, *arguments, **options):
    return check_compiled(lambda *x: (function(*x), x[0] + 1), *arguments, exact=True, **options)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_dot_makes_numpys_choices(dtype, backend):
    def products(a, b):
        by_vectors = np.dot(a[0], b[0]), a.dot(b[1]), np.dot(a[:, 0], b), np.dot(a[2], b[:, 2])
        norms = np.linalg.norm(a), np.linalg.norm(b.T), np.linalg.norm(a[:, 3])
        return by_vectors, norms, np.dot(a.T, a), np.dot(a[:, 1:], b[1:]), np.inner(a, b)

    a, b = drawn((2, 45, 45), dtype)
    without_python(products, a, b, backend=backend)
    check(lambda a: (np.linalg.norm(a), a + 1), a / np.finfo(dtype).tiny / 9, exact=True)


def test_dot_of_every_length_from_nothing_up():
    def leading(a, b):
        out = np.empty(len(a))
        for n in range(len(a)):
            out[n] = np.dot(a[:n], b[:n])
        return out

    a, b = drawn((2, 70))
    assert not report_of(leading, a, b, exact=True).host_ops
    overflowing = np.where(np.arange(70) == 40, 1e200, a)
    calls = [(a, b), (np.zeros(70), -abs(b)), (overflowing, overflowing)]
    check_calls(leading, calls, exact=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("side", [2, 3, 4, 8])
def test_small_matrices_alone_and_in_stacks(side, dtype):
    def products(a, b):
        m, n = a[0], b[0]
        return (
            a @ b,
            a @ b.mT,
            a @ a.mT,
            a @ n[0],
            m.T @ n,
            m @ m.T,
            np.dot(m, n[:, 0]),
            m[0] @ n[1],
        )

    a, b = drawn((2, 700, side, side), dtype)
    without_python(products, a, b)
    tiny = np.finfo(dtype).tiny
    zeros, infinite = np.copysign(0, a), np.where(a > 1, np.inf, a)
    check_calls(products, [(a * tiny, b * tiny), (zeros, b), (infinite, b), (a, a)], exact=True)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,ij->i", [(9000, 3)] * 2),
        ("ni,nij,nj->n", [(1500, 4), (1500, 4, 4), (1500, 4)]),
        ("nk,nkd->kd", [(900, 6), (900, 6, 5)]),
        ("nij,njk->nik", [(40, 3, 3)] * 2),
    ],
)
def test_einsum_fuses(subscripts, shapes, backend):
    operands = [drawn(shape, seed=seed) for seed, shape in enumerate(shapes)]
    without_python(lambda *x: np.einsum(subscripts, *x), *operands, backend=backend)


def test_a_converted_operand_has_numpys_layout():
    counts = np.asfortranarray(drawn((24, 3, 40), "i8") >> 50)
    check(lambda a, b: (np.vecdot(a, b), a[:, 0] @ b.T), counts, drawn((3, 40)), exact=True)


def steps_found_in(function):
    vector = Stand(("k",), (4,), (1,))
    return steps_of(Product(function, (), np.dtype(float), (vector, vector), (), ("k",)))


def test_the_steps_of_a_sum_are_found():
    def in_pairs(a, b):
        return 0.0 + ((a[0] * b[0] + a[2] * b[2]) + (a[1] * b[1] + a[3] * b[3]))

    assert steps_found_in(in_pairs) == Add(Add(Add(0, 2), Add(1, 3)), None)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: float((a.astype(np.longdouble) * b).sum()),
        lambda a, b: np.sort(a * b).sum(),
        lambda a, b: (a * b)[a != 0].sum(),
    ],
)
def test_other_ways_to_add_have_no_steps(function):
    assert steps_found_in(function) is None


def test_the_fingerprint_follows_the_choice_of_kernels():
    program = "from pijit.backend.fingerprint import fingerprint; print(fingerprint().hex())"
    settings = {}, {}, {"OPENBLAS_CORETYPE": "Nehalem"}
    first, again, other = (run_python("-c", program, **x).stdout for x in settings)
    assert other and first == again != other


def test_a_slice_that_turns_out_to_be_the_whole_transposed_factor():
    def gram(a, k):
        return np.dot(a[:, :k], a.T[:k]) + 1, np.dot(a[:, :k], a.T) + 1

    check(gram, drawn((43, 37)), 37, exact=True, dynamic=True)
