"""Integer arithmetic: unbounded Python ints, wrapping NumPy ints, division."""

import math

import numpy as np

from tests.conformance.helpers import attempt, ints, native, poke, warned


@native
def case_python_int_outgrows_64_bits(jit):
    """A Python int that passes 2**63 midway through a loop keeps every digit."""

    @jit
    def cubes(n, start):
        total = start
        for i in range(n):
            total += i * i * i * i * i
        return total

    return cubes(1000, 0), cubes(1000, 0), cubes(9000, 0), cubes(3000, -(2**63)), cubes(10, 2**80)


@native
def case_floor_division_signs(jit):
    """Scalar and array division round down, and remainders take the divisor's sign."""

    @jit
    def table(x, d):
        q, r = np.zeros(4000, np.int64), np.zeros(4000, np.int64)
        for i in range(-2000, 2000):
            q[i], r[i] = i // d, i % d
        return q, r, x // d, x % d, np.fmod(x, d)

    x = ints(-5000, 5000)
    return [table(x, d) for d in (7, -7, 8, -8, -1)]


@native
def case_most_negative_integer(jit):
    """The most negative int64 over -1 wraps in NumPy, grows in Python and never traps."""

    @jit
    def arrays(x, d):
        return x // d, x % d, abs(x), -x

    @jit
    def scalars(low, d):
        last = 0
        for i in range(2000, -1, -1):
            last = (low + i) // d + abs(low + i) + (low + i) % d
        return last

    x = poke(ints(-99, 99), 70_000, -(2**63))
    return warned(arrays, x, 3), warned(arrays, x, -1), scalars(-5, -1), scalars(-(2**63), -1)


@native
def case_numpy_scalar_wraps_with_warning(jit):
    """A NumPy integer accumulator wraps at its own width and warns when it does."""

    @jit
    def digest(x):
        h = x[0]
        for i in range(1, len(x)):
            h = h * 31 + x[i]
        return h

    quiet = np.zeros(3000, np.int32)
    return [
        warned(digest, x) for x in (quiet, quiet + 5, ints(0, 99, 3000), ints(0, 9, 3000, "u1"))
    ]


@native
def case_power_changes_type(jit):
    """Python ** may give an int, a float or a complex; integer arrays reject negative powers."""

    @jit
    def scalar(base, e):
        s = 0
        for i in range(1, 2000):
            s += (base * i) ** e
        return s

    @jit
    def array(x, e):
        return x**e + 1

    pairs = ((1, 2), (1, 9), (1, -1), (1.0, 0.5), (-1.0, 0.5), (0, -1), (1e200, 2))
    x = ints(2, 50)
    return [attempt(scalar, *p) for p in pairs], [attempt(array, x, e) for e in (2, 41, -2.0, -2)]


@native
def case_float_to_int_conversions(jit):
    """round ties to even, and int, floor and round give unbounded ints or raise."""

    @jit
    def convert(x):
        a = b = c = 0
        for v in x:
            a += int(v)
            b += round(v)
            c += math.floor(v)
        return a, b, c

    x = np.arange(-1000, 3000) * 0.5
    return [attempt(convert, poke(x, 700, v)) for v in (0.5, 1e25, np.nan, np.inf)]
