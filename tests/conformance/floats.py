"""Floating point: special values, rounding, and the accuracy of reductions."""

import numpy as np

from tests.conformance.helpers import (
    N,
    attempt,
    exact,
    grid,
    native,
    noise,
    poke,
    warned,
)


@native
def case_nan_in_min_max_argmax(jit):
    """A NaN anywhere wins min and max, and argmax points at the first one."""

    @jit
    def extremes(x):
        y = x * 2 - 1
        return y.max(), y.min(), y.argmax(), y.argmin(), np.nanmax(y)

    x = grid()
    return [extremes(poke(x, at, np.nan)) for at in ([], [0], [N - 1], [50_001, 77])]


@native
@exact
def case_identities_are_not_simplified(jit):
    """x*0, x-x, x/x and x+0 are really computed for NaN, infinity and negative zero."""

    @jit
    def trivial(x):
        return x * 0.0, x - x, x / x, x + 0.0, 0.0 - x, (x + 1e20) - 1e20, ~(x < 1.0)

    x = np.resize([1.5, -2.0, np.nan, np.inf, -np.inf, -0.0, 0.0], N)
    with np.errstate(all="ignore"):
        return trivial(grid()), trivial(x), trivial(x.astype(np.float32))


@native
@exact
def case_division_is_not_a_reciprocal(jit):
    """Dividing by a constant is a true division, and constant factors are not merged."""

    @jit
    def thirds(x, d):
        return x / 3.0 + 1, x / d + 1, x * 0.1 * 10.0, x / 7.0 / d

    return thirds(noise(), 49.0), thirds(noise(seed=1), 10.0), thirds(noise(dtype=np.float32), 49.0)


@native
def case_float32_sum_accuracy(jit):
    """Long float32 sums and means are as accurate as NumPy's pairwise summation."""

    @jit
    def moments(x):
        y = x * np.float32(0.1)
        return y.sum(), y.mean(), (y * y).sum()

    return moments(np.ones(1_500_000, np.float32)), moments(noise(1_000_000, np.float32))


@native
def case_empty_reductions(jit):
    """Empty sums give the identity, empty means warn, and empty maxima raise."""

    @jit
    def gentle(x, cut):
        y = x[x > cut] * 2
        return y.sum(), y[:9].prod(), y.all(), y.any(), y.mean()

    @jit
    def strict(x, cut):
        return (x[x > cut] * 2).max()

    x = grid()
    return [(warned(gentle, x, cut), attempt(strict, x, cut)) for cut in (1.0, 1.5, 9.0)]


@native
def case_power_special_values(jit):
    """Powers keep their special values, and log(x**y) is not rewritten as y*log(x)."""

    @jit
    def powers(x, y):
        return x**y, np.log(x**y), x**0.5, x**0, x**-1, np.sqrt(x) ** 2

    values = [0.0, -0.0, 1.0, -1.0, -8.0, 2.0, np.inf, -np.inf, np.nan]
    x, y = np.resize(values, N), np.resize(np.repeat(values, 9), N)
    with np.errstate(all="ignore"):
        return powers(grid() + 2, grid(seed=1)), powers(x, y)


@native
@exact
def case_subnormals_are_kept(jit):
    """Subnormal numbers are not flushed to zero, in compiled code or after it."""

    @jit
    def fade(x, k):
        v = 1.0
        for _ in range(1070):
            v *= 0.5
        return x * k * k + x * k * k, v

    small = float("1e-160")
    return fade(noise(), small), fade(noise(dtype=np.float32), 1e-21), small * small


@native
def case_variance_with_large_mean(jit):
    """Variance is taken about the mean, so a large offset does not cancel it away."""

    @jit
    def spread(x, offset):
        y = x + offset
        return y.var(), y.std(), y.mean()

    x = grid(2**17)
    return spread(x, 0.0), spread(x, 2.0**26), spread(np.zeros(2**17), 1e9)


@native
def case_sorting_nan_and_ties(jit):
    """NaN sorts last, stable sorts keep ties in order, and argmax takes the first tie."""

    @jit
    def rank(x):
        y = np.floor(x * 4)
        ordered = np.sort(y)
        return ordered, np.argsort(y, kind="stable"), np.searchsorted(ordered, y[:999]), y.argmax()

    return rank(grid()), rank(poke(grid(), slice(5, None, 11), np.nan))
