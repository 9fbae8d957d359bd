"""Any schedule that the verifier allows gives NumPy's bits and NumPy's warnings."""

import os

import numpy as np
import pytest

from pijit import reset
from tests.generator import program
from tests.generator.schedules import forcing
from tests.generator.verdicts import judge
from tests.support import LAYOUTS, check_calls, laid_out

SEEDS = range(*map(int, os.environ.get("TEST_SEEDS", "0,3").split(",")))
SHAPES = [(37, 3), (9, 70), (130, 11), (6, 1100), (5, 3, 4), (8, 9, 20), (50, 2, 2), (2, 4), (700,)]


def elementwise(a, b):
    b[...] = np.where(a > 0, a / b, np.minimum(b, a + 1))
    return a * 2 - b[..., :1], (a > b) & (a < 9), np.roll(a, 1, -1) + np.arange(a.shape[-1])


def rows(a, b):
    shifted = (a - a.max(-1, keepdims=True)) / b
    return shifted / shifted.sum(-1, keepdims=True), (a > 0).sum(-1), (a / 9).prod(-1)


def columns(a, b):
    return (a / b).sum(0), np.maximum(a, b).min(0), (a[..., :1] * b[:1]).sum(0)


def totals(a, b):
    return (a * b).sum(), (a / b).max(), (a < b).any(), a.astype(np.int64).sum()


def scans(a, b):
    return np.cumsum(a / b, -1), np.cumsum(a, 0), np.maximum.accumulate(a * b, -1)


def calls(a, b):
    return np.exp(np.sin(a) / 4) + np.log(b * b), np.tanh(a / 9).sum(-1)


def indexed(a, b):
    bins = (abs(a) % 7).astype(np.int64)
    counts = np.zeros(7, np.int64)
    np.add.at(counts, bins, 3)
    b[a > 0] *= 2
    return counts, a[a > b], b.ravel()[bins]


def products(a, b):
    """Whole numbers have one sum in any order."""
    a, b = (np.floor(x).reshape(len(x), -1) for x in (a, b))
    return a @ b[0], b[:, 0] @ a


def stencils(a, b):
    for _ in range(2):
        b[1:-1] = (a[2:] + a[:-2]) / 2
        a[1:-1] = b[2:] - b[:-2]
    row = a[(0,) * (a.ndim - 1)]
    row[1:] += row[:-1]
    row[:-1] *= row[1:]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "function", [elementwise, rows, columns, totals, scans, calls, indexed, products, stencils]
)
def test_random_schedules_keep_every_bit(function, seed):
    rng = np.random.default_rng([seed, *function.__name__.encode()])
    shape, layout = SHAPES[rng.integers(len(SHAPES))], rng.choice([*LAYOUTS[:4], *"CCCC"])
    dtype, is_exact = rng.choice([np.float32, np.float64]), function is calls or rng.random() < 0.3
    a, b, odd = (laid_out(rng.uniform(-30, 30, shape).astype(dtype), layout) for _ in range(3))
    if function is not products:
        odd.flat[rng.integers(odd.size, size=2)] = 0, np.finfo(dtype).max
    options = {"exact": bool(is_exact), "dynamic": bool(rng.random() < 0.4), "backend": "llvm"}
    reset()
    with forcing(seed) as forced:
        bits = is_exact or layout == "C" or function not in (rows, columns, totals)
        check_calls(function, [(a, b), (a, odd), (a, b)], native=False, bits=bits, **options)
    assert forced


def test_generated_programs_agree_under_random_schedules():
    directives = set()
    for seed in range(6):
        with forcing(seed) as forced:
            verdict = judge(source := program("large" if seed < 2 else "arrays", seed), "llvm")
        assert not verdict.symptom, f"seed {seed}:\n{source}\n{verdict.detail}\n{forced}"
        directives.update(word.partition("(")[0] for each in forced for word in str(each).split())
    assert directives >= {"inline", "call", "launch", "parallel", "jam", "vector"}
