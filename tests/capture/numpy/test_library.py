"""The functions of NumPy's that are made of graph operations, against NumPy itself.

TEST_EXAMPLES sets how many examples each case gets.
"""

import itertools
import os
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

from tests.library_cases import CASES, STEPS, Case
from tests.support import (
    BACKENDS,
    LAYOUTS,
    check_calls,
    check_compiled,
    laid_out,
    mismatches,
    outcome,
    report_of,
)

EXAMPLES = int(os.environ.get("TEST_EXAMPLES", "0"))
DTYPES = ["f8", "f4", "i8", "i2", "u1", "?", "c16", "c8"]
SPECIALS = [np.nan, -0.0, np.inf, -np.inf]
NAMES = {"np": np} | vars(np.lib.stride_tricks)


def examples(count):
    return settings(
        max_examples=EXAMPLES or count,
        deadline=None,
        derandomize=not EXAMPLES,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def values(rng, shape, dtype, specials=()):
    """Floats are quarters, so that sums are exact in any order."""
    numbers = rng.integers(-8, 9, (2, *shape))
    if dtype.kind in "biu":
        return np.asarray(numbers[0] > 0 if dtype.kind == "b" else numbers[0]).astype(dtype)
    array = np.asarray(numbers[0] / 4 + (1j * numbers[1] if dtype.kind == "c" else 0), dtype)
    if specials and dtype.kind == "f":
        array = np.where(rng.random(shape) < 0.3, rng.choice(specials, shape), array).astype(dtype)
    return array


def arguments_for(case, data, is_hostile):
    """Hostile arguments have any dtype, layout and size, and may be of no use to NumPy either."""
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32), label="seed") + len(case.source))
    dtypes = [d for d in map(np.dtype, DTYPES) if is_hostile or d.kind in case.kinds]
    layouts = LAYOUTS if is_hostile else LAYOUTS[:4] if case.strided else LAYOUTS[:2]
    sizes, arguments = {}, {}
    for name, form in case.arguments.items():
        is_wrong = is_hostile and rng.random() < 0.15
        if not isinstance(form, str):
            value = data.draw(form, label=name)
            arguments[name] = int(rng.integers(-4, 5)) if is_wrong and type(value) is int else value
            continue
        least = 0 if is_hostile else 2
        shape = [
            int(x) if x.isdigit() else sizes.setdefault(x, rng.integers(least, 6)) for x in form
        ]
        if is_wrong:
            shape = rng.integers(0, 4, rng.integers(0, 4))
        array = values(
            rng,
            shape,
            dtypes[rng.integers(len(dtypes))],
            SPECIALS if is_hostile and rng.random() < 0.4 else (),
        )
        arguments[name] = laid_out(array, rng.choice(layouts)) if array.ndim else array
    note(
        " ".join(
            f"{x.dtype}{x.shape}{x.strides}" if np.ndim(x) else repr(x) for x in arguments.values()
        )
    )
    return [np.zeros(1, int), *arguments.values()]


def function_of(case, arguments):
    """It gives the result, and also reads it, so that even a view goes through compiled code."""

    def define(ending):
        lines = [f"{x.upper()} = {x} + int(zero[0])" for x in "kj" if x.upper() in case.source]
        text = "\n    ".join([f"def f(zero, {', '.join(case.arguments)}):", *lines, *ending])
        names = dict(NAMES)
        exec(compile(text, __file__, "exec"), names)
        return names["f"]

    plain = outcome(define([f"return {case.source}"]), arguments).result
    if isinstance(plain, tuple | list):
        parts = [f"result[{index}]" for index in range(len(plain))]
    else:
        parts = ["result", *["np.logical_not(result)"] * isinstance(plain, np.ndarray)]
    return define([f"result = {case.source}", f"return [result], zero + 1, {', '.join(parts)}"])


def skip_if_absent(case):
    if "np.unstack" in case.source and not hasattr(np, "unstack"):
        pytest.skip("this NumPy does not have it")


@pytest.mark.parametrize("case", CASES, ids=repr)
@examples(1)
@given(data=st.data())
def test_a_model_needs_neither_python_nor_numpy(case, data):
    skip_if_absent(case)
    arguments = arguments_for(case, data, is_hostile=False)
    function, forms = function_of(case, arguments), map(str, case.arguments.values())
    may_vary = not any(re.fullmatch(r"\w*[2-9]\w*", form) for form in forms)
    dynamic = may_vary and data.draw(st.booleans()) != len(case.source) % 2
    report = report_of(function, *arguments, dynamic=dynamic, backend="numpy")
    assert not report.breaks and not report.host_ops, str(report)
    check_calls(function, [arguments], bits=case.bits, dynamic=dynamic)


@pytest.mark.parametrize("case", CASES, ids=repr)
@examples(2)
@given(data=st.data())
def test_a_model_agrees_with_numpy_on_any_arguments(case, data):
    skip_if_absent(case)
    arguments = arguments_for(case, data, is_hostile=True)
    backend = data.draw(st.sampled_from(["numpy", "llvm"])) if EXAMPLES else "numpy"
    options = {"dynamic": data.draw(st.booleans()), "backend": backend}
    check_calls(function_of(case, arguments), [arguments], bits=case.bits, native=False, **options)


@examples(60)
@given(data=st.data())
def test_a_chain_of_views_and_copies_agrees_with_numpy(data):
    """Whether a step copies, and its result's order, depend on the strides that the last left."""
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    steps = ", ".join(f"a := {step}" for step in rng.choice(STEPS, rng.integers(2, 5)))
    note(steps)
    chain = Case(f"({steps})[-1]", {"a": "nmp"[: rng.integers(1, 4)]}, "iufc", True, True)
    arguments = arguments_for(chain, data, is_hostile=rng.random() < 0.3)
    options = {"dynamic": bool(rng.integers(2)), "backend": ["llvm", "numpy"][rng.random() < 0.7]}
    check_calls(function_of(chain, arguments), [arguments], native=False, **options)


# Fusion, and sizes past those that are compiled inline


def grid(*shape, dtype="f8"):
    return values(np.random.default_rng(0), shape, np.dtype(dtype))


def operations(report):
    return [node.name for graph in report.graphs for node in graph.walk()]


def laplacian(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u


def neighbours(u):
    total = 0
    for i in (-1, 0, 1):
        for j in (-1, 0, 1):
            total = total + np.roll(np.roll(u, i, 0), j, 1)
    return total


@pytest.mark.parametrize("function", [laplacian, neighbours])
@pytest.mark.parametrize("dynamic", [False, True])
def test_the_rolls_of_a_stencil_share_one_copy_unless_rows_may_be_long(function, dynamic):
    report = check_compiled(function, grid(60, 70), dynamic=dynamic)
    assert operations(report).count("empty") == (1 if dynamic else 2)
    assert "remainder" not in operations(report)


def along_each_axis(u):
    total = 0
    for axis in range(u.ndim):
        total = total + np.roll(u, 1, axis) - np.diff(u, axis=axis, append=0)
    return total


def test_a_short_loop_over_axes_is_unrolled():
    check_compiled(along_each_axis, grid(5, 6, 7))


def stream(f, moved, shifts):
    for q in range(len(f)):
        moved[q] = np.roll(np.roll(f[q], shifts[q, 0], 0), shifts[q, 1], 1)


def test_a_roll_goes_straight_to_where_it_is_stored():
    shifts = np.array([[0, 1], [-1, 0], [37, -41]])
    report = check_compiled(stream, grid(3, 30, 20), np.zeros((3, 30, 20)), shifts)
    assert "empty" not in operations(report)
    f = grid(3, 30, 20)
    check_compiled(stream, f, f, shifts)


def written_between(u, v):
    first = np.roll(u, 1, 0)
    v[0] = 7
    second, third = np.roll(u, -1, 0), np.roll(u, 1, 1)
    third[1] = 5
    v[2] += 1
    v[:] = first
    return second, np.roll(third, 1, 0), np.roll(second, 1, 1)


def test_a_roll_sees_the_writes_before_it_and_no_others():
    u = grid(9, 8)
    check_calls(written_between, [(u, u.copy()), (u, u), (u, u[::-1])])


def rolled_then_indexed(u, i):
    moved, twice = np.roll(u, 1, 0), np.roll(np.roll(u, 1, 0), 1, 1)
    u[0] = 0
    return moved[i] + twice[i]


def test_rolls_survive_a_failed_check():
    check_calls(rolled_then_indexed, [(grid(9, 8), i) for i in (1, 2, 9, -10)])


@pytest.mark.parametrize(
    "source",
    [
        "np.eye(60, 70) + np.triu(a)",
        "np.hypot(*np.meshgrid(a[0], a[:, 0])) > 1",
        "np.linspace(0, 1, 70 * 60) * np.arange(70 * 60)",
        "np.diff(a, 2) * a[:, 2:]",
        "np.isclose(a, np.round(a, 1)) & (np.nan_to_num(a) > 0)",
        "np.median(sliding_window_view(a, (3, 3)), axis=(2, 3))",
        "np.einsum('ij,ij->i', a + 1, a)",
        "(sliding_window_view(a, (5, 5)) * a[:5, :5]).sum(axis=(2, 3))",
        "sliding_window_view(a, (3, 2)).max(axis=(2, 3), keepdims=True) + 1",
        "sliding_window_view(a.ravel(), 9) @ a[0, :9] + 1",
        "a.reshape(30, 2, 35, 2).mean(axis=(1, 3)) + 1",
    ],
)
def test_decompositions_fuse_into_one_kernel(source):
    check_compiled(eval(f"lambda a: {source}", NAMES), grid(60, 70), kernels=1)


@pytest.mark.parametrize(
    ("source", "calls"),
    [
        ("np.einsum('bij,bkj->kbi', a, b)", 1),
        ("np.einsum('bij,bkl->lkij', a, b[:, :9, :7])", 1),
        ("np.einsum('bij,bkj->bik', a[:1], b)", 0),
        ("np.dot(a, b[0].T)", 1),
        ("a @ b.transpose(0, 2, 1)", 1),
        ("a.astype(int) @ b[0].T.astype(int)", 0),
    ],
)
@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_large_products_of_floats_go_to_blas(source, calls, layout):
    function = eval(f"lambda a, b: ({source}) + 1", NAMES)
    arrays = laid_out(grid(3, 20, 30), layout), grid(3, 10, 30)
    assert operations(check_compiled(function, *arrays, host_ops=None)).count("host") == calls


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("writeable", [False, True])
def test_as_strided_is_a_view_in_the_graph(layout, writeable):
    def patches(a):
        view = np.lib.stride_tricks.as_strided(a, (5, 7, 2, 3), a.strides * 2, writeable=writeable)
        return view, view + 1

    check_compiled(patches, laid_out(grid(6, 9), layout))


def spaced(start, stop, step, count):
    return np.linspace(start, stop, count), np.linspace(start, stop, count, False, dtype="f4")


def stepped(start, stop, step, count):
    return np.arange(start, stop, step), np.arange(start, stop, step, dtype="f4")


@pytest.mark.parametrize("function", [spaced, stepped])
def test_ranges_have_numpys_bits(function):
    rng = np.random.default_rng(0)
    starts = rng.normal(size=300) * 10.0 ** rng.integers(-3, 9, 300)
    steps, counts = rng.normal(size=300), rng.integers(2, 90, 300)
    usual = zip(
        *(x.tolist() for x in (starts, starts + steps * counts, steps, counts)), strict=True
    )
    jitted = check_calls(function, usual)
    ends = [0.0, -0.0, 5e-324, 1.0, 1e308, -1e308, np.inf, np.nan]
    for start, stop in itertools.product(ends, ends):
        for step, count in [(0.0, 0), (1e308, 1), (-np.inf, 7), (np.nan, -1)]:
            arguments = start, stop, step, count
            assert not mismatches(outcome(function, arguments), outcome(jitted, arguments))


@pytest.mark.parametrize("window", [5, 8, 19])
def test_a_moving_sum_has_numpys_bits(window):
    signal = np.random.default_rng(0).normal(size=300)
    windows = eval(f"lambda a: sliding_window_view(a, {window}).sum(axis=1)", NAMES)
    assert "sum" not in operations(check_compiled(windows, signal, kernels=1))


def test_an_infinite_complex_product_is_left_to_numpy():
    a, b = grid(3, 4, dtype="c16") + 3, grid(4, 2) + 3
    calls = [(a, b), (a, np.where(b > 3, np.inf, b))]
    check_calls(lambda a, b: a @ b, calls)
    check_calls(lambda a, b: np.einsum("ij,jk", a, b), calls, dynamic=True)


@pytest.mark.parametrize("count", range(1, 28))
def test_the_network_finds_the_median_of_any_count(count):
    samples = np.random.default_rng(count).normal(size=(count, 3000))
    check_compiled(lambda a: np.median(a, axis=0), samples, backend="numpy")


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_the_median_of_many_is_one_partition(dtype, dynamic):
    def medians(a):
        return np.median(a), np.median(a, axis=0), np.median(a[:, 0] + 1), np.median(a.T, -1)

    arrays = [np.random.default_rng(n).normal(0, 99, (n, 3)).astype(dtype) for n in (40, 41)]
    if dtype != "i2":
        for special in (np.nan, -0.0, np.inf, np.finfo(dtype).max):
            arrays += [np.where(a > -50, special, a).astype(dtype) for a in arrays[:2]]
        arrays.append(np.repeat([[-np.inf] * 3, [np.inf] * 3], 20, axis=0).astype(dtype))
    check_calls(medians, [(a,) for a in arrays], dynamic=dynamic)
    check_calls(medians, [(arrays[0][:n],) for n in (2, 1, 0)], dynamic=dynamic, native=False)
    report = report_of(medians, arrays[0], dynamic=dynamic)
    assert str(report).count("np.partition") == len(report.host_ops) > 0


@pytest.mark.parametrize(
    "source",
    [
        "np.diff(a)",
        "np.gradient(a)",
        "np.linalg.norm(a, axis=0)",
        "np.cross(a[:, :3], a[:, 1:4])",
        "np.einsum('ij,ij->i', a, a)",
        "np.einsum('ij,kj', a, a)",
        "np.convolve(a[0], a[1, :3])",
        "np.round(a, 3)",
        "np.isclose(a, -a)",
        "np.trace(abs(a))",
    ],
)
@pytest.mark.parametrize("action", ["always", "error"])
def test_overflow_is_reported_as_numpy_reports_it(source, action):
    huge = np.resize([2.0**1023, -(2.0**1023), 0], (40, 40))
    function = eval(compile(f"lambda a: ({source}, a == 0)", __file__, "eval"), NAMES)
    check_calls(function, [[grid(40, 40)], [huge], [huge], [huge]], action=action, native=False)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_order_of_a_host_operations_strided_result_is_checked(backend):
    calls = [(np.arange(12.0).reshape(3, 4), turns) for turns in (2, 4, 1, 3, 2)]
    check_calls(lambda x, turns: np.rot90(x, turns) * 2, calls, backend=backend)
