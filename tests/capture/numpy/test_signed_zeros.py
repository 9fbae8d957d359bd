"""Extremes choose between 0.0 and -0.0 as the running NumPy does."""

import numpy as np
import pytest

from pijit import explain, pijit
from pijit.backend.ops import logic
from tests.support import check_calls, check_compiled

SHAPES = [(3, 2), (5, 37), (67, 3), (301, 150)]


def samples(shape, dtype):
    """No zeros, then those of one sign, then those of both."""
    rng = np.random.default_rng(0)
    choices = [[1, 2], [0, 0, 1], [0, 0, 1], *[[0.0, -0.0, 1]] * 3]
    return [(rng.choice(numbers, shape).astype(dtype),) for numbers in choices]


def overwritten(x):
    sizes = np.abs(x)
    sizes[...] = x
    return sizes.min(axis=1)


@pytest.mark.parametrize(
    "function",
    [
        overwritten,
        lambda x: np.maximum(0, x).min(axis=1),
        lambda x: np.maximum(x, 0)[::-1].min(axis=1),
        lambda x: x.min(),
        lambda x: (-x).max(axis=1),
        lambda x: ((x * 2).min(axis=0), (-x.T).max(axis=1)),
        lambda x: np.nanmin(x, axis=0),
        lambda x: np.minimum.accumulate(x, axis=1),
        lambda x: np.minimum(x, x[::-1]) * 2,
        lambda x: np.fmin(x, x[::-1]) * 2,
        lambda x: np.fmax(x * 2, 0),
        lambda x: np.clip(x, x[:1, :1], 1) * 2,
        lambda x: np.clip(x, -1, x[0]) * 2,
    ],
)
@pytest.mark.parametrize(("shape", "dtype"), list(zip(SHAPES, "dfdf", strict=True)))
def test_zeros_of_both_signs(function, shape, dtype):
    calls = samples(shape, dtype)
    check_compiled(function, *calls[0], kernels=None)
    check_calls(function, calls, native=False)


def test_a_minimum_of_zero_stays_compiled():
    calls = samples((40, 50), float)[:3]
    jitted = check_calls(lambda x: (x * 2).min(axis=1), calls)
    assert not explain(jitted, *calls[-1]).host_ops


def test_where_the_processor_orders_zeros(monkeypatch, tmp_path):
    monkeypatch.setattr(logic, "ZEROS_ARE_ORDERED", True)
    monkeypatch.setenv("PIJIT_CACHE_DIR", str(tmp_path))
    a, b = np.tile([0.0, -0.0], 32), np.tile([-0.0, 0.0], 32)
    most, least = pijit(lambda a, b: (np.maximum(a, b * 2), np.minimum(a * 2, b)))(a, b)
    assert not np.signbit(most).any()
    assert np.signbit(least).all()
