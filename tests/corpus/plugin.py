"""A pytest plugin that keeps a journal of outcomes, and may run each test function under pijit."""

import importlib
import itertools
import json
import math
import pkgutil
import re
import signal
import sys
from pathlib import Path

import pytest

import pijit

SECONDS_PER_TEST = 60  # of processor time


def pytest_addoption(parser):
    parser.addoption("--journal", type=Path, help="a line is added before and after each test")
    parser.addoption("--backend", help="capture the test functions, for this backend")
    parser.addoption("--sample", type=int, help="the most parameter sets for one test function")


def pytest_configure(config):
    config.pluginmanager.register(Recorder(config.option.journal, config.option.backend))
    if config.option.backend:
        # pijit would leave the tests' inner functions alone, as they are a library's, and would
        # throw away most graphs unused, as they are too small to pay.
        _override("is_library", lambda ask: lambda code: not _is_test(code) and ask(code))
        _override("pays_to_compile", lambda ask: lambda *estimates: True)


def _is_test(code):
    return Path(code.co_filename).parent.name in ("test", "tests")


def _override(name, wrap):
    for package in ("pijit.capture", "pijit.hook"):
        for found in pkgutil.iter_modules(importlib.import_module(package).__path__):
            importlib.import_module(f"{package}.{found.name}")
    users = [m for key, m in sys.modules.items() if key.startswith("pijit.") and hasattr(m, name)]
    assert users, f"pijit has no function {name}"
    for module in users:
        setattr(module, name, wrap(getattr(module, name)))


def read_journal(path):
    """The last entry of each test."""
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return {entry["test"]: entry for entry in map(json.loads, lines)}


def _name(item):
    return item.nodeid.partition("::")[2]


class Recorder:
    def __init__(self, journal, backend):
        self.journal, self.backend = journal, backend
        self.entry = {}

    def write(self):
        with self.journal.open("a", encoding="utf-8") as file:
            print(json.dumps(self.entry), file=file)

    def pytest_collection_modifyitems(self, config, items):
        if most := config.option.sample:
            groups = [
                list(g) for _, g in itertools.groupby(items, lambda i: _name(i).split("[")[0])
            ]
            items[:] = [item for group in groups for item in group[:: math.ceil(len(group) / most)]]
        begun = read_journal(self.journal)  # in a run that crashed
        items[:] = [item for item in items if _name(item) not in begun]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self.entry = {"test": _name(item), "outcome": "crashed", "detail": ""}
        self.write()
        signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_TEST)  # its signal ends the process
        self.entry["outcome"], before = "passed", pijit.stats()
        result = yield
        after = pijit.stats()
        if after.internal_errors > before.internal_errors:
            self.entry["outcome"] = "internal error"
        self.entry["captured"] = after.captures > before.captures
        self.entry["native"] = after.native_calls > before.native_calls
        self.write()
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item):
        if self.backend:
            item.obj = pijit.pijit(item.obj, backend=self.backend)

    def pytest_runtest_logreport(self, report):
        if not report.passed and self.entry["outcome"] != "failed":
            lines = re.findall(r"^(?:E .*|\S+:\d+: in .*)", report.longreprtext, re.MULTILINE)
            self.entry |= {"outcome": report.outcome, "detail": "\n".join(lines[-6:])}
