"""Numbers in compiled loops mean what they mean in Python and in NumPy."""

import itertools
import math

import numpy as np
import pytest

from pijit import pijit, stats
from tests.support import BACKENDS, check_calls, check_compiled, mismatches, outcome, report_of

INTS = [0, 1, -1, 2, -7, 63, 64, 2**31, 2**53 + 1, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, -1.5, 2.5, 0.1, 2.0**53, 2.0**63, 1e308, 5e-324, -math.inf, math.nan]
SAMPLES = {
    "int": INTS,
    "float": FLOATS,
    "bool": [False, True],
    "complex": [0j, 1 + 2j, complex(-0.0, -3), 1e200 + 1e200j, complex(math.inf, 1), math.nan * 1j],
    "count": [0, 1, 2, 3, -1, -2, 62, 63, 64, 70],
    "int64": [np.int64(i) for i in INTS],
    "uint8": [np.uint8(i) for i in (0, 1, 7, 200, 255)],
    "float64": [np.float64(x) for x in FLOATS],
    "float32": [np.float32(x) for x in (0.0, 0.1, -2.5, 3e38, math.nan)],
}
REALS = ["int int", "float float", "int float", "float64 float", "int64 int"]
EXPRESSIONS = {
    "a + b": ["int int", "bool bool", "uint8 int", "float32 float", "complex float"],
    "a - b": ["int int", "int64 int", "float complex"],
    "a * b": ["int int", "int64 int", "float float", "float64 float", "complex complex"],
    "a / b": [*REALS, "complex complex", "complex float"],
    "a // b": REALS,
    "a % b": REALS,
    "divmod(a, b)": ["int int", "float64 float"],
    "a ** b": ["int count", "float float", "float count", "int64 count"],
    "a << b": ["int count", "int64 count"],
    "a >> b": ["int count", "int64 count"],
    "(a & b, a | b, a ^ b)": ["int int", "bool bool", "bool int"],
    "(a < b, a == b, a >= b)": [*REALS, "uint8 int"],
    "(min(a, b), max(a, b))": REALS,
    "(min(a, b, 0), max(1, a, 0.5, b))": ["float float", "int64 float"],
    "(a and b, a or b, not a)": ["int float"],
    "(-a, +a, abs(a))": ["int", "float", "int64", "complex"],
    "~a": ["int", "uint8"],
    "int(a)": ["float", "float64", "bool", "uint8"],
    "(float(a), bool(a), complex(a))": ["int", "float32"],
    "round(a)": ["float", "float64", "int64"],
    "(math.floor(a), math.ceil(a), math.trunc(a))": ["float", "int"],
    "(a ** 2, a ** 3)": ["int", "complex"],
    "(a ** -1, a ** 0.5)": ["int", "float"],
    "(a.real, a.imag, a.conjugate())": ["complex", "int"],
    "complex(a, b)": ["float int"],
    "(math.isnan(a), math.isinf(a), math.isfinite(a), math.fabs(a))": ["float"],
    "(math.degrees(a), math.radians(a))": ["float"],
    "(4, 5, 6)[a]": ["count", "int64"],
    "((1, 2.0), (3, 4.0))[a]": ["count"],
    "(a in (1, 2), a not in {63, -1})": ["int", "float"],
    "(a in (0.5, a), a in (1.0, 2.5))": ["float"],
    "a in range(-1, 64)": ["int", "int64"],
    "(any([a, b]), all((a, b)))": ["int float"],
    "sum([a, b, -a])": ["int int", "float float"],
    "round(a, 2)": ["float", "float64"],
    "pow(a, 5, b)": ["int int"],
    "len(range(a))": ["bool", "int"],
    **{f"math.{name}(a)": ["float"] for name in ("sqrt", "exp", "log", "sin", "acos", "atanh")},
    **{f"math.{name}(a, b)": ["float float"] for name in ("atan2", "pow", "fmod", "copysign")},
    "math.log(a, b)": ["float float"],
    "math.gcd(a, b)": ["int int"],
}


def in_a_loop(expression):
    """A function of `a` and `b`. Its loop is what makes it worth compiling."""
    source = f"def f(a, b=0):\n for _ in range(2):\n  result = {expression}\n return result"
    exec(source, names := {"math": math})
    return names["f"]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("expression", "kinds"), [(text, kinds) for text, all in EXPRESSIONS.items() for kinds in all]
)
def test_expression(expression, kinds, backend):
    function, samples = in_a_loop(expression), [SAMPLES[kind] for kind in kinds.split()]
    jitted, before, found = pijit(function, backend=backend), stats().native_calls, []
    calls, usual = list(itertools.product(*samples)), None
    for arguments in calls:
        want, got = outcome(function, arguments), outcome(jitted, arguments)
        if not isinstance(want.result, Exception) and not usual:
            usual = arguments
        if mismatches(want, got) or repr(want.result) != repr(got.result):
            found.append(f"{arguments}: {want.result!r}, {got.result!r}, {mismatches(want, got)}")
    assert not found, "\n".join(found[:4])
    if backend == "llvm":
        assert stats().native_calls - before >= len(calls) // 2
        assert not report_of(function, *usual).breaks


def factorial(n):
    product = 1
    for i in range(2, n + 1):
        product *= i
    return product


def fibonacci(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


def congruential(n):
    state = 12345
    for _ in range(n):
        state = (state * 6364136223846793005 + 1442695040888963407) % (2**61 - 1)
    return state


def grows_and_shrinks(n):
    value = 1
    for i in range(n):
        value = value * 3 if i % 100 < 50 else value // 3
    return value


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("function", [factorial, fibonacci, congruential, grows_and_shrinks])
def test_integers_outgrow_64_bits(function, backend):
    jitted = check_calls(function, [(10,), (150,), (20,)], backend=backend)
    assert jitted(300) == function(300)


def total_from_zero(values):
    total = 0
    for value in values:
        total += value
    return total


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint8, np.complex128, bool])
def test_a_variable_takes_the_type_of_what_is_added(dtype):
    check_compiled(total_from_zero, np.arange(200).astype(dtype))
    check_calls(total_from_zero, [(np.ones(n, dtype),) for n in (2, 0, 1)], native=False)


def halves(n):
    value = n
    while value > 1:
        value = value // 2 if value % 2 == 0 else value / 3
    return value


def first_above(values, limit):
    best = None
    for value in values:
        if value > limit and (best is None or value < best):
            best = value
    return best


def escape_time(c):
    z = 0
    for step in range(100):
        z = z * z + c
        if abs(z) > 2:
            return step, z
    return -1, z


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("function", "calls"),
    [
        (halves, [(96,), (64,), (7,)]),
        (first_above, [(np.arange(9.0), 3.5), (np.arange(9.0), 30.0)]),
        (escape_time, [(0.3 + 0.6j,), (-0.1 + 0.1j,)]),
    ],
)
def test_a_variable_changes_its_type(function, calls, backend):
    check_compiled(function, *calls[0], backend=backend)
    check_calls(function, calls, backend=backend)


def test_division_by_zero_raises_in_python_and_warns_in_numpy():
    def reciprocals(values, switch):
        divisor, total = 2.0, 0.0
        for i in range(len(values)):
            divisor = values[i] if i < switch else float(values[i])
            total += 1 / divisor
        return total

    values = np.array([1.0, 2.0, 0.0, 4.0])
    check_calls(reciprocals, [(values, 1), (values, 4), (values, 2)])
