"""`TEST_GPU` says what these tests run on: `simulator` (the default), `emulator` or `real`."""

import collections
import os

import pytest

from pijit.backend.targets.cuda import devices
from tests.cuda.support import after_each_launch

if os.environ.get("TEST_GPU") == "emulator":
    from tests.cuda import emulator

    emulator.install()


@pytest.fixture
def traffic(monkeypatch):
    """Counts kernels and products, and the transfers each way and their bytes."""
    counts, device = collections.Counter(), devices.current()
    copy, matmul = device.copy, device.matmul

    def counting_copy(to, source, size, direction, stream):
        way = {1: "up", 2: "down"}[direction]
        counts.update({f"{way}loads": 1, f"bytes {way}": size})
        copy(to, source, size, direction, stream)

    def counting_matmul(a, b, out):
        counts.update(["products"])
        matmul(a, b, out=out)

    after_each_launch(monkeypatch, lambda: counts.update(["kernels"]))
    monkeypatch.setattr(device, "copy", counting_copy)
    monkeypatch.setattr(device, "matmul", counting_matmul)
    return counts
