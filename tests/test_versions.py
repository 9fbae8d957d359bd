"""What pijit cannot vouch for, it warns of once and runs plainly."""

import tomllib

import pytest

from pijit import requirements
from pijit.backend.targets.llvm.loading import codegen, processor
from tests.processes import ROOT, run_python

LOOP = """
import warnings, pijit
warnings.simplefilter("always")

def total(n):
    s = 0
    for i in range(n):
        s += i % 7
    return s
"""
DECORATED = "print(pijit(total)(7000), pijit(total)(70), pijit.stats().native_calls)"
OLD_LLVMLITE = "import llvmlite; llvmlite.__version__ = '0.46.0'"
BROKEN_CORE = """
import sys
class Finder:
    def find_spec(name, *_):
        if name == "pijit.hook._hook":
            raise ImportError("undefined symbol")
sys.meta_path.insert(0, Finder)
"""


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        (OLD_LLVMLITE, "needs llvmlite==0.50.* and has found 0.46.0"),
        ("import sys; sys.modules['llvmlite'] = None", "has found none"),
        ("import numpy; numpy.__version__ = '3.0.0'", "needs numpy==2.*"),
        ("import sys; sys.modules['bytecode'] = None", "ModuleNotFoundError"),
        (BROKEN_CORE, "(undefined symbol)"),
    ],
)
def test_a_decorated_function(setup, message):
    done = run_python("-c", setup + LOOP + DECORATED)
    assert done.stdout == "21000 210 0\n"
    assert done.stderr.count("RuntimeWarning") == 1 and message in done.stderr
    assert done.stderr.startswith("<string>:")


def test_a_whole_program():
    program = """
import pijit.autojit
with warnings.catch_warnings(record=True) as log:
    pijit.autojit.start()
    while not log:
        total(70_000)
print(total(7000), len(log), log[0].message)
"""
    done = run_python("-c", OLD_LLVMLITE + LOOP + program, PIJIT_STRICT="1")
    assert done.stdout.startswith("21000 1 pijit needs llvmlite") and not done.stderr


def test_a_script_that_hides_a_module_of_pythons_runs_once(tmp_path):
    (script := tmp_path / "bisect.py").write_text(LOOP + DECORATED)
    done = run_python(script)
    assert done.stdout == "21000 210 0\n" and done.stderr.count("bisect.py hides") == 1


def test_all_the_modules_that_could_be_hidden_are_listed(tmp_path):
    before = "import sys, numpy, pijit.autojit.planner; old = {*sys.modules}"
    after = "\nprint(*sys.stdlib_module_names & {*sys.modules} - old - {*sys.builtin_module_names})"
    done = run_python("-c", before + LOOP + DECORATED + after, PIJIT_CACHE_DIR=str(tmp_path))
    imported = {name for name in done.stdout.splitlines()[1].split() if name[0] != "_"}
    assert imported and imported <= set(requirements.STANDARD)


def test_without_fork_it_still_compiles():
    done = run_python("-c", "import os; del os.fork, os.register_at_fork" + LOOP + DECORATED)
    assert (done.stdout, done.stderr) == ("21000 210 2\n", "")


def test_the_series_are_those_that_are_installed():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for package, series in requirements.SERIES.items():
        assert any(each.startswith(f"{package}>={series.rstrip('.')}") for each in declared)


def test_features_are_those_that_llvm_sees():
    seen = codegen.processor()[1].split(",")
    assert {name: processor.has(name) for name in processor._BITS} == {
        name: f"+{name}" in seen for name in processor._BITS
    }
