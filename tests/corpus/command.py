"""Run other projects' own tests plainly and decorated, and compare.

In a library, every function and method is decorated. Where the code under test is C, the test
functions are. Tests that fail plainly, take long or use the network are left out.
"""

import argparse
import collections
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import textwrap
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.corpus.plugin import HARMLESS, read_journal
from tests.corpus.selection import function_of
from tests.support import BACKENDS

SCIPY = """stats sparse optimize signal linalg interpolate special spatial ndimage integrate io fft
    cluster differentiate constants"""
CPYTHON = """grammar scope named_expressions positional_only_arg keywordonlyarg augassign opcodes
    patma fstring generators yield_from exceptions exception_variations raise with class super
    property binop richcmp list tuple dict set dictcomps iter enumerate contains slice bool"""
NUMPY = "lib ma polynomial"
GROUPS = {
    "libraries": [
        "sklearn",
        "networkx",
        *(f"scipy.{name}" for name in SCIPY.split()),
        *(f"numpy.{name}" for name in NUMPY.split()),
    ],
    "cores": [
        *(f"numpy._core.tests.test_{name}" for name in ("ufunc", "indexing", "numeric")),
        *(f"test.test_{name}" for name in CPYTHON.split()),
    ],
}
KNOWN = Path(__file__).with_name("differences.toml")
ROOT = Path(__file__).parents[2]
COLUMNS = ("tests", "captured", "native", "last bits", "unsteady", "listed", "new", "seconds")
ROW = "{:<36}" + "{:>10}" * len(COLUMNS)
VARIABLES = {
    "PIJIT_STRICT": "1",
    "PYTHONHASHSEED": "0",  # so that sets have the order that they had in the plain run
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "SKLEARN_SKIP_NETWORK_TESTS": "1",
    # Pools of threads and of processes do not outlive a fork.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "JOBLIB_MULTIPROCESSING": "0",
}


def package_to_decorate(module):
    """None where the test functions are decorated instead."""
    top, second, *_ = *module.split("."), ""
    if top == "numpy":
        return f"numpy.{second}" if second in NUMPY.split() else None
    return None if top == "test" else top


def run_module(module, options, state):
    """Gives the journal's entries."""
    package = None if options.tests else package_to_decorate(module)
    journal = state / f"{module}{'' if package else '-tests'}.journal"
    if not options.resume:
        journal.unlink(missing_ok=True)
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables = VARIABLES | {"PYTHONPATH": paths, "PIJIT_CACHE_DIR": str(state / "cache")}
    passed_on = json.dumps(vars(options) | {"package": package, "journal": str(journal)})
    with tempfile.TemporaryDirectory(prefix="corpus-") as scratch:
        command = [sys.executable, "-m", "pytest", "--pyargs", module, "-k", options.k]
        command += ["-p", "tests.corpus.plugin", f"--corpus={passed_on}", "--assert=plain"]
        command += ["-p", "no:cacheprovider", "-c", os.devnull, f"--rootdir={scratch}"]
        command += [f"--basetemp={scratch}/files", "--tb=native", "--disable-warnings"]
        done = subprocess.run(command, cwd=scratch, env=os.environ | variables, capture_output=True)
    if done.returncode not in (0, 5):  # 5: the sample is empty, or all of it has run
        sys.exit(f"pytest failed on {module}:\n{(done.stdout + done.stderr).decode()[-3000:]}")
    return read_journal(journal)


def tally(entries, known):
    """Prints the differences that are not listed, and gives a count for each column."""
    counts = collections.Counter()
    for entry in entries:
        verdict = entry["verdict"]
        if verdict not in HARMLESS:
            verdict = "listed" if function_of(entry["test"]) in known else "new"
        if verdict == "new":
            detail = textwrap.indent("\n".join(entry["detail"].splitlines()[-12:]), "    ")
            print(f"{entry['test']}: {entry['verdict']}\n{detail}")
        counts.update({key: entry[key] for key in ("captured", "native", "seconds")})
        counts.update(["tests", verdict])
    return counts


def _is_installed(module):
    try:
        return bool(importlib.util.find_spec(module))
    except ModuleNotFoundError:
        return False


def _parse(argv):
    parser = argparse.ArgumentParser(prog="python -m tests.corpus", description=__doc__)
    add = parser.add_argument
    add("modules", nargs="*", default=["libraries"], help="such as scipy.signal, or `cores`")
    add("--backend", choices=BACKENDS, default=BACKENDS[0])
    add("--exact", action="store_true", help="decorate with exact=True, and compare every bit")
    add("--tests", action="store_true", help="decorate the test functions, and not the library")
    add("-k", default="", metavar="EXPRESSION", help="select tests, as pytest does")
    add("--seed", type=int, default=0, help="of the sample")
    add("--files", type=float, default=1, metavar="SHARE", help="of the test files (default: 1)")
    add("--share", type=float, default=1, help="of the test functions in them (default: 1)")
    add("--sample", type=int, default=1, metavar="N", help="parameter sets of each; 0 is all")
    add("--jobs", type=int, default=os.cpu_count(), metavar="N", help="modules to run at once")
    add("--state", metavar="FOLDER", help="keep verdicts, plain results and machine code here")
    add("--resume", action="store_true", help="run only what has no verdict there")
    options = parser.parse_args(argv)
    options.modules = [module for name in options.modules for module in GROUPS.get(name, [name])]
    if missing := [module for module in options.modules if not _is_installed(module)]:
        parser.error(f"this Python has no {', '.join(missing)}")
    if options.resume and not options.state:
        parser.error("--resume needs --state")
    return options


def main(argv=None):
    """Returns 1 if a test differs and is not listed, or if none ran."""
    options, totals = _parse(argv), collections.Counter()
    groups = tomllib.loads(KNOWN.read_text("utf-8")).values()
    known = {test for group in groups for test in group["tests"]}
    print(ROW.format("module", *COLUMNS), flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="corpus-") as scratch,
        ThreadPoolExecutor(options.jobs) as pool,
    ):
        state = Path(options.state or scratch).absolute()
        state.mkdir(parents=True, exist_ok=True)
        journals = pool.map(lambda module: run_module(module, options, state), options.modules)
        for module, entries in zip(options.modules, journals, strict=True):
            totals += (counts := tally(entries, known))
            print(ROW.format(module, *(round(counts[key]) for key in COLUMNS)), flush=True)
    print(ROW.format("all", *(round(totals[key]) for key in COLUMNS)))
    return int(totals["new"] > 0 or not totals["tests"])
