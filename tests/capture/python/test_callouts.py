"""A loop whose breaks are frequent stays native, and has CPython do just those steps."""

import gc
import textwrap
import threading
import warnings

import numpy as np
import pytest

from pijit import GraphBreakError, disable, explain, pijit
from tests.capture.python.harness import snippets
from tests.compare import differences

PRELUDE = """
import collections, decimal, io, logging, sys, traceback, types, warnings, weakref
import numpy as np
from pijit import disable

GAIN, LOG = 1.0, []

@disable
def hidden(value=None, *rest, **named): return value

def python(function): return disable(function)

class Bar:
    def __init__(self, count): self.count, self.done, self.is_closed = count, 0, False
    def __iter__(self):
        try:
            for item in range(self.count):
                yield item
                self.done += 1
        finally:
            self.is_closed = True

class Lease:
    def __del__(self): LOG.append("freed")

@python
def look(depth=1):
    frame = sys._getframe(depth)
    numbers = {k: v for k, v in frame.f_locals.items() if type(v) in (int, float, np.float64)}
    LOG.append((frame.f_code.co_name, frame.f_lineno, sorted(frame.f_locals), numbers))

@python
def fail(i):
    if i == 1300: raise ValueError(i)

@python
def warn(i):
    if i % 500 == 499: warnings.warn(str(i), stacklevel=2)

@python
def retune(m, i):
    global GAIN
    if i == 1100: GAIN = 0.5
    if i == 1200: m.rate = 0.25
    if i == 1300: m.weights[1] = 7.0
    if i == 1400: m.weights.append(2.0)

@python
def clear(m):
    LOG.append(m.count)
    if m.count == 900: m.count = 0

@python
def spoil(array): array[0] += 1

@python
def spoil_state(m): m.u[1] = -m.u[1]

@python
def fold(array, i):
    if i == 1300: array.flags.writeable = False

@python
def vary(i): return i if i < 1300 else None if i == 1300 else i / 2

@python
def solve(a): return np.asfortranarray(a + 1), len(a), {"tag": 1}

def inner(x, i):
    local = x.sum()
    look(); look(2)
    return local + hidden(i)
"""
WORK = "x = x * 0.5 + np.sqrt(x + 1) * GAIN; x[0] = x[1:].sum() * 0.01 + x.max() * 0.1"

# Each is a loop of `n` iterations, in which WORK stands for some array statements.
LOOPS = """
for i in range(n): WORK; hidden(i, x, scale=2.0)

for i in range(n): WORK; x = x + hidden(x[0]) * 0.01 + hidden(x)[1] * 0.01

bar = Bar(n)
for i in bar: WORK; x[1] = i % 3 + bar.count % 2
return x, bar.done, bar.is_closed

bar = Bar(n)
for k, _ in enumerate(bar):
    WORK
    if k == 1400: break
return x, bar.done, bar.is_closed

for i in range(n): WORK; total = float(x[0]); look()

for i in range(n): WORK; x[2] = inner(x, i) % 3

for i in range(n): WORK; fail(i)

for i in range(n):
    WORK
    try: fail(i)
    except ValueError as error: LOG.append(traceback.format_tb(error.__traceback__))

for i in range(n): WORK; warn(i)

for i in range(n): WORK; retune(m, i); x = x * m.rate + m.weights[1] + len(m.weights)

for i in range(n): WORK; m.count += 1; clear(m); x[1] = m.count

for i in range(n): WORK; before = x[0]; spoil(x); x[1] = x[0] - before

for i in range(n): WORK; a = m.u.sum(); spoil_state(m); x[1] = m.u.sum() - a

for i in range(n): WORK; fold(x, i); x[0] = 1.0

for i in range(n):
    WORK
    value = vary(i)
    if value is not None: x[1] = value * 1e-3

for i in range(n):
    WORK
    a, size, extra = solve(x[:4].reshape(2, 2))
    x[:2] = a.T @ x[:2] / size * 1e-2 * extra["tag"]

total = decimal.Decimal(0)
for i in range(n):
    WORK; WORK; WORK
    total += decimal.Decimal(i % 7)
    if total > 100: total = -total
return x, str(total)

counts = collections.OrderedDict.fromkeys(range(5), 0)
for i in range(n):
    WORK; WORK
    counts[i % 5] += 1
    if i % 9 not in counts: x[0] = 0
return x, dict(counts)

stream = io.StringIO()
for i in range(n): WORK; WORK; stream.write(f"{x[:1]} {i}")
return x, stream.getvalue()

rng = np.random.default_rng(0)
for i in range(n): WORK; x[1] = rng.random() + hidden(rng).random()

rows = []
for i in range(n): WORK; row = x[1:]; rows.append(hidden(row) is row)
return x, rows
"""


def observe(loop, jit):
    body = textwrap.indent(f"{loop}\nreturn x".replace("WORK", WORK), "    ")
    exec(f"{PRELUDE}\ndef f(x, m, n):\n{body}", names := {"__name__": "loops"})
    function, seen, np = jit(names["f"]), [], names["np"]
    for _ in range(2):
        m = names["types"].SimpleNamespace(rate=0.5, weights=[1.0, 2.0], count=0, u=np.ones(40))
        names["GAIN"] = 1.0
        with warnings.catch_warnings(record=True, action="always") as log:
            try:
                seen.append(function(np.ones(40), m, 1500))
            except ValueError as error:
                frames = names["traceback"].extract_tb(error.__traceback__)
                seen.append((str(error), [(frame.name, frame.lineno) for frame in frames[1:]]))
        seen.append((vars(m), [(str(w.message), w.lineno) for w in log]))
    return [seen, names["LOG"]], function


def exits_of(function):
    records = function._lookup.session.records.values()
    return sum(each.exits for record in records for each in record.exit_counts.values())


@pytest.mark.parametrize("loop", **snippets(LOOPS))
def test_the_loop_stays_native_and_gives_the_same(loop):
    want, _ = observe(loop, lambda function: function)
    got, compiled = observe(loop, pijit(exact=True))
    assert not differences(want, got, True)
    assert not compiled._lookup.session.records[id(compiled.__code__)].retired
    assert 200 <= exits_of(compiled) < 1500


def test_a_result_with_a_finaliser_dies_at_once():
    loop = "for i in range(n): WORK; hidden(Lease() if i == 1300 else 0); LOG.append(i)"
    loop += "\nmake = python(lambda i: Lease() if i == 1300 else [i])"
    loop += "\nfor i in range(n): WORK; make(i); LOG.append(i)"
    want, _ = observe(loop, lambda function: function)
    assert not differences(want, observe(loop, pijit(exact=True))[0], True)


REFERENCES = """
refs = []
@python
def make():
    LOG.append(sum(r() is not None for r in refs[-9:]))
    refs.append(weakref.ref(made := np.ones(40)))
    return made
for i in range(n): WORK; x = x + make() * 0.1; x = x + make() * 0.1

import array
buffer = array.array("d", [1.0] * 40); view = python(lambda: np.asarray(buffer))
for i in range(n): WORK; x = x + view()[-40:] * 1e-3; buffer.extend([i])

m.grown = np.zeros(1)
for i in range(n): WORK; m.grown.resize(i + 2)

held = [None]
@python
def acquire(): held[0] = Lease(); return held[0]
@python
def release(): held[0] = None; LOG.append("released")
for i in range(n): acquire(); WORK; release()

@python
def watch(i):
    if i == 600: weakref.finalize(m.u, LOG.append, "freed")
for i in range(n): WORK; watch(i); m.u = m.u + 1; LOG.append(i)

def count(*_): m.count += 1
with np.errstate(all="call", call=count):
    for i in range(n): WORK; x[1] = (1 / (m.u - i % 2))[0] < m.count; x[2] = m.count
"""


@pytest.mark.parametrize("loop", **snippets(REFERENCES))
def test_a_callee_finds_no_reference_that_plain_code_has_dropped(loop):
    want, _ = observe(loop, lambda function: function)
    got, compiled = observe(loop, pijit(exact=True))
    assert not differences(want, got, True)
    assert exits_of(compiled)


def test_a_local_array_can_be_resized_in_place():
    def grow(x):
        grown = np.zeros(1)
        for i in range(1000):
            x = x * 0.5 + np.sqrt(x + 1)
            grown.resize(i + 2)
        return grown

    assert len(pijit(grow)(np.ones(40))) == 1001
    assert len(pijit(lambda x: grow(x + 1))(np.ones(40))) == 1001


def test_a_callee_may_go_as_deep_as_in_plain_code():
    depths = set()

    def room(depth=0):
        try:
            return room(depth + 1)
        except RecursionError:
            return depth

    probe = disable(lambda i: i % 100 or depths.add(room()))

    def run(x):
        for i in range(1000):
            x = x * 0.5 + 1
            probe(i)

    run(np.ones(40))
    (compiled := pijit(run))(np.ones(40))
    assert len(depths) == 1
    assert exits_of(compiled) < 500


def test_a_callee_may_wait_for_a_thread_that_draws():
    exec(PRELUDE, names := {})

    @names["python"]
    def draw_elsewhere(rng):
        thread = threading.Thread(target=rng.random)
        thread.start()
        thread.join(30)
        assert not thread.is_alive()

    def run(x, rng):
        for _ in range(500):
            x = x * 0.5 + np.sqrt(x + 1) + rng.random()
            draw_elsewhere(rng)
        return x

    compiled = pijit(run)
    want, got = (f(np.ones(40), np.random.default_rng(0)) for f in (run, compiled))
    assert (want == got).all()
    assert exits_of(compiled) < 500


def test_reports_still_say_where_python_runs():
    exec(PRELUDE, names := {})
    np, hidden = names["np"], names["hidden"]

    def run(x):
        for i in range(1000):
            x = x * 0.5 + np.sqrt(x + 1)
            hidden(i)
        return x

    report = explain(run, np.ones(40))
    assert "calls_out" in str(report.graphs[-1])
    assert {each.lineno for each in report.breaks} == {run.__code__.co_firstlineno + 3}
    with pytest.raises(GraphBreakError, match="hidden"):
        pijit(run, fullgraph=True)(np.ones(40))


def test_a_function_stays_disabled_when_an_equal_one_dies():
    exec(PRELUDE, first := {})
    exec(PRELUDE, names := {})
    first.clear()
    gc.collect()
    hidden = names["hidden"]
    assert explain(lambda x: hidden(x * 2), names["np"].ones(9)).breaks


def test_a_loop_is_not_compiled_again_for_each_of_its_breaks():
    exec(PRELUDE, names := {})
    np, hidden = names["np"], names["hidden"]

    def run(x):
        for i in range(30):
            x = np.tanh(x) + 1
            if i % 3 == 0:
                hidden(i)
            if i % 5 == 1:
                hidden(i)
            if i % 7 == 2:
                hidden(i)
        return x

    report = explain(run, np.ones(40))
    assert sum("tanh" in str(graph) for graph in report.graphs) == 2  # the call, and the header


def test_instances_made_before_the_loop_do_not_keep_it_from_calling_out():
    loop = "bar = Bar(n)\nfor i in range(n): WORK; bar.done += hidden(1)\nreturn x, bar.done"
    got, compiled = observe(loop, pijit(exact=True))
    assert not differences(observe(loop, lambda function: function)[0], got, True)
    assert exits_of(compiled) < 300


def test_a_rare_break_stays_an_exit():
    exec(PRELUDE, names := {})
    np, hidden = names["np"], names["hidden"]

    def run(x):
        for i in range(300_000):
            x = x * 0.5 + np.sqrt(x + 1)
            if i % 1000 == 0:
                hidden(i)
        return x

    assert not any("calls_out" in str(graph) for graph in explain(run, np.ones(4)).graphs)
