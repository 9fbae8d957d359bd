"""Array programs behave as in NumPy, and compile to the kernels that they should."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from pijit import pijit, stats
from tests.array_programs import operands, program, programs, whole_numbers
from tests.support import (
    BACKENDS,
    LAYOUTS,
    check,
    check_calls,
    check_compiled,
    laid_out,
    report_of,
)

NATIVE = """
    np.where(a > 0, a, b), np.where(i, f, 0), np.where(a > 0, 1, 2.5), np.where(v > 0, i, k)
    np.where(a > 0, np.inf, f), np.where(k > 1, s, k), np.where(a > b, a > 0, False)
    np.clip(a, -2, 3), a.clip(0), np.clip(a, None, s), np.clip(i, -k, k), np.clip(a, 3, -3)
    np.clip(a, v, 4), np.clip(i, 0.5, 3), np.clip(f, np.nan, 1), np.clip(f, -1, np.float64(1))
    a.astype(np.int16), f.astype(float), i.astype("u1"), a.astype(bool), i.astype(complex)
    a.astype(float, copy=False), a.astype(float), a.astype("f4", order="F"), np.asarray(a, "f4")
    f * s, f + k, i * k, i + s, i + True, f * np.float64(2), i + np.int16(300), f * 1j, i / k
    f + 0.1, f > 0.1, f + (2**53 + 1), i == 3.0, (a > 0) + 1, (a > 0) * (b > 0), (a > 0) - s
    a**2, a**1, a**0, abs(a) ** 0.5, (abs(a) + 1) ** -1, a**3, f**4, i**2, i**5, i**0, a**2.0
    np.power(a, 2), np.power(i, 3), np.square(i), (a > 0) ** 2, i**2.0
    i // 3, i % 3, i // -4, i % -4, a // s, a % s, i >> 1, i << k, ~i, i & 5, -i, abs(i), +a
    a + v, a[:, :1] * v, v[:, None] - v, a[:, None] + b, a[:1] * b[:, :1], v[None, None] + a
    a[1] + 1, a[:, -1] * 2, a[::2, ::-3] + 0, a[k:, :k] + 0, a[-k:] + 0, a[5:2] + 0,
        a[..., None] + 0
    a[-100:100] + 1, a[100:] + 1, a[100:-100:-2] + 1, a[:k:-1] + 1, a[k, k] * v, a[0, 0, ...] + v
    t = a + 1; t[1], t[:, ::-1], t[...], t[()], t[1, 2], t[1, 2, ...], t[None], t.T, t, t[1]
    a.T + 1, a.transpose(1, 0) * b.T, np.swapaxes(a, 0, 1) - 1, np.expand_dims(a, 1) + 1
    t = a[:, None] * b; t.transpose(1, 2, 0) + 1, t.transpose((2, 0, 1)).copy(), t.swapaxes(0, -1)
    a.copy(), np.copy(a), np.array(a), a.copy(order="K"), a.copy("F"), np.array(a, np.int8)
    t = a.copy(); t.reshape(-1) + 1, t.reshape(-1, 1), t.ravel(), t.flatten(),
        t.reshape(1, -1, len(v))
    a.sum(), a.sum(0), a.sum(axis=-1, keepdims=True), a.sum((0, 1), keepdims=True), i.sum(1)
    a.min(), a.max(0), np.amin(i, 1), (a > 8).any(1), (a > -9).all(0), a.any(), (a > 0).sum()
    a.mean(), f.mean(0), i.mean(1, keepdims=True), i.sum(dtype=np.int16), f.sum(0, dtype=float)
    t = a[:, None] * b; t.sum((0, 2)), t.max((0, 1)), t.sum(1, keepdims=True),
        t.sum((1, 2)), t.sum()
    a - a.max(1, keepdims=True), a - a.sum(0), a - a.sum(1)[:, None], a / a.size + a.sum()
    t = a.sum(1); u = t * 2; a - u[:, None], a - (t + 1)[:, None], a - (a.max(1) + a[:, 0])[:, None]
    a - (a.sum(1) * a.min(1))[:, None], a - (a.max(0) * 2)[None], (a.sum(1) + 1)[None] * 2
    t = a[:, None] * b; t - (t.sum((0, 2)) + t.sum((1, 2)))[:, None], t - (-t.sum(2))[..., None]
    t = a.sum(1); t + 1, t * a[:, 0], t.max(), a[:, None].sum((0, 1)),
        a[:, None].max((1, 2), keepdims=True)
    np.zeros(a.shape), np.ones((k, 3), int), np.zeros((2, 3), order="F"), np.ones(()), np.zeros(0)
    np.full((2, k), s), np.full(3, k), np.full(3, True), np.full(40, s, np.int8), np.full(2, -0.0)
    np.zeros_like(a), np.ones_like(i), np.full_like(i, s), np.zeros_like(a, bool, "F"),
        np.full_like(f, np.nan)
    t = np.empty_like(a); t[:] = v; u = np.empty((k, len(v))); u.fill(s); t, u
    np.array([k, s]) * 2, np.array([[1, 2], [3, k]]) + 1, np.array(s), np.array([True, k]),
        np.array([])
    np.outer(v, a[:, 0]), v @ v, np.dot(v, v), np.linalg.norm(v), v.dot(a[0]), i[0] @ i[1]
    t = a.copy(); t[1:] = t[:-1]; u = b.copy(); u[:, :-1] = u[:, 1:]; t, u
    t = a.copy(); t[::-1] = t; t[:] = t[:, ::-1] * 2; t[1:] += t[:-1]; t[...] = t[0]; t
    t = a.copy(); t -= t[k]; t *= t[:, :1]; t[:k, :k] = t[:k, :k].T; t[0], t[1] = t[1], t[0]; t
    t = i.copy(); t[0] = s; t[1] = a[0]; t[:, 0] = k; t[2, 2] = -s; t //= 2; t <<= 1; t |= 1; t
    t = f.copy(); t += a; t *= s; t **= 2; t /= 3; u = a > 0; u &= b > 0; u ^= True; t, u
    t = a * 2; u = t; t += 1; w = a * 2; t -= w; x = t[1:]; x *= 3; t, u, w, x
    t = a + 1; u = -t; t += 1; w = -u; w[0] = 0; t, w, a * 1, a + 0, a + 1, a + 1
    t = np.empty(a.shape); np.add(a, b, out=t); np.multiply(t, 2, t); np.abs(v, out=t[0]);
        np.negative(t, out=(t,))
    t = np.zeros(a.shape); np.less(a, b, out=t); np.add(v, 1, out=t[1:3]);
        np.add(t[:-1], 1, out=t[1:]); t
"""


@programs(NATIVE)
def test_native_program(text):
    check_compiled(program(text), *operands())
    check(program(text), *operands(), backend="numpy")


@programs(NATIVE)
def test_native_program_in_another_layout(text):
    layout = LAYOUTS[1 + len(text) % 4]
    check(program(text), *operands(layout=layout))


@programs(NATIVE)
def test_native_program_as_sizes_and_numbers_vary(text):
    calls = [
        (*operands(*shape)[:5], k, s)
        for *shape, k, s in [(4, 5, 2, 1.5), (33, 41, 3, 2.25), (5, 8, 1, 0.25), (61, 9, 2, 1.5)]
    ]
    check_calls(program(text), calls, dynamic=[None, True][len(text) % 2])


@programs("""
    a[1:] = a[:-1] * 2; b[:, 1:] -= b[:, :-1]; a, b
    a[1:-1] = a[2:] + a[:-2]; a += b; b += a; v[::2] = v[::-2]; None
    a[:] = b[::-1] + 1; b *= a; a -= a.max(1, keepdims=True); a.sum(0)
    t = b * 2; a[:] = 0; u = b * 2; a[0, 0] = 5; t, u, b + 1
    a[:k] = b[k : 2 * k] * 2; np.add(a[:-1], b[1:], out=a[1:]); a[0, 0] + b[1, 1]
""")
@pytest.mark.parametrize("backend", BACKENDS)
def test_writes_to_arguments_that_may_overlap(text, backend):
    memory, others = whole_numbers(10, 9), operands(9, 9)
    a = memory[:-1]
    pairs = [others[:2], (a, a), (a, memory[1:]), (a, a.T), (a, a[::-1]), others[:2]]
    check_calls(program(text), [(*pair, *others[2:]) for pair in pairs], backend=backend)


@programs("""
    t = a + 1; t + b[1:]
    a += 1; a[k * 100]
    a += 1; i += s; None
    a += 1; i + 1000
    a += 1; i[0] = 1000; None
    a += 1; i[:] = np.nan; None
    a += 1; v += a; None
    a += 1; v[:] = a; None
    a += 1; a[:0].max()
    a += 1; a[:0].mean(), a[:0].sum(0), a[:1].var(0, ddof=1)
    a += 1; a.sum(2)
    a += 1; a.sum((0, 0))
    a += 1; a.reshape(5, -1)
    a += 1; a.reshape(-1, -1)
    a += 1; a @ b
    a += 1; i ** -1
    a += 1; i // 0, i % i, i < 1000, np.clip(i, -1000, 1000), f * 1e300
    a += 1; (a > 0) - (b > 0)
    a += 1; np.zeros(-k)
    a += 1; np.clip(a, 1)
    a += 1; a.clip(a_min=1, a_max=2)
    a += 1; np.full(3, 1000, np.int8)
    a += 1; a[:] = b * 1j; (a * np.nan).astype(int)
    a += 1; np.broadcast_to(v, a.shape)[0] = 1; None
    a += 1; a.imag[0] = 1; None
    a += 1; np.linalg.inv(np.zeros((3, 3)))
    a += 1; a[[0, 100]] = 1; None
    a += 1; a[np.array([0, 100])] * 2
    a += 1; bool(a > 0)
    a += 1; a.max(dtype=None)
    a += 1; t = [1, 2, 3, k, 5]; np.random.shuffle(t); t
    a += 1; t = [1, 2, 3, k, 5]; np.random.shuffle(x=t); t
    a += 1; a.sum(keepdims=True, axis=True)
    a += 1; a.transpose((1,), (0,))
    a += 1; a.reshape((7,), (9,))
    a += 1; a.astype(float, "C", copy=False), a.T.astype(float, "C", copy=False)
    a += 1; np.negative(a, out=(a, b))
    a += 1; np.negative(a, a, out=None)
    a += 1; np.negative(a, out=())
    a += 1; a[0, 0].reshape(1), a[0, 0].astype("f4"), a[0, 0].sum(), a[0, 0, ...].copy(),
        a[0, 0].clip(0, 1)
    a += 1; np.array([np.float32(s), k]), np.array([np.int8(1), s]), np.array([np.uint64(1), k])
    a += 1; np.array([np.int64(300)], np.int8), np.full(2, np.float64(1e300), "f4"),
        np.asarray(s, int)
    a += 1; a[True], a[np.True_, 0], a[np.uint8(1)], a[np.array(1)], a[np.array(1), np.array(2)]
""")
def test_errors_and_oddities_are_numpys(text):
    check(program(text), *operands(), native=False)


@programs("""
    t = a * 2; t[[0, 2]] + 1, t[:, i[0] % 3] * 2, t[t > 0] + 1, t[[0, 1], [1, 2]] - 1,
        t[v[:7] > 0].sum(0)
    t = a * 2; t[t > 0] = 0; t[[0, 1]] += 1; t[0, :2] = (k, s); t + 1
    np.sort(a * 2) + 1, np.argsort(v * 2, kind="stable") + 1, np.cumsum(a + 1, axis=0) * b
    t = a + 1; u = t * 2; t.sort(); t + u
    np.concatenate([a * 2, b]) + 1, np.roll(a + 1, k, 0) - a, np.diff(a * 2) * 2,
        np.unique(a + 1) * 2
    t = a + 1; u = np.flip(t); w = u * 2; t += 1; u, w, u * 2
    t = a + 1; u = t.diagonal(); t *= 2; u + 1, np.squeeze(t[:1]), np.ascontiguousarray(t),
        t.T.ravel()
    t = a * 1j + b; u = t.real; t += 1; u * t.imag
    np.random.normal(size=a.shape) * a + np.random.rand(len(v)), np.random.randint(0, 9) * v
    t = v * 2; np.random.shuffle(t); t + np.random.permutation(len(v))
    t = a[:, :7] + 100 * np.eye(7); np.linalg.solve(t, b) * 2, np.linalg.inv(t) + 1,
        np.linalg.det(t) * v
    t = np.zeros(len(v)); np.add.at(t, i[0] % 3, v); np.copyto(t[:3], v[:3] * 2);
        t + np.maximum.reduce(a)
    t = a + 1; np.power(i, abs(i) % 3, out=t); t * 2
    (a + 1) @ b.T * 2, (a + 1).T @ b, a @ v, a[:, 0] @ a, np.dot(f, i.T), i @ i.T,
        (a > 0) @ (b.T > 0)
    np.nonzero(a > 0)[0] + 1, np.where(v > 0)[0] * 2, a.argmax() + v, np.arange(k + 5) * s
""")
@pytest.mark.parametrize("backend", BACKENDS)
def test_host_operations(text, backend):
    check_compiled(program(text), *operands(), host_ops=None, backend=backend)


@pytest.mark.parametrize("rows", [1, 2, 5, 70])
@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_products(rows, layout):
    a, b = (laid_out(whole_numbers(*shape), layout) for shape in [(rows, 6), (6, 3)])
    check(lambda a, b: (a @ b + 1, a @ b, a @ b[:, 0], a[0] @ b, b.T @ a.T, a.dot(b)), a, b)


def test_draws_from_a_generator_keep_their_order():
    def draw(rng, x, count):
        first = rng.normal(size=x.shape)
        rng.random()
        return first * x + rng.integers(9), rng.uniform(size=count) * 2, rng.random()

    rng, x = np.random.default_rng(0), whole_numbers(40)
    check_compiled(draw, rng, x, 3)
    check_calls(draw, [(rng, x, count) for count in (3, 4, 1, 0, 5)])


def test_a_draw_may_have_a_size_that_its_rehearsal_had_not():
    def draw(rng, x, count):
        return x * 2, rng.choice(x[:1], count, replace=count > 1), rng.choice(1, count % 2, False)

    rng, x = np.random.default_rng(0), whole_numbers(40)
    check_calls(draw, [(rng, x, count) for count in (3, 5, 4, 1, 0)], native=False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_contiguous_sums_have_numpys_bits(dtype):
    rng = np.random.default_rng(0)
    sizes = [2, 7, 8, 9, 127, 128, 129, 1000, 8193, 100_003, 1_000_001]
    vectors = [[rng.normal(size=size).astype(dtype)] for size in sizes]
    check_calls(lambda x: (x.sum(), (x * x).sum(), x.mean()), vectors, dynamic=True)
    shapes = [(3, 5), (40, 131), (300, 1025)]
    matrices = [[rng.normal(size=shape).astype(dtype)] for shape in shapes]
    check_calls(lambda x: (x.sum(), x.sum(0), x.sum(1), x.T.sum(0), x.mean(1)), matrices)


@pytest.mark.parametrize("threads", ["1", "3", "8"])
def test_sums_do_not_depend_on_the_thread_count(threads):
    script = """if True:
        import numpy as np, pijit
        def sums(x): return x.sum(), x.sum(0), x.sum(1)
        x = np.random.default_rng(0).normal(size=(1201, 1003))
        assert all(np.array_equal(*pair) for pair in zip(sums(x), pijit.pijit(sums)(x)))
        assert pijit.stats().native_calls
    """
    environment = os.environ | {"PIJIT_NUM_THREADS": threads}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_variance_is_taken_about_the_mean():
    x = np.random.default_rng(0).normal(size=(30, 200)) + 1e9
    check_compiled(lambda x: (x.var(), x.std(1), np.var(x, 0, ddof=1, keepdims=True)), x)


def softmax(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def layer_norm(x):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)


def standardised(x):
    return (x - x.mean(1)[:, None]) / (x.std(1) + (x * x).max(1))[:, None]


def stencil(x):
    return 0.25 * (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2])


def chain(x):
    return np.where(x > 0, x * x + 1, -x) * 3 - x


def sum_of_chain(x):
    return ((x - 1) ** 2).sum()


def two_outputs(x):
    return (x + 1).sum(1), (x * 2).max(1)


def updates(x):
    x *= 2
    x += x * x
    x[:] = np.maximum(x[...], 0)


FUSED = [softmax, layer_norm, standardised, stencil, chain, sum_of_chain, two_outputs, updates]


@pytest.mark.parametrize("function", FUSED)
@pytest.mark.parametrize("dynamic", [False, True])
def test_one_kernel_and_no_temporary(function, dynamic):
    x = np.random.default_rng(0).uniform(size=(500, 400))
    check_compiled(function, x, kernels=1, bits=function is not softmax, dynamic=dynamic)
    jitted = pijit(function, dynamic=dynamic)
    jitted(x)
    tracemalloc.start()
    try:
        result = jitted(x)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < getattr(result, "nbytes", 0) + x.nbytes // 10


def add_slices(a, b, m):
    return a[1:] * 2 + b[:m] * 3


def assign_slice(a, b, m):
    a[1 : m + 1] = b[:m] * 2 + 1


def reduce_slices(a, b, m):
    return (a[1:] * 2 + b[:m] * 3).sum()


@pytest.mark.parametrize("function", [add_slices, assign_slice, reduce_slices])
def test_sizes_that_a_check_makes_equal_fuse(function):
    calls = [(whole_numbers(n + 1), whole_numbers(n + 7), n) for n in (50, 61, 3, 1, 0, 200)]
    check_compiled(function, *calls[0], kernels=1, dynamic=True)
    a, b, _ = calls[0]
    check_calls(function, [*calls, (a, b, 1), (a, b, 7)], dynamic=True, native=False)


def test_a_kernel_of_dead_values_is_dropped():
    check(program("t = b * 1; u = np.ones_like(a); w = u[:k]; t[::-1].max() * 1; w"), *operands())


def test_a_kernel_may_be_left_with_nothing_to_do():
    check(program("t = np.zeros_like(a); t[:] = 2; b + 1"), *operands())


def test_one_version_serves_every_size():
    jitted, before = pijit(softmax), stats().captures
    for size in range(2, 40):
        jitted(np.ones((size + 50, size)))
    assert stats().captures == before + 2


@pytest.mark.parametrize("function", FUSED)
def test_data_full_of_nan_stays_compiled(function):
    clean = np.random.default_rng(0).uniform(size=(60, 70))
    holed = np.where(clean > 0.9, np.nan, clean)
    holed[::2] = clean[::2]
    calls = [[clean], [holed], [holed], [clean * np.nan], [clean]]
    check_calls(function, calls, bits=function is not softmax)
    assert report_of(function, holed).kernels
