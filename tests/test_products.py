"""Products of matrices and vectors, and the reductions that are tuned like them."""

import itertools

import numpy as np
import pytest

from pijit import pijit, stats
from tests.support import LAYOUTS, check, check_calls, laid_out


def whole(*shape, dtype=np.float64):
    """Small whole numbers, whose products add up exactly in any order."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def product(a, b):
    for _ in range(1):  # only a loop is worth compiling for a call alone
        c = a @ b
    return c


def with_threads(monkeypatch, count, function, *arguments):
    monkeypatch.setenv("PIJIT_NUM_THREADS", str(count))
    before = stats().native_calls
    result = pijit(function)(*arguments)
    assert stats().native_calls > before
    return result


# Every height of a tile and width of a strip; several panels, blocks and layers; and nothing.
MATRICES = [(rows, 11, columns) for rows in range(2, 16) for columns in (2, 7, 8, 9, 16, 21, 37)]
MATRICES += [(70, 300, 290), (800, 9, 40), (9, 130, 4500), (33, 2100, 17), (5, 0, 4), (0, 5, 4)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("left, right", ["CC", "CF", "FC", *itertools.pairwise(LAYOUTS[1:])])
def test_matrices_of_every_size_and_layout(dtype, left, right):
    calls = [
        (laid_out(whole(n, k, dtype=dtype), left), laid_out(whole(k, m, dtype=dtype), right))
        for n, k, m in MATRICES
        if n * k or "broadcast" not in (left, right)
    ]
    check_calls(product, calls, dynamic=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_matrix_times_its_own_transpose(dtype):
    def grams(a):
        return product(a.T, a), product(a, a.T)

    shapes = [(9, 7), (17, 23), (300, 141), (40, 530), (2100, 19)]
    check_calls(grams, [(whole(*shape, dtype=dtype),) for shape in shapes], dynamic=True)


@pytest.mark.parametrize(
    "left, right",
    [
        ((5, 3, 14, 9), (9, 13)),
        ((5, 3, 1, 200), (200, 130)),
        ((14, 9), (5, 3, 9, 13)),
        ((5, 1, 14, 9), (3, 9, 13)),
        ((70, 20, 30), (70, 30, 20)),
    ],
)
@pytest.mark.parametrize("layout", ["C", "F", "reversed"])
def test_stacks_of_matrices(left, right, layout):
    check(product, laid_out(whole(*left), layout), whole(*right))


@pytest.mark.parametrize("special", [np.inf, np.nan, 1e308])
def test_a_product_of_matrices_warns_as_numpy_does(special):
    a, b = whole(20, 30), whole(30, 21)
    a[7, 3] = special
    check(product, a, b)


@pytest.mark.parametrize("shape", [(130, 600, 140), (12, 5000, 9), (8, 300, 700)])
def test_threads_do_not_change_a_product_of_matrices(monkeypatch, shape):
    random = np.random.default_rng(0)
    a, b = random.normal(size=shape[:2]), random.normal(size=shape[1:])
    one, *others = (with_threads(monkeypatch, count, product, a, b) for count in (1, 2, 5))
    assert all(np.array_equal(one, other) for other in others)
    assert np.all(abs(one - a @ b) <= shape[1] * 2.0**-52 * (abs(a) @ abs(b)))
    assert np.array_equal(pijit(product, exact=True)(a, b), a @ b)
