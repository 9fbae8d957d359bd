"""What only a GPU can show: streams, other libraries, and arrays of many gigabytes."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pijit import pijit, stats

pytestmark = pytest.mark.skipif(os.environ["TEST_GPU"] != "real", reason="it needs a GPU")


@pytest.fixture
def cupy(traffic):
    module = pytest.importorskip("cupy")
    yield module
    module.get_default_memory_pool().free_all_blocks()
    assert traffic["kernels"]


def advance(u, steps):
    for _ in range(steps):
        u = np.roll(u, 1) + 1
    return u


def test_more_elements_than_32_bits_can_count(cupy):
    rows, columns = 65_539, 65_537
    x = cupy.zeros((rows, columns), "u1")
    x[-1, -1] = 5

    @pijit(device="cuda")
    def work(x):
        x += 1
        x[1:, 1:] *= 2
        return x.sum(), x.sum(axis=0), x.max(axis=1), x.argmax()

    total, by_column, by_row, place = work(x)
    assert total == x.size + (rows - 1) * (columns - 1) + 10 and place == x.size - 1
    assert by_column.get().tolist() == [rows, *[2 * rows - 1] * (columns - 2), 2 * rows + 9]
    assert by_row.get().tolist() == [1, *[2] * (rows - 2), 12]


def test_each_thread_works_on_its_own_current_stream(cupy):
    jitted = pijit(advance, device="cuda", dynamic=True)
    jitted(cupy.arange(1_000_000), 50)

    def work(start):
        with cupy.cuda.Stream(non_blocking=True):
            return (jitted(cupy.arange(1_000_000) + start, 50) - start).get()

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(16)))
    np.testing.assert_array_equal(results, [advance(np.arange(1_000_000), 50)] * 16)


def test_a_new_thread_can_begin_with_a_launch(cupy):
    jitted, x = pijit(advance, device="cuda"), cupy.arange(1000)
    want = jitted(x, 3).get()
    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(pool.submit(jitted, x, 3).result().get(), want)


def test_an_array_from_another_stream(cupy):
    jitted, x = pijit(lambda x: x + 1, device="cuda"), cupy.zeros(50_000_000)
    jitted(x)
    stream = cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.runtime.deviceSynchronize()
    with stream:
        for _ in range(100):
            x += 1
        handle = type("Handle", (), {"__cuda_array_interface__": x.__cuda_array_interface__})()
    assert (jitted(handle) == 101).all()


def test_pinned_memory_is_read_before_the_host_writes_it_again(cupy):
    def work(x):
        y = x * 2
        x.sort()
        return y

    for size in (1000, 5_000_000):
        x = np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * size), float, size)
        x[:] = want = -np.arange(size)
        np.testing.assert_array_equal(pijit(work, device="cuda")(x), 2 * want)


def test_cupys_views_and_what_it_makes_of_the_results(cupy):
    def work(x):
        x[::2] += 1
        y = x.T * 2
        return x[::-1], y, y[::-1, 1:]

    want = work(np.arange(600.0).reshape(20, 30)[:, ::-3])
    got = pijit(work, device="cuda")(cupy.arange(600.0).reshape(20, 30)[:, ::-3])
    for found, wanted in zip(got, want, strict=True):
        assert type(found) is cupy.ndarray and found.strides == wanted.strides
        np.testing.assert_array_equal((found + 1).get(), wanted + 1)


def test_after_a_failed_check_cupy_goes_on(cupy):
    jitted = pijit(lambda x, i: (x * 2)[i] + 1, device="cuda")
    np.testing.assert_array_equal(
        jitted(cupy.arange(50), cupy.arange(49, 0, -1)).get()[:2], [99, 97]
    )
    assert jitted(cupy.arange(50), cupy.full(49, 51)).get()[0] == 3  # its indices wrap


def test_a_tensor_is_updated_in_place(cupy):
    tensor = pytest.importorskip("torch").ones(30, 40, device="cuda")

    @pijit(device="cuda")
    def work(x):
        x[1:] += 2
        return x.sum(axis=0)

    assert (work(tensor.T) == 1 + 39 * 3).all() and tensor.sum() == 30 * (1 + 39 * 3)


def test_a_call_leaves_no_memory_behind(cupy):
    jitted, pool = pijit(advance, device="cuda"), cupy.get_default_memory_pool()
    for x in (cupy.ones(100_000), np.ones(100_000)):
        jitted(x, 5)
        used, calls = pool.used_bytes(), stats().native_calls
        for _ in range(20):
            jitted(x, 5)
        assert pool.used_bytes() <= used and stats().native_calls == calls + 20


def test_a_lack_of_memory_raises(cupy):
    outer = pijit(lambda x: x[:, None] + x, device="cuda", dynamic=True)
    with pytest.raises(MemoryError):
        outer(cupy.ones(1_000_000))
    assert (outer(cupy.ones(100)) == 2).all()
