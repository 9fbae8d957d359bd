"""Kernels that run together, band by band, do just what they would have done in turn."""

import _thread
import itertools
import threading
import tracemalloc
import warnings

import numpy as np
import pytest

from pijit import pijit
from pijit.backend import runtime
from tests.support import check, check_calls, copies


def data(*shape, dtype=np.float64):
    return np.random.default_rng(shape).uniform(1, 2, shape).astype(dtype)


@pytest.fixture(autouse=True)
def _queues_kernels(monkeypatch, tmp_path, emitted):
    """Every test here must compile a kernel that joins a batch."""
    monkeypatch.setenv("PIJIT_CACHE_DIR", str(tmp_path))
    threads = runtime.thread_count()
    yield
    runtime.set_thread_count(threads)
    assert any(node.attrs.get("schedule", "").startswith("queue") for node in emitted)


def check_with_any_threads(function, calls, **options):
    """Sizes are symbolic, so that one program serves every call."""
    jitted = check_calls(function, calls[:1], dynamic=True, **options)
    for arguments in calls:
        want = copies(arguments)
        want.append(function(*want))
        for threads in (1, 2, 3, 7):
            runtime.set_thread_count(threads)
            got = copies(arguments)
            got.append(jitted(*got))
            for array, expected in zip(got, want, strict=True):
                np.testing.assert_array_equal(array, expected, strict=True)


def laplacian(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


GRIDS = [(300, 130), (3, 3), (5, 4000), (29, 700), (64, 257), (1031, 37), (700, 512)]


def test_time_steps_with_boundary_conditions():
    def relax(p, source, heights, steps):
        for step in range(steps):
            p[1:-1, 1:-1] += 0.2 * laplacian(p) + source[1:-1, 1:-1]
            p[0] = p[1]
            p[-1] = heights[step]
            p[:, 0] = p[:, 1]
            source[2:] = 0.5 * source[:-2] - 0.01 * p[1:-1]

    check_with_any_threads(relax, [(data(*s), data(*s) / 9, data(40), 37) for s in GRIDS])


def test_buffers_that_change_places_and_edges_that_wrap():
    def wave(u, steps):
        before = u.copy()
        for step in range(steps):
            after = 2 * u - before
            after[1:-1, 1:-1] += 0.1 * laplacian(u)
            if step % 5 == 4:
                after[0], after[-1] = after[-2], after[1]
            before, u = u, after
        return u

    check_with_any_threads(wave, [(data(*shape), 23) for shape in GRIDS])


def test_vectors_are_sliced_element_by_element():
    def smooth(a, b, steps):
        for _ in range(steps):
            b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) / 3
            a[3:] = b[3:] - np.float32(0.25) * (b[3:] - b[:-3])

    sizes = (5000, 4, 191, 2047, 70_001)
    calls = [(data(n, dtype=np.float32), data(n, dtype=np.float32), 150) for n in sizes]
    check_with_any_threads(smooth, calls)


def test_shifts_of_any_size_and_arguments_that_overlap():
    def shift(a, b, offsets):
        for k in offsets:
            n = len(a) - k
            a[:n] += b[k:]
            b[k:] = 3 * b[k:] - a[:n]
            a[k:] ^= b[:n]

    offsets = np.array([1, 0, 2, 5, 1, 300, 1, 1, 599, 600, 17, 3, 3, 3, 90])
    a, b = (np.arange(600 * 64).reshape(600, 64) * k for k in (3, 7))
    memory = np.arange(700 * 64).reshape(700, 64)
    check_with_any_threads(shift, [(a, b, offsets)])
    check_with_any_threads(shift, [(memory[:600], memory[k : 600 + k], offsets) for k in (0, 99)])


def test_sweeps_along_each_axis():
    def solve(u, k):
        ratio, x = np.zeros_like(u), u.copy()
        last = x[:, 0] * 2
        for j in range(1, u.shape[1]):
            pivot = 3 + k[:, j] * (2 - ratio[:, j - 1])
            ratio[:, j] = k[:, j] / pivot
            last = (x[:, j] + last) / pivot
            x[:, j] = last
        for i in range(len(u) - 2, -1, -1):
            x[i, 1:] += ratio[i, 1:] * x[i + 1, :-1]
        return x

    shapes = [(500, 150), (2, 2), (1024, 256), (9, 9000), (3001, 3)]
    check_with_any_threads(solve, [(data(*shape), data(*shape) / 3) for shape in shapes])


def gradients(u):
    """Costly enough that each stage is stored."""
    a = np.sqrt(u * u + 1) / (u + 3) / (u + 4)
    b = np.sqrt(laplacian(a) ** 2 + 1) / (a[1:-1, 1:-1] + 5) / 3
    return b[4:] * b[:-4] - b[2:-2] * a[3:-3, 2:] + b[1:-3]


def test_temporaries_live_in_a_sliding_window():
    shapes = [(400, 300), (7, 3), (8, 5000), (40, 900), (5000, 9), (1500, 1100)]
    check_with_any_threads(gradients, [(data(*shape),) for shape in shapes])


@pytest.mark.parametrize("order", ["C", "F"])
def test_fixed_sizes_with_merged_loops_and_few_planes(order):
    def mix(f, g):
        for _ in range(9):
            g *= 0.5
            f[:, 1:] += g[:, :-1]
            g[0] = f[1] - f[2]
            g += f

    check(mix, *(data(3, 131, 67).copy(order) for _ in range(2)))


def test_scalars_host_calls_and_reductions_see_finished_arrays():
    def watch(u, log):
        for step in range(24):
            u[1:-1, 1:-1] += 0.1 * laplacian(u)
            u *= 0.99
            if step % 4 == 0:
                log[step] = u[150, 7]
            if step % 6 == 1:
                u[200, 9] = step
            if step % 9 == 2:
                log[step] = np.median(u) + u.max()

    check(watch, data(300, 200), np.zeros(24))


def test_an_exception_leaves_the_steps_before_it_done():
    def drive(u, forces):
        for step in range(20):
            u[1:-1, 1:-1] += 0.1 * laplacian(u)
            u[0] = forces[step]

    check(drive, data(300, 200), data(13))


def amplify(u, v, steps):
    for _ in range(steps):
        v[1:] = u[:-1] * 1e30
        u[:] = v - u


@pytest.mark.parametrize("rows", [slice(0, 1), slice(198, 203), slice(None)])
def test_each_step_gives_its_own_warnings_in_order(rows):
    u = np.zeros((400, 300))
    u[rows] = 1e200
    check(amplify, u, np.zeros_like(u), 9)


def test_data_full_of_nan_keeps_few_notes_and_its_one_warning():
    u = np.full((1000, 500), np.nan)
    u[700:720, 5] = 1e200
    check(amplify, u, u.copy(), 6)
    jitted = pijit(lambda u, v: amplify(u, v, 6))
    jitted(np.zeros_like(u), np.zeros_like(u))
    tracemalloc.start()
    with warnings.catch_warnings(action="ignore"):
        jitted(u, u)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * u.nbytes


def test_an_endless_loop_of_kernels_can_be_interrupted_between_steps():
    def count(a, b, steps):
        for _ in range(steps):
            a += 1
            b[1:] = a[:-1]

    a, b = np.zeros((2, 300, 300), np.int64)
    jitted = pijit(count, dynamic=True)
    jitted(a, b, 2)
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        jitted(a, b, 10**12)
    assert set(itertools.chain(np.unique(a), np.unique(b[1:]))) == {a[0, 0]}
