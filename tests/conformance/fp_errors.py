"""Floating-point error handling and warnings."""

import warnings

import numpy as np

from tests.conformance.helpers import N, attempt, grid, ints, native, poke, warned


@native
def case_each_ufunc_names_its_warning(jit):
    """A fused expression warns in the name of the operation at fault, and only when one is."""

    @jit
    def run(x, y):
        return np.sqrt(x) + np.log(y) + np.exp(x) / y

    x, y = grid(), grid(seed=1) + 2
    inputs = ((x, y), (poke(x, 9, -1), y), (x, poke(y, N - 1, 0)), (poke(x, 5000, 800), y), (x, y))
    return [warned(run, *pair) for pair in inputs]


@native
def case_errstate_block_inside(jit):
    """An errstate block covers just its own operations and is undone by an exception."""

    @jit
    def run(x, y, i):
        with np.errstate(all="ignore"):
            quiet = np.log(x) * 2
            quiet[i] = 0
        return quiet + 1 / y

    x, zero = grid() + 2, poke(grid() + 2, 5, 0)
    calls = ((x, x, 0), (zero, x, 0), (x, zero, 0), (zero, x, N), (x, zero, 0))
    return [(warned(run, *args), np.geterr()) for args in calls]


@native
def case_where_evaluates_both_sides(jit):
    """np.where warns for the branch it discards; a guarded loop and where= do not."""

    @jit
    def eager(x):
        return np.where(x > 0, np.sqrt(x), 0.0) + 1

    @jit
    def guarded(x):
        out = np.divide(1.0, x, out=np.zeros(len(x)), where=x != 0)
        for i in range(3000):
            if x[i] > 0:
                out[i] += np.sqrt(x[i]) / x[i]
        return out

    return [(warned(eager, x), warned(guarded, x)) for x in (grid(), grid() - 1)]


@native
def case_warnings_as_errors_in_loop(jit):
    """With warnings turned into errors, a scalar loop stops at the iteration that overflows."""

    @jit
    def grow(out, factor):
        for i in range(1, len(out)):
            out[i] = out[i - 1] * factor

    seen = []
    for factor in (1.0, 1.01, 2.0):
        out = np.ones(3000)
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            seen.append((attempt(grow, out, factor), out))
    return seen


@native
def case_integer_division_by_zero(jit):
    """Integer arrays divided by zero give 0 and a warning, never a trap."""

    @jit
    def run(x, d):
        return x // d + x % d

    x, d = ints(-99, 99), ints(1, 9, seed=1)
    return [warned(run, x, v) for v in (d, poke(d, 77_777, 0), 0, d)]


@native
def case_warning_source_line(jit):
    """Cast warnings and explicit ones point at the line that Python would blame."""

    def complain():
        warnings.warn("coarse grid", UserWarning, stacklevel=2)

    @jit
    def run(x, z):
        y = (x * 1e30).astype(np.float32)
        complain()
        return y, (z * 2).astype(np.float64)

    seen = []
    for x in (grid(), grid() * 1e20):
        with warnings.catch_warnings(record=True) as log:
            warnings.simplefilter("always")
            result = run(x, x + 1j)
        seen.append((result, [(w.category.__name__, w.lineno) for w in log]))
    return seen
