"""Calls, closures, generators, imports, and the statements that deal with exceptions."""

import numpy as np
import pytest

from pijit import graph_break
from tests.capture.python.harness import check_resumed, check_whole, compare, snippets
from tests.support import report_of

WHOLE = """
def relay(*args, **kwargs): return affine(*args, **kwargs), kwargs
return relay(x, 3.0, shift=1, x=5), affine(*(v for v in (x, 2.0))), affine(x, **{"shift": 2})

def inner(y, *, k=2.0): return y * k
return inner(x), functools.partial(inner, k=3.0)(x), m.scaled(x, 4.0), functools.partial(affine, x)

total = 0.0
def add(v):
    nonlocal total
    total += v
for i in range(n): add(x[0] * m.counter())
return total, add, make_counter()(5)

global COUNT, FRESH
for i in range(n): COUNT += 1; FRESH = x * i; LOG.append(i)

import math as m1, os.path
from math import sqrt
import numpy.linalg as la
return la.norm(x) * sqrt(m1.pi), os.__name__

return power(x, 5), fibonacci(5)

for i, batch in batches(x, n): m.u += batch * i
return sum(v for _, v in batches(x, 3)), [v for _, v in batches(x, n)]

for i, y in enumerate(orbit(x)):
    if i == n: break
return y, [a + b for a, b in zip(orbit(x), range(3))]

g = orbit(x); a = next(g)
for _ in range(n): b = next(g)
return a, b, g, batches(x, 2), (v for v in x)

return (sum(v * v for v in x), sum(0.1 * i for i in range(n)),
    sum(i for i in range(n) if i % 2), sum([0.1] * 10))

return (any(v > 2 for v in x), all(i < 40 for i in range(n)), tuple(v + 1 for v in (1, 2)),
    math.fsum(v for v in x))

return (max(range(n), key=lambda i: i % 7), min(m.layers, key=lambda k: k.weight),
    max((), default=x), min(v for v in x))

return (list(map(abs, x)), sum(map(operator.mul, x, x)), list(filter(None, (0, 1, 2))),
    functools.reduce(operator.add, (x, x, 1)))

pairs, it = zip(x, range(n)), iter(m.layers)
for a, b in pairs: x = x + a * b
return x, next(it), next(it), next(it, None), map(abs, x), pairs

def both(a, b):
    yield from a
    yield from b
return sum(both(x, both((1.0,), x)))

with np.errstate(divide="ignore", invalid="ignore"):
    y = np.ones(100) / np.zeros(100)
    with np.errstate(all="ignore"): z = np.log(x - 2)
return y, z

with np.errstate(all="raise", under="ignore"): return x / 2

try:
    assert x.ndim == 1 and n > 0, f"bad {n}"
    if x[0] < 0: raise ValueError(f"negative: {x[0]}")
    y = x * 2
except KeyError: y = x
else: y += 1
finally: m.t += 1
return y

for i, j in itertools.product(range(n), range(3)): x[0] += i * j

for i, j in itertools.combinations(range(n), 2): x[0] += i * j

for a, b in itertools.pairwise(x): m.time += a * b

for i in itertools.count():
    if i > n: break

for v in itertools.chain(x, x): m.time += v

return list(itertools.islice(orbit(x), 3))

def outer():
    def inner(y: int, *, k=2) -> float: return y
    return inner
return [outer(), copy.copy(m.settings), copy.copy([x])]
"""

RESUMED = """
def outer():
    def inner(y: int) -> float: return y
    return inner
return outer().__annotations__

batches.__name__ = "renamed"
return batches(x, 2).__name__

global COUNT
for i in range(n): COUNT += 1; m.counter(); x[i] += 1

return fibonacci(12) * x

def cells(x, n):
    for i in range(n): yield x[i]
total = 0.0
for v in cells(x, n): total += v; m.t += 1
return total

def slow(x):
    for i in range(3): yield noisy(x * i)
return [v + 1 for v in slow(x)], sum(slow(x))

for i, v in batches(x, 5): m.history.append(noisy(v))

g = orbit(x); next(g); next(g); noisy(0)
return next(g), g.send(None)

def guarded(x):
    try: yield x
    finally: LOG.append("closed")
for v in guarded(x): break
return v

def leaky(x):
    yield x[0]
    yield next(iter(()))
return list(leaky(x))

return sum(x[i] for i in range(n)), max(x[i] for i in range(0))

return max(range(n), key=lambda i: x[i])

return list(map(lambda i: x[i], range(n)))

it = iter([1, 2, 3]); next(it); noisy(0)
return list(it)

with np.errstate(divide="raise"):
    m.t += 1
    y = np.ones(100) / np.zeros(100)

with np.errstate(divide="ignore"):
    y = noisy(x) / 0
    z = noisy(np.geterr())
return y / 0, z, x / 0

try: y = x[n]
except IndexError: y = -1.0
finally: m.t += 1
return x * y

assert n < 41, f"{n} is too large"
raise KeyError(n) from None

return affine(x, shift=1, **{"shift": 2})
"""


@pytest.mark.parametrize("body", **snippets(WHOLE))
def test_captured_whole(body):
    check_whole(body)


@pytest.mark.parametrize("body", **snippets(RESUMED))
def test_resumed(body):
    check_resumed(body)


def test_a_loop_prints_without_leaving_compiled_code():
    body = 'for i in range(n):\n    if i % 20 == 0: print(f"{i:2}", x[0], (i, "a"), x, sep="|")'
    _, session = compare(body)
    assert not any(record.exit_counts for record in session.records.values())


def test_a_break_inside_errstate_is_one_break():
    def quiet(x):
        with np.errstate(all="ignore"):
            y = x / 0
            graph_break()
            y = y * 2
        return y + 1

    report = report_of(quiet, np.ones(100))
    assert (len(report.breaks), len(report.kernels)) == (1, 3)
