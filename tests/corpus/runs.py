"""Runs collected tests in a forked child, so that a crash or a hang costs one test."""

import dataclasses
import faulthandler
import functools
import multiprocessing
import random
import re
import signal
import tempfile
import time

import numpy as np
import pytest
from _pytest.runner import runtestprotocol

import pijit
from tests.corpus import assertions, decorating

PLAIN_SECONDS, DECORATED_SECONDS = 1, 40  # of processor time for one test
BLOCKED_SECONDS = 900  # on the clock, for a test that hangs without using the processor


@dataclasses.dataclass
class Result:
    outcome: str = "passed"  # or pytest's others, "crashed", "timeout" or "internal error"
    trace: str = ""
    seconds: float = 0.0
    captured: bool = False
    native: bool = False
    warnings: set = dataclasses.field(default_factory=set)
    asserted: list = dataclasses.field(default_factory=list)


def seed_everything():
    random.seed(0)
    np.random.seed(0)


def run(items, options, **settings):
    """Yields each test's result. With no settings for `pijit`, the tests run plainly."""
    context, done = multiprocessing.get_context("fork"), 0
    while done < len(items):
        ours, theirs = context.Pipe(duplex=False)
        with ours, tempfile.TemporaryFile("w+", errors="replace") as stack:
            arguments = items[done:], theirs, stack
            child = context.Process(target=Child(options, settings).run, args=arguments)
            child.start()
            theirs.close()
            try:
                while done < len(items):
                    result = ours.recv()
                    done += 1
                    yield result
            except EOFError:
                child.join()
                stack.seek(0)
                is_late = -child.exitcode in (signal.SIGPROF, signal.SIGALRM)
                done += 1
                trace = f"exit code {child.exitcode}\n{''.join(stack.readlines()[:10])}"
                yield Result("timeout" if is_late else "crashed", trace)
            finally:
                child.kill()
                child.join()


class Child:
    """A pytest plugin. The plain run rebinds the same names, so it differs in pijit alone."""

    def __init__(self, options, settings):
        self.options, self.settings = options, settings
        self.decorator = functools.partial(pijit.pijit, **settings) if settings else lambda f: f
        self.result, self.asserted = Result(), []

    def run(self, items, pipe, stack):
        faulthandler.enable(stack)
        for number in (signal.SIGPROF, signal.SIGALRM):  # each ends the process
            faulthandler.register(number, stack, chain=True)
        assertions.watch(self.asserted)
        package = self.options.package
        files = decorating.decorate_package(package, self.decorator, items) if package else set()
        decorating.compile_everything(files)
        decorating.share_sessions()
        decorating.watch_for_garbage(self.note_garbage)
        decorating.spare_the_compiler()
        items[0].config.pluginmanager.register(self)
        for item, following in zip(items, [*items[1:], None], strict=True):
            self.run_test(item, following)
            pipe.send(self.result)

    def run_test(self, item, following):
        self.asserted.clear()
        result = self.result = Result(asserted=self.asserted)
        seed_everything()
        signal.setitimer(signal.ITIMER_PROF, DECORATED_SECONDS if self.settings else PLAIN_SECONDS)
        signal.alarm(BLOCKED_SECONDS)
        before, start = pijit.stats(), time.thread_time()
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        result.seconds, after = time.thread_time() - start, pijit.stats()
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.alarm(0)
        result.captured = after.captures > before.captures
        result.native = after.native_calls > before.native_calls
        if after.internal_errors > before.internal_errors:
            result.outcome = "internal error"

    def note_garbage(self, text):
        self.result.outcome, self.result.trace = "internal error", text

    def pytest_runtest_protocol(self, item, nextitem):
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        if bad := next((report for report in reports if not report.passed), None):
            self.result.outcome, self.result.trace = bad.outcome, bad.longreprtext[-3000:]
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item):
        if not self.options.package:
            item.obj = self.decorator(item.obj)

    def pytest_warning_recorded(self, warning_message):
        category, text = warning_message.category.__name__, str(warning_message.message)
        if category != "ResourceWarning":  # it may be of an earlier test's garbage
            self.result.warnings.add(f"{category}: {re.sub(r'0x[0-9a-f]+', '', text)[:150]}")
