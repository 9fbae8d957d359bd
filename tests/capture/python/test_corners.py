"""Corners of Python's rules, and assumptions that hold at one call and not at the next."""

import numpy as np
import pytest

from pijit import pijit, stats
from tests.capture.python.harness import compare, snippets

CORNERS = """
other = m.layers[0] if n == 40 else m.layers[1]; noisy(0)
other.bias = 1.0; m.layers[1].weight = 5.0 + n
return x * other.weight

half = noisy(np.array([1, np.nan], np.float16))
return x * 2, half != half

return x.astype(np.float32) * m.axis, np.full(4, 100, np.int8) * Axis.Y, "%r" % m.axis

long, short = [0.0] * 500, noisy([1.0, 2.0])
short[0] = x.sum(); long[-2:] = short
return long

step = noisy(m.step)
return x * 2, getattr(step, "__name__", "?"), hasattr(step, "__code__")

class Doubled:
    @property
    def k(self): return self.__dict__["k"]
    @k.setter
    def k(self, value): self.__dict__["k"] = 2 * value
d = Doubled(); d.k = 1.0; d = noisy(d)
return x * 2, copy.copy(d).k

empty = noisy(dict.fromkeys(range(300)))
for i in range(n): x = x * 2; empty[i * 9]

block = np.errstate(divide="ignore"); block.__enter__()
return x * 2

class Whole(int):
    def __rmul__(self, other): return 3
return x * (2.5 * noisy(Whole(5)))

for i in range(n): m.counts[i] = 1
for key in m.counts: m.counts.update(a=1)

return x.astype(np.float32)[0] / 15 in {0.1, 0.2}

def closing():
    try: yield 1
    finally: LOG.append("closed")
kept = closing()
for i in range(n): print(i, m.vec.x, next(kept, 0.0) if i == 0 else x, [i] and None)

p, q = m.layers
for i in range(n): p, q = q, p; p.bias = i; x = x + p.bias
return x

import warnings
with warnings.catch_warnings(record=True, action="always") as seen:
    y = np.ones(50) / 0
    return len(seen), y[0]

m.z = np.complex128(-4); noisy(0)
if x[1] > 0: m.z = m.z.conjugate()
return x * 2

modes = noisy([Mode.FAST] * 100); Mode.FAST.weight = 1.0 * n; noisy(0); Mode.FAST.weight = 2.0
return x * sum(mode.weight for mode in modes)

class Both(dict): __slots__ = ("a",)
both = noisy(Both()); both.a = x * 2
return both.a, len(both)

a, b = (v for v in x)

class Checked:
    def __set__(self, instance, value): vars(instance)["k"] = value
class Holder: k = Checked()
h = Holder(); h.k = 2.0
return x * noisy(h).k

def g(): pass
callbacks = []
for _ in range(n): callbacks.append(g)
return callbacks

return list(map(next, [iter(x), iter(()), iter(x)]))

d = {}
if x[0] > 1: d[1] = 2.0
else: d[1.0] = 3.0
return d

try: return "%c!" % (x[0] * 2**30).astype(np.uint32)
except OverflowError: return x

first, short = iter(x), noisy([1.0]); pairs, sums = zip(first, short), map(max, first, short)
return list(pairs), next(pairs, None), next(first, None), list(sums)

first, short = iter(x), iter(x[:0]); sums = map(max, first, short)
return next(sums, None), next(sums, None), noisy(sums) and list(sums), list(first)

items = [1.0, 2.0, 3.0, 4.0]; back, forth = reversed(items), iter(items)
next(forth), next(forth), next(forth); del items[2:]; noisy(0)
if n == 41: items += [5.0, 6.0]
return list(back), list(forth), items

return x * sum([2**62, 2**62, -(2**62), -(2**62), *[0.1] * 10]), sum([-(2**70), *[0.1] * 10], 2**70)

return x * 2, sum([1e100, 1.0, 2**64, -1e100, *[0.1] * 10]), sum([0.1, Axis.Y, *[0.1] * 9])

class Sized:
    def __iter__(self): LOG.append("iter"); yield from (1.0, 2.0)
    def __len__(self): LOG.append("len"); return 2
s = noisy(Sized()); a, *b = s; c = [0.0]; c += s
return x * 2, list(s), tuple(s), sorted(s), [*s], max(*s), math.fsum(s), b, c

class Unsized:
    def __iter__(self): yield 1.0
    def __len__(self): raise (TypeError if n == 40 else KeyError)
s = noisy(Unsized())
return x * 2, list(s)

short = noisy([1.0, 2.0]); short[0] = x.sum()
return short + [0.0] * 500, short * n, short == noisy([0.0] * 500)

class Counted: count = 0
for _ in range(1100): Counted.count += 1; Counted().count
maybe = noisy(Counted() if n == 40 else None)
return x * 2 if maybe is None else x * 3
"""


@pytest.mark.parametrize("body", **snippets(CORNERS))
def test_same_as_plain(body):
    compare(body)


def test_text_of_numpys_constants_follows_the_print_options():
    function, x = pijit(lambda x: (x * 2 + 1, f"{np.float32(0.5)!r}!")), np.ones(300)
    before = stats().native_calls
    assert function(x)[1] == "np.float32(0.5)!"
    with np.printoptions(legacy="1.25"):
        assert function(x)[1] == "0.5!"
    assert stats().native_calls == before + 2
