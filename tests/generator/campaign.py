"""Run many generated programs, plainly and under pijit, and print the smallest form of failures."""

import argparse
import collections
import contextlib
import multiprocessing
import os
import signal
import tempfile
import textwrap
import warnings
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

from tests.generator import WRITERS, program
from tests.generator.schedules import forcing
from tests.generator.shrink import shrink
from tests.generator.verdicts import Verdict, company, judge
from tests.support import BACKENDS

SECONDS_PER_PROGRAM = 20  # of processor time
MOST_SKIPPED = 10_000


def _judge_in_time(source, backend, in_company, schedules):
    signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_PROGRAM)  # its signal ends the process
    forced = contextlib.nullcontext() if schedules is None else forcing(schedules)
    with company() if in_company else contextlib.nullcontext(), forced:
        return judge(source, backend)


class Worker:
    """Judges programs in another process, and starts a new one after a crash."""

    def __init__(self, backend, in_company=False):
        self.settings, self.pool = (backend, in_company), None
        self.schedules = None  # the seed of random ones

    def judge(self, source):
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self.pool.submit(_judge_in_time, source, *self.settings, self.schedules).result()
        except BrokenExecutor:
            self.pool = None
            return Verdict("a crash, or no end")

    def close(self):
        if self.pool:
            self.pool.shutdown()

    def shrunk(self, source, symptom):
        return shrink(source, lambda text: self.judge(text).symptom == symptom)


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m tests.generator", description=__doc__)
    add = parser.add_argument
    add("count", type=int, help="how many programs to run")
    add("--first", type=int, default=0, help="the first program's seed (default: 0)")
    add("--kind", choices=WRITERS, default="objects")
    add("--backend", choices=BACKENDS, default=BACKENDS[0])
    add("--company", action="store_true", help="with another thread alive, so writes cannot wait")
    add("--schedules", action="store_true", help="give each kernel a random legal schedule")
    add("--longest", type=int, metavar="N", help="skip functions of more than N characters in all")
    add("--shrink", type=int, default=2, metavar="N", help="programs per symptom (default: 2)")
    options = parser.parse_args(argv)
    warnings.simplefilter("ignore", SyntaxWarning)
    with tempfile.TemporaryDirectory(prefix="generator-") as cache:
        os.environ |= {"PIJIT_STRICT": "1", "PIJIT_CACHE_DIR": cache, "PYTHONFAULTHANDLER": "1"}
        with contextlib.closing(Worker(options.backend, options.company)) as worker:
            return _run(worker, options)


def _run(worker, options):
    failures = collections.defaultdict(list)
    seed, ran, native = options.first, 0, 0
    with contextlib.suppress(KeyboardInterrupt):  # what has run is still summed up
        while ran < options.count:
            source = program(options.kind, seed)
            worker.schedules = seed if options.schedules else None
            is_long = options.longest and source.index("def scenario") > options.longest
            verdict = Verdict(was_run=False) if is_long else worker.judge(source)
            ran, native = ran + verdict.was_run, native + verdict.was_native
            if verdict.symptom:
                failures[verdict.symptom].append(seed)
                if len(failures[verdict.symptom]) <= options.shrink:
                    source = worker.shrunk(source, verdict.symptom)
                    detail = textwrap.indent(worker.judge(source).detail, "# ")
                    print(f"# Seed {seed}: {verdict.symptom}\n{source}\n{detail}\n", flush=True)
            seed += 1
            if not ran and seed - options.first >= MOST_SKIPPED:
                raise SystemExit(f"none of {MOST_SKIPPED} programs is that short")
    for symptom, seeds in failures.items():
        print(f"{len(seeds):5} {symptom}: seeds {', '.join(map(str, seeds[:12]))}")
    failed = sum(map(len, failures.values()))
    print(f"{ran} programs, seeds {options.first} to {seed - 1}: {failed} failed, {native} native")
    return int(bool(failed))
