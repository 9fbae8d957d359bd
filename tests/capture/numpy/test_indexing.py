"""Index arrays, masks, scans and the functions that search and count."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pijit import pijit
from pijit.backend.ir.types import DTYPES
from tests.array_programs import operands, program, programs
from tests.backend.test_ops import examples, sample
from tests.support import (
    BACKENDS,
    LAYOUTS,
    check,
    check_calls,
    check_compiled,
    laid_out,
    outcome,
    report_of,
)

NATIVE = """
    r = i[:, 0] % 4; a[r], a[r - 4] + 1, a[:, r], a[r, r], a[r[:, None], r], a[r, 1], a[1, r],
        a[r, 1:], a[::2, r], a[..., r], a[None, r], a[r, None]
    v[i % 5], v[(i % 5).astype(np.uint8)] * 2, v[(i % 5).astype(np.uint64)], a[i % 4], a[:, i % 5],
        a[i % 4, i.T.T % 5], a[i[:0, 0]], a[:, :0][i[0] % 4]
    t = a[:, None] * b; r = i[0] % 4; t[r, :, r], t[:, r, r], t[0, :, r], t[:, 0, r], t[r, ..., 0],
        t[:, r, ..., r], t[:, r], t[r, None, r], t.T[:, r], t[:, r[:, None], r]
    a[[0, 2]], a[[0, k], [1, -1]], a[:, [1]], v[[[0, 1], [2, k]]], a[(0, 1), :], a[[1], [1]],
        v[:3][[True, False, True]]
    m = a > 0; a[m], i[m] + 1, m[m], a[a > 100], b[:, v > 0], b[a[:, 0] > 0], a[0, v > 0],
        a[:1, :1][m[:1, :1]], a[:1][m[:1]]
    t = a[:, None] * b; t[a > 0, 0][:, None] if len(a) == len(v) else t[:, a > 0], t[..., v > 0],
        t[1, a > 0], t[a[:, 0] > 0, :, 1], a[(v > 0)[:4].nonzero()[0], 1]
    t = a.copy(); r = i[:, 0] % 4; t[r, r] = a[:, 1]; t[r[:2]] = b[:2]; t[:, r] = f[:, :1];
        t[r, 1:3] = s; t[[1, 1, -1], 0] = v[:3]; t
    t = v.copy(); t[i[0] % 5] += a[0]; t[i[1] % 5] -= 1; u = a.copy(); u[i[0] % 4, i[1] % 5] *= 2;
        t, u
    t = v.copy(); t[i[0] % 5] = t; u = abs(i[0]) % 5; u[u] = u[::-1]; w = b.copy();
        w[:] = w[i[:, 0] % 4]; t, u, w
    t = a.copy(); t[t > 0] = 0; t[b > 0] = s; t[:, v > 0] = k; t[b[:, 0] > 0] = v;
        t[1:][a[1:] > 5] = -1; u = i.copy(); u[u < 0] = s; u[:3, v > 0] = b[:3, :1]; t, u
    t = a.copy(); m = b > 0; t[m] = b[m] * 2 + a[m]; t[~m] += 1; t[t > 3] *= t[t > 3];
        t[:, v > 0] = b[:, v > 0][::-1]; t[m] = a[m][::-1]; t
    a = a.copy(); a[:1][b[:1, 0] > -10, 0] = 1; a[:1, :1][b[:1, 0] > 0] = 2; a
    t = a.copy(); m = b > 0; t[m] = np.sqrt(b[m]); t[b != 0] /= b[b != 0]; u = i.copy();
        u[i != 0] = 100 // i[i != 0]; t, u
    m = a > -5; a[m].sum(), a[m].mean(), b[m].max(), i[m].min(), (a[m] * b[m]).sum(), len(a[m]),
        (a[m] > 8).any(), (b[m] > -9).all(), i[m].sum(), a[m].argmax(), a[m].cumsum(), i[m].prod()
    t = a.copy(); m = t > 0; u = t[m]; t += 1; m[0] = True; w = u * 2; u += 1; u.sum(), w,
        t[m].sum(), u
    np.nonzero(a), (v > 0).nonzero(), np.where(a > b), np.flatnonzero(i), np.argwhere(a > 0),
        np.argwhere(v), a[np.nonzero(b > 0)] * 2
    r = i[0] % 4; np.take(a, r), a.take(r, 1), np.take(a, i % 4, axis=0), v.take([0, -1]),
        v.take(i, mode="clip"), a.take(i[0], 0, mode="wrap"), np.take_along_axis(a, i.copy() % 5, 1)
    t = np.zeros(len(v)); np.add.at(t, i[0] % 3, v); np.add.at(t, [0, 0], s);
        np.maximum.at(t, i[1] % 5, 4.0); u = i.copy(); np.subtract.at(u, (i[0] % 4, i[1] % 5), 1);
        w = a.copy(); np.add.at(w, i[:, 0] % 4, b); np.multiply.at(w, w > 0, 2.0); t, u, w
    n = abs(i[0]); np.bincount(n), np.bincount(n, v), np.bincount(n, minlength=k * 9),
        np.bincount(v > 0), np.bincount(i[1].astype(np.uint8), minlength=256),
        np.bincount(n.astype(int), weights=i[1])
    t = abs(v[:5]).cumsum(); np.searchsorted(t, a), t.searchsorted(i, side="right"),
        t.searchsorted(s), np.searchsorted([1, 2, 2, 5], v), t.searchsorted(v * np.nan),
        np.digitize(a, t), np.digitize(v, t, True)
    t = abs(v[:5]).cumsum(); np.interp(a * 2.1, t, a[0, :5]), np.interp(s, t, i[0, :5]),
        np.interp(v, [0, 3], [1, np.inf], -1, s), np.interp(i, t, t * t),
        np.interp(v * np.nan, t, t)
    a.cumsum(0), np.cumsum(a, 1) + b, np.cumsum(i), i.cumsum(1, dtype=np.int16), (a > 0).cumsum(0),
        (a[:4, :5] * 0.3).cumprod(1), np.cumsum(v * -0.0), a[:1].cumsum(0),
        (f * 0.1).cumsum(-1).max(1)
    t = a[:, None] * b * 0.1; t.cumsum(1), t.cumsum(0).sum(0), np.maximum.accumulate(a),
        np.minimum.accumulate(i, 1), np.add.accumulate(v),
        a.cumsum(1) / abs(a).sum(1, keepdims=True)
    t = 1 + a * 0.01; t.prod(), t.prod(0), np.prod(t, 1, keepdims=True), i.prod(), i.prod(0),
        (a > 0).prod(1)
    a.argmax(), a.argmin(0), np.argmax(i, 1), (a > 0).argmax(1, keepdims=True), v[v.argmin()],
        np.where(a > 7, np.nan, a).argmin(1), np.argmax(a[:, None] * b, 1)
    np.count_nonzero(a), np.count_nonzero(a > 0, axis=0), np.count_nonzero(i, 1, keepdims=True)
    t = np.where(a > 7, np.nan, a); np.nansum(t), np.nansum(t, 0), np.nanmean(t, 1), np.nanmean(t),
        np.nanmax(t), np.nanmin(t, 0), np.nanargmax(t, 1), np.nancumsum(t, 1), np.nanprod(t[:4], 0),
        np.nanmax(i), np.nanmean(i), np.nansum(i)
    np.add.reduce(a), np.maximum.reduce(a, 1), np.logical_and.reduce(a, None),
        np.bitwise_xor.reduce(i), np.fmax.reduce(f, (0, 1)), np.bitwise_and.reduce(i, 1),
        np.add.reduce(i, 1, np.int16, None, True)
    np.add.outer(v, a[:, 0]), np.multiply.outer(a, v), np.less.outer(v, i)
    t = np.empty(len(v)); u = np.empty(a.shape); a.sum(0, out=t); np.cumsum(a, 0, out=u); t, u,
        np.max(b, 0, out=u[0])
    t = a.copy(); np.divide(a, b, out=t, where=b != 0); np.sqrt(t, t, where=t > 0); u = i.copy();
        np.floor_divide(9, u, out=u, where=u != 0); np.add(t, 1, out=t, where=v > 0);
        np.negative(t, out=t, where=k > 2); np.square(t, out=t, where=a > 0);
        np.power(u, 2, out=u, where=a > 0); t, u
    np.add(i, i, dtype=float), np.multiply(a, s, dtype=np.float32), np.sqrt(abs(i), dtype="f8"),
        np.add(i, 1, dtype=np.int64), np.less(a, b, dtype=bool), np.add(a, b, dtype=None)
    t = a[:2, None, :3, None] * b[:2, None, :4]; t.sum((0, 3)), t.max((1, 3)), a[:1].sum(0),
        a[:1, :1].max(), (a[:, :1] * -0.0).sum(1, keepdims=True)
    z = a + 1j * b; z.sum(), z.sum(0), z.cumsum(0), z.cumsum(1), z[z.real > 0], z[i[:, 0] % 4],
        z < z[::-1], z >= 1, z**3, np.nansum(z, 1), np.count_nonzero(z)
"""


@programs(NATIVE)
def test_native_program(text):
    check_compiled(program(text), *operands(), host_ops=0)
    check(program(text), *operands(), backend="numpy")


@programs(NATIVE)
def test_native_program_in_another_layout(text):
    check(program(text), *operands(layout=LAYOUTS[1 + len(text) % 4]))


@programs(NATIVE)
def test_native_program_as_sizes_vary(text):
    calls = [operands(*shape) for shape in [(4, 5), (33, 41), (9, 9), (30, 700)]]
    check_calls(program(text), calls, dynamic=True)


@programs("""
    a += 1; v[i[0] * 100]
    a += 1; v[[0, 1, 9]] = 5; None
    a += 1; v[np.array([0, -10])] += 5; None
    a += 1; np.add.at(v, [0, 1, 9], 1.0); None
    a += 1; a[i[0] % 4, i[:, 0] % 4]
    a += 1; a[v > 0]
    a += 1; a[v > 0] = 1; None
    a += 1; a[a > 0] = v; None
    a += 1; a[a > 0] = b; None
    a += 1; a[a > 0] = v[:1]; a[[0, 1]] = v[None, None]; a[a > 0] = b[:1, :1]; None
    a += 1; a[a > 0] + b[b > 0]
    a += 1; a[a > 100].max()
    a += 1; a[a > 100].mean(), a[a > 100].sum(), np.log(a[a > 100] / 0)
    a += 1; a[v]
    a += 1; a[[]], a[[], []], a[[[]]], a[[0.5]]
    a += 1; a[:0][[0]]
    a += 1; i[i > 0] = 1000; None
    a += 1; i[[0]] = a[0] * np.nan; f[[0, 1]] = 1e300; f[f > 0] = a[f > 0] * 1e300; None
    a += 1; a[a > 0] = b[a > 0] * 1j; None
    a += 1; a[b >= 0] = 1 / b[b >= 0]; i[a > 0] //= i[a > 0] * 0; (1 / b[a > -99]).sum()
    a += 1; np.broadcast_to(v, a.shape)[[0]] = 1; None
    a += 1; np.add.at(v, [0, 0, 0], 1e308); np.subtract.at(v, [0], np.inf); np.add.at(i, [0], s);
        None
    a += 1; np.add.at(f, [0, 0], 0.1); np.add.at(i, [0], 300); np.add.at(v, 1, 1);
        np.negative.at(v, [0])
    a += 1; np.bincount(i[0])
    a += 1; np.bincount(abs(i[0]), v[1:])
    a += 1; np.bincount(i[0, :0]), np.bincount(abs(i[0]), minlength=-k)
    a += 1; np.bincount(v)
    a += 1; np.histogram(a * np.nan)
    a += 1; np.histogram(a, 0)
    a += 1; np.searchsorted(v, a), np.searchsorted(v[:1], s), np.searchsorted(v[:0], v),
        np.digitize(a, [3, 1]), np.interp(a, v, v), np.searchsorted([1, np.nan], v)
    a += 1; np.searchsorted([1, 2], v, side="middle")
    a += 1; np.interp(a, [1, 2], v)
    a += 1; np.take(a, [100])
    a += 1; np.take(a[:0], [0], mode="wrap")
    a += 1; np.take_along_axis(a, i[:1] % 3, 1), np.take_along_axis(a, i[0], 1)
    a += 1; a[:0].argmax(1), a[:0].argmax()
    a += 1; a.argmax((0, 1))
    a += 1; np.nanmax(a * np.nan), np.nanmean(a * np.nan, 0), np.nanvar(a[:1], 0, ddof=1),
        np.nanargmax(a * np.nan)
    a += 1; (a * 1e307).cumsum(), (a * 1e100).prod(1), np.cumprod(a * 1e100, 0)
    a += 1; np.add.accumulate(a, None)
    a += 1; np.bitwise_or.reduce(a)
    a += 1; np.maximum.reduce(a[:0])
    a += 1; a.sum(0, out=v[1:])
    a += 1; a.sum(0, out=i[0]), a.cumsum(0, out=a), a.sum(0, out=a[0]), a.sum(out=a[0, 0, ...])
    a += 1; np.add(a, b, out=a, where=i)
    a += 1; np.add(a, b, out=a, where=a[1:] > 0)
    a += 1; np.add(a, b, dtype=int)
    a += 1; np.add(a * 1e300, b, dtype="f4"), np.bincount([0, 0], [1e308, 1e308])
    a += 1; np.histogram(a * 1e-312, 4), np.histogram(a, 2, (5, 5))
    a += 1; np.add(a, s, out=i, casting="unsafe"), np.divide(a, b, out=b, where=a > 0)
""")
def test_errors_and_oddities_are_numpys(text):
    check(program(text), *operands(), native=False)


@pytest.mark.parametrize("backend", BACKENDS)
def test_ufunc_at_warns_in_the_name_that_numpy_uses(backend):
    text = """np.add.at(v, [0, 0], 1e308); np.add.at(a, [0, 0], 1e308); np.multiply.at(v, [0], 5);
        np.add.at(v, [[1, 1]], np.full((1, 2), 1e308)); None"""
    check_compiled(program(text), *operands(), backend=backend)


def random_key(rng, shape):
    """Source text for a subscript with index arrays, and those arrays."""
    items, arrays, axis = [], [], 0
    index_shape = [(3,), (2, 3), (0,), (1,), (70,)][rng.integers(5)]
    while axis < len(shape) and (not arrays or rng.random() < 0.8):
        kind = rng.choice(
            ["array", "array", "mask", "other", "other"]
            if axis + 1 < len(shape) or arrays
            else ["array", "mask"]
        )
        if kind == "other":
            items.append(
                rng.choice(
                    ["slice(None)", "slice(None, None, -1)", "slice(1, 9)", "0", "-1", "None"]
                )
            )
            axis += items[-1] != "None"
            continue
        if kind == "mask" and not arrays:
            covered, index_shape = shape[axis : axis + rng.integers(1, 3)], (1,)
            array = rng.random(covered) < rng.choice([0, 0.05, 0.5, 1])
        else:
            own = [size if rng.random() < 0.8 else 1 for size in index_shape]
            covered, array = (
                [0],
                rng.integers(-shape[axis], shape[axis] + (rng.random() < 0.1), own),
            )
            array = array.astype(rng.choice(["i1", "i4", "i8", "i8"]))
        items.append(f"arrays[{len(arrays)}]")
        arrays.append(laid_out(array, rng.choice([*LAYOUTS, "C", "C", "C"])))
        axis += len(covered)
    return ", ".join(items), arrays


@pytest.mark.parametrize(
    "statement",
    ["return x[{}]", "x[{}] = y", "x[{}] = True", "x[{}] += y", "np.add.at(x, ({},), y)"],
)
@examples(25)
@given(seed=st.integers(0, 2**32))
def test_random_subscript(statement, seed):
    rng = np.random.default_rng([seed, *statement.encode()])
    shape = [(9,), (1, 4), (5, 6), (4, 3, 5), (2, 3, 2, 3), (120, 110)][rng.integers(6)]
    dtype = list(DTYPES.values())[rng.integers(len(DTYPES))]
    x = laid_out(sample(rng, dtype, shape), rng.choice(LAYOUTS[:4]))
    key, arrays = random_key(rng, shape)
    try:
        picked = eval(f"x[{key}]").shape
    except IndexError:
        picked = ()
    if ".at" not in statement:  # there NumPy reads past the end of values with fewer axes
        picked = picked[rng.integers(2) :]
    y = sample(rng, dtype, [size if rng.random() < 0.8 else 1 for size in picked])
    text = statement.format(key)
    names = {"np": np}
    exec(f"def subscript(x, y, *arrays): {text}", names)
    options = {"backend": BACKENDS[rng.random() < 0.3], "dynamic": bool(rng.integers(2))}
    function, arguments = names["subscript"], (x, laid_out(y, rng.choice(["C", "F"])), *arrays)
    is_valid = not isinstance(outcome(function, arguments).result, Exception)
    if is_valid and ".at" not in statement:  # as a host operation, its rehearsal may fail
        assert not report_of(function, *arguments).breaks
    check(function, *arguments, native=is_valid and "return" in statement, **options)


def masked_sum(x, y):
    return (x[x > 0.5] * y[x > 0.5]).sum()


def masked_fill(x, y):
    x[y > 0.5] = 0


def masked_function(x, y):
    selected = y > 0.5
    x[selected] = np.sqrt(y[selected] - 0.5) + x[selected]


def masked_update(x, y):
    x[y > 0.5] /= np.floor(y[y > 0.5] * 2)


def masked_ufunc(x, y):
    np.divide(x, np.floor(y * 2), out=x, where=y > 0.5)


def running_share(x, y):
    return (x.cumsum(1) * y).max(1)


def differences_of_squares(x, y):
    squares = x * x
    return (squares[1:] - squares[:-1]).max()


def transposed_product(x, y):
    return ((x * y).T + 1).max()


def reshaped_product(x, y):
    return (x * y).reshape(-1, 100).sum(1)


@pytest.mark.parametrize(
    "function",
    [
        masked_sum,
        masked_fill,
        masked_function,
        masked_update,
        masked_ufunc,
        running_share,
        differences_of_squares,
        transposed_product,
        reshaped_product,
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_one_kernel_and_no_copy(function, dynamic):
    x, y = np.random.default_rng(0).integers(1, 64, (2, 500, 400)) / 64
    y[100:400] = 0  # for the stretches that a mask skips
    check_compiled(function, x, y, kernels=1, dynamic=dynamic)
    jitted = pijit(function, dynamic=dynamic)
    jitted(x, y)
    tracemalloc.start()
    try:
        jitted(x, y)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < x.size


@pytest.mark.parametrize("function", [differences_of_squares, transposed_product, masked_sum])
@pytest.mark.parametrize("place", [0, 70, -1])
def test_an_error_is_reported_once_wherever_its_work_has_moved(function, place):
    x, y = np.ones((2, 9, 40))
    x.flat[place] = y.flat[place] = 1e300
    check(function, x, y)


def test_an_error_outside_every_view_is_reported():
    x = np.ones(100)
    x[0] = 1e300
    check(lambda x: (x * x)[1:] + 1, x)


@pytest.mark.parametrize("dtype", ["f8", "i2", "u1", "f4"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_histogram_puts_elements_on_an_edge_where_numpy_does(dtype, backend):
    def histograms(x, bins):
        return np.histogram(x, bins, (0.3, 90)), np.histogram(x), np.histogram(x[:1], 3)

    calls = []
    for bins in (7, 299, 1):
        edges = np.linspace(0.3, 90, bins + 1)
        near = [edges, np.nextafter(edges, 0), np.nextafter(edges, 99), np.arange(100)]
        calls.append((np.concatenate(near).astype(dtype), bins))
    check_calls(histograms, calls, backend=backend, native=dtype != "f4")


def test_what_follows_a_size_from_data_is_fused_in_a_cluster_of_its_own():
    def after_masks(x):
        doubled = x * 2
        distinct = np.unique(x)
        return (distinct + 1) * distinct, np.sort(x[x > 0] * 3 + 1), doubled + 1

    report = check_compiled(after_masks, np.arange(-50.0, 50), host_ops=2)
    kernels = {(kernel.kind.split()[0], *kernel.operations) for kernel in report.kernels}
    assert kernels >= {
        ("known-shape", "multiply", "add"),  # it has passed both host operations
        ("unknown-shape", "add", "multiply"),
        ("unknown-shape", "multiply", "add"),
    }


@pytest.mark.parametrize(("size", "host_ops"), [(8, 2), (1000, 3), (100_000, 2)])
def test_a_lone_operation_between_host_operations_is_the_hosts(size, host_ops):
    def lone(x):
        return np.sort(np.sort(x) * 1e308), x + 1

    check_compiled(lone, np.arange(size, 0.0, -1), host_ops=host_ops)
