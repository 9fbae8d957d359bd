"""`np.fft`, which machine code calls by its inner loops."""

import numpy as np
import pytest

from tests.capture.numpy.test_inner_loops import check_natively, looped
from tests.support import BACKENDS, LAYOUTS, check_calls, laid_out, report_of

fft = np.fft


def signal(*shape, dtype=float):
    real, imaginary = np.random.default_rng(0).integers(-9, 9, (2, *shape))
    return (real + 1j * imaginary if dtype is complex else real).astype(dtype)


def along_one_axis(a):
    return (
        fft.fft(a),
        fft.ifft(a, axis=0),
        fft.fft(a, 9, 1, "ortho"),
        fft.irfft(a),
        fft.irfft(a, 5, axis=-2, norm="forward"),
        fft.rfft(a.real, norm="forward"),
        fft.rfft(a.real, n=3, axis=0),
    )


def along_several_axes(a):
    return (
        fft.fft2(a),
        fft.ifftn(a, norm="ortho"),
        fft.rfft2(a.real, (3, 8)),
        fft.rfftn(a.real, axes=(2, 0)),
        fft.irfft2(a, axes=None),
        fft.irfftn(a, (4, 7), (1, 0)),
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("function", [along_one_axis, along_several_axes])
def test_transforms_of_any_layout(function, backend):
    for layout, dtype in zip(LAYOUTS[:4], [float, complex, int, complex], strict=True):
        check_natively(function, laid_out(signal(4, 5, 6, dtype=dtype), layout), backend=backend)


def test_threads_share_the_rows():
    check_natively(lambda a: fft.irfft2(fft.rfft2(a) * 2), signal(150, 128))
    check_natively(lambda a: fft.fft(a), signal(3, 8192, dtype=complex))
    check_natively(lambda a: fft.fft(a, axis=1), signal(5, 64, 37))


@pytest.mark.parametrize("action", ["always", "error"])
@pytest.mark.parametrize(
    "source",
    [
        "fft.rfft(a)",
        "fft.irfft2(a)",
        "fft.fft(a, 0)",
        "fft.fft(a, norm='none')",
        "fft.fftn(a, (4, 4))",
        "fft.fft2(a, (-1, 3))",
        "fft.fft2(a, axes=(0, 0))",
    ],
)
def test_transforms_warn_and_raise_as_numpy_does(source, action):
    infinite = np.where(signal(4, 6) > 5, np.inf, 1.0)
    shapes = [signal(6), signal(3, 1), signal(0, 4), signal(4, 0)]
    kinds = [signal(4, 6, dtype=dtype) for dtype in (complex, np.float32)]
    function = looped(eval(f"lambda a: {source}"))
    for a in (infinite, *shapes, *kinds, np.broadcast_to(signal(6), (4, 6))):
        check_calls(function, [(a,)], action=action, native=False, backend="numpy")
    check_calls(function, [(infinite,)], action=action, native=False)


def test_a_length_that_varies_is_left_to_numpy():
    report = report_of(looped(lambda a: fft.rfft(a + 1)), signal(8), dynamic=True)
    assert report.host_ops and not report.breaks
