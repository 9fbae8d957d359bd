"""Result types: promotion, weak scalars, narrow and unusual dtypes."""

import math

import numpy as np

from tests.conformance.helpers import (
    N,
    attempt,
    exact,
    grid,
    ints,
    native,
    noise,
    poke,
)


@native
@exact
def case_weak_float_keeps_float32(jit):
    """A Python float is rounded to float32 first, while np.float64 widens the array."""

    @jit
    def scale(x, k):
        return (x * k + 0.1) / 3

    x = noise(dtype=np.float32)
    return [scale(x, k) for k in (0.1, 0.1, np.float64(0.1), np.float32(0.1), np.array(0.1), 0.1)]


@native
def case_narrow_intermediates_wrap(jit):
    """Every intermediate of a fused integer expression wraps at the array's own width."""

    @jit
    def blend(a, b):
        return ((a + b) // 2 + (a * b >> 3)) ^ (a - b > a)

    kinds = (np.uint8, np.int8, np.int16, np.uint32)
    return [blend(ints(0, 127, dtype=t) * 2, ints(0, 127, dtype=t, seed=1) * 2) for t in kinds]


@native
def case_uint64_meets_int64(jit):
    """Mixed 64-bit signedness adds in float64 but compares exactly."""

    @jit
    def mix(u, s):
        return u + s, u > s, u == s, u + 1, (u >> 1) + 1

    u = ints(2**63 - 50, 2**63 + 50, dtype=np.uint64)
    return mix(u, ints(-9, 9)), mix(u, np.full(N, 2**63 - 1))


@native
@exact
def case_float16_rounds_each_step(jit):
    """Half-precision results are rounded after every operation, not once at the end."""

    @jit
    def poly(x, y):
        return (x * y + x) * y - x / y + 0.1

    return [poly(noise(dtype=np.float16, seed=s), noise(dtype=np.float16, seed=9)) for s in (0, 1)]


@native
def case_zero_dim_and_scalar(jit):
    """Scalars, 0-d arrays and Python numbers come back as the very types NumPy gives."""

    @jit
    def probe(x, z):
        y = x * 2 + z
        return y.max(), y[3], y[3, ...], z + 1, z[()], np.asarray(y[0]), y[1].item(), float(y[2])

    x = grid(dtype=np.float32)
    return [probe(x, z) for z in (np.array(1, np.float32), np.float32(1), np.array(2.0))]


@native
def case_float_functions_of_small_ints(jit):
    """sqrt picks the smallest float that holds the integer dtype; true division does not."""

    @jit
    def root(x):
        return np.sqrt(x) + 1, x / (x + 1), x**2, x * 0.5

    return [root(ints(1, 100).astype(t)) for t in ("u1", "i2", "i4", "u8")]


@native
def case_inplace_casting_rule(jit):
    """In-place operators keep the dtype and refuse casts that are not same_kind."""

    @jit
    def bump(x, y):
        x += y * 2
        x *= 3
        return x

    pairs = (("f4", "f8"), ("i8", "i8"), ("i8", "f8"), ("i1", "i8"), ("u1", "i1"), ("f8", "c16"))
    return [attempt(bump, ints(0, 99).astype(a), ints(0, 99, seed=1).astype(b)) for a, b in pairs]


@native
def case_store_converts_or_raises(jit):
    """Storing a scalar truncates floats, and rejects NaN and Python ints out of range."""

    @jit
    def fill(out, start, step):
        for i in range(len(out)):
            out[i] = start + i * step

    seen = []
    for start, step in ((-900.5, 0.7), (0, 3), (0, 20), (math.nan, 1.0), (math.inf, 1.0)):
        out = np.zeros(3000, np.int16)
        seen.append((attempt(fill, out, start, step), out))
    return seen


@native
def case_non_numeric_dtypes(jit):
    """Time, object, string and long double arrays go through the same code unharmed."""

    @jit
    def double(x, y):
        return x + y + y, x < y + x

    n = np.arange(4000)
    span = poke(n.astype("m8[s]"), 7, np.timedelta64("NaT", "s"))
    operands = (
        (n * 1.0, n),
        (span, n.astype("m8[ms]")),
        (n.astype(object) << 70, n.astype(object)),
        (n.astype("U4"), n.astype("U4")),
        (n.astype(np.longdouble) / 3, n),
    )
    return [double(x, y) for x, y in operands]
