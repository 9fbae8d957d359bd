"""Kernels and products on the device give NumPy's answers, warnings and exceptions."""

import os

import numpy as np
import pytest

from pijit import pijit
from pijit.backend.ir.types import DTYPES
from pijit.backend.ops import REDUCTIONS, UFUNCS
from pijit.backend.targets.cuda import devices
from tests.backend.test_ops import has_numpys_bits, native_dtypes, special_values
from tests.cuda.support import check_on_gpu, each, grid, reasons_for_staying
from tests.support import LAYOUTS, check_calls, laid_out, report_of

IS_SIMULATED = os.environ["TEST_GPU"] == "simulator"
LONG = 300 if IS_SIMULATED else 70_001  # enough for several blocks to share one reduction


def test_a_chain_is_one_kernel(traffic):
    def chain(x, y):
        return np.sqrt(x * x + y * y) / (1 + np.where(x > y, x, -y) ** 2)

    check_on_gpu(traffic, chain, grid(LONG), grid(LONG, seed=1))
    assert (traffic["kernels"], traffic["uploads"]) == (1, 2)


def test_products_and_sums_are_not_contracted(traffic):
    a, b = np.random.default_rng(0).random((2, 50))
    check_on_gpu(traffic, lambda a, b, c: a * b + c, a, b, -(a * b))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_broadcasting(traffic, layout):
    x = laid_out(grid(3, 4, 5), layout)
    check_on_gpu(traffic, lambda x, row, column: x * row - column, x, grid(5), grid(4, 1))


def test_complex_fields_whose_stride_is_no_multiple_of_their_size(traffic):
    records = np.zeros(40, [("z", complex), ("t", float)])
    records["z"] = grid(40) * (1 + 2j)
    got = pijit(lambda z: z + z, device="cuda")(records["z"])
    assert (got == 2 * records["z"]).all() and traffic["kernels"] == 1


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_each_dtype_is_loaded_stored_passed_and_reduced(traffic, dtype):
    def work(x, one):
        return np.where(x == one, x, x + one), x.sum(axis=1), x.any()

    check_on_gpu(traffic, work, grid(5, 9).astype(dtype), dtype.type(1))


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_every_ufunc_on_special_values(traffic, dtype):
    values = special_values(dtype)
    x, y = np.resize(values, 50), np.random.default_rng(0).choice(values, 50)
    ufuncs = [u for u in UFUNCS if dtype in native_dtypes(u) and not UFUNCS[u].fails]
    for bits in (True, False):
        chosen = [ufunc for ufunc in ufuncs if has_numpys_bits(ufunc, dtype) == bits]
        calls = [f"np.{ufunc.__name__}({'x, y' if ufunc.nin == 2 else 'x'})," for ufunc in chosen]
        if calls:
            function = eval(f"lambda x, y: ({' '.join(calls)})")
            with np.errstate(all="ignore"):
                check_on_gpu(traffic, function, x, y, bits=bits)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float32", "float64"])
def test_casts(traffic, dtype):
    casts = " ".join(f"x.astype('{each}')," for each in DTYPES.values())
    x = (grid(40) * 20 - 20).astype(dtype)
    check_on_gpu(traffic, eval(f"lambda x: ({casts})"), x)


def powers(n):
    return n ** (n % 3), n // (n - 9), np.gcd(n, 12)


def negative_powers(n):
    return n ** (n - 20)


def searches(n):
    return np.searchsorted(np.arange(40) * 0.75, n), np.clip(n, 10, 20), n[:, None] == np.arange(9)


def complex_errors(n):
    z = n + 1j * (n - 9)
    return z * z / (z - 9), abs(z) * 1e308


@each(powers, negative_powers, searches, complex_errors)
def test_operations_that_loop_or_fail(traffic, function):
    check_on_gpu(traffic, function, np.arange(8, 48), bits=False)


def five_points(u):
    return u[1:-1, 1:-1] + 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def in_place(u):
    u[1:-1] = (u[2:] + u[:-2]) / 2


def periodic(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 1) - 2 * u


@each(five_points, in_place, periodic)
def test_stencils(traffic, function):
    check_on_gpu(traffic, function, grid(9, 11))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_every_reduction(traffic, axis):
    x = grid(13, 5)
    x[2, 3] = np.nan
    calls = [
        f"np.{ufunc.__name__}.reduce({'x' if 'f' in op.kinds else 'n'}, axis={axis}),"
        for ufunc, op in REDUCTIONS.items()
    ]
    function = eval(f"lambda x, n: ({' '.join(calls)})")
    check_on_gpu(traffic, function, x, (grid(13, 5) * 8).astype(int) - 8, bits=False)


def test_reductions_of_any_shape_from_one_compilation(traffic):
    shapes = [(2, LONG), (LONG // 4, 3), (33, 2), (5, 17)]
    for function in (lambda x: x.sum(axis=0), lambda x: x.sum(axis=1), lambda x: (x * x).sum()):
        check_calls(function, [[grid(*shape)] for shape in shapes], device="cuda", dynamic=True)
    assert traffic["kernels"] == 3 * len(shapes)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def standardised(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def extremes(x):
    return x.argmax(), x.argmin(axis=1), (x > 3.5).any(axis=0), (x > 1).all(axis=1)


def shifted_in_place(x):
    x -= x.max(axis=1, keepdims=True)
    return x.min(axis=1)


@each(softmax, standardised, extremes, shifted_in_place)
@pytest.mark.parametrize("shape", [(9, 17), (2, LONG)], ids=str)
def test_reductions_that_feed_other_work(traffic, function, shape):
    x = grid(*shape)
    x[0] += 4
    check_on_gpu(traffic, function, x, bits=False)


def test_many_scans_run_side_by_side(traffic):
    check_on_gpu(traffic, lambda x: (x.cumsum(axis=0), x.T.cumsum(axis=1)), grid(3, 70))


def test_empty_arrays(traffic):
    def work(x):
        return x * 2, x.sum(axis=0), x.sum(), x.T @ x

    calls = [[grid(7, 40)], [grid(0, 40)], [grid(40, 0)]]
    check_calls(work, calls, device="cuda", dynamic=True)
    assert traffic["kernels"]


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@each(np.matmul, np.dot)
def test_matrix_products_go_to_cublas(traffic, function, dtype):
    a, b = grid(20, 30, dtype=dtype), grid(20, 30, dtype=dtype, seed=1)
    check_on_gpu(traffic, lambda a, b: function(a, b.T) + 1, a, b)
    assert (traffic["products"], traffic["uploads"]) == (1, 2)
    assert traffic["bytes down"] < 1.1 * 400 * a.itemsize  # the product itself stays there


def test_a_lone_product_is_worth_compiling(traffic):
    check_on_gpu(traffic, lambda a: a @ a, grid(20, 20))


def test_stacked_products_and_products_with_vectors(traffic):
    def work(stack, v):
        return stack @ stack, stack[0] @ v, v @ v

    check_on_gpu(traffic, work, grid(2, 40, 40), grid(40))
    assert traffic["products"]


@pytest.mark.parametrize("action", ["always", "error"])
def test_floating_point_errors_warn_or_raise_at_their_lines(traffic, action):
    def work(x, out):
        out += 1
        out *= np.sqrt(x)
        return (1 / x).max(), x * 1e308

    x = grid(40)
    x[[3, 30]] = 0, -1
    check_on_gpu(traffic, work, x, grid(40), action=action)


def test_each_pass_of_a_loop_warns(traffic):
    def work(x, steps):
        for _ in range(steps):
            x = np.exp(x)
        return x

    check_on_gpu(traffic, work, grid(40) / 4, 6, bits=False)


@pytest.mark.parametrize("index", [5, -5, 40, -41])
def test_gathers_wrap_or_raise(traffic, index):
    def work(x, flags, indices):
        return (x[indices] * flags[indices]).sum()

    indices = np.arange(40)[::-1].copy()
    indices[17] = index
    check_on_gpu(traffic, work, grid(40), grid(40) > 2, indices)


def test_nothing_is_written_by_a_kernel_that_fails(traffic):
    def work(out, x, indices):
        out[:] = x[indices]

    check_on_gpu(traffic, work, grid(40), grid(40, seed=1), np.arange(1, 41))


def running_total(x):
    return np.cumsum(x * 2)


def selection(x):
    return x[x > 2]


def boolean_product(x):
    edges = x.reshape(20, 20) > 3
    return edges @ edges


def inverse(x):
    return np.linalg.inv(x.reshape(20, 20) + 1)


def recurrence(x):
    x *= 2
    for i in range(1, len(x)):
        x[i] += x[i - 1] / 2
    return x + 1


def few(x):
    return x[:8] + 1


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (running_total, "one after another"),
        (selection, "writes must be made in order"),
        (boolean_product, "only floats"),
        (inverse, "only NumPy"),
        (recurrence, "its iterations run one after another"),
        (few, "at most 32 elements"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_explain_says_what_stays_on_the_cpu_and_why(function, reason):
    (found,) = reasons_for_staying(function, grid(400))
    assert reason in found
    check_calls(function, [[grid(400)]], device="cuda")


def test_explain_gives_each_kernels_device():
    report = report_of(lambda x: np.cumsum(np.sort(x * 2 + 1)), grid(40), device="cuda")
    assert [kernel.device for kernel in report.kernels] == ["cuda", "cpu"]
    assert "of multiply, add runs on the GPU" in str(report)
    assert "of cumsum stays on the CPU: it must" in str(report)
    assert "np.sort(_) runs in NumPy" in str(report)


def test_exact_keeps_to_the_cpu_what_would_differ(traffic):
    def work(x):
        y = x * 3 + 1
        return np.exp(y @ y).sum(), y

    x = np.random.default_rng(0).random((20, 20)) / 9
    assert len(reasons_for_staying(work, x, exact=True)) == 2
    check_on_gpu(traffic, work, x, exact=True)
    assert not traffic["products"]


def test_kernels_of_one_structure_are_compiled_once(monkeypatch):
    device, sources = devices.current(), []
    compile_kernel = device.kernel
    monkeypatch.setattr(device, "kernel", lambda *a: sources.append(a[0]) or compile_kernel(*a))
    calls = [[grid(size)] for size in (40, 50, 60)]
    check_calls(lambda x: x * 17.5 - 3, calls, device="cuda", dynamic=False)
    assert len(sources) == 1
