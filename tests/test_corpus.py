"""The corpus notices each kind of difference, in a package that shows whether it is decorated."""

from tests.corpus.command import main
from tests.corpus.plugin import read_journal

LIBRARY = """
import types
def double(x): return x * 2
def is_decorated(): return type(double) is not types.FunctionType
"""
TESTS = """
import os, warnings
import numpy as np
from numpy.testing import assert_allclose
from telltale import double, is_decorated

def test_same(): assert double(np.ones(9)).sum() == 18
def test_crashed(): is_decorated() and os._exit(3)
def test_failed(): assert not is_decorated()
def test_other_values(): assert_allclose(np.float32(1) if is_decorated() else 1.0, 1)
def test_other_warnings(): is_decorated() and warnings.warn("new")
def test_unsteady(): assert_allclose(pid := os.getpid(), pid)
def test_left_out_as_it_fails(): assert False
def test_left_out_as_it_is_endless():
    while True: pass
"""


def test_each_verdict_and_a_resumed_run(tmp_path, monkeypatch, capsys):
    (package := tmp_path / "telltale").mkdir()
    (package / "__init__.py").write_text(LIBRARY)
    (package / "test_it.py").write_text(TESTS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    arguments = ["telltale", f"--state={tmp_path}"]
    assert main([*arguments, "-k", "same"]) == 0
    assert main([*arguments, "--resume"]) == 1
    entries = read_journal(tmp_path / "telltale.journal")
    verdicts = ["same", "crashed", "failed", "other values", "other warnings", "unsteady"]
    assert [entry["verdict"] for entry in entries] == verdicts
    assert entries[0]["native"]
    assert "telltale.test_it::test_crashed: crashed" in capsys.readouterr().out
