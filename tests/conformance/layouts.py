"""Memory layouts and array subclasses."""

import numpy as np

from tests.conformance.helpers import N, attempt, grid, native


@native
def case_strides_change_between_calls(jit):
    """Reversed, stepped and zero strides work after compiling for a contiguous array."""

    @jit
    def affine(x):
        out = x * 2 + 1
        for i in range(2000):
            out[i] += x[i]
        return out

    big = grid(3 * N)
    views = (
        big[:N],
        big[N : 2 * N],
        big[:N][::-1],
        big[::3],
        big[::-3],
        np.broadcast_to(big[:1], N),
    )
    return [affine(v) for v in views]


@native
def case_read_only_arrays(jit):
    """Writing to a read-only array raises, even to one that was writeable a call ago."""

    @jit
    def accumulate(x):
        for i in range(1, 3000):
            x[i] += x[i - 1]

    @jit
    def read(x):
        return x * 2 + 1, x[::2]

    x = grid()
    accumulate(x)
    accumulate(x)
    read(x)
    x.flags.writeable = False
    frozen = np.frombuffer(grid().tobytes())
    return attempt(accumulate, x), attempt(accumulate, frozen), read(x), x, frozen


@native
def case_unaligned_and_record_fields(jit):
    """Unaligned buffers, and fields whose stride is no multiple of their size, work in place."""

    @jit
    def update(x):
        x *= 2
        x += 1
        return x * x

    odd = np.zeros(8 * N + 1, np.uint8)[1:].view(np.float64)
    records = np.zeros(N, [("tag", "u1"), ("value", "f8"), ("rest", "i2")])
    odd[:] = records["value"] = grid()
    records["tag"] = records["rest"] = 9
    return update(grid()), update(odd), update(records["value"]), odd, records.view(np.uint8)


@native
def case_masked_arrays(jit):
    """Masks spread through arithmetic and hide elements from reductions."""

    @jit
    def stats(x):
        y = x * 2 + 1
        return y, y.sum(), y.max(), 1 / (x - 1)

    x = grid()
    with np.errstate(all="ignore"):
        return stats(x), stats(np.ma.masked_greater(x, 1.5)), stats(x)


@native
def case_array_ufunc_override(jit):
    """A subclass's __array_ufunc__ sees each operation, unfused and in order."""
    log = []

    class Logged(np.ndarray):
        def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
            log.append((ufunc.__name__, method))
            plain = [np.asarray(v) for v in inputs]
            return np.asarray(getattr(ufunc, method)(*plain, **kwargs)).view(Logged)

    @jit
    def norm(x, y):
        return np.sqrt(x * x + y * y).max()

    x, y = grid(), grid(seed=1)
    return norm(x, y), norm(x, y.view(Logged)), norm(x.view(Logged), y), log


@native
def case_reshape_view_depends_on_layout(jit):
    """reshape copies or not by layout, so a write through it may or may not reach the input."""

    @jit
    def stamp(m):
        flat = m.reshape(-1)
        flat[::7] = 0
        return flat * 2 + 1

    inputs = (
        grid((400, 256)),
        grid((256, 400)).T,
        grid((400, 512))[:, ::2],
        grid((400, 300))[:, :256],
    )
    return [(stamp(m), m) for m in inputs]
