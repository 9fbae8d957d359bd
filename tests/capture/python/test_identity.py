"""An object that compiled code has taken apart is still one object."""

import inspect
import sys

import numpy as np
import pytest

from pijit import pijit
from tests.capture.python.harness import check_resumed, check_whole, snippets
from tests.support import check_calls

WHOLE = """
tail = x[1:]; work = tail
if n == 41: work = tail / 2
if work is tail: work = work.copy()
work -= 1
return work, x

start = (x[0], 0); best = start
for i in range(n):
    if i == 40: best = (x[1], i)
return best is start, best is not start

best = given = m.point
for i in range(n):
    if i == 40: best = type(given)(x[0], x[1])
return best is given, best is m.point

state = best = (x[0], 0)
for i in range(n):
    if i % 3: state = (state[0] + 1, i)
    if i % 20 == 1: best = state
return best is state

a, b = x[:2], x[2:]; first = a
for i in range(n): a, b = b, a
return a is first, b is first, a is b

row = x[1:]; pair = (row, n)
if n == 41: pair = (x[1:], n)
return pair[0] is row

previous = current = x[::2]; same = 0
for i in range(n):
    previous = current
    if i % 4: current = x[i % 2 :: 2]
    same += previous is current
return same

def pick(a, b):
    if n == 41: return a
    return b
one, other = (x[0], 1), (x[0], 1)
return pick(one, other) is one, pick(one, other) is other, one is other

whole = x * 2; chosen = whole
if n == 41: chosen = whole[:]
twin = x * 2
return chosen is whole, chosen is twin, twin is whole, np.asarray(chosen) is chosen

view = x[1:]; alias = view; alias += 1
return alias is view, np.asarray(view) is view, view[:] is view, x[1:] is view

moves = [(0, n), (n, 0), (0, n)]; found = 0
for i in range(n * 3): found += moves[i % 3] is moves[0]
return found

span = range(n); kept = span
if n == 41: kept = range(n - 1)
cut = slice(n); other = cut if n == 40 else slice(n + 1)
return kept is span, other is cut

path, here = [], (0, 0)
for i in range(n):
    if i % 2: here = (i, n)
    path.append(here)
return path[-1] is here, path[0] is here, path[1] is path[2]
"""


@pytest.mark.parametrize("body", **snippets(WHOLE))
def test_identity_in_compiled_code(body):
    check_whole(body)


AT_AN_EXIT = """
tail = x[1:]; work = tail
if n == 41: work = x[2:]
return noisy(work) is tail

start = best = (x[0], 0)
for i in range(n):
    if i == 40: best = (x[1], i)
return noisy(best) is start

def keep(rows, row): rows.append(row)
rows, row = [], x[1:]
for i in range(n):
    if i % 40 == 0: row = x[i % 3 :]
    keep(rows, row)
return noisy(row) is rows[-1], row is rows[0]

pairs = [(i, n) for i in range(n * 3)]; best = pairs[0]
for pair in pairs:
    if pair[0] == 7: best = pair
return noisy(best) is pairs[7]

if n == 41: a = b = (x[0], n)
else: a = (x[0], n); b = (x[0], n)
return noisy(a) is b

pairs = zip((v * 2 for v in x), x); total = 0.0
for value, weight in pairs: total += value * weight
return noisy(total), list(pairs)

view = x[1:]
return noisy(np.require(view)) is view

y = x * 2; value = np.nan if n == 41 else float(y[0])
return noisy(value) is np.nan

best = start = m.time
for i in range(n):
    if i == 40: best = best + 1.0
return best is start

values = [np.nan if i % 7 else 1.0 for i in range(n * 3)]; noisy(0)
return [v for v in values if v is not np.nan]
"""


@pytest.mark.parametrize("body", **snippets(AT_AN_EXIT))
def test_identity_at_an_exit(body):
    check_resumed(body)


def test_a_result_is_the_argument_that_was_never_replaced():
    @pijit(fullgraph=True)
    def improve(best, costs):
        for i in range(len(costs)):
            if costs[i] < best[0]:
                best = (costs[i], i)
        return best

    start = (np.float64(0.5), -1)
    assert improve(start, np.ones(100)) is start
    assert improve(start, np.zeros(100)) == (0, 0)


class Body:
    def __init__(self):
        self.mass = 1.0


def test_a_write_through_a_dict_reaches_a_long_list():
    def weigh(bodies, names, x):
        names["mass"] = 50.0
        total = 0.0
        for body in bodies:
            total += body.mass
            body.mass = 2.0
        return x * total, names["mass"]

    bodies = [Body() for _ in range(200)]
    result, mass = pijit(weigh, fullgraph=True)(bodies, vars(bodies[3]), np.ones(9))
    assert (result[0], mass) == (249, 2)


class Options:
    def __getattr__(self, name):
        raise AttributeError(name)

    @property
    def gain(self):
        return fail()


def fail():
    raise AttributeError("no")


class Gains:
    gain = Options.gain


@pytest.mark.parametrize("cls", [Options, Gains])
def test_an_attribute_error_has_its_name_and_object(cls):
    def run(options, x):
        y = x * 2
        try:
            return y * options.gain
        except AttributeError as error:
            return y, error.name, error.obj is options

    check_calls(run, [(cls(), np.ones(9))] * 2)


def evaluate(text):
    frame = sys._getframe(1)
    return eval(text, frame.f_globals, dict(frame.f_locals))


def test_a_callee_reads_locals_that_no_line_does():
    def run(x, text):
        if x[0] > 0:
            weights, pair = [0.25, 0.75], {"a": [1]}
        else:
            weights, pair = [1.0], None  # noqa: F841
        for i in range(len(x)):
            last = Body()
            last.mass = i
        y = x * 2  # noqa: F841
        return evaluate(text)

    text = "y * weights[0] + last.mass, pair"
    check_calls(run, [(np.ones(99), text), (-np.ones(99), text)])


def test_a_traceback_lists_every_parameter():
    def pick(x, /, i, *rest, scale=1.0, **more):
        y = x * scale
        print(end="")
        try:
            return y[i]
        except IndexError as error:
            return tuple(inspect.getargvalues(error.__traceback__.tb_frame)[:3])

    check_calls(pick, [(np.ones(99), 1), (np.ones(99), 500, 7)])


def test_a_frame_that_the_function_keeps_stays_its_frame():
    def run(x):
        y = x * 2
        try:
            y[500]
        except IndexError as error:
            frame = error.__traceback__.tb_frame
        for _ in range(3):
            y = y + 1
        return y, frame is sys._getframe(), frame.f_locals["y"] is y

    check_calls(run, [(np.ones(99),)] * 2)
