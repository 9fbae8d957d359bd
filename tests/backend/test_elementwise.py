"""Wide vectors, and the ways in which elementwise kernels reach memory, keep NumPy's results."""

import ctypes
import mmap

import numpy as np
import pytest

from pijit import pijit
from pijit.backend import machine
from pijit.backend.targets.llvm.emit import accesses
from tests.support import check, check_calls, check_compiled


def data(*shape, dtype=np.float64):
    return np.random.default_rng(shape).uniform(1, 100, shape).astype(dtype)


def between_unreadable_pages(size):
    """Bytes, a whole number of pages of them."""
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for page in memory[: mmap.PAGESIZE], memory[-mmap.PAGESIZE :]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(page.ctypes.data), mmap.PAGESIZE, 0) == 0
    return memory[mmap.PAGESIZE : -mmap.PAGESIZE]


@pytest.mark.parametrize(
    ("dtype", "colours"), [(np.uint8, 3), (np.uint8, 4), (np.int16, 3), (np.float32, 2)]
)
def test_colours_are_picked_out_without_reading_past_the_image(dtype, colours):
    def mix(image):
        image[:, 1] += image[:, 0]
        return 0.25 * image[:, 0] + image[:, -1], image[:, -1].max(), image[1:, 1] ** 2

    image = between_unreadable_pages(12 * mmap.PAGESIZE).view(dtype).reshape(-1, colours)
    image[...] = data(*image.shape)
    check_compiled(mix, image.copy())
    plain = image.copy()
    np.testing.assert_equal(pijit(mix)(image), mix(plain))


def test_a_row_ends_with_a_vector_that_overlaps_unless_it_is_updated():
    def step(a, out, total):
        out[:, 1:] = a[:, 1:] - a[:, :-1]
        total[:, 1:] += a[:, :-1]

    shapes = [(5, length) for length in (0, 1, 2, 8, 9, 16, 17, 18, 33, 47, 3001)]
    check_calls(step, [(data(*s), data(*s), data(*s)) for s in shapes], dynamic=True)
    check_compiled(step, data(9, 44), data(9, 44), data(9, 44))


@pytest.mark.parametrize("place", [0, 590, 591, 592, 602])
def test_an_error_warns_once_wherever_it_is_in_a_row(place):
    a = data(603)
    a[place] = 0
    check(lambda a: 1 / a, a)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64])
def test_quotients_are_exact_next_to_every_multiple(dtype):
    rng, most = np.random.default_rng(0), min(np.iinfo(dtype).max - 1, 2**50 - 2)
    divisors = (most ** rng.random(3000)).astype(dtype)
    multiples = (most - rng.integers(0, most // 8, 3000)).astype(dtype) // divisors * divisors
    near = multiples + np.array([[-1], [0], [1]]).astype(dtype)
    check_compiled(lambda a, b: (a // b, a % b, -a // b, -a % b, a // 49), near, divisors)


def periodic(u):
    around = np.roll(u, 1, 0) + np.roll(u, -3, -1) + np.roll(u, (-1, 2), (0, -1))
    return around + u, around[1:] * u[1:], np.roll(u, 2, 0)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((9, 131), np.float64), ((3, 4, 96), np.uint8), ((5, 99), bool), ((70, 515), np.complex64)],
)
def test_rolls_of_long_rows_are_read_in_place(shape, dtype):
    u = data(*shape, dtype=dtype) if dtype is not bool else data(*shape) > 90
    report = check_compiled(periodic, u, bits=dtype is not np.complex64)
    assert sum(node.name == "rolled" for node in report.graphs[0].walk()) == 4


@pytest.mark.parametrize("backend", ["llvm", "numpy"])
def test_rolls_are_read_in_place_at_any_size_and_in_any_order(backend):
    grids = [data(4, length) for length in (3, 7, 8, 9, 16, 17, 33, 20_001)]
    grids += [np.asfortranarray(data(130, 40)), data(9, 260)[:, ::2], data(9, 260)[::-1, 1:]]
    check_calls(periodic, [(u,) for u in grids], dynamic=True, backend=backend)


def test_a_roll_that_is_read_in_place_sees_no_later_write():
    def advect(u, out, steps):
        for _ in range(steps):
            u -= 0.5 * (u - np.roll(u, 1))
            out[:] = np.roll(u, -2) / u
        return (u * np.roll(u, 1)).sum()

    u = data(30_011)
    check_compiled(advect, u, np.zeros_like(u), 3)
    check_compiled(advect, u, u, 3)
    u[:2] = u[-3:] = 0
    check(advect, u, u.copy(), 2)


@pytest.mark.skipif(machine.vector_bytes() < 32, reason="only x86 stores past the cache")
def test_huge_results_are_stored_past_the_cache_at_any_alignment(monkeypatch):
    def scale(a, out, total):
        out[:] = 2 * a
        total += a
        return a + 1

    stored, store = [], accesses._stream
    monkeypatch.setattr(machine, "L3_CACHE", 2**15)
    monkeypatch.setattr(accesses, "_stream", lambda *a: stored.append(a) or store(*a))
    a, room = data(30_005), data(30_020)
    check_calls(lambda a: (a + 1, a.astype(np.float32)), [(a,)])
    assert stored
    check_calls(scale, [(a, room[start:][: len(a)], a.copy()) for start in range(8)])
    stored.clear()
    check_compiled(lambda a: (a[:, 1:] - a[:, :-1], (a[:, 1:] * 2).astype(np.int8)), data(70, 1036))
    assert stored
    stored.clear()
    check_compiled(lambda a: np.add(a, 1, out=a), a)
    assert not stored


def test_arithmetic_with_a_known_range_has_no_tests():
    def contrast(image):
        return np.clip(1.5 * (image / 3) - 64.0, 0.0, 255.0).astype(np.uint8)

    report = check_compiled(contrast, np.arange(512).astype(np.uint8))
    nodes = list(report.graphs[0].walk())
    assert not any("errors" in node.attrs or node.name == "truncate" for node in nodes)


def overwritten(image):
    levels = image * 0.5
    levels[3] = 1e308
    return levels * 4


@pytest.mark.parametrize(
    "function",
    [
        lambda image: image * 1e306,
        lambda image: image.astype(np.float32) * 1.5e36,
        lambda image: (image * 1e200).astype(np.float32),
        lambda image: 1 / (image - 7.0),
        lambda image: np.minimum(image * 1.0, np.nan).astype(np.uint8),
        lambda image: (image * 1e17).astype(np.int64),
        overwritten,
    ],
)
def test_arithmetic_that_may_leave_its_range_still_warns(function):
    check(function, np.arange(512).astype(np.uint8))
