"""`TEST_GPU` says what these tests run on: `simulator` (the default), `emulator` or `real`."""

import collections
import os

import pytest

from pijit.backend.targets.cuda import devices
from pijit.backend.targets.cuda.launches import Launch

if os.environ.get("TEST_GPU") == "emulator":
    from tests.cuda import emulator

    emulator.install()


@pytest.fixture
def traffic(monkeypatch):
    """Counts kernels and products, and the transfers each way and their bytes."""
    counts, device = collections.Counter(), devices.current()

    def count(owner, method, name):
        def counting(*arguments):
            counts[name] += 1
            if name.endswith("loads"):
                counts[f"bytes {name.removesuffix('loads')}"] += arguments[-1]
            return original(*arguments)

        original = getattr(owner, method)
        monkeypatch.setattr(owner, method, counting)

    count(Launch, "__call__", "kernels")
    count(device, "matmul", "products")
    count(device, "upload", "uploads")
    count(device, "download", "downloads")
    return counts
