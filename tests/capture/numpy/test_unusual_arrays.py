"""Arrays that NumPy's less common calls have made, as inputs and as host operations' results."""

import numpy as np
import pytest
from numpy.polynomial import chebyshev

from pijit import pijit
from tests.support import check, check_calls, check_compiled


@pytest.mark.parametrize("shape", [(6, 8, 1), (1, 6, 8), (6, 1, 8, 1)])
def test_a_squeezed_crop_keeps_its_strides(shape):
    brighter = pijit(lambda image: image * 2 + 1)
    crop = np.arange(48.0).reshape(shape)[tuple(slice(n > 1, 5) for n in shape)].squeeze()
    assert np.array_equal(brighter(crop), crop * 2 + 1)
    check_compiled(brighter.__wrapped__, crop)


def test_a_host_result_that_is_squeezed_keeps_its_strides():
    check_compiled(
        lambda x: np.moveaxis(x[1:5, 2:7], 0, 1).squeeze() * 2,
        np.arange(48.0).reshape(6, 8, 1),
        host_ops=None,
    )


def test_broadcast_arrays_is_silent():
    def growth(rate, years):
        rate, years = np.broadcast_arrays(rate, years)
        return (1 + rate) * years

    check_compiled(growth, 0.25, np.arange(5.0), host_ops=1)


def test_a_list_of_broadcast_arrays_is_silent():
    rows = [np.broadcast_arrays(np.ones(1), np.ones(3))[0] for _ in range(100)]
    check(lambda x: [(row * x).sum() for row in rows], np.arange(3.0), native=False)


def test_a_write_to_broadcast_arrays_warns():
    def clear(a, b):
        a, b = np.broadcast_arrays(a, b)
        a[0] = 0
        return a + b

    check(clear, np.ones(1), np.arange(5.0), native=False)


def test_a_decorated_function_of_numpys_is_called():
    series = pijit(chebyshev.chebval)
    check(lambda x, c: series(x + 1, c) * 2, np.arange(8) / 8, np.array([1.0, 2.0, 0.5]))


def test_a_scan_of_a_broadcast_array_has_numpys_order():
    check_compiled(lambda a: np.cumsum(a, 1), np.broadcast_to(np.arange(5.0)[:, None], (5, 7)))


def test_a_host_operation_gives_back_the_very_view():
    def is_same(x):
        view = (x * 2)[1:]
        return np.nan_to_num(view, copy=False) is view, np.real_if_close(view) is view

    check(is_same, np.arange(100.0))


@pytest.mark.parametrize(
    "function",
    [
        lambda w: w.T * 2 + w.T,
        lambda w: np.transpose(w) * 2,
        lambda w: w.swapaxes(0, 1) * 2,
        lambda w: w[:, ::2] * 2,
        lambda w: w[1:] * 2,
        lambda w: w + np.ones(w.shape, order="F"),
        lambda w: np.einsum("ij,j->ji", w, w[0]),
    ],
)
def test_a_view_of_windows_has_numpys_order(function):
    apart = np.arange(80.0).reshape(8, 10)[:, :5]
    apart.flags.writeable = False
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(12.0), 5)
    jitted = check_calls(function, [(apart,)])
    for _ in range(2):
        assert jitted(windows).strides == function(windows).strides
        assert np.array_equal(jitted(windows), function(windows))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a + b.T,
        lambda a, b: np.where(b.T > 3, a, b.T),
        lambda a, b: a.astype(float) + b.T,
    ],
)
def test_a_broadcast_operand_that_is_cast_leaves_the_order_to_the_others(function):
    check_compiled(function, np.broadcast_to(np.arange(7), (40, 7)), np.ones((7, 40)))


def test_a_product_over_an_empty_axis():
    def function(a, b):
        return np.einsum("bij,bj,bk->kb", a, b, b), (a * b[:, None]) @ b[:, :, None]

    check_compiled(function, np.ones((0, 1, 0)), np.ones((0, 0)), host_ops=None)


@pytest.mark.parametrize("subscripts", ["bij,jk->bik", "bij,jk->bki", "bij,jk->ik"])
def test_the_result_of_einsum_owns_its_data(subscripts):
    def function(a, b):
        return np.einsum(subscripts, a + 1, b)

    operands = np.ones((9, 20, 30)), np.ones((30, 20))
    check_compiled(function, *operands, host_ops=None)
    assert pijit(function)(*operands).flags.owndata
