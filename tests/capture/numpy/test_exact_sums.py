"""With `exact=True`, sums stay in kernels and add in NumPy's own order."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from pijit.capture.numpy import orders
from pijit.capture.numpy.proofs import sums as proofs
from tests.support import BACKENDS, check, check_calls, check_compiled, laid_out, report_of


def drawn(shape, dtype="f8", seed=0):
    parts = np.random.default_rng(seed).standard_normal((2, *shape))
    if np.dtype(dtype).kind == "i":
        return (parts[0] * 2.0**60).astype(dtype)
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def check_in_kernels(function, *arguments, **options):
    return check_compiled(function, *arguments, exact=True, **options)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16", "i8"])
def test_rows_of_any_length(dtype):
    def total(x):
        return x.mean()

    lengths = 7, 8, 9, 127, 128, 129, 8191, 8193, 70_001, 3, 4
    calls = [(drawn([n], dtype, n),) for n in lengths]
    assert not report_of(total, *calls[-3], exact=True).host_ops
    check_calls(total, calls, exact=True)


@pytest.mark.parametrize(
    ("shape", "layout", "dtype"),
    [
        ((9, 131, 5), "C", "f8"),
        ((4, 33, 12), "F", "f4"),
        ((17, 3, 4), "C", "c16"),
        ((8, 20, 9), "reversed", "f8"),
        ((40, 2, 65), "strided", "c8"),
    ],
)
def test_every_choice_of_axes(shape, layout, dtype):
    def totals(x):
        return x.sum(), x.sum(0), x.sum(1), x.sum(2), x.sum((0, 1)), x.sum((0, 2)), x.sum((1, 2))

    check_in_kernels(totals, laid_out(drawn(shape, dtype), layout))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: ((x[1:, 1:] - x[:-1, :-1]) ** 2).sum(),
        lambda x: x[1:-1, 1:-1].sum(),
        lambda x: x[x > 0].mean(),
        lambda x: ((x[:, None, :9] - x[:, :9]) ** 2).sum(-1),
        lambda x: sliding_window_view(x, (3, 3)).sum((2, 3)),
        lambda x: (x.var(0), x.std(1), np.nanstd(x), np.linalg.norm(x, axis=1), x[0].prod()),
        lambda x: ((x * 1j + 1).sum(1), np.tile(x.astype("f4"), (9, 1)).sum(dtype="f8")),
    ],
)
def test_what_the_passes_would_regroup(function, backend):
    check_in_kernels(function, drawn((40, 37)), backend=backend, host_ops=None)
    assert not any("sum" in str(op) for op in report_of(function, drawn((40, 37))).host_ops)


def test_a_kept_axis_that_shrinks_to_one_element():
    def totals(x):
        out = np.zeros((3, 3))
        for n in range(len(out)):
            out[n, : n + 1] = (x[:, : n + 1] * 2).sum(0)
        return out

    check(totals, drawn((300, 3)), exact=True)


def test_warnings_of_sums():
    x = drawn((20, 200))
    x[3, 5:7], x[4:6, 9] = (np.inf, -np.inf), 1e308
    check(lambda x: (x.sum(0), x.sum(1), x.mean(), x.var(0)), x, exact=True)


def test_an_unaligned_array_goes_through_numpys_buffer():
    x = drawn([30_001])
    unaligned = np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, "u1"), 1)
    unaligned[...] = x
    check_calls(lambda x: x.sum(), [(x,), (unaligned,), (x,)], exact=True, native=False)


def test_another_size_of_buffer():
    x = drawn([20_000], "i8")
    jitted = check(lambda x: x.mean(), x, exact=True)
    with np.errstate():
        np.setbufsize(1024)
        assert jitted(x) == x.mean()


def test_a_wrong_order_fails_its_proof_and_is_left_to_numpy(monkeypatch):
    monkeypatch.setitem(proofs.TREES, "pairwise", proofs.Tree(8, 256))
    monkeypatch.setattr(orders.proofs, "adds_rows", proofs.adds_rows.__wrapped__)
    check_in_kernels(lambda x: (x * x + x).sum(), drawn([1000]), host_ops=1)
