"""An allocation that fails raises NumPy's own error, at its own line and after its own effects."""

import contextlib
import resource
import sys

import numpy as np
import pytest

from pijit import pijit, stats
from tests.support import NATIVE, check_calls

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
MEGABYTE = 2**20
SMALL, OTHER, LARGE = 100, 130, 9000  # the square of the last has 648 MB


@contextlib.contextmanager
def only(megabytes):
    """Leave the process so much more address space."""
    with open("/proc/self/statm") as file:
        used = int(file.read().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * MEGABYTE, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def result(a, log):
    return a[:, None] * a + 1


def handled(a, log):
    try:
        return np.sort(a[:, None] * a)[-1, -1]
    except MemoryError:
        return -1.0
    finally:
        log += 1


def after_writes(a, log):
    log += 1
    a *= 2
    log[0] = 7
    return a[:, None] - a


def before_a_write(a, log):
    log += 1
    a.sum()
    square = a[:, None] - a
    log *= 3
    return square


def in_a_loop(a, log):
    kept = a
    for i in range(len(log)):
        log[i] += 1
        kept = np.ones((len(a) if i == 50 else 2, len(a)))
    return kept


def in_a_branch(a, log):
    log += 1
    if log[0] > 0:
        log *= 3
        return np.empty((len(a), len(a))).shape, np.zeros((len(a), len(a)))[:1]
    return None


def product(a, log):
    log += 1
    pairs = np.stack([a, a])
    return pairs.T @ pairs


def draw(a, log):
    log += np.random.random()
    return np.random.random((len(a), len(a)))


@pytest.mark.parametrize(
    "function",
    [result, handled, after_writes, before_a_write, in_a_loop, in_a_branch, product, draw],
)
def test_the_error_is_numpys(function):
    calls = [(np.arange(float(n)), np.zeros(100)) for n in (SMALL, OTHER, LARGE)]
    jitted = check_calls(function, calls[:2])
    wanted, got = ([array.copy() for array in calls[2]] for _ in range(2))
    outcomes, before = [], stats()
    for each, arguments in (function, wanted), (jitted, got):
        np.random.seed(0)
        with only(300):
            try:
                outcomes.append((each(*arguments), np.random.random()))
            except MemoryError as error:
                outcomes.append((str(error), np.random.random()))
    assert outcomes[0] == outcomes[1] and all(map(np.array_equal, wanted, got))
    assert stats().native_calls > before.native_calls


@pytest.mark.skipif(NATIVE != "llvm", reason="only that target keeps rows in scratch")
def test_scratch_is_found_before_anything_is_written():
    def normalise(x, log):
        log += 1
        x /= np.exp(x).sum(axis=1, keepdims=True) + np.exp(x)

    jitted = pijit(normalise)
    for n in (100, 130):
        jitted(np.zeros((2, n)), np.zeros(100))
    x, log = np.zeros((2, 8_000_000)), np.zeros(100)
    with only(30), pytest.raises(MemoryError, match="Unable to allocate"):
        jitted(x, log)
    assert (log == 1).all()


@pytest.mark.parametrize("size", [6_000_000, 2**31, 2**40])
def test_what_fusion_would_not_allocate_is_refused_all_the_same(size):
    def total(a):
        return (a[:, None] * a).sum()

    calls = [(np.broadcast_to(1.0, n),) for n in (100, 130)]
    huge, jitted = np.broadcast_to(1.0, size), check_calls(total, calls, bits=False)
    with pytest.raises((MemoryError, ValueError)) as wanted:
        total(huge)
    with pytest.raises(wanted.type) as got:
        jitted(huge)
    assert str(got.value) == str(wanted.value)


def test_numpy_gets_what_the_pool_holds():
    assert pijit(result)(np.ones(5000), None).shape == (5000, 5000)
    with only(50):
        assert np.empty((5000, 5000)).size


def test_under_a_limit_the_pool_holds_little():
    jitted = check_calls(result, [(np.ones(n), None) for n in (SMALL, OTHER)])
    with only(300):
        assert jitted(np.ones(5000), None).shape == (5000, 5000)
        assert bytes(200 * MEGABYTE)
