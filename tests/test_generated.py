"""A fixed sample of generated programs does the same plainly and on each target."""

import textwrap

import pytest

from tests.generator import program
from tests.generator.campaign import Worker
from tests.generator.observe import differences, observe
from tests.generator.shrink import shrink
from tests.generator.verdicts import judge
from tests.support import BACKENDS, NATIVE

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


@pytest.mark.parametrize(
    ("kind", "count", "least_native", "backends"),
    [
        ("loops", 12, 11, BACKENDS),
        ("arrays", 20, 18, BACKENDS),
        ("objects", 30, 27, BACKENDS),
        ("large", 6, 5, [NATIVE]),
        ("inputs", 40, 36, [NATIVE]),
        ("allocations", 15, 13, BACKENDS),
        ("identity", 20, 16, [NATIVE]),
        ("lifetimes", 40, 32, [NATIVE]),
        ("callouts", 10, 8, [NATIVE]),
        ("sequences", 10, 8, [NATIVE]),
        ("containers", 20, 16, [NATIVE]),
        ("threads", 13, 10, [NATIVE]),
        ("signals", 6, 6, [NATIVE]),
    ],
)
def test_generated_programs_agree(kind, count, least_native, backends):
    native = 0
    for seed in range(count):
        for backend in backends:
            verdict = judge(source := program(kind, seed), backend)
            assert not verdict.symptom, f"seed {seed} on {backend}:\n{source}\n{verdict.detail}"
            native += verdict.was_native
    assert native >= least_native


def script(body):
    scenario = "def scenario(call):\n    call(main, Plain(1.0, FIELD), [2.0])\n"
    return f"def main(p, xs):\n{textwrap.indent(body, '    ')}\n{scenario}"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("p.x = 1", "p.x = 1.0"),
        ("p.x = 0.0", "p.x = -0.0"),
        ("p.items = xs", "p.items = xs[:]"),
        ("p.v = FIELD[:]", "p.v = FIELD.copy()"),
        ("p.v = p.w = FIELD[:]", "p.v, p.w = FIELD[:], FIELD[:]"),
        ("p.v = p.w = (p.x,)", "p.v, p.w = (p.x,), (p.x,)"),
        ("p.v = np.arange(999.0)", "p.v = np.arange(999.0); p.v[500] = 0"),
        ("Mortal(1)", "pass"),
        ("p.u = p.w = 0", "p.w = p.u = 0"),
        ("TABLE['u'] = TABLE.pop('u')", "pass"),
        ("Plain.scale = 2.0", "pass"),
        ("ADD(1)", "pass"),
        ("FIELD / 0", "pass"),
        ("print()", "pass"),
        ("raise KeyError", "pass\nraise KeyError"),
        ("raise KeyError", "raise KeyError from None"),
        ("y = 1\nraise KeyError", "y = 2\nraise KeyError"),
    ],
)
def test_the_observer_tells_these_apart(one, other):
    assert not differences(observe(script(one), None), observe(script(one), None))
    assert differences(observe(script(one), None), observe(script(other), None))


def test_an_endless_program_is_not_run():
    assert not judge(script("while p.x:\n    p.n += 1"), "numpy").was_run


def test_the_worker_outlives_a_crash():
    worker = Worker("numpy")
    assert "crash" in worker.judge(script("__import__('os')._exit(1)")).symptom
    assert worker.judge(script("pass")) == ("", "", True, False)


def test_shrinking_keeps_only_what_fails():
    source = "x = 1\nfor i in range(3):\n    if i:\n        y = (x + bad(2 * i), 3)\nz = x\n"
    assert shrink(source, lambda text: "bad(" in text) == "y = bad(1)"


def test_a_function_that_a_loop_renames_keeps_its_identity():
    body = "def f(y):\n    pass\nfor i in range(4):\n    g = f\nreturn f, g"
    assert judge("@jit\n" + script(body), "llvm") == ("", "", True, True)
