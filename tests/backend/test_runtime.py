"""The thread pool and the buffer pool."""

import gc
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pijit import pijit, stats
from tests.support import check_compiled

X = np.random.default_rng(0).normal(size=1_000_003)


def moments(x):
    y = x * 2 + 1
    return y, (y * y).sum(), y.max()


def is_right(result):
    return all(np.array_equal(a, b) for a, b in zip(result, moments(X), strict=True))


@pytest.mark.parametrize("threads", ["1", "2", "3", "7"])
def test_results_do_not_depend_on_the_thread_count(monkeypatch, threads):
    monkeypatch.setenv("PIJIT_NUM_THREADS", threads)
    before = stats().native_calls
    assert is_right(pijit(moments)(X))
    assert stats().native_calls == before + 1


def test_callers_share_the_pool_and_one_compilation():
    compiled, before = pijit(moments), stats()
    with ThreadPoolExecutor(8) as callers:
        assert all(callers.map(lambda _: is_right(compiled(X)), range(32)))
    after = stats()
    assert (after.captures - before.captures, after.native_calls - before.native_calls) == (1, 32)


@pytest.mark.filterwarnings("ignore:This process")
def test_a_forked_child_starts_its_own_threads():
    compiled = pijit(moments)
    compiled(X)
    if (child := os.fork()) == 0:
        os._exit(0 if is_right(compiled(X)) and is_right(pijit(moments)(X)) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_results_own_their_data_and_are_never_recycled_while_alive():
    compiled = pijit(lambda x, k: x * k)
    results = [compiled(X, float(k)) for k in range(20)]
    for k, result in enumerate(results):
        assert result.flags.owndata and result.base is None and np.array_equal(result, X * k)


def test_a_result_can_be_resized():
    result = pijit(lambda x: x * 2)(X)
    result.resize(2 * len(X), refcheck=False)
    assert np.array_equal(result, np.concatenate([X * 2, np.zeros(len(X))]))


def test_recycled_memory_is_cleared_for_zeros():
    dirty, clean = pijit(lambda x: x * 2), pijit(lambda x: np.zeros_like(x))
    for size in (10, 1000, len(X)):
        dirty(X[:size])
        assert not clean(X[:size]).any()


def test_tracemalloc_sees_results_come_and_go():
    compiled = pijit(lambda x: x * 2 + 1)
    compiled(X)
    gc.collect()
    tracemalloc.start()
    try:
        compiled(X)
        now, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert now < X.nbytes / 100 and X.nbytes <= peak < 1.01 * X.nbytes


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64"])
@pytest.mark.parametrize("size", [32 * 31251, 32 * 3001, 1_000_003])
def test_a_shared_sum_of_integers_visits_every_element(dtype, size):
    check_compiled(lambda x: x.sum(), np.ones(size, dtype))


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_a_shared_extreme_sees_the_elements_where_tasks_meet(dtype):
    x, compiled, before = np.zeros(32 * 31251, dtype), pijit(lambda x: x.max()), stats()
    places = range(len(x) // 2 - 32, len(x) // 2 + 32)
    for place in places:
        x[place] = 1
        assert compiled(x) == 1
        x[place] = 0
    assert stats().native_calls - before.native_calls == len(places)


def divide_last(x, out, divisors):
    doubled = x * 2
    out[:] = 1.0
    quotient = doubled[0] / divisors[0]
    return quotient, np.zeros_like(x)


@pytest.mark.parametrize("size", [200, 100_000])
def test_an_array_outlives_the_error_test_that_may_need_it(size):
    check_compiled(divide_last, X[:size].copy(), np.ones(2), np.zeros(1))
