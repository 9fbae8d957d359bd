"""Chains that run block by block, stacks of small matrices, and tiny arrays that loops carry."""

import numpy as np
import pytest

from pijit import pijit
from pijit.backend.runtime import _runtime
from tests.support import NATIVE, check, check_calls, laid_out, report_of

only_llvm = pytest.mark.skipif(NATIVE != "llvm", reason="only llvm takes blocks")
with_products = pytest.mark.skipif(not _runtime.multiplies_matrices(), reason="BLAS multiplies")


def whole(*shape, dtype=np.float64):
    """Small whole numbers, whose products add up exactly in any order."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def steps_in_blocks(function, *arguments):
    nodes = report_of(function, *arguments).graphs[-1].walk()
    inside = [step for node in nodes if "in_blocks" in node.attrs for step in node.body.nodes]
    return [step.name for step in inside if step.name in ("kernel", "host")]


def rotated(a, b):
    return a @ b @ a.transpose(0, 2, 1)


def forms(a, b):
    return np.einsum("ni,nij,nj->n", b[:, 0], a, b[:, 1])


def with_results_on_the_way(a, b):
    product = a @ b
    columns = (product @ a).sum(axis=1)
    return product[:, 1:], columns, (columns * columns).max(axis=1)


@only_llvm
@pytest.mark.parametrize("function", [rotated, forms, with_results_on_the_way])
def test_a_chain_of_kernels_runs_in_blocks(function):
    a, b = whole(40_003, 4, 4), whole(40_003, 4, 4)[::-1]
    assert len(steps_in_blocks(function, a, b)) > 1
    check(function, a, b)


def layers(x, first, second):
    return np.maximum(x @ first + 1, 0) @ second


def attention(q, k, v):
    scores = q @ k.transpose(0, 2, 1)
    return (scores - scores.max(axis=2, keepdims=True)) @ v


PRODUCTS = [
    (layers, [(2001, 9), (9, 70), (70, 17)]),
    (layers, [(11, 250, 9), (9, 70), (70, 17)]),
    (attention, [(9, 201, 5), (9, 90, 5), (9, 90, 20)]),
]


@only_llvm
@with_products
@pytest.mark.parametrize("function, shapes", PRODUCTS)
def test_products_of_matrices_join_a_chain(function, shapes):
    arguments = [whole(*shape) for shape in shapes]
    assert steps_in_blocks(function, *arguments).count("host") == 2
    check(function, *arguments)


def test_an_operand_whose_length_only_the_run_knows_is_no_broadcast():
    def shifted(x, first, second, shifts):
        return layers(x + shifts[shifts > -9][:, None], first, second)

    arguments = [whole(*shape) for shape in PRODUCTS[0][1]]
    check(shifted, *arguments, whole(len(arguments[0])))


def test_a_product_in_a_block_warns_as_numpy_does():
    x, first, second = (abs(whole(*shape)) + 1 for shape in PRODUCTS[0][1])
    x[-3, 0] = 1e306
    check(layers, x, first, second, bits=False)


def test_threads_do_not_change_blocks(monkeypatch):
    arguments = [np.random.default_rng(0).normal(size=shape) for shape in PRODUCTS[0][1]]
    results = []
    for count in (1, 3):
        monkeypatch.setenv("PIJIT_NUM_THREADS", str(count))
        results.append(pijit(layers)(*arguments))
    assert np.array_equal(*results)
    assert np.array_equal(pijit(layers, exact=True)(*arguments), layers(*arguments))


@only_llvm
def test_blocks_warn_once():
    def spread(a):
        return np.sqrt(1 / a).sum(axis=2).max(axis=1)

    a = whole(9000, 16, 2) ** 2 + 1
    a[5, 1], a[-5, 3] = 0, [0, -1]
    assert steps_in_blocks(spread, a)
    check(spread, a)


def shifted(a, b):
    product = a @ b
    return (product[1:] @ a[1:]).sum()


def across_the_rows(a, b):
    return (a @ b).sum(axis=0) @ a


def overwritten(a, b):
    b += a @ b[::-1]


@pytest.mark.parametrize("function", [shifted, across_the_rows, overwritten])
def test_a_step_that_mixes_rows_or_writes_stays_whole(function):
    a, b = whole(20_000, 3, 3), whole(20_001, 3, 3)[1:]
    assert not steps_in_blocks(function, a, b)
    check(function, a, b)


@pytest.mark.parametrize(
    "shape, dtype, layout",
    [((3, 3), "f4", "C"), ((2, 7), "f8", "C"), ((5, 3), "i4", "C"), ((2, 2), "f8", "reversed")],
)
def test_stacks_of_small_matrices_of_any_shape(shape, dtype, layout):
    def updated(a, b):
        a += b[:, :, :1] * b[:, :1, :]
        return a * b[:, :1] - b[0], np.where(b[:, :, :1] > 0, 1 / b, a)

    stacks = [whole(count, *shape, dtype=dtype) for count in (50, 51, 0)]
    check_calls(updated, [(a.copy(), laid_out(a[::-1], layout)) for a in stacks], dynamic=True)


def chained(x, matrices):
    for matrix in matrices:
        x = x @ matrix
    return x


def until_large(x, matrices):
    while x.max() < 1e6:
        x, before = x @ matrices[0] + 1, x[0] * 2
    return x, before


def with_the_last(x, matrices):
    before = x
    for matrix in matrices:
        before, x = x, x @ matrix
    return before, x


def with_history(x, matrices):
    history = []
    for matrix in matrices:
        history.append(x[0])
        x = x @ matrix
    return history


def passes_an_old_array_on(function, *arguments):
    nodes = list(report_of(function, *arguments).graphs[-1].walk())
    return any(arg.is_array and arg in n.target.params for n in nodes if n.target for arg in n.args)


@pytest.mark.parametrize("function", [chained, until_large, with_history])
@pytest.mark.parametrize("size", [3, 4])
def test_a_loop_reuses_a_tiny_array_that_nothing_keeps(function, size):
    x, matrices = abs(whole(size, size)), abs(whole(12, size, size))
    assert passes_an_old_array_on(function, x, matrices) == (function is not with_history)
    check(function, x, matrices)


@pytest.mark.parametrize("function", [chained, with_the_last])
def test_a_carried_array_keeps_its_identity_and_survives_an_error(function):
    x, spoilt = whole(4, 4), whole(14, 4, 4)
    spoilt[6] = np.diag([1e308] * 4)
    calls = [(x, whole(count, 4, 4)) for count in (12, 13, 0, 1, 2)]
    check_calls(function, [*calls, (x, spoilt)], native=False)
