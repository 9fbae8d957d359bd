"""Kernels keep to the limits on threads as they change, and all threads compute in one mode."""

import contextlib
import ctypes
import os
import platform
import sys

import numpy as np
import pytest
from numpy._core import _multiarray_umath
from threadpoolctl import threadpool_info, threadpool_limits

from pijit import pijit, stats
from pijit.backend import cores, runtime
from pijit.backend.runtime import _runtime
from tests.processes import run_python

X = np.random.default_rng(0).random((500, 500))
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
with_two_cores = pytest.mark.skipif(cores.default_thread_count() < 2, reason="one core")


def follow(folders):
    _runtime.follow_limits(os.fsencode(_multiarray_umath.__file__), list(map(os.fsencode, folders)))


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    before = runtime.thread_count()
    monkeypatch.setenv("PIJIT_NUM_THREADS", "4")
    runtime.set_thread_count(4)
    follow([])
    yield
    follow(cores.control_groups())
    runtime.set_thread_count(before)


@with_two_cores
@pytest.mark.skipif(not threadpool_info(), reason="threadpoolctl knows no library here")
def test_threadpoolctl_limits_code_that_is_already_compiled():
    layer = pijit(lambda a: (np.tanh(a @ a).sum(), np.maximum(a @ a.T, 120.0)))
    before, calls = layer(X), stats().native_calls
    with threadpool_limits(1):
        assert _runtime.allowed_threads() == 1
        np.testing.assert_equal(layer(X), before)
    assert _runtime.allowed_threads() == 4
    assert stats().native_calls == calls + 1


@on_linux
@with_two_cores
@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ({"a/b/cpu.max": "max 100000"}, 4),
        ({"a/b/cpu.max": "nonsense", "cpu.max": "5 0"}, 4),
        ({"cpu,cpuacct/cpu.cfs_quota_us": "100000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 4),
    ],
)
def test_the_quota_of_a_control_group_or_of_one_above_it(tmp_path, files, threads):
    for name, text in (files | {"own": "2:memory:/c\n1:cpu,cpuacct:/d\n0::/a/b"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    follow(cores.control_groups(str(tmp_path / "own"), str(tmp_path)))
    assert _runtime.allowed_threads() == threads


def test_workers_leave_and_rejoin_as_the_limit_changes():
    total = pijit(lambda x: (np.sqrt(x).sum(), x * 2))
    want = np.sqrt(X).sum(), X * 2
    for count in [4, 2, 3, 1, 4, 2] * 20:
        runtime.set_thread_count(count)
        np.testing.assert_equal(total(X), want)


def test_openblass_variable_is_read_and_the_environment_is_left_alone():
    program = """import os; before = dict(os.environ)
import pijit.backend.cores as cores
print(cores.default_thread_count(), before == os.environ)"""
    assert run_python("-c", program, OPENBLAS_NUM_THREADS="1").stdout == "1 True\n"


@contextlib.contextmanager
def float_mode(bits):
    """glibc keeps x86-64's control register in the last word of its environment, and aarch64's in
    the first."""
    library, saved = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    library.fegetenv(saved)
    changed = type(saved)(*saved)
    changed[7 if platform.machine() == "x86_64" else 0] |= bits[platform.machine()]
    library.fesetenv(changed)
    try:
        yield
    finally:
        library.fesetenv(saved)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize(
    "mode",
    [{"x86_64": 0x8040, "aarch64": 1 << 24}, {"x86_64": 0x4000, "aarch64": 1 << 22}],
    ids=["flush to zero", "round upwards"],
)
def test_workers_take_the_callers_float_mode(mode):
    def shrink(x):
        return x * 1e-160 * 1e-155

    x, jitted = np.tile(X, 8), pijit(shrink, fullgraph=True)
    usual = jitted(x).tobytes()
    with float_mode(mode):
        want, got = shrink(x).tobytes(), {jitted(x).tobytes() for _ in range(5)}
    assert got == {want} != {usual}
    assert jitted(x).tobytes() == usual
