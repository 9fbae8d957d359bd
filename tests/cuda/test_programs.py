"""Whole programs give NumPy's answers at awkward sizes, on NumPy's arrays and on the device's."""

import os

import numpy as np
import pytest

from benchmarks.check import Outcome, first_difference
from benchmarks.kernel import TINY, Case
from benchmarks.kernels import all_kernels
from benchmarks.reference import copies
from pijit import pijit
from pijit.backend.targets.cuda.views import INTERFACE
from tests.cuda.support import check_on_gpu, each, grid, on_device
from tests.support import LAYOUTS, laid_out

IS_REAL, IS_SIMULATED = (os.environ["TEST_GPU"] == name for name in ("real", "simulator"))
# Each side of every tile, batch, team and piece.
SIDES = (2, 3, 5, 9, 17) if IS_SIMULATED else (2, 3, 5, 31, 33, 64, 67, 129, 257, 1025, 4099)
MOST_ELEMENTS = 200 if IS_SIMULATED else 3_000_000 if IS_REAL else 50_000


def shapes(rank, count):
    found = np.random.default_rng(rank).choice(SIDES, (5000, rank))
    return found[found.prod(axis=1) <= MOST_ELEMENTS][: count * (8 if IS_REAL else 1)].tolist()


def fetched(value):
    if isinstance(value, tuple):
        return tuple(map(fetched, value))
    return value.get() if hasattr(value, INTERFACE) else value


def check_resident(traffic, jitted, *arguments):
    given = tuple(on_device(a) if isinstance(a, np.ndarray) else a for a in arguments)
    before, plain = traffic["kernels"], copies(arguments)
    got = Outcome(fetched(jitted(*given)), fetched(given))
    assert not first_difference(Outcome(jitted.__wrapped__(*plain), plain), got)
    assert traffic["kernels"] > before


@pytest.mark.parametrize("rank", [1, 2, 3, 4, 5])
def test_tiles_reach_each_element_once(traffic, rank):
    def work(x, y):
        x[(slice(1, None),) * rank] += y[(slice(None, -1),) * rank]

    jitted = pijit(work, device="cuda", dynamic=True)
    for shape in shapes(rank, 4):
        check_resident(traffic, jitted, grid(*shape), grid(*shape, seed=1))


@pytest.mark.parametrize("axis", [0, 1, 2, (0, 1), (0, 2), (1, 2), None], ids=str)
def test_teams_reach_each_element_once(traffic, axis):
    def work(x):
        return x.sum(axis), x - x.max(axis, keepdims=True)

    jitted = pijit(work, device="cuda", dynamic=True)
    for shape in shapes(3, 3):
        check_resident(traffic, jitted, grid(*shape))


@pytest.mark.parametrize("layout", LAYOUTS if IS_REAL else ["strided"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "c8", "c16"] if IS_REAL else ["u1", "c8"])
def test_batches_of_any_layout_and_dtype(traffic, layout, dtype):
    def work(x, row, scale):
        return x[1:] * row + np.roll(x, 1, 1)[:-1] * scale, (x == row).sum(axis=0)

    jitted = pijit(work, device="cuda", dynamic=True)
    for rows, columns in shapes(2, 2):
        x, row = laid_out(grid(rows + 1, columns, dtype=dtype), layout), grid(columns, dtype=dtype)
        arguments = x, row, x.dtype.type(2 + 1j if x.dtype.kind == "c" else 3)
        assert not first_difference(Outcome(work(*arguments), ()), Outcome(jitted(*arguments), ()))
    assert traffic["kernels"]


def views_with_other_steps(x):
    return x[::2, :9] + x[:5, :9] + x[:9, :5].T + x[4::-1, 1::2]


def results_that_share_memory(x):
    y = (x * 2).T
    return y, y[::-1, 1], y.T, y[:0], np.broadcast_to(y[0], (2, 10))


def elements_of_temporaries(x):
    y = x * 2
    for step in range(int(x[0, 0]) + 1):
        y[step, 0] = y[1, step] + 1
        y = y + y[step, 0]
    return y


def an_exit_in_a_loop(x):
    for step in range(int(x[0, 0]) + 20):
        x = x + 1
        x[step, 0] = 0
    return x


def updates_between_host_reads(x):
    for step in range(int(x[0, 0]) + 2):
        x[:, ::2] += 1
        x[0] = np.sort(x[1] + step)
    return x


@each(
    views_with_other_steps,
    results_that_share_memory,
    elements_of_temporaries,
    an_exit_in_a_loop,
    updates_between_host_reads,
)
def test_resident_arrays_and_repeated_launches(traffic, function):
    check_on_gpu(traffic, function, grid(10, 18))


@pytest.mark.skipif(not IS_REAL, reason="the others take too long")
@pytest.mark.parametrize(
    "kernel",
    [k for k in all_kernels() if k.group in ("elementwise", "reductions", "stencils", "learning")],
    ids=lambda kernel: kernel.name,
)
def test_the_benchmarks_kernels(traffic, kernel):
    check_resident(traffic, pijit(kernel.function, device="cuda"), *Case(kernel, TINY).inputs())
