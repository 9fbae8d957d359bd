"""Whatever compiled code assumed may change between calls, or during one."""

import gc
import types

import numpy as np

from tests.conformance.helpers import attempt, grid, ints, native

GAIN = 2.0
RATE = 1.0


def shape_fn(x):
    return x * 2


@native
def case_global_rebound(jit):
    """A global's new value, new type or deletion takes effect on the next call."""
    global GAIN

    @jit
    def amplify(x):
        return x * GAIN + 1

    x = ints(0, 99)
    seen = [amplify(x), amplify(x)]
    GAIN = 3.5
    seen.append(amplify(x))
    GAIN = 3
    seen.append(amplify(x))
    del GAIN
    seen.append(attempt(amplify, x))
    GAIN = 2.0
    return seen


@native
def case_closure_cell_changes(jit):
    """A closure sees its variable being rebound by the enclosing function."""
    offset = 1.0

    @jit
    def lift(x):
        return x * 2 + offset

    x = grid()
    seen = [lift(x), lift(x)]
    offset = -4.0
    seen.append(lift(x))
    offset = grid(seed=1)
    return seen, lift(x)


@native
def case_callee_replaced(jit):
    """Rebinding a global callee replaces the copy that was inlined."""
    global shape_fn

    @jit
    def run(x):
        return shape_fn(x + 1) - 1

    x, original = grid(), shape_fn
    seen = [run(x), run(x)]
    shape_fn = np.sqrt
    seen.append(run(x))
    shape_fn = original
    return seen, run(x)


@native
def case_code_object_swapped(jit):
    """Assigning to a callee's __code__ changes what its callers compute."""

    def callee(x):
        return x * 2

    def other(x):
        return x * x - 5

    @jit
    def run(x):
        return callee(x + 1) + 1

    x = grid()
    seen = [run(x), run(x)]
    callee.__code__ = other.__code__
    return seen, run(x)


@native
def case_numpy_function_patched(jit):
    """Patching an attribute of the numpy module is seen, and so is undoing the patch."""

    @jit
    def run(x):
        return np.cbrt(x * 8) + 1

    x, original = grid(), np.cbrt
    seen = [run(x), run(x)]
    np.cbrt = np.square
    try:
        seen.append(run(x))
    finally:
        np.cbrt = original
    return seen, run(x)


@native
def case_nested_attribute_changes(jit):
    """Every link of an attribute chain may be changed between calls."""

    @jit
    def run(x, config):
        return x * config.solver.dt + config.solver.source

    config = types.SimpleNamespace(solver=types.SimpleNamespace(dt=0.5, source=1.0))
    x = grid()
    seen = [run(x, config), run(x, config)]
    config.solver.dt = 0.25
    seen.append(run(x, config))
    config.solver = types.SimpleNamespace(dt=2, source=x)
    seen.append(run(x, config))
    del config.solver.dt
    return seen, attempt(run, x, config)


@native
def case_list_grows_and_shrinks(jit):
    """A loop unrolled over a list follows changes to its length and its items."""

    @jit
    def horner(x, coefficients):
        y = np.zeros_like(x)
        for c in coefficients:
            y = y * x + c
        return y

    x, coefficients = grid(), [1.0, 2.0]
    seen = [horner(x, coefficients), horner(x, coefficients)]
    coefficients.append(3.0)
    seen.append(horner(x, coefficients))
    coefficients[0] = 1j
    seen.append(horner(x, coefficients))
    coefficients.clear()
    return seen, horner(x, coefficients)


@native
def case_equal_constants_of_other_types(jit):
    """1, 1.0, True and 1+0j are equal but never share compiled code."""

    @jit
    def run(x, k):
        return x * k + k, k + k

    x = grid() > 1
    return [run(x, k) for k in (1, 1, 1.0, True, 1 + 0j, np.int8(1), np.True_, 1)]


@native
def case_sizes_zero_and_one(jit):
    """Code compiled for general sizes broadcasts size one and handles size zero."""

    @jit
    def run(a, b):
        c = a * b + a
        return c, c.sum(axis=0)

    shapes = (
        ((400, 256), (400, 256)),
        ((300, 200), (300, 200)),
        ((300, 1), (300, 200)),
        ((300, 200), (1, 200)),
        ((0, 200), (1, 200)),
        ((1, 1), (1, 1)),
        ((300, 2), (300, 200)),
    )
    return [attempt(run, grid(a), grid(b, seed=1)) for a, b in shapes]


@native
def case_many_shapes_and_values(jit):
    """Hundreds of distinct sizes and scalars neither go stale nor recompile without end."""

    @jit
    def run(x, step, rate):
        y = x * rate + step
        return y[len(x) // 2 :][:3] / len(x)

    x = grid(20_000)
    return [run(x[: 10_000 + 13 * step], step, step / 8) for step in range(400)]


@native
def case_global_changed_by_callee(jit):
    """A global that a callee changes in mid-loop is not treated as loop-invariant."""

    def retune(i):
        if i % 700 == 699:
            globals()["RATE"] = RATE * 2

    @jit
    def run(x):
        out = np.empty(len(x))
        for i in range(len(x)):
            retune(i)
            out[i] = x[i] * RATE
        return out

    return run(grid(3000)), run(grid(3000)), RATE


@native
def case_recycled_object_addresses(jit):
    """A new function or class that reuses a dead one's address is not mistaken for it."""

    @jit
    def run(x, function, holder):
        return function(x) * holder.k + 1

    x, seen = grid(), []
    for k in range(6):
        function = (lambda v: v + 1) if k % 2 else (lambda v: v * v)
        holder = type("Holder", (), {"k": k})
        seen.append(run(x, function, holder))
        del function, holder
        gc.collect(0)
    return seen
