"""A write through a mask touches nothing outside it: another thread may be writing there.

The other thread is played by pages that are read-only, so that a needless store kills the process.
"""

import ctypes
import mmap
import os

import numpy as np
import pytest

from pijit import pijit, stats
from pijit.backend import machine
from tests.backend.test_fast_paths import found_by, parallel
from tests.support import check_compiled, report_of


def paint(a, m):
    a[m] = 3


def bump(a, m):
    a[m] += a[m]


def add_where(a, m):
    np.add(a, a, out=a, where=m)


def paint_twice(a, m):
    a[m] = 3
    a[m & (a != 2)] = 1


def paint_and_count(a, m):
    a[m] = 3
    return a.sum()


def copy_where(a, m):
    np.copyto(a, a + a, where=m)


def put_mask(a, m):
    np.putmask(a, m, a * 2)
    np.place(a, m, [0, 1])


def paint_in_loop(a, m):
    for i in range(len(a)):
        if m[i]:
            a[i] = 3


def bump_repeatedly(a, m):
    for _ in range(300):
        a[m] += 1


def sweep_columns(a, m):
    for j in range(1, a.shape[1]):
        np.add(a[:, j], a[:, j - 1], out=a[:, j], where=m[:, j])


def paint_rows(a, m):
    a[m[:, 0]] = 3


def paint_transposed(a, m):
    a.T[m.T] = 3


def paint_strided(a, m):
    a[::3][m[::3]] = 3


def count_at(a, m):
    np.add.at(a, np.tile(np.flatnonzero(m), 800), 1)


def guarded(shape, dtype):
    """An array of ones, a mask, and the elements that the mask never has. Those start at a page,
    and in the middle of a vector."""
    count, itemsize = int(np.prod(shape)), np.dtype(dtype).itemsize
    free = count // 2 | 1
    if shape[1:]:
        free = free // shape[1] * shape[1]
    start = -free * itemsize % mmap.PAGESIZE
    memory = mmap.mmap(-1, start + count * itemsize, flags=mmap.MAP_PRIVATE)
    array = np.frombuffer(memory, dtype, count, start)
    array[:] = 1
    mask = (np.arange(count) < free) & (np.arange(count) % 5 != 1)
    return array.reshape(shape), mask.reshape(shape), array[free:]


def check_survives(call, untouched):
    """Make the call, and once more in a child in which these arrays' pages are read-only."""
    call()
    if not (child := os.fork()):
        try:
            for array in untouched:
                extent = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
                assert ctypes.CDLL(None).mprotect(*extent, mmap.PROT_READ) == 0
            call()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def check_untouched(function, shape, dtype):
    array, mask, untouched = guarded(shape, dtype)
    wanted, jitted, before = array.copy(), pijit(function), stats().native_calls
    function(wanted, mask)
    check_survives(lambda: jitted(array, mask), [untouched])
    assert np.array_equal(array, wanted)
    assert stats().native_calls > before and not report_of(function, array, mask).breaks


pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f4", "f8", "c16"])
@pytest.mark.parametrize("function", [paint, bump, add_where])
def test_every_dtype(function, dtype):
    check_untouched(function, (1003,), dtype)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (paint, (3,)),
        (paint, (30,)),
        (paint, (300_001,)),
        (paint_twice, (1003,)),
        (paint_and_count, (1003,)),
        (copy_where, (1003,)),
        (put_mask, (1003,)),
        (paint_in_loop, (1003,)),
        (bump_repeatedly, (1003,)),
        (sweep_columns, (201, 403)),
        (paint_rows, (1001, 3)),
        (paint_transposed, (301, 303)),
        (paint_strided, (1003,)),
        (count_at, (1003,)),
    ],
)
def test_every_kind_of_write(function, shape):
    check_untouched(function, shape, "i8" if function is count_at else "f8")


@pytest.mark.parametrize(("width", "dtype"), [(16, "f8"), (16, "c8"), (32, "i1"), (32, "f4")])
def test_narrower_vectors(width, dtype, monkeypatch):
    monkeypatch.setattr(machine, "vector_bytes", lambda: width)
    check_untouched(bump, (1001,), dtype)


def test_a_mask_may_be_its_own_destination():
    def clear(m):
        m[m[::-1]] = False
        m[m] = True

    check_compiled(clear, np.arange(101) % 3 == 0)


def test_an_array_that_nobody_else_sees_is_stored_whole():
    def clipped(x):
        y = x * 2
        y[y > 3] = 3
        x[x > 3] = 3
        return y

    graph = str(check_compiled(clipped, np.arange(100.0)).graphs[0])
    writes = [line for line in graph.splitlines() if "assign" in line and "output" not in line]
    assert [line.count("%") for line in writes] == [2, 3]


def whole_rows(a, out):
    for i in range(len(a)):
        out[i] = (a * a[i]).max(axis=0)


def every_element(a, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = (a[i] * a[j]).max()


def part_of_each_row(a, out):
    for i in range(len(a)):
        out[i, 1:] = (a * a[i]).max(axis=0)[1:]


def some_elements(a, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            if a[i, j] > 0:
                out[i, j] = (a[i] * a[j]).max()


@pytest.mark.parametrize("function", [whole_rows, every_element, part_of_each_row, some_elements])
def test_a_parallel_loop_knows_if_it_leaves_elements_alone(function):
    (found, *_) = found_by(parallel, function, np.ones((200, 40)), np.ones((200, 40)))
    assert found.slabs[0].may_be_shared == (function in (part_of_each_row, some_elements))


@pytest.mark.skipif(mmap.PAGESIZE != 4096, reason="half a row must be a page")
def test_undoing_a_parallel_loop_restores_nothing_that_it_left_alone():
    def halves(a, out):
        for i in range(len(a)):
            out[i, :512] = np.log(a[i] * a[:8]).max(axis=0)

    a, memory = np.ones((100, 512)), mmap.mmap(-1, 100 * 8192, flags=mmap.MAP_PRIVATE)
    a[40::20], out = 0, np.frombuffer(memory).reshape(100, 1024)
    assert found_by(parallel, halves, a, out)[0]
    jitted = pijit(halves)
    with pytest.warns(RuntimeWarning):
        check_survives(lambda: jitted(a, out), [row[512:] for row in out])
