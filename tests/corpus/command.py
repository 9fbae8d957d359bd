"""Run modules of CPython's and NumPy's own tests plainly, and with each test function captured."""

import argparse
import collections
import importlib.util
import os
import subprocess
import sys
import tempfile
import textwrap
import tomllib
from pathlib import Path

from tests.corpus.plugin import read_journal
from tests.support import BACKENDS

CPYTHON = """grammar scope named_expressions positional_only_arg keywordonlyarg augassign opcodes
    patma fstring generators yield_from exceptions exception_variations raise with class super
    property binop richcmp list tuple dict set dictcomps iter enumerate contains slice bool"""
NUMPY = "ufunc indexing numeric"
MODULES = [
    *(f"test.test_{name}" for name in CPYTHON.split()),
    *(f"numpy._core.tests.test_{name}" for name in NUMPY.split()),
]
KNOWN = Path(__file__).with_name("differences.toml")
ROOT = Path(__file__).parents[2]
ROW = "{:<38}{:>7}{:>10}{:>8}{:>7}{:>7}"


def run_module(module, *options):
    """Each test's entry in the journal. After a crash, a new process takes the remaining tests."""
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory(prefix="corpus-") as scratch:
        variables = {"PYTHONPATH": paths, "PIJIT_STRICT": "1", "PIJIT_CACHE_DIR": scratch}
        environment = os.environ | variables
        journal, entries = Path(scratch, "journal"), {}
        command = [sys.executable, "-m", "pytest", "--pyargs", module, "--assert=plain"]
        command += ["-p", "tests.corpus.plugin", "-p", "no:cacheprovider", "--tb=short"]
        command += ["-c", os.devnull, f"--rootdir={scratch}", f"--journal={journal}", *options]
        while True:
            done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True)
            earlier, entries = entries, read_journal(journal)
            if not entries:
                sys.exit(f"{module} ran no test:\n{(done.stdout + done.stderr).decode()[-2000:]}")
            if entries == earlier or list(entries.values())[-1]["outcome"] != "crashed":
                return entries


def compare(module, backend, known, options):
    """Print what differs from the plain run or from the list, and give the row's counts."""
    plain, got = run_module(module, *options), run_module(module, f"--backend={backend}", *options)
    ran = [got[test] for test, entry in plain.items() if entry["outcome"] == "passed"]
    listed, new = 0, collections.defaultdict(list)
    for entry in ran:
        name, differs = f"{module}::{entry['test']}", entry["outcome"] != "passed"
        if name.partition("[")[0] not in known:
            if differs:
                new[f"{entry['outcome']}\n{entry['detail']}"].append(name)
        elif differs:
            listed += 1
        elif "[" not in name:
            print(f"{name}: it is listed in {KNOWN.name}, but passes here")
    for detail, names in new.items():
        others = f" and {len(names) - 1} more" * (len(names) > 1)
        print(f"{names[0]}{others}: {textwrap.indent(detail, '    ').strip()}")
    captured, native = (sum(e.get(key, False) for e in ran) for key in ("captured", "native"))
    return len(ran), captured, native, listed, sum(map(len, new.values()))


def _is_installed(module):
    try:
        return bool(importlib.util.find_spec(module))
    except ModuleNotFoundError:
        return False


def main(argv=None):
    """Returns 1 if a test that passes plainly does not when captured, and is not listed."""
    parser = argparse.ArgumentParser(prog="python -m tests.corpus", description=__doc__)
    add = parser.add_argument
    add("modules", nargs="*", default=MODULES, metavar="MODULE", help="such as test.test_scope")
    add("--backend", choices=BACKENDS, default=BACKENDS[0])
    add("-k", default="", metavar="EXPRESSION", help="select tests, as pytest does")
    add("--sample", type=int, default=0, metavar="N", help="at most N parameter sets of a function")
    options = parser.parse_args(argv)
    selection = ["-k", options.k, f"--sample={options.sample}"]
    if missing := [module for module in options.modules if not _is_installed(module)]:
        parser.error(f"this Python has no {', '.join(missing)}")
    groups = tomllib.loads(KNOWN.read_text("utf-8")).values()
    known, rows = {test for group in groups for test in group["tests"]}, []
    print(ROW.format("module", "tests", "captured", "native", "listed", "new"))
    for module in options.modules:
        rows.append(compare(module, options.backend, known, selection))
        print(ROW.format(module, *rows[-1]), flush=True)
    totals = [sum(column) for column in zip(*rows, strict=True)]
    print(ROW.format("all", *totals))
    return int(totals[-1] > 0)
