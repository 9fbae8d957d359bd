"""An object whose death runs code dies where CPython drops it, neither later nor sooner."""

import contextlib
import gc
import io
import textwrap
import tracemalloc
import types
import weakref

import numpy as np
import pytest

from pijit import explain, pijit, stats
from tests.capture.python.harness import snippets

PRELUDE = """
import types, weakref
import numpy as np

LOG, STATE = [], {"step": 0}

class Lease:
    def __init__(self, name): self.name = name
    def __del__(self):
        LOG.append((self.name, STATE["step"]))
        STATE["step"] += 100

class Holder:
    def __init__(self, held): self.held, self.size = held, 1.0

def watched(target):
    weakref.finalize(target, Lease("watched").__init__, "called back")
    return target

def guarded(rows):
    try: yield from rows
    finally: STATE["step"] += 1000

MAKERS = {
    "finaliser": lambda: Lease("lease"),
    "holder": lambda: Holder([1.0, {"a": Lease("held")}]),
    "weak reference": lambda: watched(Holder(None)),
    "array": lambda: watched(np.ones(3)),
    "view": lambda: watched(np.ones(3))[1:],
    "generator": lambda: (next(rows := guarded("ab")), rows)[1],
    "long list": lambda: [*range(1000, 9000), Lease("last")],
}
"""

# Each has `x`, an `argument` and `owner.held` that nothing else refers to, and `make` for more.
BODIES = """
argument = None

del argument

local = make(); STATE["step"] += 1; y = x * 3; local = y

a = b = make(); a = None; STATE["step"] += 1; y = x * STATE["step"]; b = None

owner.held = None

del owner.held

old = owner.held; owner.held = 0; STATE["step"] += 1; y = x * STATE["step"]; old = None

items = [make(), 0]; print(end=""); STATE["step"] += 1; items[0] = 1

table = {"a": make()}; print(end=""); STATE["step"] += 1; table["a"] = 1

def use(thing):
    STATE["step"] += 1
    return x * 2
y = use(make())

for item in [make(), 0]: STATE["step"] += 1; y = x * STATE["step"]

for row in guarded(x):
    STATE["step"] += 1
    if row > 0: break

things = [make()]; print(end="")
if x[0] > 0: job = Holder(things.pop())
STATE["step"] += 1; y = x * 2; print(end=""); STATE["step"] += 1

jobs = [Holder(make() if i == 70 else None) for i in range(100)]; print(end="")
while jobs: STATE["step"] += int(jobs.pop().size + x[0])

jobs = [Holder(make() if i == 70 else None) for i in range(100)]; print(end="")
for job in jobs: STATE["step"] += int(x[0]); job.held = None

second = None; first = Lease("first"); y = x * 2; second = make(); y = y * 2; return y
"""


def run(body, maker, jit):
    lines = f"STATE['step'] += 1; y = x * 2\n{body}\nSTATE['step'] += 1\nreturn y * STATE['step']"
    names = {}
    exec(f"{PRELUDE}\ndef f(x, argument, owner, make):\n{textwrap.indent(lines, '    ')}", names)
    function, results = jit(names["f"]), []
    for make in (object, names["MAKERS"][maker], names["MAKERS"][maker], object):
        owner = names["Holder"](make())
        results.append(function(np.ones(50), make(), owner, make)[0])
        del owner
    return results, names["LOG"]


@pytest.mark.parametrize(
    "maker", ["finaliser", "holder", "weak reference", "array", "view", "generator", "long list"]
)
@pytest.mark.parametrize("body", **snippets(BODIES))
def test_deaths_come_at_the_same_line(body, maker):
    before = stats().native_calls
    assert run(body, maker, pijit) == run(body, maker, lambda function: function)
    assert stats().native_calls >= before + 4


def stages(x, **options):
    x = x * 2
    print(end="")
    x = x + 1
    print(end="")
    return (x * 3).sum()


def stages_in_order(x):
    x = x * 2
    print(end="")
    x = x + 1
    return x.sum()


def never_compiled(x):
    x = np.sort(x)
    return np.sort(x)[0]


@pytest.mark.parametrize("function", [stages, stages_in_order, never_compiled])
def test_a_rebound_argument_is_freed(function):
    def peak(function):
        function(np.ones(1_000_000))
        tracemalloc.start()
        function(np.ones(1_000_000))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(pijit(function)) < 1.1 * peak(function)


def test_an_argument_that_other_code_passes_on_stays_with_it():
    items = [np.ones(99)]
    assert max(*items, np.zeros(99), key=pijit(stages_in_order)) is items[0]
    assert list(map(pijit(stages_in_order), items)) == [297]


def test_dropping_what_lives_on_needs_no_exit():
    def reset(owner, x):
        owner.held = None
        return x * 2

    exec(PRELUDE, names := {})
    lease = names["Lease"]("shared")
    report = explain(reset, names["Holder"](lease), np.ones(99))
    assert len(report.graphs) == 1
    assert any("no finaliser" in guard for guard in report.guards)


def test_fetched_classes_are_freed():
    @pijit(fullgraph=True)
    def weigh(bodies, x):
        total = 0.0
        for body in bodies:
            total += body.mass
        return x * total

    for _ in range(3):
        body = type("Body", (), {"__init__": lambda self: setattr(self, "mass", 1.0)})
        assert weigh([body() for _ in range(200)], np.ones(99))[0] == 200
        reference = weakref.ref(body)
        del body
        gc.collect()
        assert reference() is None


def test_the_collectors_finalisers_lose_no_write():
    tally = types.SimpleNamespace(count=0)

    class Cyclic:
        def __init__(self):
            self.itself = self

        def __del__(self):
            tally.count += 1

    @pijit
    def run(x, rows):
        for _ in range(5000):
            tally.count += 1
            x += 1
            rows.append([x[0]])

    run(np.ones(3), [])
    gc.collect()
    for _ in range(20):
        Cyclic()
    before = stats().native_calls
    run(np.ones(3), [])
    assert stats().native_calls > before
    assert gc.isenabled()
    gc.collect()
    assert tally.count == 10020


def test_a_loop_that_owes_writes_lets_the_collector_run_now_and_then():
    tally, sizes, rows = types.SimpleNamespace(count=0), [], []

    @pijit
    def run(x, count):
        for _ in range(count):
            tally.count += 1
            x += 1
            rows.append([x[0]])

    def note(phase, _):
        sizes.append(len(rows))

    run(np.ones(3), 5000)
    before = stats().native_calls
    gc.callbacks.append(note)
    try:
        run(np.ones(3), 600_000)
    finally:
        gc.callbacks.remove(note)
    assert stats().native_calls > before
    assert any(5000 < size < 605_000 for size in sizes)


def test_a_formatter_of_arrays_loses_no_write():
    tally = types.SimpleNamespace(count=0)

    def shown(value):
        tally.count += 1
        return "x"

    @pijit
    def run(x):
        for _ in range(30):
            tally.count += 1
            x += 1
            print(x)

    before = stats().native_calls
    with np.printoptions(formatter={"all": shown}), contextlib.redirect_stdout(io.StringIO()):
        run(np.ones(3))
    assert stats().native_calls > before
    assert tally.count == 120
