"""Every entry of the op table against NumPy, over dtypes, layouts, sizes and special values."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from pijit import pijit
from pijit.backend.ir.types import DTYPES
from pijit.backend.ops import REDUCTIONS, SCANS, UFUNCS
from tests.support import (
    BACKENDS,
    LAYOUTS,
    NATIVE,
    check,
    check_calls,
    check_compiled,
    laid_out,
    outcome,
    report_of,
)

SHAPES = [(0,), (1,), (3,), (32,), (37,), (0, 3), (1, 5), (4, 8), (7, 19), (2, 3, 11), (150, 301)]
MODES = [{"backend": NATIVE}, {"backend": NATIVE, "exact": True}, {"backend": "numpy"}]
FLOATS = [np.dtype(np.float32), np.dtype(np.float64)]


def each(functions):
    return pytest.mark.parametrize("function", functions, ids=lambda function: function.__name__)


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def native_dtypes(function):
    """The dtypes for which the ufunc has a loop of its own and the table has a formula."""
    loops = {signature.partition("->")[0] for signature in function.types}
    kinds = UFUNCS[function].kinds
    return [d for d in DTYPES.values() if d.kind in kinds and d.char * function.nin in loops]


def calling(function):
    return (lambda x: function(x)) if function.nin == 1 else (lambda x, y: function(x, y))


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        small = [n for n in (-7, -2, -1, 0, 1, 2, 7, info.bits - 1, info.bits) if n >= info.min]
        return np.array([info.min, info.min + 1, *small, info.max - 1, info.max], dtype)
    if dtype.kind == "c":
        parts = [0.0, -0.0, 1.0, -2.0, np.inf, -np.inf, np.nan]
        return np.array([complex(a, b) for a in parts for b in parts], dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 1.5, 2, 3, 1000, info.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def every_combination(values, count):
    """Operands that pair each value with each, too many to be compiled inline."""
    return [np.tile(grid.ravel(), 17) for grid in np.meshgrid(*[values] * count)]


def sample(rng, dtype, shape, specials=False):
    if dtype.kind in "biu":
        values = rng.integers(dtype.kind != "b", 2 if dtype.kind == "b" else 100, shape)
        values *= rng.choice([-1, 1], shape) if dtype.kind == "i" else 1
    else:
        values = rng.uniform(-3, 3, shape)
        values = values + 1j * rng.uniform(-3, 3, shape) if dtype.kind == "c" else values
    values = values.astype(dtype)
    if specials and values.size and dtype.kind != "c":
        values.flat[rng.integers(values.size, size=4)] = rng.choice(special_values(dtype), 4)
    return values


def has_numpys_bits(function, dtype):
    if dtype.kind == "c":
        return function not in (np.multiply, np.square, np.absolute)
    return not UFUNCS[function].c_name


@each(UFUNCS)
@examples(6)
@given(seed=st.integers(0, 2**32))
def test_ufunc(function, seed):
    rng = np.random.default_rng([seed, *function.__name__.encode()])

    def one_of(choices):
        return choices[rng.integers(len(choices))]

    dtype, shape, mode = one_of(native_dtypes(function)), one_of(SHAPES), one_of(MODES)
    operands = [
        laid_out(sample(rng, dtype, shape, one_of([False, True])), one_of(LAYOUTS))
        for _ in range(function.nin)
    ]
    bits = mode.get("exact", False) or has_numpys_bits(function, dtype)
    may_be_reversed = any(x.size == 1 or not x.flags.forc for x in operands)
    depends_on_steps = function is np.power or (UFUNCS[function].c_name and may_be_reversed)
    native = not (mode.get("exact") and (dtype.kind == "c" or depends_on_steps))
    check(calling(function), *operands, bits=bits, native=native, **mode)


@each([function for function in UFUNCS if function.nin == 2])
@examples(2)
@given(seed=st.integers(0, 2**32))
def test_mixed_dtypes_promote_or_raise(function, seed):
    rng = np.random.default_rng([seed, *function.__name__.encode()])
    dtypes = [list(DTYPES.values())[index] for index in rng.integers(len(DTYPES), size=2)]
    operands = [sample(rng, d, shape) for d, shape in zip(dtypes, [(5, 9), (9,)], strict=True)]
    bits = has_numpys_bits(function, np.result_type(*dtypes))
    check(calling(function), *operands, bits=bits, native=False)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.cbrt(x[::-1]),
        lambda x: np.tan(x.reshape(10, -1)[::-1, ::-1]),
        lambda x: x[::-1] ** 1.3,
        lambda x: x ** x[::-1],
        lambda x: np.arctan2.outer(x[:1], x[::-1]),
        lambda x: np.arctan2(x * 2, 0.3, out=x[::-1]),
    ],
)
def test_exact_bits_of_reversed_operands(function):
    check(function, np.linspace(0.1, 1.5, 500), exact=True, native=False)


@each(UFUNCS)
def test_special_values(function):
    """Results and warnings. One dtype of each kind stands for it, except for floats."""
    wanted = ("bool", "int8", "int64", "uint32", "float32", "float64", "complex128")
    for dtype in (d for d in native_dtypes(function) if d.name in wanted):
        operands = every_combination(special_values(dtype), function.nin)
        if UFUNCS[function].fails and dtype.kind in "iu":
            harmless = (operands[1] != 0) & (operands[1].astype(int) != -1)
            check(calling(function), *(x[harmless] for x in operands))
        is_exact = bool(UFUNCS[function].c_name)
        bits = is_exact or has_numpys_bits(function, dtype)
        is_numpys = dtype.kind == "f" and function in (np.power, np.fmax, np.fmin)
        check(calling(function), *operands, bits=bits, exact=is_exact, native=not is_numpys)


@each([function for function, op in UFUNCS.items() if op.warns])
def test_each_special_value_warns_as_in_numpy(function):
    """Alone among ordinary values, so that no other element's warning stands in for its own."""
    for dtype in (d for d in native_dtypes(function) if d.name in ("float64", "complex128")):
        values = special_values(dtype)
        if dtype.kind == "c":
            values = np.array([*values[::3], 1e308 + 1e308j, complex(np.nan, 1e308)])
        calls = []
        for numbers in itertools.product(values, repeat=function.nin):
            calls.append(
                [np.full(37, 1 if function is np.arccosh else 0.5, dtype) for _ in numbers]
            )
            for operand, number in zip(calls[-1], numbers, strict=True):
                operand[len(calls) % 37] = number
        plain, jitted = calling(function), pijit(calling(function))
        for operands in calls:
            assert outcome(jitted, operands).warnings == outcome(plain, operands).warnings, operands


@pytest.mark.parametrize(
    ("dividend", "divisor"),
    [(np.inf, 3e-309 + 5e-324j), (complex(0, np.nan), 3e-309j), (1.5e308 - 1e308j, 1 - 2j)],
)
def test_complex_division_warns_of_an_overflow_on_the_way(dividend, divisor):
    x, y, holes = np.ones(37, complex), np.ones(37, complex), np.full(3700, complex(np.nan, 0))
    x[5], y[5] = dividend, divisor
    check_calls(lambda x, y: x / y, [(x, y), (holes, holes), (x, y)], bits=False, dynamic=True)


@pytest.mark.parametrize("source", DTYPES.values(), ids=str)
def test_casts(source):
    targets = [d for d in DTYPES.values() if source.kind != "c" or d.kind in "bc"]

    def convert(x):
        results = []
        for dtype in targets:
            results.append(x.astype(dtype))
        return results

    check_compiled(convert, np.linspace(0, 127.9, 41).astype(source))
    check(convert, *every_combination(special_values(source), 1))


@pytest.mark.parametrize("name", ["sum", "min", "max", "any", "all", "mean", "var", "std"])
@examples(14)
@given(seed=st.integers(0, 2**32))
def test_reduction(name, seed):
    rng = np.random.default_rng([seed, *name.encode()])

    def one_of(choices):
        return choices[rng.integers(len(choices))]

    dtype, shape, mode = one_of([*DTYPES.values(), *FLOATS * 3]), one_of(SHAPES), one_of(MODES)
    axes = [None, *range(-1, len(shape)), *itertools.combinations(range(len(shape)), 2)]
    axis, keepdims, function = one_of(axes), one_of([False, True]), getattr(np, name)
    values = rng.integers(0, 5, shape).astype(dtype)  # their sum is the same in any order
    if name in ("var", "std") and values.size > 1000:
        values = values[:9, :14]
    if dtype.kind == "f" and values.size and one_of([False, True]):
        values.flat[rng.integers(values.size)] = one_of([np.nan, np.inf, -np.inf])
    native = math.prod(shape) > 1 and 1 not in shape and dtype.kind != "c"
    check(
        lambda x: function(x, axis=axis, keepdims=keepdims),
        laid_out(values, one_of(LAYOUTS)),
        bits=mode.get("exact", False) or name not in ("var", "std"),
        native=native and not mode.get("exact") and bool(np.isfinite(values).all()),
        **mode,
    )


def check_along_an_axis(function, rng, dtypes, bits=True):
    """Any dtype, shape and layout, on each target, with special values, and a wrong axis too."""

    def one_of(choices):
        return choices[rng.integers(len(choices))]

    dtype, shape, mode = one_of(dtypes), one_of(SHAPES), one_of(MODES)
    axis = one_of([None, *range(-1, len(shape)), *range(len(shape) + 1)])
    values = rng.choice([1, 1, 1, 2, 0, 3], shape).astype(dtype)  # sums are exact in any order
    if dtype.kind == "c":
        values.imag = rng.integers(0, 3, shape)
    is_special = dtype.kind == "f" and values.size and one_of([False, True])
    if is_special:
        values.flat[rng.integers(values.size, size=2)] = one_of([np.nan, np.nan, np.inf, -np.inf])
    check(
        lambda x: function(x * 1 if dtype.kind != "b" else ~x, axis=axis),
        laid_out(values, one_of(LAYOUTS)),
        bits=bits,
        native=axis != len(shape) and "exact" not in mode,
        **mode,
    )


@pytest.mark.parametrize("op", [*REDUCTIONS.values(), *SCANS.values()], ids=lambda op: op.name)
@examples(8)
@given(seed=st.integers(0, 2**32))
def test_reduce_and_accumulate(op, seed):
    dtypes = [dtype for dtype in [*DTYPES.values(), *FLOATS * 2] if dtype.kind in op.kinds]
    check_along_an_axis(op.reference, np.random.default_rng([seed, *op.name.encode()]), dtypes)


@pytest.mark.parametrize(
    "name",
    """argmin argmax count_nonzero cumsum prod nansum nanprod nancumsum nancumprod nanmin nanmax
    nanargmin nanargmax nanmean nanvar nanstd""".split(),  # noqa: SIM905
)
@examples(6)
@given(seed=st.integers(0, 2**32))
def test_function_along_an_axis(name, seed):
    rng, dtypes = np.random.default_rng([seed, *name.encode()]), [*DTYPES.values(), *FLOATS * 5]
    check_along_an_axis(getattr(np, name), rng, dtypes, bits=name not in ("nanvar", "nanstd"))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_exp_and_powers_are_accurate(dtype):
    def functions(z):
        return np.exp(z), z**3, z.mean(), z.std()

    z = sample(np.random.default_rng(0), np.dtype(dtype), 5001) * 9 + 4
    assert not report_of(functions, z).host_ops
    for got, true in zip(pijit(functions)(z), functions(z.astype(np.clongdouble)), strict=True):
        assert np.all(abs(got - true) <= 4 * np.spacing(abs(got)))


@pytest.mark.parametrize("state", ["warn", "ignore"])
def test_complex_functions_of_special_values_are_numpys(state):
    z = np.tile(special_values(np.dtype(complex)), 2)
    with np.errstate(all=state):
        check_calls(
            lambda z: (np.exp(z), z**3, z < z[::-1], z >= 1),
            [[np.ones_like(z)], [z], [z], [np.full_like(z, 709.9 + 1j)]],
            bits=False,
            native=False,
        )


@pytest.mark.parametrize("name", ["sum", "min", "max", "mean"])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_special_values_in_reductions(name, axis):
    function, calls = getattr(np, name), []
    for fill, first, second in [
        (1, 1, 1),
        (-0.0, -0.0, -0.0),
        (1, np.inf, -np.inf),
        (1, 1e308, 1e308),
        (1, np.nan, 1),
        (1, np.inf, np.inf),
        (1, -np.inf, np.nan),
    ]:
        calls.append([x := np.full((9, 21), fill, float)])
        x[3, 4], x[3, 20], x[8, 4] = first, second, second
    check_calls(lambda x: function(x, axis=axis), calls)


def several_errors(x, y):
    quotient = x / y
    logarithm = np.log(y)
    unused = np.sqrt(-x)  # noqa: F841
    again = x / y
    return np.minimum(quotient * 1e308 * 10, 1), np.where(y > 0, logarithm, 0) + again


def error_in_place(x, y):
    x += 1
    x /= y
    y -= 1
    return x


def error_in_a_sum(x, y):
    return (x * 1e308).sum(), (x / y).max(), (x * 1e300).astype(np.float32)


def error_before_a_failure(x, y):
    x += 1
    quotient = x / y
    return quotient, y[int(x[0]) + 10**6]


def errors_in_a_loop(x, y):
    for _ in range(5):
        x = np.minimum(x / y, 2)
    return x


ERRING = [several_errors, error_in_place, error_in_a_sum, error_before_a_failure, errors_in_a_loop]


def operands_with_a_zero(size):
    x, y = np.ones(size), np.ones(size)
    y[-2] = 0
    return x, y


@each(ERRING)
@pytest.mark.parametrize("size", [5, 101, 70_001])
@pytest.mark.parametrize("backend", BACKENDS)
def test_warnings_have_numpys_text_line_count_and_order(function, size, backend):
    check(function, *operands_with_a_zero(size), backend=backend)


@each(ERRING)
@pytest.mark.parametrize("backend", BACKENDS)
def test_warnings_as_errors(function, backend):
    check(function, *operands_with_a_zero(101), action="error", backend=backend)


@each(ERRING)
@pytest.mark.parametrize(
    "state",
    [{"all": "ignore"}, {"divide": "raise"}, {"divide": "ignore", "over": "raise"}],
    ids=str,
)
def test_errstate(function, state):
    with np.errstate(**state):
        check(function, *operands_with_a_zero(101))


def test_underflow_is_reported_when_asked_for():
    with np.errstate(under="raise"):
        check(lambda x: x * x, np.full(50, 1e-200), native=False)
