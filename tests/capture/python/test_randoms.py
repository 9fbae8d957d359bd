"""The standard library's `random` in compiled loops: the same numbers and the same state."""

import random

import numpy as np
import pytest

from pijit import pijit
from tests.support import report_of

CALLS = [
    "random()",
    "getrandbits(1) + R.getrandbits(32) + R.getrandbits(33) + R.getrandbits(63) // 4",
    "getrandbits(n)",
    "randrange(n) + R.randrange(-n, 2**40) + R.randrange(1)",
    "randint(1, n) - R.randint(n, n)",
    "uniform(-1, n)",
    "gauss(0, 2)",
    "normalvariate(mu=1.0, sigma=n)",
    "lognormvariate(0, 1) + R.expovariate(n) + R.paretovariate(n) + R.weibullvariate(1, n)",
    "triangular(0.0, 1.0, 0.25)",
    "choice([-1, 1]) + R.choice(x) + R.choice([(0, 1), (1, 0), (2, 2)])[1]",
]


def summing(call, receiver="rng"):
    source = f"""def run(rng, x, n):
    total = 0.0
    for _ in range(701):
        total = total * 0.5 + {receiver}.{call.replace("R.", f"{receiver}.")}
    return total"""
    exec(source, names := {"random": random})
    return names["run"]


def attempt(function, make, n):
    random.seed(1)
    rng = make(2)
    try:
        result = function(rng, np.arange(5.0), n)
    except (ValueError, TypeError, ZeroDivisionError) as error:
        result = repr(error)
    return result, type(result), rng.getstate(), random.getstate()


@pytest.mark.parametrize(("receiver", "backend"), [("random", "llvm"), ("rng", "numpy")])
@pytest.mark.parametrize("call", CALLS)
def test_a_draw_follows_the_stream(call, receiver, backend):
    run = summing(call, receiver)
    report = report_of(run, random.Random(0), np.arange(5.0), 7, backend=backend)
    assert not report.breaks and not report.host_ops, report
    compiled = pijit(run, backend=backend)
    for n in (7, 8, 0):
        assert attempt(compiled, random.Random, n) == attempt(run, random.Random, n)


@pytest.mark.parametrize("call", ["getrandbits(n)", "randrange(n)", "randint(-n, n)"])
def test_awkward_bounds_are_left_to_python(call):
    run = summing(call)
    compiled = pijit(run)
    for n in (5, 6, 64, -1, True, None, *[2**62, 2**63 - 1, 2**70] * ("bits" not in call)):
        assert attempt(compiled, random.Random, n) == attempt(run, random.Random, n)


class Halves(random.Random):
    def random(self):
        return super().random() / 2


def patched(name):
    def make(seed):
        rng = random.Random(seed)
        setattr(rng, name, lambda *arguments: 0)
        return rng

    return make


def test_a_replaced_method_is_called():
    run = summing("randint(1, n) + R.uniform(0, 1) + R.randrange(n)")
    compiled = pijit(run)
    names = "random", "getrandbits", "_randbelow", "randrange"
    for make in (random.Random, Halves, *map(patched, names)):
        assert attempt(compiled, make, 9) == attempt(run, make, 9)
