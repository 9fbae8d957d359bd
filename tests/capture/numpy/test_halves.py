"""`float16`, whose every bit must be NumPy's."""

import math

import numpy as np
import pytest

from tests.support import BACKENDS, check_calls, check_compiled, laid_out, report_of

EVERY = np.arange(2**16, dtype=np.uint16).view(np.float16)
FINITE = EVERY[np.isfinite(EVERY)]
H = np.linspace(-3, 5, 24).astype(np.float16)
ODD = np.resize(np.array([np.nan, np.inf, 0, -0.0, 6e4, 6e-8, -np.inf, 1], np.float16), 24)


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_half_widens(backend):
    check_compiled(lambda h: h.astype(np.float32), EVERY, backend=backend)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_tie_and_its_neighbours_round(dtype):
    halves = np.unique(FINITE).astype(dtype)
    ties = (halves[1:] + halves[:-1]) / 2
    given = np.concatenate([FINITE, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    check_compiled(lambda x: x.astype(np.float16), given)
    check_calls(lambda x: x.astype(np.float16), [[np.full(99, x, dtype)] for x in (65519, 65520)])


def smoothed(h):
    level = 0.0
    for value in h:
        level = 0.9 * level + value
    return level


def updated(h):
    out, total = np.zeros_like(h), np.zeros(len(h))
    for i in range(1, len(h)):
        out[i] = out[i - 1] * np.float16(0.5) + h[i]
        total[i] = h[i]
        total[0] += math.fabs(h[i]) + float(h[0])
    h[::2] *= 3
    h += total
    total -= h
    return out, total, h


def carried(h):
    for _ in range(30):
        h = h * 0.5 + 1
    return h


FUNCTIONS = [
    lambda h: (h * h - 0.1) / (h + 7) + h**2,
    lambda h: (np.sqrt(abs(h)), -h, np.maximum(h, 0), np.minimum(-h, h)),
    lambda h: (h > 0.1, h[1] <= h[2], np.isnan(h), h == 2),
    lambda h: (h * np.float32(3), h * np.ones(24), h * np.arange(24, dtype="i1"), 2.5 * h[0]),
    lambda h: (h[0] * np.float32(3), np.ones(24, "i2") * h, h[3] + np.int64(1)),
    lambda h: (h.astype(float).max(), (h.astype(np.float32) * 2).astype("float16")),
    lambda h: (h[1:], h.reshape(4, 6).T.copy(), h[h > 1] * 2, h.dtype, h.shape),
    smoothed,
    updated,
    carried,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_it_compiles_and_agrees(function):
    assert not report_of(function, H, exact=True, backend="numpy").breaks
    check_calls(function, [[H], [ODD], [H * 900], [H * np.float16(1e-5)]], exact=True)
    others = [laid_out(H, "reversed"), laid_out(H, "broadcast"), H.reshape(1, 24), H[0], H[:0]]
    check_calls(function, [[h] for h in others], native=False, exact=True, backend="numpy")


def test_a_product_of_the_elements_rounds_at_each_step():
    check_calls(lambda h: (math.prod(h * 0.5 + 2), h + 1), [[H]])


def test_a_new_array_owns_its_data_and_its_views_outlive_it():
    def f(h):
        made = h * 2
        return made, made[1:], h[1:]

    made, view, part = check_calls(f, [[H]])(H)
    assert made.flags.owndata and made.base is None and part.base is H
    del made
    assert (view == H[1:] * 2).all()


def test_transcendental_functions():
    check_compiled(lambda h: np.tanh(h), FINITE, bits=False)
    assert report_of(lambda h: np.tanh(h), H, exact=True).breaks
