import numpy as np
import pytest

from pijit.backend.targets.cuda import _queue, devices, launches
from pijit.backend.targets.cuda.views import View
from tests.support import check_calls, report_of


def grid(*shape, dtype=float, seed=0):
    """Multiples of 1/8 in [1, 4), whose sums are exact in any order."""
    return (np.random.default_rng(seed).integers(8, 32, shape) / 8).astype(dtype)


def each(*functions):
    return pytest.mark.parametrize("function", functions, ids=lambda function: function.__name__)


def on_device(array):
    """A copy of a contiguous array, as an object with the CUDA array interface."""
    device, view = devices.current(), View.of(array)
    pointer = device.allocate(max(array.nbytes, 1))
    _queue.Queue(device, ()).upload(pointer.ptr, view.address, array.nbytes)
    return device.array(array.shape, array.dtype, pointer, array.strides)


def after_each_launch(monkeypatch, action):
    """In the programs that are compiled from now on. All the stages of a kernel are one launch."""
    make = launches.Launcher

    def wrapped(*description):
        launcher = make(*description)
        return lambda *operands: (launcher(*operands), action())[0]

    monkeypatch.setattr(launches, "Launcher", wrapped)


def check_on_gpu(traffic, function, *arguments, **options):
    """It behaves as it does plainly, and the GPU does work. Gives the jitted function."""
    before = traffic["kernels"] + traffic["products"]
    jitted = check_calls(function, [arguments], device="cuda", **options)
    assert traffic["kernels"] + traffic["products"] > before
    return jitted


def reasons_for_staying(function, *arguments, **options):
    report = report_of(function, *arguments, device="cuda", **options)
    assert not report.breaks, report
    return [kernel.reason for kernel in report.kernels if kernel.reason]
