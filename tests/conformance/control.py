"""Control flow and the life of local variables."""

import math

import numpy as np

from tests.conformance.helpers import N, attempt, grid, native, poke


@native
def case_finally_runs_on_every_exit(jit):
    """finally runs on continue, break, return and error alike."""

    @jit
    def run(x, marks):
        for i in range(3000):
            try:
                if x[i] < 0.6:
                    continue
                if x[i] == 5:
                    break
                if x[i] == 6:
                    return i
                marks[i] += 2
            finally:
                marks[i] += 1
        return -1

    x, marks = grid(3000), np.zeros(3000)
    return [attempt(run, v, marks) for v in (x, poke(x, 700, 5), poke(x, 900, 6), x[:99])], marks


@native
def case_context_manager_entered_once(jit):
    """A with block enters and exits once, sees the error, and may swallow it."""
    log = []

    class Scope:
        def __enter__(self):
            log.append("enter")
            return 2.0

        def __exit__(self, kind, error, trace):
            log.append(kind and kind.__name__)
            return kind is IndexError

    @jit
    def run(x, i):
        with Scope() as k:
            y = x * k + 1
            print("inside")
            y = y * x[i]
        return y - 1

    x = grid()
    return run(x, 0), run(x, 1), run(x, N), log


@native
def case_break_and_else(jit):
    """else belongs to the loop that finished, and break leaves only the inner one."""

    @jit
    def search(m, wanted):
        clean = 0
        for i in range(m.shape[0]):
            for j in range(m.shape[1]):
                if m[i, j] == wanted:
                    break
            else:
                clean += 1
                continue
            if j == 0:
                break
        else:
            return clean, -1, -1
        return clean, i, j

    m = grid((120, 50))
    return [search(m, wanted) for wanted in (9.0, 1.0, float(m[60, 0]), float(m[0, 0]))]


@native
def case_recursion(jit):
    """Recursion on array halves works, and runaway recursion raises RecursionError."""

    @jit
    def tree(x):
        if len(x) <= 64:
            return x[:1] * 2 + x[-1:]
        return tree(x[: len(x) // 2]) + tree(x[len(x) // 2 :])

    @jit
    def depth(n):
        return 0 if n == 0 else depth(n - 1) + 1

    return tree(grid()), tree(grid(999)), depth(100), type(attempt(depth, 10**7)).__name__


@native
def case_loop_variable_afterwards(jit):
    """The loop variable keeps its last value, may be reassigned, and is unbound if never set."""

    @jit
    def run(x, start, stop, step):
        for i in range(start, stop, step):
            x[i] += 1
            i += 10
            stop -= 1
        return i, stop

    x = np.zeros(4000)
    bounds = ((0, 4000, 1), (3999, -1, -3), (5, 5, 1), (0, 9, 0), (0, 9.0, 1))
    return [attempt(run, x, *b) for b in bounds], x


@native
def case_walrus_and_comprehension_scope(jit):
    """A walrus binds outside its comprehension, and the comprehension's variable does not."""

    @jit
    def run(x, tolerance):
        i, rounds = -7, 0
        while (error := (x * x).max()) > tolerance:
            x = x * 0.5
            rounds += 1
        big = [(last := i) for i in range(2000) if x[i] * x[i] > error / 2]
        return x, rounds, i, last, len(big)

    return run(grid(), 0.01), run(grid(), 1e-6), run(grid(seed=1), 9.0)


@native
def case_truth_values(jit):
    """and/or return an operand, NaN is true, and a long array has no truth value."""

    @jit
    def run(x, flag):
        y = x * 2 + 1
        if flag:
            y = -y
        return y, flag and 3, flag or "no", not flag

    x = grid()
    flags = (1, 0, 0.0, math.nan, None, [], "a", np.zeros(1), np.float32(2), x)
    return [attempt(run, x, flag) for flag in flags]


@native
def case_argument_binding(jit):
    """Positional-only, keyword-only and starred arguments bind, or fail, as in Python."""

    @jit
    def run(x, /, k=2, *extra, bias=0.0, **named):
        return x * k + bias + sum(extra), list(named)

    x = grid()
    return (
        run(x),
        run(x, 3),
        run(x, bias=1.0, k=4),
        run(x, 1, 2, 3),
        run(x, x=1, b=2),
        run(x, b=2, x=1),
        attempt(run),
        attempt(run, x, 1, k=2),
    )


@native
def case_range_near_64_bit_limit(jit):
    """Ranges that touch or cross the 64-bit limits end where they should."""

    @jit
    def run(start, stop, step):
        count = last = 0
        for last in range(start, stop, step):
            count += 1 + (last & 1)
        return count, last

    top = 2**63 - 1
    bounds = (
        (0, 5000, 1),
        (top - 5000, top, 7),
        (top - 2000, top + 2000, 1),
        (-top, top, 2**53),
        (9, -top, -top),
    )
    return [run(*b) for b in bounds]
