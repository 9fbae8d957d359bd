"""A pytest plugin that runs a sample of the tests plainly and decorated, and notes its verdicts."""

import argparse
import dbm.dumb
import gc
import json
import shelve
import socket
from pathlib import Path

import pytest

from tests.corpus import assertions, decorating, selection
from tests.corpus.runs import run, seed_everything

SLOW_SECONDS = 0.1  # of processor time, in the plain run
HARMLESS = ("same", "last bits", "unsteady")


def pytest_addoption(parser):
    parser.addoption("--corpus", type=json.loads, help="the command's options")


def pytest_configure(config):
    socket.getaddrinfo = socket.socket.connect = lambda *_, **__: pytest.skip("it uses the network")
    config.pluginmanager.register(Comparison(argparse.Namespace(**config.option.corpus)))


def read_journal(path):
    return list(map(json.loads, path.read_text("utf-8").splitlines())) if path.exists() else []


def compare(want, got, exact=False):
    """A verdict, and what it rests on."""
    if got.outcome != "passed":
        return got.outcome, got.trace
    if difference := assertions.first_difference(want.asserted, got.asserted, exact):
        return "other values", difference
    if want.warnings != got.warnings:
        lost, gained = want.warnings - got.warnings, got.warnings - want.warnings
        return "other warnings", f"lost {sorted(lost)}, gained {sorted(gained)}"
    return "same", ""


class Comparison:
    def __init__(self, options):
        self.options, self.journal = options, Path(options.journal)
        self.settings = {"backend": options.backend, "exact": options.exact}

    def pytest_ignore_collect(self, collection_path):
        return selection.skips_file(collection_path, self.options) or None

    def pytest_collectstart(self):
        seed_everything()  # some tests draw their data when they are imported

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        done = {entry["test"] for entry in read_journal(self.journal)}
        chosen = selection.sample(items, self.options)
        items[:] = [item for item in chosen if selection.name_of(item) not in done]

    def pytest_runtestloop(self, session):
        decorating.import_compiler()
        gc.freeze()  # or each child's collector would walk, and so copy, all that was collected
        plain = self.plain_results(session.items)
        results, earlier = run(list(plain), self.options, **self.settings), []
        for (item, want), got in zip(plain.items(), results, strict=True):
            verdict, detail = self.judge(item, want, got, earlier)
            earlier.append(item)
            entry = {"test": selection.name_of(item), "verdict": verdict, "detail": detail}
            entry |= {"captured": got.captured, "native": got.native, "seconds": got.seconds}
            with self.journal.open("a", encoding="utf-8") as file:
                print(json.dumps(entry), file=file)
        return True

    def plain_results(self, items):
        """Of those that pass quickly. They do not depend on pijit, so they are kept."""
        with shelve.Shelf(dbm.dumb.open(self.journal.with_suffix(".plain"))) as kept:
            new = [item for item in items if selection.name_of(item) not in kept]
            for item, result in zip(new, run(new, self.options), strict=True):
                kept[selection.name_of(item)] = result
            results = {item: kept[selection.name_of(item)] for item in items}
        return {
            item: result
            for item, result in results.items()
            if result.outcome == "passed" and result.seconds < SLOW_SECONDS
        }

    def judge(self, item, want, got, earlier):
        """A test that differs runs again by itself, to see whether chance or rounding did it."""
        exact = self.options.exact
        verdict, detail = compare(want, got, exact)
        if verdict in ("same", "crashed", "timeout", "internal error"):
            return verdict, detail

        def last_of(items, **settings):
            return list(run(items, self.options, **settings))[-1]

        plain = last_of([item])
        if compare(plain, got, exact)[0] == "same":  # the kept result was of other addresses
            return "same", ""
        again = last_of(items := [item], **self.settings)
        if compare(want, plain, exact=True)[0] != "same":
            is_chance = plain.outcome != "passed" or "passed" in (got.outcome, again.outcome)
            return "unsteady" if is_chance else verdict, detail
        if compare(want, again, exact)[0] == "same":  # other versions were compiled by then
            items = [*(other for other in earlier if other.path == item.path), item]
            if compare(last_of(items), got, exact)[0] == "same":  # it was kept after other tests
                return "same", ""
            detail = f"only after the tests before it:\n{detail}"
            if compare(want, last_of(items, **self.settings), exact)[0] == "same":
                return verdict, detail
        bits = compare(want, last_of(items, **self.settings | {"exact": True}), exact=True)[0]
        return "last bits" if bits == "same" else verdict, detail
