"""Views, shared memory and in-place updates."""

import numpy as np

from tests.conformance.helpers import grid, native


@native
def case_same_array_twice(jit):
    """Code compiled for distinct arguments is still right when both are one array."""

    @jit
    def step(a, b):
        a += 1
        c = b * 2
        a *= b
        return c + b

    a, b, both = grid(), grid(seed=1), grid(seed=2)
    return step(a, b), step(a, b), step(both, both), a, b, both


@native
def case_inplace_with_own_transpose(jit):
    """An in-place operator behaves as if an overlapping operand had been copied first."""

    @jit
    def fold(m):
        m += m.T
        m -= m[0]
        m[1:] += m[:-1]
        return m

    return fold(grid((320, 320))), fold(grid((320, 320), seed=1))


@native
def case_expression_before_mutation(jit):
    """An expression holds the values its inputs had then, however late it is used."""

    @jit
    def stale(x):
        before = x * 2 + 1
        view = x[::2]
        x[:] = 0.25
        after = x * 2 + 1
        view += 1
        return before - after, view * 1

    x = grid()
    return stale(x), stale(x), x


@native
def case_returned_views_share_memory(jit):
    """Slices, reshapes and transposes come back as views; flatten and arithmetic do not."""

    @jit
    def pieces(m):
        m *= 2
        return (
            m[1:, ::2],
            m.reshape(-1),
            m.T,
            m.ravel(),
            m.flatten(),
            m + 0,
            m * 1,
            m[:, ::-1].ravel(),
        )

    seen = []
    for seed in (0, 1):
        m = grid((400, 256), seed=seed)
        parts = pieces(m)
        m[5] = -1
        seen.append((parts, [np.shares_memory(p, m) for p in parts], [p.base is m for p in parts]))
    return seen


@native
def case_object_identity_of_results(jit):
    """Arguments come back as the same objects, and equal expressions as separate arrays."""

    @jit
    def echo(x):
        p, q = x * 2 + 1, x * 2 + 1
        return x, np.asarray(x), p, q, p, x.copy()

    seen = []
    for x in (grid(), grid(seed=1)):
        same, still, p, q, again, duplicate = echo(x)
        p += 1
        seen.append((same is x, still is x, again is p, duplicate is x, p, q, x))
    return seen


@native
def case_buffer_swap_in_time_loop(jit):
    """Swapping two names each step leaves the right data in each of the caller's arrays."""

    @jit
    def diffuse(old, new, steps):
        for _ in range(steps):
            new[1:-1] = old[1:-1] * 0.5 + (old[2:] + old[:-2]) * 0.25
            old, new = new, old
        return old

    a, b = grid(), grid(seed=1)
    return [diffuse(a, b, steps) is a for steps in (4, 5, 0, 1)], a, b


@native
def case_rebinding_or_inplace(jit):
    """A name that starts as a view is rebound by + but written through by +=."""

    @jit
    def windows(x, inplace):
        acc = x[:4]
        for i in range(1, 2000):
            if inplace:
                acc += x[i + 4 : i + 8]
            else:
                acc = acc + x[i : i + 4]
        return acc

    x, y = grid(3000), grid(3000)
    return windows(x, False), x, windows(y, True), y


@native
def case_row_swap_and_element_swap(jit):
    """Tuple assignment swaps elements, but rows are views and so one is duplicated."""

    @jit
    def mirror(x):
        n = len(x)
        for i in range(n // 2):
            x[i], x[n - 1 - i] = x[n - 1 - i], x[i]
        return x

    return mirror(grid(4000)), mirror(grid((4000, 8))), mirror(grid(4001))


@native
def case_mutating_methods(jit):
    """sort, fill, put, copyto and resize change the array that the caller holds."""

    @jit
    def churn(x):
        doubled = x * 2
        x.sort()
        x[:50].fill(7)
        x.put([60, 61], [-1, -2])
        np.copyto(x, doubled, where=doubled > 3.5)
        grown = x[:6] + 1
        grown.resize((3, 3), refcheck=False)
        return doubled + x, grown

    x = grid()
    return churn(x), churn(x), x
