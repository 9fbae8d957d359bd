import atexit
import os
import signal
import tempfile

import pytest

_cache_folder = tempfile.TemporaryDirectory(prefix="pijit-tests-")
atexit.register(_cache_folder.cleanup)
# A shell starts a background job with Ctrl-C ignored, and tests here depend on it.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["PIJIT_CACHE_DIR"] = _cache_folder.name
os.environ["PIJIT_STRICT"] = "1"
if os.environ.setdefault("TEST_GPU", "simulator") == "simulator":
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"


@pytest.fixture(autouse=True)
def programs_of_its_own(request):
    """A test that may patch the compiler must not share compiled programs with the others."""
    if "monkeypatch" in request.fixturenames:
        patch = request.getfixturevalue("monkeypatch").setattr
        patch("pijit.backend.targets.llvm.loading.recall.surroundings", lambda: request.node.nodeid)


@pytest.fixture
def emitted(monkeypatch):
    """The nodes of the graphs that the `llvm` target writes during a test."""
    from pijit.backend.targets.llvm import module

    nodes, write = [], module.write_module
    monkeypatch.setattr(module, "write_module", lambda g, s: nodes.extend(g.walk()) or write(g, s))
    return nodes


def pytest_configure():
    if os.environ.get("TEST_STORED"):
        from tests.reloading import load_every_version

        load_every_version()
